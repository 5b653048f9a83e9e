"""Scores that may be compared: one group, test set, decoding and signature."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from statistics import fmean, stdev
from typing import Any

from mlsctl.errors import MlsctlError
from mlsctl.reports.groups import Group, describe_overlap
from mlsctl.reports.results import Conditions, Reading, Result
from mlsctl.reports.systems import System
from mlsctl.runs.rescoring import comparable_scores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    result: Result
    reading: Reading
    value: float


@dataclass(frozen=True)
class Seeds:
    """The runs of one system in one column, one for each seed, in the order of the seeds."""

    scored: list[Scored]
    unscored: list[tuple[Result, str]]
    """Each with the word that says why."""
    repeats: list[Result]
    """Those that do not count, since an older run has their seed, and whose score is another."""

    @property
    def mean(self) -> float | None:
        return fmean(run.value for run in self.scored) if self.scored else None

    @property
    def deviation(self) -> float | None:
        return stdev(run.value for run in self.scored) if len(self.scored) > 1 else None

    @property
    def reached_limit(self) -> int | None:
        """The outputs of all these runs that reached the length limit, where that is known."""
        counts = [run.reading.reached_limit for run in self.scored]
        return None if set(counts) <= {None} else sum(filter(None, counts))

    @property
    def results(self) -> list[Result]:
        return [*(run.result for run in self.scored), *(result for result, _ in self.unscored)]


@dataclass(frozen=True, eq=False)
class Column:
    group: Group
    split: str
    metric: str
    conditions: Conditions | None
    """None while no run of the group has this score."""
    decoding: dict[str, Any] = field(default_factory=dict)
    part: str | None = None
    """One direction of a multilingual test set."""
    distinction: str = ""
    """The test set or signature that tells it from the group's other columns."""
    named_decoding: str = ""
    """Its decoding's label, if the group has an unusual decoding and no title above says so."""
    readings: Mapping[Result, Reading] = field(default_factory=dict)
    """Those of the group that have this metric, as `_comparable_readings` gives them."""
    overlap: int | None = None
    """The pairs of the whole split that are also in training."""

    @property
    def direction(self) -> str:
        return self.part.upper() if self.part else self.group.corpus.direction

    @property
    def qualifiers(self) -> list[str]:
        return [*self.group.corpus.caveats, *self.remarks]

    @property
    def remarks(self) -> list[str]:
        """What is said of these scores, beside what is said of the dataset."""
        leak = describe_overlap(self.overlap, self.split)
        leak += " (all directions)" if leak and self.part else ""
        return list(filter(None, [self.named_decoding, self.distinction, leak]))

    @property
    def title(self) -> str:
        """On one line, such as `dero-en DE-EN (sample)`."""
        name = self.group.corpus.title + (f" {self.direction}" if self.part else "")
        return f"{name} ({', '.join(self.qualifiers)})" if self.qualifiers else name

    @property
    def test_set(self) -> str:
        return "/".join(filter(None, [self.group.corpus.title, self.split, self.part]))

    def seeds(self, system: System) -> Seeds:
        """Of several runs with one seed, the first that has a score counts, never the best."""
        scored: dict[int, Scored] = {}
        unscored: dict[int, tuple[Result, str]] = {}
        repeats = []
        for result in self.group.by_system.get(system, []):
            found = self._score(result)
            if not isinstance(found, Scored):
                unscored.setdefault(result.seed, (result, found))
            elif scored.setdefault(result.seed, found).value != found.value:
                repeats.append(result)
        return Seeds(
            [scored[seed] for seed in sorted(scored)],
            [unscored[seed] for seed in sorted(unscored.keys() - scored.keys())],
            repeats,
        )

    def to_json(self) -> dict[str, Any]:
        test_set, decoding, signature = self.conditions or (None, None, None)
        scored = (run for system in self.group.by_system for run in self.seeds(system).scored)
        if len(labels := {run.reading.evaluation.record["decoding_label"] for run in scored}) == 1:
            [decoding] = labels  # With its length limit, since all have the same.
        return {
            **self.group.corpus.to_json(),
            "direction": self.direction,
            "split": self.split,
            "test_set_sha256": test_set,
            "decoding": decoding,
            "signature": signature,
            "overlap": self.overlap,
            "imported": self.group.is_imported,
        }

    def _score(self, result: Result) -> Scored | str:
        if result.status != "finished":
            return result.status
        if self.split not in result.readings:
            return "n/a"
        if result.readings[self.split] is None:
            return "damaged"
        reading = self.readings.get(result)
        if not reading or reading.conditions[self.metric] != self.conditions:
            return "n/a"
        try:
            return Scored(result, reading, reading.value(self.metric, self.part))
        except MlsctlError as error:
            log.warning("Leaving out a score of the run %s: %s", result.name, error)
            return "damaged"


def columns_of(
    group: Group, split: str, metric: str, *, parts: bool = False, beside: Sequence[Result] = ()
) -> list[Column]:
    """Usually one. With `parts`, a multilingual test set adds one for each direction.

    `beside` are runs of other groups that it will be compared with.
    """
    readings = _comparable_readings((*group.results, *beside), split, metric)
    examples: dict[Conditions, Reading] = {}
    for result in group.results:
        if reading := readings.get(result):
            examples.setdefault(reading.conditions[metric], reading)
    if not examples:
        return [Column(group, split, metric, None)]
    is_usual = {key.decoding for key in examples} == {group.defaults.decoding.label}
    return [
        Column(
            group=group,
            split=split,
            metric=metric,
            conditions=key,
            decoding=reading.chosen_decoding,
            part=part,
            distinction=_distinction(key, examples),
            named_decoding="" if is_usual else key.decoding,
            readings=readings,
            overlap=reading.overlap,
        )
        for key, reading in examples.items()
        for part in (None, *(reading.parts if parts else ()))
    ]


def name_decoding_once(columns: Sequence[Column]) -> tuple[str, list[Column]]:
    """Take a decoding that all the columns name out of their titles, for a title above them."""
    named = {column.named_decoding for column in columns if column.conditions}
    if len(named) != 1:
        return "", list(columns)
    return named.pop(), [replace(column, named_decoding="") for column in columns]


@lru_cache(maxsize=256)  # Each table and claim asks again, and scoring takes seconds.
def _comparable_readings(
    results: tuple[Result, ...], split: str, metric: str
) -> dict[Result, Reading]:
    """Under one decoding's name and one signature, wherever the translations allow that."""
    found = {result: result.readings.get(split) for result in results}
    readings = {result: r for result, r in found.items() if r and metric in r.conditions}
    # Runs with the same limit stay together when only some of them reached it.
    names = {
        reading.evaluation.record["decoding_label"]: reading.conditions[metric].decoding
        for reading in readings.values()
        if reading.reached_limit
    }
    alike = defaultdict(list)
    for result, reading in readings.items():
        if name := names.get(reading.evaluation.record["decoding_label"]):
            readings[result] = reading.with_decoding_name(name)
        test_set, decoding, _ = readings[result].conditions[metric]
        alike[test_set, decoding].append(result)
    for runs in alike.values():
        # Release 0.2.0's signatures leave out things that two datasets may differ in.
        kinds = {(readings[each].conditions[metric], each.run.record.data.sha256) for each in runs}
        if len(kinds) > 1:
            readings |= _rescored({result: readings[result] for result in runs}, metric)
    return readings


def _rescored(readings: Mapping[Result, Reading], metric: str) -> dict[Result, Reading]:
    pairs = [(result.run, reading.evaluation) for result, reading in readings.items()]
    try:
        scores = comparable_scores(pairs, metric)
    except (MlsctlError, OSError) as error:
        log.warning("Scores with different signatures stay in different columns: %s", error)
        return {}
    return {
        result: reading.with_score(score)
        for (result, reading), score in zip(readings.items(), scores, strict=True)
    }


def _distinction(conditions: Conditions, found: dict[Conditions, Reading]) -> str:
    test_sets, _, signatures = (list(dict.fromkeys(each)) for each in zip(*found, strict=True))
    words = []
    if len(test_sets) > 1:
        words.append(f"test set {conditions.test_set[:6]}")
    if len(signatures) > 1:
        words.append(f"signature {signatures.index(conditions.signature) + 1}")
    return ", ".join(words)
