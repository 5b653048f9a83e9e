"""A run as JSON."""

import logging
from dataclasses import asdict
from typing import Any

from mlsctl.errors import DamagedFileError
from mlsctl.runs.store import Run

log = logging.getLogger(__name__)


def summarise(run: Run) -> dict[str, Any]:
    """What it is and how it went. The scores are those reported on the test set."""
    record, outcome = run.record, asdict(run.outcome)
    del outcome["reported"]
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
        "status": run.status,
        **_test_scores(run),
    }


def describe(run: Run) -> dict[str, Any]:
    """The summary, with everything else that the run's folder records."""
    reported = run.outcome.reported.values()
    return summarise(run) | {
        "id": run.record.id,
        "continues": run.record.continues,
        "imported_from": run.record.imported_from,
        "settings": run.record.settings,
        "validation": [asdict(row) for row in run.history.validations()],
        "evaluations": [
            evaluation.to_json() | {"reported": evaluation.key in reported}
            for evaluation in run.evaluations()
        ],
        "environment": run.sittings(),
    }


def _test_scores(run: Run) -> dict[str, float]:
    try:
        return evaluation.values if (evaluation := run.reported()) else {}
    except DamagedFileError as error:
        log.warning("%s", error)
        return {}
