"""The state of a search, which beam search and sampling share."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from mlsctl.data.dictionary import BOS, EOS, PAD
from mlsctl.models.base import DecoderState

Projection = Callable[[Tensor], Tensor]
"""From hidden states (rows, width) to logits (rows, vocabulary)."""


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]
    """Ends with EOS."""
    log_probs: list[float]
    """The model's own, for each token: neither tempered nor renormalised."""
    score: float
    reached_limit: bool = False
    """The length limit ended it, so it may be cut short."""

    def written(self) -> tuple[list[int], list[float]]:
        """The tokens that appear in the text, and their log-probabilities, then that of EOS."""
        pairs = zip(self.tokens, self.log_probs, strict=True)
        kept = [(token, log_prob) for token, log_prob in pairs if token != BOS]
        return [token for token, _ in kept[:-1]], [log_prob for _, log_prob in kept]


class SearchState:
    """The unfinished hypotheses of a batch: `width` consecutive rows for each live sentence."""

    def __init__(
        self, decoder: DecoderState, project: Projection, limits: Tensor, width: int
    ) -> None:
        """`limits` (sentences,) is how many tokens each may have before EOS."""
        self._decoder, self._project = decoder, project
        self.width = width
        self.limits = limits
        self.sentences = list(range(len(limits)))
        """Where each live sentence is in the batch."""
        self.tokens = limits.new_full((len(limits) * width, 1), EOS)  # The decoder's start symbol.
        self.log_probs = torch.zeros(len(self.tokens), 0, device=limits.device)

    @property
    def length(self) -> int:
        return self.log_probs.size(1)

    def next_log_probs(self) -> Tensor:
        """(rows, vocabulary), with -inf for what may not come next."""
        log_probs = self._predict(self.tokens[:, -1]) if self.length else self._predict_first()
        if (at_limit := self.limits <= self.length).any():
            rows = at_limit.repeat_interleave(self.width)
            log_probs[rows, :EOS] = log_probs[rows, EOS + 1 :] = -torch.inf
        return log_probs

    def _predict(self, tokens: Tensor) -> Tensor:
        logits = self._project(self._decoder.step(tokens)).float()
        log_probs = torch.log_softmax(logits, 1, out=logits)
        log_probs[:, PAD] = -torch.inf
        return log_probs

    def _predict_first(self) -> Tensor:
        """A sentence's rows start out alike, so one is computed for all."""
        log_probs = self._predict(self.tokens[:: self.width, -1])
        log_probs[:, EOS] = -torch.inf
        rows = torch.arange(len(self.tokens), device=log_probs.device) // self.width
        self._decoder.reorder(rows)
        return log_probs.index_select(0, rows)

    def finish(
        self, rows: Tensor, eos_log_probs: Tensor, length_penalty: float
    ) -> list[Hypothesis]:
        """These rows, with EOS as their next token."""
        log_probs = torch.cat([self.log_probs[rows], eos_log_probs[:, None]], dim=1)
        scores = log_probs.sum(1) / log_probs.size(1) ** length_penalty
        at_limit = self.limits[rows // self.width] <= self.length
        columns = self.tokens[rows, 1:], log_probs, scores, at_limit
        return [
            Hypothesis([*tokens, EOS], *rest)
            for tokens, *rest in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def extend(self, rows: Tensor, tokens: Tensor, log_probs: Tensor, live: list[int]) -> None:
        """Continue `rows` with `tokens`, all (sentences, width), for the `live` sentences only."""
        remaining = None
        if len(live) < len(self.sentences):
            remaining = torch.tensor(live, dtype=torch.long, device=rows.device)
            rows, tokens, log_probs = rows[remaining], tokens[remaining], log_probs[remaining]
            self.limits = self.limits[remaining]
            self.sentences = [self.sentences[index] for index in live]
        rows = rows.flatten()
        self.tokens = torch.cat([self.tokens[rows], tokens.reshape(-1, 1)], dim=1)
        self.log_probs = torch.cat([self.log_probs[rows], log_probs.reshape(-1, 1)], dim=1)
        self._decoder.reorder(rows, remaining)
