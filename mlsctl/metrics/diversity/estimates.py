"""A measured value with its 95% interval, and the JSON that holds several of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mlsctl.metrics.resampling import LEVEL

MIN_CASES = 20

Z = NormalDist().inv_cdf(1 - LEVEL / 2)
"""An interval's half-width, in standard errors."""


@dataclass(frozen=True)
class Estimate:
    """A rate also has `counts`: its hits and its cases. With no cases there is no value."""

    value: float | None = None
    interval: tuple[float, float] | None = None
    counts: tuple[int, int] | None = None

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
    return Estimate(100 * share, _wilson(share, effective), counts)


def estimates_json(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """Each value under its own key, with `intervals`, `counts` and `too_few` beside them."""
    items = estimates.items()
    return {key: estimate.value for key, estimate in items} | {
        "intervals": {key: list(each.interval) for key, each in items if each.interval},
        "counts": {key: list(each.counts) for key, each in items if each.counts},
        "too_few": [key for key, each in items if each.too_few],
    }


def estimate_in(record: Mapping[str, Any], key: str) -> Estimate:
    """Read back one measure from such JSON. One that was not taken has no value."""
    interval, counts = record["intervals"].get(key), record["counts"].get(key)
    return Estimate(record.get(key), interval and tuple(interval), counts and tuple(counts))


def _wilson(share: float, cases: float) -> tuple[float, float]:
    weight = Z**2 / cases
    middle = (share + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    low, high = max(middle - half_width, 0), min(middle + half_width, 1)
    return 100 * min(low, share), 100 * max(high, share)
