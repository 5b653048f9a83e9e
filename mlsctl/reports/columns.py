"""Scores that may be compared: one group, test set, decoding and signature."""

import logging
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from mlsctl.errors import MlsctlError
from mlsctl.reports.groups import Group
from mlsctl.reports.results import Conditions, Reading, Result
from mlsctl.reports.systems import System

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

    @property
    def mean(self) -> float | None:
        return fmean(run.value for run in self.scored) if self.scored else None

    @property
    def deviation(self) -> float | None:
        return stdev(run.value for run in self.scored) if len(self.scored) > 1 else None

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
    """What tells it from the group's other columns, or from the usual decoding."""

    @property
    def direction(self) -> str:
        return self.part.upper() if self.part else self.group.corpus.direction

    @property
    def qualifiers(self) -> list[str]:
        return [*self.group.corpus.caveats, *filter(None, [self.distinction])]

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
        for result in self.group.by_system.get(system, []):
            if result.seed not in scored:
                found = self._score(result)
                if isinstance(found, Scored):
                    scored[result.seed] = found
                else:
                    unscored.setdefault(result.seed, (result, found))
        return Seeds(
            [scored[seed] for seed in sorted(scored)],
            [unscored[seed] for seed in sorted(unscored.keys() - scored.keys())],
        )

    def to_json(self) -> dict[str, Any]:
        test_set, decoding, signature = self.conditions or (None, None, None)
        return {
            **self.group.corpus.to_json(),
            "direction": self.direction,
            "split": self.split,
            "test_set_sha256": test_set,
            "decoding": decoding,
            "signature": signature,
            "imported": self.group.is_imported,
        }

    def _score(self, result: Result) -> Scored | str:
        if result.status != "finished":
            return result.status
        if self.split not in result.readings:
            return "n/a"
        if (reading := result.readings[self.split]) is None:
            return "damaged"
        if not self.conditions or reading.conditions.get(self.metric) != self.conditions:
            return "n/a"
        try:
            return Scored(result, reading, reading.value(self.metric, self.part))
        except MlsctlError as error:
            log.warning("Leaving out a score of the run %s: %s", result.name, error)
            return "damaged"


def columns_of(group: Group, split: str, metric: str, *, parts: bool = False) -> list[Column]:
    """Usually one. With `parts`, a multilingual test set adds one for each direction."""
    examples: dict[Conditions, Reading] = {}
    for result in group.results:
        if (reading := result.readings.get(split)) and metric in reading.conditions:
            examples.setdefault(reading.conditions[metric], reading)
    if not examples:
        return [Column(group, split, metric, None)]
    return [
        Column(
            group, split, metric, key, reading.decoding, part, _distinction(group, key, examples)
        )
        for key, reading in examples.items()
        for part in (None, *(reading.parts if parts else ()))
    ]


def _distinction(group: Group, conditions: Conditions, found: dict[Conditions, Reading]) -> str:
    test_sets, decodings, signatures = (
        list(dict.fromkeys(each)) for each in zip(*found, strict=True)
    )
    words = []
    if decodings != [group.defaults.decoding.label]:
        words.append(conditions.decoding)
    if len(test_sets) > 1:
        words.append(f"test set {conditions.test_set[:6]}")
    if len(signatures) > 1:
        words.append(f"signature {signatures.index(conditions.signature) + 1}")
    return ", ".join(words)
