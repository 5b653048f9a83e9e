"""A measured value with its 95% interval, and the JSON that holds several of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mlsctl.metrics.base import Array
from mlsctl.metrics.resampling import LEVEL
from mlsctl.metrics.significance import jackknife

MIN_CASES = 20
BLOCKS = 50

Z = NormalDist().inv_cdf(1 - LEVEL / 2)
"""An interval's half-width, in standard errors."""


@dataclass(frozen=True)
class Estimate:
    """A rate also has `counts`: its hits and its cases. With no cases there is no value."""

    value: float | None = None
    interval: tuple[float, float] | None = None
    counts: tuple[int, int] | None = None
    influence: tuple[float, ...] | None = field(default=None, compare=False, repr=False)
    """That of each block of sentences, by which two decodings are paired: see `by_block`."""

    @property
    def half_width(self) -> float:
        """The distance to the farther end of the interval, which need not be symmetric."""
        return max(abs(end - (self.value or 0)) for end in self.interval or (0, 0))

    @property
    def too_few(self) -> bool:
        """Whether it should be shown as its counts and not as a rate."""
        return self.counts is not None and self.counts[1] < MIN_CASES


def rate(hits: ArrayLike, cases: ArrayLike | None = None) -> Estimate:
    """A percentage, given each sentence's hits and cases (by default one case a sentence).

    The interval is Wilson's, which stays honest at 0%. Cases in one sentence are not independent,
    so it counts as many of them as the spread between sentences warrants.
    """
    found = np.asarray(hits, dtype=np.int64)
    tried = np.ones_like(found) if cases is None else np.asarray(cases, dtype=np.int64)
    counts = int(found.sum()), int(tried.sum())
    if not counts[1]:
        return Estimate(counts=counts)
    share = counts[0] / counts[1]
    variance = float(np.square(found - share * tried).sum()) / counts[1] ** 2
    effective = min(share * (1 - share) / variance, counts[1]) if variance else counts[1]
    sample = jackknife(np.column_stack([found, tried]), _percentage)
    return Estimate(100 * share, _wilson(share, effective), counts, by_block(sample.influence))


def by_block(influence: Array | None) -> tuple[float, ...] | None:
    """Sentences' influences, summed over consecutive blocks so that a panel stays small.

    Their squares still sum to an estimate of the variance.
    """
    if influence is None or len(influence) < 2:
        return None
    size, blocks = len(influence), min(len(influence), BLOCKS)
    sums = np.bincount(np.arange(size) * blocks // size, influence - influence.mean())
    scale = math.sqrt((1 - 1 / size) / (1 - 1 / blocks))
    return tuple(float(f"{each:.6g}") for each in sums * scale)


def estimates_json(estimates: Mapping[str, Estimate], *, paired: bool = False) -> dict[str, Any]:
    """Each value under its own key, with `intervals`, `counts` and `too_few` beside them.

    `paired` adds the `influences`.
    """
    items = estimates.items()
    record = {key: estimate.value for key, estimate in items} | {
        "intervals": {key: list(each.interval) for key, each in items if each.interval},
        "counts": {key: list(each.counts) for key, each in items if each.counts},
        "too_few": [key for key, each in items if each.too_few],
    }
    influences = {key: list(each.influence) for key, each in items if each.influence}
    return record | ({"influences": influences} if paired else {})


def estimate_in(record: Mapping[str, Any], key: str) -> Estimate:
    """Read back one measure from such JSON. One that was not taken has no value."""
    interval, counts = record["intervals"].get(key), record["counts"].get(key)
    influence = tuple(record.get("influences", {}).get(key, ())) or None
    return Estimate(
        record.get(key), interval and tuple(interval), counts and tuple(counts), influence
    )


def _percentage(totals: Array) -> Array:
    return 100 * totals[..., 0] / np.maximum(totals[..., 1], 1)


def _wilson(share: float, cases: float) -> tuple[float, float]:
    weight = Z**2 / cases
    middle = (share + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    low, high = max(middle - half_width, 0), min(middle + half_width, 1)
    return 100 * min(low, share), 100 * max(high, share)
