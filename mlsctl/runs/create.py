"""Making a run's folder, from nothing or from a run of fewer epochs."""

import logging
import shutil
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from mlsctl.engines.checkpoints import Checkpoints
from mlsctl.files import link_or_copy, write_json, written_aside
from mlsctl.runs.identity import run_id
from mlsctl.runs.plan import Plan
from mlsctl.runs.records import DataRecord, RunRecord
from mlsctl.runs.store import ENVIRONMENT_FILE, RECORD_FILE, Run, list_runs

log = logging.getLogger(__name__)


def create_run(plan: Plan) -> None:
    shorter = None if plan.from_scratch else find_shorter_run(plan)
    record = RunRecord(
        id=plan.id,
        label=plan.settings.label,
        preset=Path(plan.preset).name,
        settings=plan.settings.model_dump(mode="json"),
        data=DataRecord.of(plan.dataset),
        created=datetime.now(UTC).isoformat(),
        continues=shorter.name if shorter else None,
    )
    with written_aside(plan.run.folder) as folder:
        write_json(folder / RECORD_FILE, asdict(record))
        if shorter:
            log.info("Starting from the last state of %s.", shorter.name)
            _inherit(shorter, folder)


def find_shorter_run(plan: Plan) -> Run | None:
    """The longest finished run that differs from the planned one only in having fewer epochs."""

    def is_shorter(run: Run) -> bool:
        epochs = run.record.settings["epochs"]
        with_those_epochs = plan.settings.model_copy(update={"epochs": epochs})
        return (
            epochs < plan.settings.epochs
            and run.record.id == run_id(with_those_epochs, plan.dataset.sha256)
            and run.status == "finished"
        )

    shorter = filter(is_shorter, list_runs(plan.run.workspace))
    return max(shorter, key=lambda run: run.record.settings["epochs"], default=None)


def _inherit(shorter: Run, folder: Path) -> None:
    for path in Checkpoints(shorter.folder).folder.glob("*"):
        link_or_copy(path, Checkpoints(folder).folder / path.name)
    for name in (shorter.history.path.name, ENVIRONMENT_FILE):
        shutil.copyfile(shorter.folder / name, folder / name)
