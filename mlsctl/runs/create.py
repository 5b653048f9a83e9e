"""Making a run's folder, from nothing or from a run of fewer epochs."""

import logging
import shutil
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from mlsctl.engines.checkpoints import Checkpoints, chosen_epochs
from mlsctl.engines.state import saved_position
from mlsctl.errors import DamagedFileError
from mlsctl.files import link_or_copy, write_json, written_aside
from mlsctl.runs.identity import run_id
from mlsctl.runs.plan import Plan
from mlsctl.runs.records import DataRecord, RunRecord
from mlsctl.runs.store import ENVIRONMENT_FILE, RECORD_FILE, Run, list_runs

log = logging.getLogger(__name__)


def create_run(plan: Plan) -> None:
    shorter = None if plan.from_scratch else find_shorter_run(plan)
    if shorter and not _can_continue(shorter, plan):
        shorter = None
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


def _can_continue(shorter: Run, plan: Plan) -> bool:
    """The new run may average the shorter one's epochs, and could not make them again."""
    position, checkpoints = saved_position(shorter.folder), Checkpoints(shorter.folder)
    try:
        if len(position.validations) != shorter.outcome.epochs:
            raise DamagedFileError(f"{shorter.history.path} is missing or damaged.")
        for epoch in chosen_epochs(position.validations, plan.settings):
            position.load_checkpoint(checkpoints.epoch(epoch))
    except DamagedFileError as error:
        log.warning("%s Training from the start, not from %s.", error.cause, shorter.name)
        return False
    return True


def _inherit(shorter: Run, folder: Path) -> None:
    for path in Checkpoints(shorter.folder).folder.glob("*"):
        link_or_copy(path, Checkpoints(folder).folder / path.name)
    for name in (shorter.history.path.name, ENVIRONMENT_FILE):
        shutil.copyfile(shorter.folder / name, folder / name)
