"""Batches of a limited number of tokens, grouped and shuffled as fairseq does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlsctl.data.indexed import IndexedFile

Pairs = NDArray[np.integer[Any]]
"""The line numbers of a batch's sentence pairs."""

_SIZE_MULTIPLE = 8


class Corpus:
    """One split, cut into batches once. Epochs change only their order."""

    def __init__(
        self, source: IndexedFile, target: IndexedFile, batch_tokens: int, longest: int, seed: int
    ) -> None:
        self.source, self.target, self._seed = source, target, seed
        self._costs = np.maximum(source.lengths, target.lengths)
        order = np.random.RandomState(seed).permutation(len(source))
        order = order[np.lexsort((target.lengths[order], source.lengths[order]))]
        order = order[self._costs[order] <= longest]
        self.too_long = len(source) - len(order)
        self.batches = cut_into_batches(order, self._costs[order], batch_tokens)
        self.tokens = self.count_tokens(order)

    def updates(self, epoch: int, accumulate: int) -> list[list[Pairs]]:
        """The batches of each update in an epoch, counted from 1."""
        order = np.random.RandomState(self._seed + epoch).permutation(len(self.batches))
        batches = [self.batches[index] for index in order]
        return [batches[start : start + accumulate] for start in range(0, len(batches), accumulate)]

    def count_tokens(self, *batches: Pairs) -> int:
        """Target tokens, end marks included."""
        return sum(int(self.target.lengths[pairs].sum(dtype=np.int64)) for pairs in batches)

    def cost(self, pairs: Pairs) -> int:
        return len(pairs) * int(self._costs[pairs].max())

    def split(self, pairs: Pairs, max_tokens: int | None) -> list[Pairs]:
        """Pieces that cost at most `max_tokens`, or that are one pair."""
        size = max(max_tokens * len(pairs) // self.cost(pairs), 1) if max_tokens else len(pairs)
        return np.array_split(pairs, -(-len(pairs) // size))


def cut_into_batches(order: Pairs, costs: Pairs, max_tokens: int) -> list[Pairs]:
    """Fill batches while sentences x largest cost fits `max_tokens`, as each cost must alone.

    A batch of eight or more is cut back to a multiple of eight.
    """
    batches, start = [], 0
    while start < len(order):
        largest = np.maximum.accumulate(costs[start : start + max_tokens // int(costs[start])])
        size = int(np.count_nonzero(largest * np.arange(1, len(largest) + 1) <= max_tokens))
        if size > _SIZE_MULTIPLE:
            size -= size % _SIZE_MULTIPLE
        batches.append(order[start : start + size])
        start += size
    return batches
