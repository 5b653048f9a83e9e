"""Arms against a baseline: their scores over seeds, and each arm's effect with its verdict."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from mlsctl.analysis.arms import Arm, are_paired
from mlsctl.analysis.observations import Observation, comparable
from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.metrics import significance
from mlsctl.metrics.base import METRICS, Metric, Score, SentenceMean, decimals_for, signature_fields
from mlsctl.metrics.resampling import LEVEL
from mlsctl.metrics.significance import Comparison, OneSeedTest, SampleSize, Verdict
from mlsctl.runs.comparison import require_one_test_set

log = logging.getLogger(__name__)

ALL = "all"
"""The test sets joined."""
ONE_SEED_MARK = "†"
"""These two models differ. Other seeds may not."""
BLEU_FLOOR = 1
"""Models that score less have learned nothing, so their differences say nothing."""

_MOST_SHARED = 0.05
"""Of the smaller test set. Unrelated sets share a few sentences, such as "Thank you."."""

_Scores = dict[Observation, Score]


@dataclass(frozen=True)
class Result:
    """One arm on one test set, by one metric."""

    scores: dict[int, Score]
    """By seed."""
    observations: Sequence[Observation]

    @property
    def values(self) -> list[float]:
        return [score.value for score in self.scores.values()]

    @property
    def mean(self) -> float | None:
        return fmean(self.values) if self.scores else None

    @property
    def deviation(self) -> float | None:
        return stdev(self.values) if len(self.scores) > 1 else None

    @property
    def reached_limit(self) -> int:
        """Summed over seeds."""
        return sum(each.reached_limit for each in self.observations)

    @property
    def overlap(self) -> int:
        """Test pairs that are also in training. Every seed has the same."""
        return sum({each.test_set: each.overlap or 0 for each in self.observations}.values())


@dataclass(frozen=True)
class Effect:
    """An arm's score minus the baseline's."""

    arm: str
    baseline: str
    test_set: str
    comparison: Comparison
    margin: float | None = None
    is_trained: bool = True
    is_at_floor: bool = False
    """Every score is below `BLEU_FLOOR`, so the arm is not called equivalent."""

    @property
    def verdict(self) -> Verdict:
        margin = None if self.is_at_floor else self.margin
        return significance.verdict(self.comparison, margin=margin, trained=self.is_trained)

    @property
    def rests_on_one_seed(self) -> bool:
        """Then the test is about two models, and not about the way they were trained."""
        return self.is_trained and min(self.comparison.seeds) < 2

    @property
    def is_significant(self) -> bool:
        return self.comparison.p_value < self.comparison.level

    @property
    def stars(self) -> str:
        return self.comparison.stars if self.is_significant and not self.rests_on_one_seed else ""

    @property
    def mark(self) -> str:
        """What stands beside the number."""
        return ONE_SEED_MARK if self.is_significant and self.rests_on_one_seed else self.stars

    @property
    def sample_size(self) -> SampleSize | None:
        """What would decide it, if it is inconclusive."""
        if self.is_at_floor and self.verdict == "inconclusive" and not self.rests_on_one_seed:
            advice = "A verdict needs longer training or more data."
            return SampleSize(self.margin or 0, f"Every score is below {BLEU_FLOOR} BLEU. {advice}")
        return significance.sample_size(
            self.comparison, margin=self.margin, trained=self.is_trained
        )

    def to_json(self) -> dict[str, Any]:
        judged = {"stars": self.stars, "margin": self.margin, "verdict": self.verdict}
        return {"arm": self.arm} | self.comparison.to_json(self.baseline, self.test_set) | judged


class Look(NamedTuple):
    """The first `seeds` seeds, or with None all of them, tested at `level`."""

    seeds: int | None = None
    level: float = LEVEL

    @classmethod
    def last(cls, looks: Sequence[int], seeds: int) -> "Look | None":
        """The last of the planned `looks` that these seeds reach. Before the first, none."""
        if not looks:
            return cls()
        at = sum(count <= seeds for count in looks) - 1
        return cls(looks[at], significance.look_levels(looks)[at]) if at >= 0 else None


UNPLANNED = Look()


@dataclass(frozen=True, eq=False)
class Experiment:
    """The verdict is on the first metric, and on all the test sets joined."""

    arms: Sequence[Arm]
    test_sets: Sequence[str]
    metrics: Sequence[str]
    baseline: str | None = None
    """An arm's name. By default the first."""
    margin: float | None = None
    """A smaller difference in the first metric does not matter."""
    looks: Sequence[int] = ()
    """The numbers of seeds at which it was planned to test."""
    test: OneSeedTest = "randomisation"
    _columns: dict[tuple[str, str], _Scores] = field(default_factory=dict, init=False, repr=False)
    _stored: set[tuple[str, str]] = field(default_factory=set, init=False, repr=False)
    _effects: dict[Any, Effect | str] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        check_design([arm.name for arm in self.arms], self.baseline, self.margin)
        if ALL in self.test_sets and len(self.test_sets) > 1:
            raise MlsctlError(f"'{ALL}' is the test sets joined, so none of them may be named so.")
        known: dict[str, str] = {}
        for test_set in self.test_sets:
            observations = [each for arm in self.arms for each in arm.on(test_set)]
            require_one_test_set(test_set, [(it.name, it.test_sha256) for it in observations])
            sha256 = observations[0].test_sha256 if observations else ""
            if sha256 and known.setdefault(sha256, test_set) != test_set:
                raise _counted_twice(f"'{known[sha256]}' and '{test_set}' are the same text.")
        if len(self.test_sets) > 1:
            check_disjoint(
                {name: sentence_pairs(self.baseline_arm.on(name)) for name in self.test_sets}
            )

    @property
    def baseline_arm(self) -> Arm:
        return next(arm for arm in self.arms if self.baseline in (None, arm.name))

    @property
    def columns(self) -> list[str]:
        """The test sets and, if there are several, all of them joined. The last has the verdict."""
        return [*self.test_sets, *[ALL] * (len(self.test_sets) > 1)]

    def definition(self, metric: str) -> Metric:
        found = (score.definition for score in self._scores(metric))
        return next(found, METRICS.get(metric) or SentenceMean(metric, metric))

    def decimals(self, metric: str) -> int:
        """How many its scores, differences and intervals are shown with."""
        return decimals_for(self._scores(metric))

    def result(self, arm: Arm, metric: str, test_set: str) -> Result:
        scores = {
            each: score
            for name in self._parts(test_set)
            for each, score in self._column(metric, name).items()
        }
        return self._joined(arm, test_set, scores)

    def effect(self, arm: Arm, metric: str, test_set: str) -> Effect | None:
        """None for the baseline, and where `obstacle` says why it cannot be tested."""
        found = self._effect(arm, metric, test_set, self.look(arm))
        return found if isinstance(found, Effect) else None

    def obstacle(self, arm: Arm, metric: str, test_set: str) -> str:
        """Why two arms that both have a score are not tested, if they are not."""
        found = self._effect(arm, metric, test_set, self.look(arm))
        return found if isinstance(found, str) else ""

    def untested(self, arm: Arm) -> dict[str, str]:
        """The obstacle on each metric that has one, on all the test sets."""
        found = {metric: self.obstacle(arm, metric, self.columns[-1]) for metric in self.metrics}
        return {metric: obstacle for metric, obstacle in found.items() if obstacle}

    def require_tests(self) -> None:
        """Refuse an arm that can be tested on no metric, and warn of one that lacks some."""
        baseline = self.baseline_arm
        for arm in (arm for arm in self.arms if arm is not baseline):
            if not any(self.effect(arm, metric, self.columns[-1]) for metric in self.metrics):
                lacking = f"They do not both have {' or '.join(self.metrics)}."
                raise MlsctlError(
                    f"{arm.name} cannot be tested against {baseline.name}. "
                    + next(iter(self.untested(arm).values()), lacking),
                    "Give their outputs as plain text to `mlsctl score`, which scores both alike.",
                )
        self.warn_of_untested()

    def warn_of_untested(self) -> None:
        for arm in self.arms:
            untested = self.untested(arm)
            for obstacle in dict.fromkeys(untested.values()):
                metrics = ", ".join(metric for metric in untested if untested[metric] == obstacle)
                log.warning("%s is not tested on %s: %s", arm.name, metrics, obstacle)

    def require_one_signature(self) -> None:
        """Refuse an arm whose mean would be over scores of different definitions."""
        for arm, metric, test_set in product(self.arms, self.metrics, self.test_sets):
            result = self.result(arm, metric, test_set)
            pairs = zip(result.scores.values(), result.observations, strict=True)
            users = {score.signature: each.name for score, each in pairs}
            if len(users) > 1:
                listed = "; ".join(f"{name} has {signature}" for signature, name in users.items())
                raise MlsctlError(
                    f"The arm '{arm.name}' mixes signatures of {metric}: {listed}.",
                    "Give its seeds in one form, or choose another --metric.",
                )

    def main_effect(self, arm: Arm) -> Effect | None:
        return self.effect(arm, self.metrics[0], self.columns[-1])

    def effects(self) -> list[Effect]:
        found = (
            self.effect(arm, metric, test_set)
            for arm in self.arms
            for metric in self.metrics
            for test_set in self.columns
        )
        return [effect for effect in found if effect]

    def look(self, arm: Arm) -> Look:
        """The first planned look that decides the arm, or else the last that it has the seeds for.

        Seeds beyond it are not tested: a verdict that later seeds could undo would spend more than
        the plan's error rate. Before the first look there is no verdict, so its level is used.
        """
        if not self.looks:
            return UNPLANNED
        planned = list(map(Look, self.looks, significance.look_levels(self.looks)))
        seeds = min(len(each.seeds(self.test_sets)) for each in (arm, self.baseline_arm))
        look = planned[0]
        for look in planned[: sum(count <= seeds for count in self.looks)]:
            found = self._effect(arm, self.metrics[0], self.columns[-1], look)
            if isinstance(found, Effect) and found.verdict != "inconclusive":
                break
        return look

    def _scores(self, metric: str) -> list[Score]:
        return [score for name in self.test_sets for score in self._column(metric, name).values()]

    def _effect(self, arm: Arm, metric: str, test_set: str, look: Look) -> Effect | str:
        key = arm, metric, test_set, look
        if key not in self._effects:
            try:
                self._effects[key] = self._test(*key)
            except MlsctlError as error:
                self._effects[key] = error.cause
        return self._effects[key]

    def _test(self, arm: Arm, metric: str, test_set: str, look: Look) -> Effect | str:
        sides = self.baseline_arm, arm
        if arm is self.baseline_arm or not all(
            self.result(s, metric, test_set).scores for s in sides
        ):
            return ""
        scores: _Scores = {}
        for name in self._parts(test_set):
            scores |= self._comparable_pair(sides, metric, name)
        first, second = (self._joined(side, test_set, scores, look.seeds) for side in sides)
        if look.seeds and min(len(first.scores), len(second.scores)) < look.seeds:
            return f"The first planned look is at {look.seeds} seeds."
        comparison = significance.compare(
            list(first.scores.values()),
            list(second.scores.values()),
            test=self.test,
            paired=are_paired(first.observations, second.observations),
            level=look.level,
        )
        margin = self.margin if metric == self.metrics[0] else None
        is_trained = any(side.is_trained for side in sides)
        is_bleu = metric in METRICS and metric.startswith("bleu")
        at_floor = is_bleu and max(*first.values, *second.values) < BLEU_FLOOR
        return Effect(arm.name, sides[0].name, test_set, comparison, margin, is_trained, at_floor)

    def _comparable_pair(self, sides: Sequence[Arm], metric: str, test_set: str) -> _Scores:
        column = self._column(metric, test_set)
        observations = [each for side in sides for each in side.on(test_set) if each in column]
        if (metric, test_set) in self._stored:  # A third arm's run may be what stood in the way.
            scores = comparable(observations, metric)
        else:
            scores = [column[each] for each in observations]
        theirs = signature_fields(scores[0].signature)
        for ours in (signature_fields(score.signature) for score in scores):
            if ours != theirs:
                fields = ", ".join(
                    f"{key}:{ours.get(key, 'none')} against {key}:{theirs.get(key, 'none')}"
                    for key in ours | theirs
                    if ours.get(key) != theirs.get(key)
                )
                raise MlsctlError(f"The signatures differ ({fields}).")
        return dict(zip(observations, scores, strict=True))

    def _column(self, metric: str, test_set: str) -> _Scores:
        """Every arm's scores by one definition, so that the differences follow from the cells."""
        if (metric, test_set) not in self._columns:
            found = [each for arm in self.arms for each in arm.on(test_set)]
            found = [each for each in found if metric in each.metrics]
            try:
                scores = comparable(found, metric)
            except MlsctlError:
                scores = [each.score(metric) for each in found]
                self._stored.add((metric, test_set))
            self._columns[metric, test_set] = dict(zip(found, scores, strict=True))
        return self._columns[metric, test_set]

    def _joined(self, arm: Arm, test_set: str, scores: _Scores, most: int | None = None) -> Result:
        """Of the first seeds that have a score on each part of the test set."""
        parts = [
            {each.seed: each for each in arm.on(name) if each in scores}
            for name in self._parts(test_set)
        ]
        seeds = sorted(set.intersection(*map(set, parts)))[:most]
        return Result(
            {seed: _concatenate([scores[part[seed]] for part in parts]) for seed in seeds},
            [part[seed] for seed in seeds for part in parts],
        )

    def _parts(self, test_set: str) -> Sequence[str]:
        return [test_set] if test_set in self.test_sets else self.test_sets


def check_design(arms: Sequence[str], baseline: str | None, margin: float | None) -> None:
    """What can be refused before anything is decoded or scored."""
    if baseline not in (None, *arms):
        cause = f"The baseline '{baseline}' is not one of the arms."
        names = (f"'{arm}'" if "," in arm else arm for arm in arms)
        raise MlsctlError(cause, f"Choose from: {', '.join(names)}.")
    significance.check_margin(margin)


def check_disjoint(test_sets: Mapping[str, Iterable[tuple[str | None, str]]]) -> None:
    """Of each set's sources and references. Joined, a shared pair would pass for new evidence."""
    pairs = {name: set(each) for name, each in test_sets.items()}
    for first, second in combinations(pairs, 2):
        shared, size = pairs[first] & pairs[second], min(len(pairs[first]), len(pairs[second]))
        if len(shared) > _MOST_SHARED * size:
            is_same = pairs[first] == pairs[second]
            how = "are the same text" if is_same else f"share {len(shared):,} sentence pairs"
            raise _counted_twice(f"'{first}' and '{second}' {how}.")


def _counted_twice(cause: str) -> MlsctlError:
    return MlsctlError(cause, f"Leave out one of them, or sentences would count twice in '{ALL}'.")


def sentence_pairs(observations: Sequence[Observation]) -> list[tuple[str | None, str]]:
    """A published run may have its scores without its sentences."""
    for observation in observations:
        with suppress(DamagedFileError):
            return [(each.source, each.reference) for each in observation.sentences()]
    return []


def _concatenate(scores: Sequence[Score]) -> Score:
    if len(scores) == 1:
        return scores[0]
    signature = " + ".join(dict.fromkeys(score.signature for score in scores))
    statistics = np.concatenate([each.statistics for each in scores])
    return replace(scores[0], signature=signature, statistics=statistics)
