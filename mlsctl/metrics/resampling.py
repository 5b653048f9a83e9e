"""Seeded resamples of a test set, as matrix products over its per-sentence statistics."""

from collections.abc import Iterator

import numpy as np

from mlsctl.metrics.base import Array

SEED = 12345  # sacreBLEU's, so that both tools draw the same resamples.
BOOTSTRAP_RESAMPLES = 1000
RANDOMISATION_TRIALS = 10_000
LEVEL = 0.05

_BLOCK = 128  # Resamples drawn at once; it bounds the memory taken by a large test set.


def bootstrap_weights(sentences: int, resamples: int = BOOTSTRAP_RESAMPLES) -> Iterator[Array]:
    """Blocks (resamples, sentences) of how often each sentence is drawn, with replacement."""
    generator = np.random.default_rng(SEED)
    for rows in _blocks(resamples):
        drawn = generator.integers(sentences, size=(rows, sentences))
        yield np.array([np.bincount(row, minlength=sentences) for row in drawn], dtype=np.float64)


def bootstrap_totals(statistics: Array) -> Array:
    """Summed statistics (resamples, k). Every call draws the same sentences, so calls pair up."""
    return np.concatenate([block @ statistics for block in bootstrap_weights(len(statistics))])


def random_subset_totals(statistics: Array) -> Array:
    """Summed statistics (trials, k) of the sentences that a fair coin picks."""
    generator, values = np.random.default_rng(SEED), statistics.astype(np.float64)
    return np.concatenate(
        [
            generator.integers(2, size=(rows, len(values)), dtype=bool).astype(np.float64) @ values
            for rows in _blocks(RANDOMISATION_TRIALS)
        ]
    )


def central_interval(values: Array) -> tuple[float, float]:
    """The range of the middle 95% of resampled values."""
    low, high = np.quantile(values, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)


def _blocks(total: int) -> Iterator[int]:
    return (min(_BLOCK, total - start) for start in range(0, total, _BLOCK))
