"""Whether two systems differ: a p-value, and a 95% interval for the difference."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import numpy as np

from mlsctl.errors import MlsctlError
from mlsctl.metrics import seeds
from mlsctl.metrics.base import Array, Score, value_of
from mlsctl.metrics.resampling import bootstrap_totals, central_interval, random_subset_totals

OneSeedTest = Literal["randomisation", "sacrebleu-bootstrap"]
SEED_TEST = "welch-seeds-and-test-set"
MAX_SEEDS = 1000

TEST_LABELS = {
    "randomisation": "paired approximate randomisation",
    "sacrebleu-bootstrap": "sacreBLEU's paired bootstrap, which rejects too often",
    SEED_TEST: "Welch's t over seeds, with the test set's variance",
}

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Comparison:
    """A system's score less its baseline's. The deviations are known only with several seeds."""

    metric: str
    test: str
    difference: float
    interval: tuple[float, float]
    p_value: float
    seeds: tuple[int, int]
    seed_deviation: float | None = None
    test_set_deviation: float | None = None

    @property
    def stars(self) -> str:
        return "**" if self.p_value < 0.01 else "*" if self.p_value < 0.05 else ""

    @property
    def counts_seed_noise(self) -> bool:
        return self.test == SEED_TEST

    def seeds_needed(self, effect: float) -> int | None:
        """As the function of that name, at the noise measured here; None with one seed."""
        if self.seed_deviation is None or self.test_set_deviation is None:
            return None
        return seeds_needed(effect, self.seed_deviation, self.test_set_deviation)

    def to_json(self, baseline: str, test_set: str) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "test": self.test,
            "baseline": baseline,
            "test_set": test_set,
            "seeds": self.seeds[1],
            "baseline_seeds": self.seeds[0],
            "difference": self.difference,
            "interval": list(self.interval),
            "p_value": self.p_value,
        }


def compare(
    baseline: Sequence[Score], system: Sequence[Score], *, test: OneSeedTest = "randomisation"
) -> Comparison:
    """Compare two systems, given a score for each seed. `test` applies if both have one seed."""
    _check_paired(baseline, system)
    if len(baseline) > 1 or len(system) > 1:
        return _compare_seeds(baseline, system)
    if test not in ("randomisation", "sacrebleu-bootstrap"):
        raise MlsctlError(f"Unknown test '{test}'.", "Choose randomisation or sacrebleu-bootstrap.")
    first, second = baseline[0], system[0]
    difference = second.value - first.value
    resampled = _bootstrap_differences(first, second)
    if test == "randomisation":
        p_value = randomisation_p_value(first, second)
    else:
        p_value = _p_value(np.abs(resampled) - np.abs(resampled).mean(), difference)
    return Comparison(first.metric, test, difference, central_interval(resampled), p_value, (1, 1))


def randomisation_p_value(baseline: Score, system: Score) -> float:
    """How often swapping sentences between the systems at random parts them as far as they are."""
    swapped = random_subset_totals(system.statistics - baseline.statistics)
    first = value_of(baseline.metric, baseline.statistics.sum(axis=0) + swapped)
    second = value_of(baseline.metric, system.statistics.sum(axis=0) - swapped)
    return _p_value(np.abs(second - first), system.value - baseline.value)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values, in their order, so that the level holds for all the comparisons at once."""
    adjusted, floor = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = max(floor, min((len(p_values) - rank) * p_values[index], 1.0))
        adjusted[index] = floor
    return adjusted


def seeds_needed(
    effect: float, seed_deviation: float, test_set_deviation: float = 0, *, power: float = 0.8
) -> int | None:
    """Seeds a side to find a true `effect` at p < 0.05 with that `power`.

    None if no number will do, because the test set is too small for so slight an effect.
    """

    def is_enough(count: int) -> bool:
        return seeds.power(effect, count, seed_deviation, test_set_deviation) >= power

    needed = bisect_left(range(MAX_SEEDS + 1), True, lo=2, key=is_enough)
    return needed if needed <= MAX_SEEDS else None


def _compare_seeds(baseline: Sequence[Score], system: Sequence[Score]) -> Comparison:
    difference = fmean(run.value for run in system) - fmean(run.value for run in baseline)
    noise = seeds.uncertainty(baseline, system)
    return Comparison(
        metric=baseline[0].metric,
        test=SEED_TEST,
        difference=difference,
        interval=noise.interval(difference),
        p_value=noise.p_value(difference),
        seeds=(len(baseline), len(system)),
        seed_deviation=noise.seed_deviation,
        test_set_deviation=noise.test_set_deviation,
    )


def _bootstrap_differences(baseline: Score, system: Score) -> Array:
    totals = bootstrap_totals(np.hstack([baseline.statistics, system.statistics]))
    first, second = np.split(totals, 2, axis=1)
    return value_of(baseline.metric, second) - value_of(baseline.metric, first)


def _p_value(by_chance: Array, difference: float) -> float:
    """Ties count against the difference, so systems that differ in one sentence get no stars."""
    if abs(difference) < _ROUNDING:
        return 1.0
    return (int((by_chance >= abs(difference) - _ROUNDING).sum()) + 1) / (len(by_chance) + 1)


def _check_paired(baseline: Sequence[Score], system: Sequence[Score]) -> None:
    if not baseline or not system:
        raise MlsctlError("A comparison needs a score on each side.")
    kinds = {(score.metric, len(score.statistics)) for score in (*baseline, *system)}
    if len(kinds) > 1:
        found = " and ".join(f"{metric} on {size:,} sentences" for metric, size in sorted(kinds))
        raise MlsctlError(f"Cannot compare {found}.", "Use one metric and one test set.")
