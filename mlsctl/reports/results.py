"""A run as reports see it: read once, with its damage noted instead of raised."""

import logging
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from mlsctl.engines.history import TrainRow, ValidRow
from mlsctl.engines.settings import TrainingSettings
from mlsctl.errors import MlsctlError
from mlsctl.reports.systems import System
from mlsctl.runs.evaluation import STATISTICS_FILE, Evaluation
from mlsctl.runs.records import Outcome
from mlsctl.runs.store import Run, run_names
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)


class Conditions(NamedTuple):
    """What two scores must share to stand in one column."""

    test_set: str
    decoding: str
    signature: str


@dataclass(frozen=True)
class Reading:
    """The evaluation that training made of one split."""

    evaluation: Evaluation
    values: dict[str, float]
    conditions: dict[str, Conditions]
    """For each metric."""
    decoding: dict[str, Any]
    parts: tuple[str, ...]
    statistics_sha256: str

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Reading":
        record = evaluation.record
        shared = record["test_set"], record["decoding_label"]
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
        )

    def value(self, metric: str, part: str | None = None) -> float:
        return self.evaluation.score(metric, part).value if part else self.values[metric]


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


def read_results(workspace: Workspace) -> list[Result]:
    """Oldest first. Each run that cannot be read is left out, with a warning."""
    results = []
    for name in run_names(workspace):
        try:
            results.append(_read(Run(workspace, name)))
        except (MlsctlError, OSError) as error:
            log.warning("Leaving out the run %s: %s", name, error)
    return sorted(results, key=lambda result: result.run.record.created)


def _read(run: Run) -> Result:
    outcome = run.outcome
    is_finished = outcome.status == "finished"
    reported = outcome.reported if is_finished else {}
    return Result(
        run=run,
        settings=run.settings,
        system=System.of(run.settings),
        status=outcome.status if is_finished else run.status,
        outcome=outcome,
        readings={split: _reading(run, key) for split, key in reported.items()},
    )


def _reading(run: Run, key: str) -> Reading | None:
    try:
        return Reading.of(run.evaluation(key))
    except (MlsctlError, OSError) as error:
        log.warning("Leaving out a score of the run %s: %s", run.name, error)
        return None


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
