"""Differences between measured values, with an interval made from the values' own."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mlsctl.metrics.diversity.estimates import Estimate
from mlsctl.metrics.significance import Sample, compare_samples


class Effect(NamedTuple):
    value: float
    interval: tuple[float, float]


def combine(terms: Sequence[tuple[float, Estimate]]) -> Effect | None:
    """A weighted sum. None if a term is unmeasured, or a rate from too few cases.

    Each end of the interval gathers the terms' reaches toward it, as Newcombe's interval for two
    proportions does. It takes the terms to be independent; on the same sentences they rise and
    fall together, so it errs on the wide side.
    """
    total, below, above = 0.0, [], []
    for weight, estimate in terms:
        if estimate.value is None or estimate.interval is None or estimate.too_few:
            return None
        low, high = sorted(weight * (end - estimate.value) for end in estimate.interval)
        total += weight * estimate.value
        below.append(low)
        above.append(high)
    return Effect(total, (total - math.hypot(*below), total + math.hypot(*above)))


def over_seeds(effects: Sequence[Effect]) -> Effect:
    """The mean, with an interval over seeds."""
    if len(effects) == 1:
        return effects[0]
    samples = [Sample(effect.value) for effect in effects]
    found = compare_samples([Sample(0)] * len(samples), samples, metric="effect", paired=True)
    return Effect(found.difference, found.interval)
