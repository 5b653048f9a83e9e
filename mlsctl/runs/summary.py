"""A run as JSON."""

import logging
from dataclasses import asdict
from typing import Any

from mlsctl.errors import MlsctlError
from mlsctl.runs.store import Run

log = logging.getLogger(__name__)


def summarize(run: Run) -> dict[str, Any]:
    """What it is and how it went. The scores are those reported on the test set."""
    record, outcome = run.record, dict(vars(run.outcome))
    test_key = outcome.pop("reported").get("test")
    variant = {
        key: record.settings[key] for key in ("smoothing", "alpha", "betas", "vocab", "seed")
    }
    return {
        "name": run.name,
        "label": record.label,
        "data": record.data.name,
        "data_version": record.data.version,
        "preset": record.preset,
        "engine": record.settings["engine"],
        **variant,
        "created": record.created,
        **outcome,
        "status": run.status if outcome["status"] == "running" else outcome["status"],
        **(_scores(run, test_key) if test_key else {}),
    }


def describe(run: Run) -> dict[str, Any]:
    """The summary, with everything else that the run's folder records."""
    reported = run.outcome.reported.values()
    return summarize(run) | {
        "overlap": run.overlap("test"),
        "id": run.record.id,
        "continues": run.record.continues,
        "imported_from": run.record.imported_from,
        "settings": run.record.settings,
        "validation": [asdict(row) for row in run.history.validations()],
        "evaluations": [
            evaluation.to_json() | {"reported": evaluation.key in reported}
            for evaluation in run.evaluations()
        ],
        "environment": run.attempts(),
    }


def _scores(run: Run, key: str) -> dict[str, float | None]:
    try:
        evaluation = run.evaluation(key)
        return {**evaluation.values, "reached_limit": evaluation.count_at_limit}
    except (MlsctlError, OSError) as error:
        log.warning("%s", error)
        return {}
