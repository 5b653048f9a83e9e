"""A run as JSON, which `runs`, `show` and `train` print."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mlsctl.errors import MlsctlError
from mlsctl.files import disk_bytes
from mlsctl.runs.identity import varying_settings
from mlsctl.runs.records import DataRecord, Outcome
from mlsctl.runs.store import Run
from mlsctl.training.settings import TrainingSettings

log = logging.getLogger(__name__)


def summarize(run: Run) -> dict[str, Any]:
    """What it is and how it went. The scores are its reported test scores."""
    record, outcome = run.record, run.outcome
    summary = summary_of(run.name, record.data, record.preset, run.settings, outcome)
    status = run.status if outcome.status == "running" else outcome.status
    return summary | {"created": record.created, "status": status} | _summary_scores(run)


def summary_of(
    name: str, data: DataRecord, preset: str | None, settings: TrainingSettings, outcome: Outcome
) -> dict[str, Any]:
    """The keys that every run has, even one that has yet to start."""
    shown = ("engine", "smoothing", "alpha", "betas", "vocab", "seed", "loss")
    values = settings.model_dump(mode="json", include=set(shown))
    hidden = ("reported", "history_sha256")
    return {
        "name": name,
        "label": settings.label,
        "data": data.name,
        "data_version": data.version,
        "preset": preset,
        **{key: values[key] for key in shown},
        "created": None,
        **{key: value for key, value in vars(outcome).items() if key not in hidden},
    }


def summarize_all(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Each summary also has the run's size, and its settings that are not the same in all."""
    varying = varying_settings([run.settings for run in runs])
    return [
        summarize(run) | {"differs": differs, "disk_bytes": disk_bytes(run.folder)}
        for run, differs in zip(runs, varying, strict=True)
    ]


def describe(run: Run) -> dict[str, Any]:
    """The summary, with everything else that the run's folder records."""
    reported = run.outcome.reported.values()
    return summarize(run) | {
        "overlap": run.overlap("test"),
        "id": run.record.id,
        "continues": run.record.continues,
        "init_from": run.record.init and run.record.init.name,
        "imported_from": run.record.imported_from,
        "from_bundle": run.from_bundle,
        "settings": run.record.settings,
        "validation": [asdict(row) for row in run.history.validations()],
        "logged": run.history.logged_by_epoch(),
        "evaluations": [
            evaluation.to_json() | {"reported": evaluation.key in reported}
            for evaluation in run.evaluations()
        ],
        "environment": run.attempts(),
    }


def _summary_scores(run: Run) -> dict[str, float | None]:
    try:
        if not (evaluation := run.reported("test")):
            return {}
        return {**evaluation.values, "reached_limit": evaluation.count_at_limit}
    except (MlsctlError, OSError) as error:
        log.warning("%s", error)
        return {}
