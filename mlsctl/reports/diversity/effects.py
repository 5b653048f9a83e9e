"""Differences between measured values, with an interval made from the values' own."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

from mlsctl.metrics.diversity.estimates import Estimate, Z
from mlsctl.metrics.seeds import Uncertainty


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
    """The mean, whose interval adds the noise between seeds to that of the sentences."""
    if len(effects) == 1:
        return effects[0]
    values = [effect.value for effect in effects]
    of_seeds = variance(values) / len(values)
    of_sentences = fmean((high - low) / (2 * Z) for _, (low, high) in effects) ** 2
    total = of_seeds + of_sentences
    noise = Uncertainty(
        standard_error=math.sqrt(total),
        degrees_of_freedom=(len(values) - 1) * (total / of_seeds) ** 2 if of_seeds else math.inf,
        seed_deviation=math.sqrt(variance(values)),
        test_set_deviation=math.sqrt(of_sentences),
    )
    return Effect(fmean(values), noise.interval(fmean(values)))
