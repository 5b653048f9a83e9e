"""Seeded resamples of a test set, as matrix products over its per-sentence statistics."""

from collections.abc import Iterator

import numpy as np

from mlsctl.metrics.base import Array

SEED = 12345  # sacreBLEU's, so that both tools draw the same resamples.
BOOTSTRAP_RESAMPLES = 1000
RANDOMIZATION_TRIALS = 10_000
LEVEL = 0.05

# These bound the memory that a large test set takes. They do not change what is drawn.
_CELLS = 1 << 20
_TRIALS_AT_ONCE = 64  # A multiple of 32, so that a block uses whole random numbers.
_SENTENCES_AT_ONCE = 1024


def bootstrap_totals(statistics: Array) -> Array:
    """Summed statistics (resamples, k). Every call draws the same sentences, so calls pair up."""
    generator, sentences = np.random.default_rng(SEED), len(statistics)
    totals = []
    for rows in _blocks(BOOTSTRAP_RESAMPLES, max(_CELLS // max(sentences, 1), 1)):
        drawn = generator.integers(sentences, size=(rows, sentences))
        counts = np.array([np.bincount(row, minlength=sentences) for row in drawn], np.float64)
        totals.append(counts @ statistics)
    return np.concatenate(totals)


def random_subset_totals(statistics: Array) -> Array:
    """Summed statistics (trials, k) of the sentences that a fair coin picks."""
    generator, sentences = np.random.default_rng(SEED), len(statistics)
    totals = []
    for rows in _blocks(RANDOMIZATION_TRIALS, _TRIALS_AT_ONCE):
        # The bits that `integers(2, dtype=bool)` would give one by one, as it does for sacreBLEU.
        words = generator.integers(1 << 32, size=-(-rows * sentences // 32), dtype=np.uint32)
        bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
        picked = bits[: rows * sentences].reshape(rows, sentences)
        total = np.zeros((rows, statistics.shape[1]))
        for start in range(0, sentences, _SENTENCES_AT_ONCE):
            part = slice(start, start + _SENTENCES_AT_ONCE)
            total += picked[:, part].astype(np.float64) @ statistics[part].astype(np.float64)
        totals.append(total)
    return np.concatenate(totals)


def central_interval(values: Array) -> tuple[float, float]:
    """The range of the middle 95% of resampled values."""
    low, high = np.quantile(values, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)


def _blocks(total: int, size: int) -> Iterator[int]:
    return (min(size, total - start) for start in range(0, total, size))
