"""Batches of a limited number of tokens, as fairseq makes them, and their micro-batches.

An update is the same however it is cut into micro-batches, but for rounding and dropout's draws.
"""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlsctl.data.dataset import Dataset
from mlsctl.data.indexed import IndexedFile
from mlsctl.errors import MlsctlError
from mlsctl.training.settings import TrainingSettings

log = logging.getLogger(__name__)

_SIZE_MULTIPLE = 8

Indices = NDArray[np.integer[Any]]
"""The line numbers of a batch's sentence pairs."""

MicroBatch = list[Indices]
"""Batches, or parts of them, that go through the model together."""

Shard = dict[int, MicroBatch]
"""One rank's micro-batches of an update, by numbers that no other rank has."""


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
        """Target tokens, EOS included."""
        return sum(int(self.target.lengths[indices].sum(dtype=np.int64)) for indices in batches)

    def cost(self, indices: Indices) -> int:
        return len(indices) * int(self._costs[indices].max())

    def cut(self, indices: Indices, max_tokens: int | None) -> list[Indices]:
        """Parts that cost at most `max_tokens`, or that are one pair."""
        size = (
            max(max_tokens * len(indices) // self.cost(indices), 1) if max_tokens else len(indices)
        )
        return np.array_split(indices, -(-len(indices) // size))


def load_split(dataset: Dataset, name: str, settings: TrainingSettings) -> BatchedSplit:
    limit = settings.longest_sentence
    source, target = dataset.binarized(name, settings.vocab)
    corpus = BatchedSplit(source, target, settings.batch_tokens, limit, settings.seed)
    if not corpus.batches:
        raise MlsctlError(
            f"No {name} pair is within {limit} subwords.",
            "Raise `max_positions` or `batch_tokens`.",
        )
    if corpus.too_long:
        log.warning("Leaving out %d %s pair(s) of over %d subwords.", corpus.too_long, name, limit)
    return corpus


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


def micro_batch_cost(corpus: BatchedSplit, micro_batch: MicroBatch) -> int:
    return sum(corpus.cost(indices) for indices in micro_batch)


def shard(
    corpus: BatchedSplit,
    batches: Sequence[Indices],
    world_size: int,
    cut_at: int | None,
    merge_to: int,
) -> list[Shard]:
    """An update's micro-batches, for each rank.

    Batches of over `cut_at` tokens are cut, and others are merged while within `merge_to`.
    """
    parts = [part for indices in batches for part in corpus.cut(indices, cut_at)]
    whole = len(parts) - len(parts) % world_size
    shared = (np.array_split(indices, world_size) for indices in parts[whole:])
    parts = parts[:whole] + [part for each in shared for part in each if len(part)]
    numbers = range(len(parts))
    return [
        _merged(corpus, {number: parts[number] for number in numbers[rank::world_size]}, merge_to)
        for rank in range(world_size)
    ]


def split(micro_batch: MicroBatch, count: int) -> list[MicroBatch]:
    """Up to `count` micro-batches of about the same size."""
    parts = ([each[i::count] for each in micro_batch if len(each) > i] for i in range(count))
    return [part for part in parts if part]


def _merged(corpus: BatchedSplit, parts: dict[int, Indices], max_tokens: int) -> Shard:
    merged: Shard = {}
    micro_batch: MicroBatch = []
    room = 0
    for number, indices in parts.items():
        cost = corpus.cost(indices)
        if cost > room:
            micro_batch, room = merged.setdefault(number, []), max_tokens
        micro_batch.append(indices)
        room -= cost
    return merged
