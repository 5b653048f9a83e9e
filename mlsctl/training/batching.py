"""Batches of a limited number of tokens, as fairseq makes them, and their micro-batches.

An update is the same however it is cut into micro-batches, but for rounding and dropout's draws.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlsctl.data.indexed import IndexedFile

Indices = NDArray[np.integer[Any]]
"""The line numbers of a batch's sentence pairs."""

_SIZE_MULTIPLE = 8

MicroBatch = list[Indices]
"""Batches, or parts of them, that go through the model together."""


class BatchedSplit:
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

    def updates(self, epoch: int, accumulate: int) -> list[list[Indices]]:
        """The batches of each update in an epoch, counted from 1."""
        order = np.random.RandomState(self._seed + epoch).permutation(len(self.batches))
        batches = [self.batches[index] for index in order]
        return [batches[start : start + accumulate] for start in range(0, len(batches), accumulate)]

    def count_tokens(self, *batches: Indices) -> int:
        """Target tokens, end marks included."""
        return sum(int(self.target.lengths[pairs].sum(dtype=np.int64)) for pairs in batches)

    def cost(self, pairs: Indices) -> int:
        return len(pairs) * int(self._costs[pairs].max())

    def split(self, pairs: Indices, max_tokens: int | None) -> list[Indices]:
        """Pieces that cost at most `max_tokens`, or that are one pair."""
        size = max(max_tokens * len(pairs) // self.cost(pairs), 1) if max_tokens else len(pairs)
        return np.array_split(pairs, -(-len(pairs) // size))


def cut_into_batches(order: Indices, costs: Indices, max_tokens: int) -> list[Indices]:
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


def piece_cost(corpus: BatchedSplit, piece: MicroBatch) -> int:
    return sum(corpus.cost(pairs) for pairs in piece)


def shard(
    corpus: BatchedSplit,
    batches: Sequence[Indices],
    processes: int,
    cut_at: int | None,
    merge_to: int,
) -> list[dict[int, MicroBatch]]:
    """Each process's pieces, by numbers that no other process has.

    Batches of over `cut_at` tokens are cut, and others are merged while within `merge_to`.
    """
    parts = [part for pairs in batches for part in corpus.split(pairs, cut_at)]
    whole = len(parts) - len(parts) % processes
    shared = (np.array_split(pairs, processes) for pairs in parts[whole:])
    parts = parts[:whole] + [part for each in shared for part in each if len(part)]
    numbers = range(len(parts))
    return [
        _merged(corpus, {number: parts[number] for number in numbers[rank::processes]}, merge_to)
        for rank in range(processes)
    ]


def split(piece: MicroBatch, hands: int) -> list[MicroBatch]:
    """Up to `hands` pieces of about the same size."""
    dealt = ([pairs[hand::hands] for pairs in piece if len(pairs) > hand] for hand in range(hands))
    return [part for part in dealt if part]


def _merged(
    corpus: BatchedSplit, parts: dict[int, Indices], max_tokens: int
) -> dict[int, MicroBatch]:
    pieces: dict[int, MicroBatch] = {}
    piece: MicroBatch = []
    room = 0
    for number, pairs in parts.items():
        cost = corpus.cost(pairs)
        if cost > room:
            piece, room = pieces.setdefault(number, []), max_tokens
        piece.append(pairs)
        room -= cost
    return pieces
