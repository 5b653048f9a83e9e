"""What a search asks for the next token's probabilities: a model, or a step around others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from mlsctl.data.dictionary import EOS, PAD
from mlsctl.models.base import DecoderState, Indices

Projection = Callable[[Tensor], Tensor]
"""A linear layer, from (rows, inputs) to (rows, outputs)."""

_CPU_CHUNK_VALUES = 2**17  # Several passes over this many stay in the cache.
_GROUP_SIZE = 16  # Or what of it divides the vocabulary, whose size is usually a multiple of 8.
_TINY = 1e-35


class Predictor(Protocol):
    """It starts with one row for each sentence of a batch."""

    def step(self, tokens: Tensor) -> Tensor:
        """Read each row's latest token (rows,) and give log-probabilities (rows, vocabulary).

        The caller may overwrite them.
        """

    def reorder(self, rows: Tensor, sentences: Indices | None = None) -> None:
        """As `DecoderState.reorder`."""


def in_chunks(values: Tensor) -> Sequence[Tensor]:
    """The rows, in as many parts as suits the device."""
    return values.split(max(_CPU_CHUNK_VALUES // values.size(1), 1)) if values.is_cpu else [values]


def largest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` of each row. That is slow, so it is shown only the groups with the largest maxima."""
    group_size = math.gcd(values.size(1), _GROUP_SIZE)
    groups = values.size(1) // group_size
    maxima = values.view(len(values), group_size, groups).amax(1)
    best_groups = maxima.topk(min(count, groups), sorted=False).indices
    members = torch.arange(0, values.size(1), groups, device=values.device)
    columns = (best_groups[:, :, None] + members).flatten(1)
    best, places = values.gather(1, columns).topk(min(count, values.size(1)))
    return best, columns.gather(1, places)


@dataclass
class ModelPredictor:
    state: DecoderState
    project: Projection

    def step(self, tokens: Tensor) -> Tensor:
        logits = self.project(self.state.step(tokens)).float()
        return torch.log_softmax(logits, 1, out=logits)

    def reorder(self, rows: Tensor, sentences: Indices | None = None) -> None:
        self.state.reorder(rows, sentences)


class Constrained:
    """No padding, no empty translation, and only EOS at the limit. Nothing is renormalised."""

    def __init__(self, inner: Predictor, limits: Tensor, lowest_limit: int) -> None:
        """`limits` (sentences,) is how many tokens each may have before EOS."""
        self._inner, self._limits, self._lowest_limit = inner, limits, lowest_limit
        self._length = 0

    def step(self, tokens: Tensor) -> Tensor:
        log_probs = self._inner.step(tokens)
        log_probs[:, PAD] = -torch.inf
        if not self._length:
            log_probs[:, EOS] = -torch.inf
        if self._length >= self._lowest_limit:
            at_limit = (self._limits <= self._length)[:, None]
            for others in (log_probs[:, :EOS], log_probs[:, EOS + 1 :]):
                others.masked_fill_(at_limit, -torch.inf)
        self._length += 1
        return log_probs

    def reorder(self, rows: Tensor, sentences: Indices | None = None) -> None:
        self._limits = self._limits.index_select(0, rows)
        self._inner.reorder(rows, sentences)


@dataclass
class Unsmoothed:
    """max(p - floor, 0), renormalised. If no token is left, the likeliest has it all."""

    inner: Predictor
    floor: Tensor
    """(vocabulary,): K x alpha x the smoothing prior."""

    def step(self, tokens: Tensor) -> Tensor:
        log_probs = self.inner.step(tokens)
        for chunk in in_chunks(log_probs):
            best, token = largest(chunk, 1)
            left = chunk.exp_().sub_(self.floor).clamp_(min=0)
            # Next to any other token that is left, this is nothing.
            left.scatter_(1, token, (best.exp() - self.floor[token]).clamp_(min=_TINY))
            # The logarithm of 0 is five times as slow as any other.
            left.div_(left.sum(1, keepdim=True)).clamp_(min=_TINY).log_()
            torch.threshold_(left, math.log(2 * _TINY), -torch.inf)
        return log_probs

    def reorder(self, rows: Tensor, sentences: Indices | None = None) -> None:
        self.inner.reorder(rows, sentences)


@dataclass
class Ensemble:
    """The mean of the members' probabilities."""

    members: Sequence[Predictor]

    def step(self, tokens: Tensor) -> Tensor:
        total = self.members[0].step(tokens)
        for member in self.members[1:]:
            torch.logaddexp(total, member.step(tokens), out=total)
        return total.sub_(math.log(len(self.members)))

    def reorder(self, rows: Tensor, sentences: Indices | None = None) -> None:
        for member in self.members:
            member.reorder(rows, sentences)
