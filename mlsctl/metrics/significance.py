"""Whether two systems differ: the interval, the p-value, the verdict, and the sample size.

Each test takes its interval and its p-value from one distribution, so the interval excludes 0
exactly when p is below the level.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, pairwise
from numbers import Real
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import METRICS, Array, Score
from mlsctl.metrics.resampling import LEVEL, bootstrap_totals, random_subset_totals

OneSeedTest = Literal["randomisation", "sacrebleu-bootstrap"]
Verdict = Literal["better", "worse", "equivalent", "inconclusive"]

WELCH_TEST = "welch-seeds-and-test-set"
PAIRED_TEST = "paired-seeds-and-test-set"
JACKKNIFE_TEST = "jackknife"
TEST_LABELS = {
    "randomisation": "paired approximate randomisation",
    "sacrebleu-bootstrap": "sacreBLEU's paired bootstrap, which rejects too often",
    JACKKNIFE_TEST: "a paired jackknife over sentences",
    WELCH_TEST: "Welch's t over seeds, with the test set's variance",
    PAIRED_TEST: "a paired t test over seeds, with the test set's variance",
}

POWER = 0.8
MAX_SEEDS = 1000
MAX_SENTENCES = 100_000

_STAR_LEVELS = (0.05, 0.01)
_ROUNDING = 1e-9
_SCORE_RANGE = 100.0
_SMALLEST_LEVEL = 1e-100  # Critical values overflow not far below it.


@dataclass(frozen=True, eq=False)
class Sample:
    """One seed's value of a measure."""

    value: float
    influence: Array | None = None
    """Each sentence's, scaled so that the squares sum to the jackknife variance. None for a
    constant, or for a measure that is not kept by sentence."""


def jackknife(statistics: Array, formula: Callable[[Array], Array]) -> Sample:
    """From statistics (sentences, k) and a formula that turns sums (..., k) into values (...)."""
    totals = statistics.sum(axis=0)
    if len(statistics) < 2:
        return Sample(float(formula(totals)), np.zeros(len(statistics)))
    left_out = formula(totals - statistics)
    influence = (left_out.mean() - left_out) * math.sqrt(1 - 1 / len(statistics))
    return Sample(float(formula(totals)), influence)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A system's score minus its baseline's. The deviations are known only with several seeds."""

    metric: str
    test: str
    difference: float
    interval: tuple[float, float]
    """At confidence 1 - level."""
    equivalence_interval: tuple[float, float]
    """At confidence 1 - 2 level. It lies inside a margin when both one-sided tests reject."""
    p_value: float
    level: float
    seeds: tuple[int, int]
    sentences: int
    """0 if the measure is not kept by sentence."""
    higher_is_better: bool
    paired: bool = False
    """Whether the seeds were paired. Sentences always are."""
    seed_deviation: float | None = None
    """The standard deviation of one run's score, without the part that pairing cancels."""
    interaction_deviation: float | None = None
    """The part of `seed_deviation` that is seed-by-sentence interaction."""
    test_set_deviation: float | None = None
    """The part of the standard error that no number of seeds removes."""

    @property
    def stars(self) -> str:
        return "*" * sum(self.p_value < level for level in _STAR_LEVELS)

    @property
    def counts_seed_noise(self) -> bool:
        return self.test in (WELCH_TEST, PAIRED_TEST)

    def seeds_needed(self, effect: float) -> int | None:
        """As the function of that name, at the noise measured here; None with one seed."""
        return _Noise.of(self).seeds_needed(effect) if self.counts_seed_noise else None

    def to_json(self, baseline: str, test_set: str) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "test": self.test,
            "baseline": baseline,
            "test_set": test_set,
            "seeds": self.seeds[1],
            "baseline_seeds": self.seeds[0],
            "paired": self.paired,
            "difference": self.difference,
            "interval": list(self.interval),
            "p_value": self.p_value,
            "level": self.level,
        }


def compare(
    baseline: Sequence[Score],
    system: Sequence[Score],
    *,
    test: OneSeedTest = "randomisation",
    paired: bool = False,
    level: float = LEVEL,
) -> Comparison:
    """Compare two systems, given a score for each seed. `test` applies if both have one seed.

    `paired` matches the seeds by position. Choose it by the design, never by the result.
    """
    _check_design(len(baseline), len(system), paired, level)
    kinds = {(score.metric, len(score.statistics)) for score in (*baseline, *system)}
    if len(kinds) > 1:
        found = " and ".join(f"{metric} on {size:,} sentences" for metric, size in sorted(kinds))
        raise MlsctlError(f"Cannot compare {found}.", "Use one metric and one test set.")
    if len(baseline) == len(system) == 1:
        return _compare_outputs(baseline[0], system[0], test, level)
    metric, is_higher = baseline[0].metric, baseline[0].definition.higher_is_better
    first, second = (
        [jackknife(score.statistics, score.formula) for score in scores]
        for scores in (baseline, system)
    )
    return compare_samples(
        first, second, metric=metric, paired=paired, level=level, higher_is_better=is_higher
    )


def compare_samples(
    baseline: Sequence[Sample],
    system: Sequence[Sample],
    *,
    metric: str,
    paired: bool = False,
    level: float = LEVEL,
    higher_is_better: bool | None = None,
) -> Comparison:
    """Compare two systems on any measure, given a sample for each seed.

    Paired seeds get Banerjee's interval, and others Welch's, in which a lone run is taken to vary
    as the other system's do. With one seed each, only the sentences vary. Higher is better unless
    the metric or `higher_is_better` says otherwise.
    """
    seeds = (len(baseline), len(system))
    _check_design(*seeds, paired, level)
    values = np.array([sample.value for sample in (*baseline, *system)], dtype=np.float64)
    influences = _influences([*baseline, *system])  # (runs, sentences)
    if not (np.isfinite(values).all() and np.isfinite(influences).all()):
        raise MlsctlError(f"Cannot compare {metric}: it is infinite or undefined for a run.")
    first, second, sentences = slice(seeds[0]), slice(seeds[0], None), influences.shape[1]
    difference = _difference(fmean(values[first]), fmean(values[second]))
    mean_influence = influences[second].mean(axis=0) - influences[first].mean(axis=0)
    jackknife_variance = float(mean_influence @ mean_influence)

    def comparison(test: str, terms: Sequence[_Variance]) -> Comparison:
        return _comparison(
            difference,
            partial(_half_width, terms),
            _p_value(terms, difference),
            level,
            metric=metric,
            test=test,
            seeds=seeds,
            sentences=sentences,
            higher_is_better=higher_is_better,
        )

    if seeds == (1, 1):
        if not sentences:
            raise MlsctlError(f"One seed per system gives no interval for {metric}.", "Add seeds.")
        return comparison(JACKKNIFE_TEST, [_Variance(jackknife_variance, sentences - 1)])

    # Each group of runs estimates a variance, which enters the difference's with a weight.
    if paired:
        groups = [(values[second] - values[first], influences[second] - influences[first])]
        weights = [1 / seeds[0]]
    else:
        groups = [(values[arm], influences[arm]) for arm in (first, second) if len(values[arm]) > 1]
        weights = [1 / runs for runs in seeds] if min(seeds) > 1 else [1 + 1 / max(seeds)]
    freedoms = np.array([len(runs) - 1 for runs, _ in groups])
    between_seeds = np.array([runs.var(ddof=1) for runs, _ in groups])
    interaction = np.array([by_sentence.var(axis=0, ddof=1).sum() for _, by_sentence in groups])

    # The interaction shows both between seeds and in the jackknife: count it once.
    test_set = max(jackknife_variance - float(interaction @ weights), 0.0)
    measured = _seed_variance(between_seeds, interaction, paired) * weights
    terms = _terms(list(map(_Variance, measured, freedoms)), test_set, sentences - 1, paired)
    pooling = freedoms / freedoms.sum() / (2 if paired else 1)  # A difference holds two runs.
    return replace(
        comparison(PAIRED_TEST if paired else WELCH_TEST, terms),
        paired=paired,
        seed_deviation=math.sqrt(between_seeds @ pooling),
        interaction_deviation=math.sqrt(interaction @ pooling),
        test_set_deviation=math.sqrt(test_set),
    )


def verdict(
    comparison: Comparison, *, margin: float | None = None, trained: bool = True
) -> Verdict:
    """The verdict at the comparison's level. A difference smaller than `margin` does not matter.

    One seed says nothing of a way of training. Systems that are not `trained` are fixed outputs.
    """
    check_margin(margin)
    if trained and min(comparison.seeds) < 2:
        return "inconclusive"
    if comparison.p_value < comparison.level:
        return "better" if (comparison.difference > 0) == comparison.higher_is_better else "worse"
    if margin is not None and max(map(abs, comparison.equivalence_interval)) < margin:
        return "equivalent"
    return "inconclusive"


def check_margin(margin: float | None) -> None:
    is_number = isinstance(margin, Real) and not isinstance(margin, bool)
    if margin is not None and not (is_number and 0 < margin < math.inf):
        given = f"{margin:g}" if is_number else repr(margin)
        raise MlsctlError(
            f"The margin must be a positive number, not {given}.",
            "Give the smallest difference that matters, such as 0.3.",
        )


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values, in their order, so that the level holds for all the comparisons at once."""
    adjusted, floor = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = max(floor, min((len(p_values) - rank) * p_values[index], 1.0))
        adjusted[index] = floor
    return adjusted


def look_levels(looks: Sequence[int]) -> list[float]:
    """O'Brien and Fleming's two-sided level for each look, given the number of seeds at each.

    Under the null the sum of the seeds' differences is a random walk. The boundary is the constant
    that it crosses, at some look, with probability 0.05.
    """
    steps = [later - earlier for earlier, later in pairwise([0, *looks])]
    if not steps or min(steps) < 1 or looks[-1] > MAX_SEEDS:
        raise MlsctlError(
            f"Looks must be increasing numbers of seeds, from 1 to {MAX_SEEDS}, not {list(looks)}.",
            "Give them as in [4, 8, 12].",
        )
    if len(looks) == 1:
        return [LEVEL]
    deviations = [math.sqrt(step / looks[-1]) for step in steps]  # The whole walk's is 1.
    nodes, weights = np.polynomial.legendre.leggauss(32 + round(8 / min(deviations)))

    def is_seldom_crossed(boundary: float) -> bool:
        points = boundary * nodes
        moves = {each: _normal_density(points[:, None] - points, each) for each in set(deviations)}
        inside = boundary * weights * _normal_density(points, deviations[0])
        for deviation in deviations[1:]:
            inside = boundary * weights * (moves[deviation] @ inside)
        return bool(1 - inside.sum() < LEVEL)

    # By the reflection principle, even a walk that is always watched needs no more than the second.
    boundary = _bisect(is_seldom_crossed, _critical(LEVEL), _critical(LEVEL / 2))
    levels = 2 * special.ndtr(-boundary * np.sqrt(looks[-1] / np.array(looks)))
    return [float(level) for level in levels.clip(_SMALLEST_LEVEL, LEVEL)]


def seeds_needed(
    effect: float,
    seed_deviation: float,
    test_set_deviation: float = 0,
    *,
    power: float = POWER,
    paired: bool = False,
) -> int | None:
    """Seeds per system to find a true `effect` at p < 0.05 with that `power`.

    None if no number will do, because the test set is too small for so slight an effect.
    """
    return _Noise(seed_deviation**2, 0, test_set_deviation**2, paired).seeds_needed(effect, power)


@dataclass(frozen=True)
class SampleSize:
    """What gives 80% power at p < 0.05 for `effect`. None stands for no practical number."""

    effect: float
    text: str = ""
    """The advice, as one sentence."""
    seeds: int | None = None
    """Per system, in all."""
    seeds_range: tuple[int, int | None] | None = None
    """At the ends of the seed deviation's 95% interval."""
    sentences: int | None = None
    needs_both: bool = False
    """Whether it takes the seeds and the sentences. Otherwise either is enough."""


def sample_size(
    comparison: Comparison, *, margin: float | None = None, trained: bool = True
) -> SampleSize | None:
    """How to detect the margin or, if larger, the observed difference. None with a verdict."""
    if verdict(comparison, margin=margin, trained=trained) != "inconclusive":
        return None
    effect = max(margin or 0, abs(comparison.difference))
    if trained and not comparison.counts_seed_noise:
        return SampleSize(effect, "A verdict needs more seeds: one does not show how seeds vary.")
    noise, seeds, sentences = _Noise.of(comparison), min(comparison.seeds), comparison.sentences
    if not comparison.counts_seed_noise:  # Without seed noise, any number of seeds plans alike.
        size = SampleSize(effect, sentences=noise.sentences_needed(effect, 2, sentences))
        return replace(size, text=_advice(size, comparison, margin))

    needed = noise.sentences_needed(effect, seeds, sentences) if seeds > 1 else None
    size = SampleSize(effect, sentences=needed)
    if not needed and not noise.seeds_needed(effect):
        needed = noise.sentences_with_more_seeds(effect, sentences)
        size = SampleSize(effect, sentences=needed, needs_both=needed is not None)
    growth = needed / sentences if needed and size.needs_both else 1

    freedom = seeds - 1 if comparison.paired else sum(comparison.seeds) - 2
    low, high = freedom / special.chdtri(freedom, [LEVEL / 2, 1 - LEVEL / 2])
    fewest, likely, most = (
        replace(noise, seed=noise.seed * factor)
        .scaled(growth)
        .seeds_needed(effect, at_least=seeds + 1)
        for factor in (low, 1, high)
    )
    if fewest and likely:
        size = replace(size, seeds=likely, seeds_range=(fewest, most))
    return replace(size, text=_advice(size, comparison, margin))


def format_p(p_value: float, level: float = LEVEL) -> str:
    """Three decimals, and more where rounding would carry p across the level or a star's."""
    smallest = min(0.001, float(f"1e{math.floor(math.log10(level))}"))
    if p_value < smallest:
        return f"<{smallest:g}"
    texts = (
        f"{p_value:.{3 + more}f}" if p_value >= 0.001 else f"{p_value:.{1 + more}g}"
        for more in count()
    )
    limits = (level, *_STAR_LEVELS)
    return next(
        text for text in texts if all((float(text) < each) == (p_value < each) for each in limits)
    )


def format_interval(
    interval: tuple[float, float], decimals: int = 2, margin: float = math.inf
) -> str:
    """More decimals where rounding would hide an end's side of 0, or of the margin."""
    while any((abs(round(end, decimals)) < margin) != (abs(end) < margin) for end in interval):
        decimals += 1

    def text(end: float) -> str:
        if end == 0:
            return f"{0:.{decimals}f}"
        return f"{end:+.{decimals}f}" if 0.5 / 10**decimals <= abs(end) < 1e6 else f"{end:+.1g}"

    return f"[{text(interval[0])}, {text(interval[1])}]"


def _compare_outputs(baseline: Score, system: Score, test: str, level: float) -> Comparison:
    """One seed per system: compare the difference with those that chance gives."""
    formula = baseline.formula
    if test == "randomisation":
        swapped = random_subset_totals(system.statistics - baseline.statistics)
        first = formula(baseline.statistics.sum(axis=0) + swapped)
        null = np.abs(formula(system.statistics.sum(axis=0) - swapped) - first)
    elif test == "sacrebleu-bootstrap":
        totals = bootstrap_totals(np.hstack([baseline.statistics, system.statistics]))
        first, second = map(formula, np.split(totals, 2, axis=1))
        resampled = np.abs(second - first)
        null = np.maximum(resampled - resampled.mean(), 0)
    else:
        raise MlsctlError(f"Unknown test '{test}'.", "Choose randomisation or sacrebleu-bootstrap.")
    difference = _difference(baseline.value, system.value)
    # Ties count against the difference, so systems that differ in one sentence get no stars.
    null[np.abs(null - abs(difference)) < _ROUNDING] = abs(difference)
    # The p-value of a difference that i null differences reach is p_values[i].
    p_values = np.arange(1, len(null) + 2) / (len(null) + 1)
    descending = np.concatenate([[max(_SCORE_RANGE, null.max())], np.sort(null)[::-1]])
    return _comparison(
        difference,
        lambda level: float(descending[(p_values < level).sum()]),
        float(p_values[(null >= abs(difference)).sum()]),
        level,
        metric=baseline.metric,
        test=test,
        seeds=(1, 1),
        sentences=len(baseline.statistics),
        higher_is_better=baseline.definition.higher_is_better,
    )


def _comparison(
    difference: float,
    half_width: Callable[[float], float],
    p_value: float,
    level: float,
    *,
    metric: str,
    test: str,
    seeds: tuple[int, int],
    sentences: int,
    higher_is_better: bool | None = None,
) -> Comparison:
    wide, narrow = half_width(level), half_width(2 * level)
    if math.isclose(p_value, level, rel_tol=1e-6) and (p_value < level) != (wide < abs(difference)):
        # On the boundary, rounding alone can part them.
        p_value = level if p_value < level else math.nextafter(level, 0)
    if higher_is_better is None:
        higher_is_better = metric not in METRICS or METRICS[metric].higher_is_better
    return Comparison(
        metric=metric,
        test=test,
        difference=difference,
        interval=(difference - wide, difference + wide),
        equivalence_interval=(difference - narrow, difference + narrow),
        p_value=p_value,
        level=level,
        seeds=seeds,
        sentences=sentences,
        higher_is_better=higher_is_better,
    )


class _Variance(NamedTuple):
    """One independent part of a difference's variance."""

    value: float
    degrees_of_freedom: float


def _seed_variance(between_seeds: Any, interaction: Any, paired: bool) -> Any:
    """The variance between seeds contains the interaction, so a paired test takes it as a floor."""
    return np.maximum(between_seeds, interaction) if paired else between_seeds


def _terms(
    seeds: Sequence[_Variance], test_set: float, test_set_freedom: float, paired: bool
) -> list[_Variance]:
    """Banerjee gives each part its own critical value. Welch gives one to their sum."""
    if paired:
        return [*seeds, _Variance(test_set, test_set_freedom)]
    return [_satterthwaite([*seeds, _Variance(test_set, math.inf)])]


def _satterthwaite(terms: Sequence[_Variance]) -> _Variance:
    total = sum(term.value for term in terms)
    denominator = sum((value / total) ** 2 / freedom for value, freedom in terms if value)
    return _Variance(total, 1 / denominator if denominator else math.inf)


def _half_width(terms: Sequence[_Variance], level: float) -> float:
    return math.hypot(
        *(_critical(level, freedom) * math.sqrt(value) for value, freedom in terms if value)
    )


def _p_value(terms: Sequence[_Variance], difference: float) -> float:
    """The level at which the half-width equals the difference."""
    standard_error = math.sqrt(sum(term.value for term in terms))
    if not standard_error or not difference:
        return float(not difference)
    # It lies between the p-values of t tests with each part's degrees of freedom.
    t = abs(difference) / standard_error
    ends = [float(2 * special.stdtr(freedom, -t)) for value, freedom in terms if value]
    low, high = max(min(ends), _SMALLEST_LEVEL), max(ends)
    if low >= high:
        return high
    return _bisect(lambda level: _half_width(terms, level) < abs(difference), low, high)


def _critical(level: float, degrees_of_freedom: float = math.inf) -> float:
    """Student's two-sided critical value."""
    return -float(special.stdtrit(float(degrees_of_freedom), level / 2))


@dataclass(frozen=True)
class _Noise:
    """The variances from which a larger experiment is planned: see `Comparison`'s deviations."""

    seed: float
    interaction: float
    test_set: float
    paired: bool

    @classmethod
    def of(cls, comparison: Comparison) -> "_Noise":
        if not comparison.counts_seed_noise:
            half_width = comparison.interval[1] - comparison.difference
            return cls(0, 0, (half_width / _critical(comparison.level)) ** 2, paired=False)
        return cls(
            (comparison.seed_deviation or 0) ** 2,
            (comparison.interaction_deviation or 0) ** 2,
            (comparison.test_set_deviation or 0) ** 2,
            comparison.paired,
        )

    def scaled(self, factor: float) -> "_Noise":
        """On `factor` times the sentences. Only the seeds' true quality does not average out."""
        if factor == 1:
            return self
        interaction = self.interaction / factor
        seed = max(self.seed - self.interaction, 0) + interaction
        return _Noise(seed, interaction, self.test_set / factor, self.paired)

    def power(self, effect: float, seeds: int) -> float:
        from_seeds = _Variance(
            2 * _seed_variance(self.seed, self.interaction, self.paired) / seeds,
            (seeds - 1) * (1 if self.paired else 2),
        )
        terms = _terms([from_seeds], self.test_set, math.inf, self.paired)
        variance, freedom = _satterthwaite(terms)
        if not variance:
            return float(effect != 0)
        excess = abs(effect) - _half_width(terms, LEVEL)
        return float(special.stdtr(freedom, excess / math.sqrt(variance)))

    def seeds_needed(self, effect: float, power: float = POWER, at_least: int = 2) -> int | None:
        counts = range(at_least, MAX_SEEDS + 1)
        return _first(counts, lambda seeds: self.power(effect, seeds) >= power)

    def sentences_needed(self, effect: float, seeds: int, present: int) -> int | None:
        def is_enough(size: int) -> bool:
            return self.scaled(size / present).power(effect, seeds) >= POWER

        return _first(_larger_sizes(present), is_enough)

    def sentences_with_more_seeds(self, effect: float, present: int) -> int | None:
        """Sentences with which it takes twice the seeds that the largest test set would."""
        fewest = self.scaled(MAX_SENTENCES / present).seeds_needed(effect) if present else None
        return fewest and self.sentences_needed(effect, min(2 * fewest, MAX_SEEDS), present)


def _larger_sizes(sentences: int) -> list[int]:
    """Sizes of test sets, to two significant digits."""
    sizes = {leading * 10**power for power in range(5) for leading in range(1, 100)}
    return sorted(size for size in sizes if 0 < sentences < size <= MAX_SENTENCES)


def _advice(size: SampleSize, comparison: Comparison, margin: float | None) -> str:
    rounded = f"{size.effect:.{2 if size.effect < 1 else 3}g}"
    effect = f"{margin:g}" if size.effect == margin else rounded
    ways = []
    if size.seeds_range:
        fewest, most = size.seeds_range
        upper = most or f"over {MAX_SEEDS:,}"
        start = "up" if fewest == size.seeds else fewest
        spread = "" if fewest == most else f" (95% range: {start} to {upper})"
        ways.append(f"about {size.seeds} seeds per system{spread}")
    if size.sentences:
        ways.append(f"about {size.sentences:,} test sentences in place of {comparison.sentences:,}")
    if not ways:
        remedy = "a wider margin" if margin else "a margin"
        return (
            f"No practical experiment would detect a difference of {effect}, "
            f"but {remedy} could show that the systems are equivalent."
        )
    needs = (" and " if size.needs_both else ", or the present seeds and ").join(ways)
    if comparison.counts_seed_noise and not size.seeds:
        needs += "; more seeds alone would not do"
    return f"To detect a difference of {effect} with {POWER:.0%} power takes {needs}."


def _influences(samples: Sequence[Sample]) -> Array:
    """(samples, sentences), with zeros for a sample that has none."""
    sizes = {len(sample.influence) for sample in samples if sample.influence is not None}
    if len(sizes) > 1:
        found = " and ".join(f"{size:,}" for size in sorted(sizes))
        raise MlsctlError(f"Cannot pair measures on {found} sentences.", "Use one test set.")
    zeros = np.zeros(max(sizes, default=0))
    return np.array([zeros if each.influence is None else each.influence for each in samples])


def _check_design(baseline_seeds: int, system_seeds: int, paired: bool, level: float) -> None:
    if not baseline_seeds or not system_seeds:
        raise MlsctlError("A comparison needs a score for each system.")
    if paired and baseline_seeds != system_seeds:
        raise MlsctlError(
            f"Cannot pair {baseline_seeds} of the baseline's scores with {system_seeds}.",
            "Give both systems the same seeds, or compare them unpaired.",
        )
    if not _SMALLEST_LEVEL <= level < 0.5:
        raise MlsctlError(f"The level must be between 0 and 0.5, not {level:g}.")


def _difference(baseline: float, system: float) -> float:
    return system - baseline if abs(system - baseline) >= _ROUNDING else 0.0


def _normal_density(points: Array, deviation: float) -> Array:
    return np.exp(-0.5 * (points / deviation) ** 2) / (deviation * math.sqrt(2 * math.pi))


def _first(candidates: Sequence[int], is_enough: Callable[[int], bool]) -> int | None:
    index = bisect_left(candidates, True, key=is_enough)
    return candidates[index] if index < len(candidates) else None


def _bisect(is_above: Callable[[float], bool], low: float, high: float) -> float:
    """Where `is_above` turns true, to nine digits. Importing scipy.optimize takes longer."""
    while high > low * (1 + 1e-9):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_above(middle) else (middle, high)
    return high
