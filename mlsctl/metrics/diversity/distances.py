"""L1 distances, from 0 to 2, between the histograms of outputs and of references.

The outputs of one half of the sentences are set against the references of the other half. Human
text against itself then gives the distance that chance alone makes at that size.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from mlsctl.metrics.diversity.estimates import Estimate
from mlsctl.metrics.diversity.words import Words, ngrams
from mlsctl.metrics.resampling import SEED, central_interval
from mlsctl.metrics.statistics import Array

HALVINGS = 100


def ngram_l1(outputs: Sequence[Words], references: Sequence[Words], order: int) -> Estimate:
    return _between_halves([ngrams(words, order) for words in (*outputs, *references)])


def length_l1(outputs: Sequence[Words], references: Sequence[Words]) -> Estimate:
    return _between_halves([[len(words)] for words in (*outputs, *references)])


def _between_halves(sentences: Sequence[Iterable[Hashable]]) -> Estimate:
    """The mean and spread over seeded halvings. Outputs come first, then as many references."""
    ids: dict[Hashable, int] = {}
    rows = [[ids.setdefault(item, len(ids)) for item in items] for items in sentences]
    size = len(rows) // 2
    outputs, references = _Histograms(rows[:size], len(ids)), _Histograms(rows[size:], len(ids))
    generator, distances = np.random.default_rng(SEED), []
    for _ in range(HALVINGS):
        half = generator.permutation(size) < size // 2
        first, second = outputs.of(half), references.of(~half)
        if first.any() and second.any():
            distances.append(np.abs(first / first.sum() - second / second.sum()).sum())
    if not distances:
        return Estimate()
    return Estimate(float(np.mean(distances)), central_interval(np.array(distances)))


class _Histograms:
    def __init__(self, rows: Sequence[Sequence[int]], kinds: int) -> None:
        self._kinds = kinds
        self._items = np.array([item for row in rows for item in row], dtype=np.intp)
        self._lengths = np.array([len(row) for row in rows], dtype=np.intp)

    def of(self, chosen: Array) -> Array:
        return np.bincount(self._items[chosen.repeat(self._lengths)], minlength=self._kinds)
