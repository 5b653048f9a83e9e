"""A run as reports see it: read once, with its damage noted instead of raised."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score
from mlsctl.reports.systems import System
from mlsctl.runs.evaluation import STATISTICS_FILE, Evaluation
from mlsctl.runs.records import Outcome
from mlsctl.runs.store import Run, run_names
from mlsctl.training.history import TrainRow, ValidRow
from mlsctl.training.settings import TrainingSettings
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)


class Conditions(NamedTuple):
    """What two scores must share to stand in one column."""

    test_set: str
    decoding: str
    signature: str


@dataclass(frozen=True)
class Reading:
    """An evaluation of one split."""

    evaluation: Evaluation
    values: dict[str, float]
    conditions: dict[str, Conditions]
    """For each metric."""
    decoding: dict[str, Any]
    parts: tuple[str, ...]
    statistics_sha256: str
    overlap: int | None
    """The split's pairs that are also in training, if that is known."""
    reached_limit: int | None
    rescored: Score | None = None
    """It stands in for the stored score of its metric."""

    @classmethod
    def of(cls, run: Run, evaluation: Evaluation) -> "Reading":
        record = evaluation.record
        shared = record["test_set"], evaluation.decoding_name
        return cls(
            evaluation=evaluation,
            values=evaluation.values,
            conditions={
                metric: Conditions(*shared, score["signature"])
                for metric, score in record["scores"].items()
            },
            decoding=record["decoding"],
            parts=tuple(record["parts"]),
            statistics_sha256=record["files"].get(STATISTICS_FILE, ""),
            overlap=run.overlap(record["split"]),
            reached_limit=evaluation.count_at_limit,
        )

    def with_score(self, score: Score) -> "Reading":
        conditions = self.conditions[score.metric]._replace(signature=score.signature)
        return replace(
            self,
            values=self.values | {score.metric: score.value},
            conditions=self.conditions | {score.metric: conditions},
            rescored=score,
        )

    def with_decoding_name(self, name: str) -> "Reading":
        conditions = {key: each._replace(decoding=name) for key, each in self.conditions.items()}
        return replace(self, conditions=conditions)

    def score(self, metric: str, part: str | None = None) -> Score:
        if not self.rescored or self.rescored.metric != metric:
            return self.evaluation.score(metric, part)
        return self.rescored.part(self.evaluation.parts[part]) if part else self.rescored

    @property
    def chosen_decoding(self) -> dict[str, Any]:
        """Without a length limit that nobody set, which release 0.2.0 recorded too."""
        label = self.evaluation.record["decoding_label"]
        settings = self.decoding.items()
        return {key: value for key, value in settings if "max_len" not in key or key in label}

    def value(self, metric: str, part: str | None = None) -> float:
        return self.score(metric, part).value if part else self.values[metric]


@dataclass(frozen=True, eq=False)
class Result:
    run: Run
    settings: TrainingSettings
    system: System
    status: str
    outcome: Outcome
    readings: dict[str, Reading | None]
    """For each split of a finished run. None stands for a damaged one."""

    @property
    def name(self) -> str:
        return self.run.name

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def is_imported(self) -> bool:
        return self.run.record.imported_from is not None

    def validations(self) -> list[ValidRow]:
        return [row for row in self.run.history.validations() if _is_finite(row.nll)]

    def training(self) -> list[TrainRow]:
        return [row for row in self.run.history.training() if _is_finite(row.nll)]


def read_results(workspace: Workspace, decodings: Mapping[str, DecodingSettings]) -> list[Result]:
    """Oldest first. Each run that cannot be read is left out, with a warning."""
    results = []
    for name in run_names(workspace):
        try:
            results.append(_read(Run(workspace, name), decodings.get(name)))
        except (MlsctlError, OSError) as error:
            log.warning("Leaving out the run %s: %s", name, error)
    return sorted(results, key=lambda result: result.run.record.created)


def _read(run: Run, decoding: DecodingSettings | None) -> Result:
    outcome = run.outcome
    is_finished = outcome.status == "finished"
    reported = outcome.reported if is_finished else {}
    return Result(
        run=run,
        settings=run.settings,
        system=System.of(run.settings),
        status=outcome.status if is_finished else run.status,
        outcome=outcome,
        readings={split: _reading(run, split, decoding) for split in reported},
    )


def _reading(run: Run, split: str, decoding: DecodingSettings | None) -> Reading | None:
    try:
        evaluation = run.find_evaluation(split, decoding) if decoding else run.reported(split)
        return Reading.of(run, evaluation) if evaluation else None
    except (MlsctlError, OSError) as error:
        log.warning("Leaving out a score of the run %s: %s", run.name, error)
        return None


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
