"""The state of a search, which beam search and sampling share.

It is kept in NumPy, whose small operations are cheaper, so a step waits for a GPU only once.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mlsctl.data.dictionary import BOS, EOS
from mlsctl.decoding.predictors import Predictor
from mlsctl.models.base import Indices, to_device

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]
    """Ends with EOS."""
    log_probs: list[float]
    """The predictor's own, for each token: neither tempered nor cut to the likeliest."""
    score: float
    reached_limit: bool = False
    """The length limit ended it, so it may be cut short."""

    def written(self) -> tuple[list[int], list[float]]:
        """The tokens that appear in the text, and their log-probabilities, then that of EOS."""
        pairs = zip(self.tokens, self.log_probs, strict=True)
        kept = [(token, log_prob) for token, log_prob in pairs if token != BOS]
        return [token for token, _ in kept[:-1]], [log_prob for _, log_prob in kept]


class SearchState:
    """The unfinished hypotheses of a batch, a row each. It starts with one for each sentence."""

    def __init__(self, predictor: Predictor, limits: Indices, device: torch.device) -> None:
        """`limits` (sentences,) is how many tokens each may have before EOS."""
        self._predictor, self.limits, self.device = predictor, limits, device
        self.sentences = np.arange(len(limits))
        """Each row's sentence, as its place in the batch."""
        self._tokens = np.full((len(limits), 1), EOS)  # The decoder's start symbol.
        self._log_probs = np.zeros((len(limits), 0), dtype=np.float32)

    @property
    def length(self) -> int:
        return self._log_probs.shape[1]

    def next_log_probs(self) -> Tensor:
        """(rows, vocabulary), with -inf for what may not come next."""
        return self._predictor.step(to_device(self._tokens[:, -1].copy(), self.device))

    def finish(
        self, rows: Indices, eos_log_probs: Floats, length_penalty: float
    ) -> list[Hypothesis]:
        """These rows, with EOS as their next token."""
        log_probs = np.column_stack([self._log_probs[rows], eos_log_probs])
        scores = log_probs.sum(1) / log_probs.shape[1] ** length_penalty
        at_limit = self.limits[self.sentences[rows]] <= self.length
        columns = self._tokens[rows, 1:], log_probs, scores, at_limit
        return [
            Hypothesis([*tokens, EOS], *rest)
            for tokens, *rest in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def extend(self, rows: Indices, tokens: Indices, log_probs: Floats) -> None:
        """Continue only these rows, in the order of their sentences, each with its token."""
        before, self.sentences = self.sentences, self.sentences[rows]
        self._tokens = np.column_stack([self._tokens[rows], tokens])
        self._log_probs = np.column_stack([self._log_probs[rows], log_probs])
        if len(rows):
            changed = None if np.array_equal(before, self.sentences) else self.sentences
            self._predictor.reorder(to_device(rows, self.device), changed)


def read_choices(tokens: Tensor, log_probs: Tensor) -> tuple[Indices, Floats]:
    """Both in one copy from the device. The floats travel as their bits."""
    both = torch.stack([tokens.int(), log_probs.view(torch.int32)]).numpy(force=True)
    return both[0].astype(np.int64), both[1].view(np.float32)
