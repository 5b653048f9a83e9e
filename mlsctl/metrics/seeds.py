"""Welch's t test over seeds, with the variance that comes from the choice of test sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlsctl.metrics.base import Array, Score, value_of
from mlsctl.metrics.resampling import LEVEL


@dataclass(frozen=True)
class Uncertainty:
    """How far a difference of mean scores would move with other seeds and other sentences."""

    standard_error: float
    degrees_of_freedom: float
    seed_deviation: float
    """The standard deviation of one run's score, pooled over both systems."""
    test_set_deviation: float
    """The part of the standard error that no number of seeds removes."""

    def p_value(self, difference: float) -> float:
        if self.standard_error == 0:
            return float(difference == 0)
        t = abs(difference) / self.standard_error
        return 2 * _t_cdf(self.degrees_of_freedom, -t)

    def interval(self, difference: float) -> tuple[float, float]:
        reach = _critical_t(self.degrees_of_freedom) * self.standard_error
        return difference - reach, difference + reach


@dataclass(frozen=True)
class _Spread:
    """The runs of one system."""

    runs: int
    between_seeds: float
    """The variance of a run's score on this test set."""
    by_chance: float
    """The part of it that comes from runs having their luck on different sentences."""
    influence: Array
    """Each sentence's pull on the mean score; the squares sum to its jackknife variance."""


def uncertainty(baseline: Sequence[Score], system: Sequence[Score]) -> Uncertainty:
    """At least one side needs several runs. A lone run is taken to vary as the others do."""
    first, second = _spread(baseline), _spread(system)
    measured = [side for side in (first, second) if side.runs > 1]
    weights = [1 / first.runs, 1 / second.runs]
    if len(measured) == 1:
        weights = [sum(weights)]
    sides = list(zip(measured, weights, strict=True))

    # Luck on single sentences shows both between seeds and in the jackknife: count it once.
    jackknife = float(np.square(second.influence - first.influence).sum())
    test_set = max(jackknife - sum(side.by_chance * weight for side, weight in sides), 0.0)
    variance = test_set + sum(side.between_seeds * weight for side, weight in sides)
    unsteadiness = sum(
        (side.between_seeds * weight) ** 2 / (side.runs - 1) for side, weight in sides
    )
    pooled = np.average(
        [side.between_seeds for side in measured], weights=[side.runs - 1 for side in measured]
    )
    return Uncertainty(
        standard_error=math.sqrt(variance),
        degrees_of_freedom=variance**2 / unsteadiness if unsteadiness else math.inf,
        seed_deviation=math.sqrt(pooled),
        test_set_deviation=math.sqrt(test_set),
    )


def power(effect: float, seeds: int, seed_deviation: float, test_set_deviation: float = 0) -> float:
    """The chance that `seeds` runs a side find a true difference of `effect` significant."""
    from_seeds = 2 * seed_deviation**2 / seeds
    variance = from_seeds + test_set_deviation**2
    if variance == 0:
        return float(effect != 0)
    freedom = 2 * (seeds - 1) * (variance / from_seeds) ** 2 if from_seeds else math.inf
    shift, critical = abs(effect) / math.sqrt(variance), _critical_t(freedom)
    return _t_cdf(freedom, shift - critical)


def _critical_t(degrees_of_freedom: float) -> float:
    from scipy import special

    return float(special.stdtrit(degrees_of_freedom, 1 - LEVEL / 2))


def _spread(runs: Sequence[Score]) -> _Spread:
    statistics = np.stack([run.statistics for run in runs])  # (runs, sentences, k)
    totals, sentences = statistics.sum(axis=1), statistics.shape[1]
    left_out = value_of(runs[0].metric, totals[:, None] - statistics)  # (runs, sentences)
    influence = (left_out - left_out.mean(axis=1, keepdims=True)) * math.sqrt(1 - 1 / sentences)
    if len(runs) == 1:
        return _Spread(1, 0.0, 0.0, influence[0])
    return _Spread(
        runs=len(runs),
        between_seeds=float(value_of(runs[0].metric, totals).var(ddof=1)),
        by_chance=float(influence.var(axis=0, ddof=1).sum()),
        influence=influence.mean(axis=0),
    )


def _t_cdf(degrees_of_freedom: float, t: float) -> float:
    from scipy import special  # Slow to import, and whatever prints a score imports this module.

    return float(special.stdtr(degrees_of_freedom, t))
