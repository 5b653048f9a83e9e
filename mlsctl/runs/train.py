"""The main job: train, average, decode and score. Each part is skipped if it is done."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from mlsctl.errors import NO_ROOM, NOT_ALLOWED, DamagedFileError, StoppedError, explained
from mlsctl.files import atomic_write, link_or_copy, write_json
from mlsctl.models.weights import average_weights, save_weights
from mlsctl.progress import duration
from mlsctl.runs.cost import (
    CorpusSize,
    Cost,
    disk_for_size,
    estimate_run,
    still_needed,
    warn_of_little_room,
)
from mlsctl.runs.environment import record_environment, settle_runtime
from mlsctl.runs.evaluate import evaluate
from mlsctl.runs.identity import run_id
from mlsctl.runs.plan import Plan, check_name_is_free
from mlsctl.runs.records import DataRecord, RunRecord
from mlsctl.runs.removal import keeping_dataset
from mlsctl.runs.store import ENVIRONMENT_FILE, RECORD_FILE, Run, list_runs
from mlsctl.runs.translator import check_record
from mlsctl.training import native
from mlsctl.training.checkpoints import Checkpoints, chosen_epochs
from mlsctl.training.distributed import is_torchrun_worker
from mlsctl.training.fairseq import engine as fairseq
from mlsctl.training.job import Job
from mlsctl.training.trainer import saved_position

log = logging.getLogger(__name__)

_TOO_LONG_ON_A_CPU = 12 * 3600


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
    with atomic_write(plan.run.folder) as folder:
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


def train(plan: Plan) -> Run:
    """Start the planned run, or take it up where it stopped, and return it finished."""
    run = plan.run
    if is_torchrun_worker():
        if run.outcome.weights_sha256 is None:
            _run_engine(job_for(plan))
        return run
    with run.lock():
        check_name_is_free(plan)
        if run.outcome.status == "finished":
            log.info("%s is already done.", run.name)
            return run
        job = job_for(plan)
        if not run.exists:
            if job.settings.engine == "fairseq":
                fairseq.check(job)
            warn_of_cost(plan, job, estimate_run(job.settings, job.runtime, job.dataset))
        else:
            check_record(run)
            size = CorpusSize.of(job.dataset, job.settings.vocab)
            _warn_of_disk(run, disk_for_size(job.settings, job.runtime, size))
        with keeping_dataset(run.workspace, plan.dataset):
            if not run.exists:
                create_run(plan)
        with _keeping_status(run):
            if run.outcome.weights_sha256 is None:
                _make_model(job, run)
            _evaluate(job, plan)
    return run


def job_for(plan: Plan) -> Job:
    return Job(plan.dataset, plan.settings, settle_runtime(plan.run, plan.runtime), plan.run.folder)


@contextmanager
def _keeping_status(run: Run) -> Iterator[None]:
    run.update_outcome(status="running", error=None)
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        with suppress(OSError):  # A run that is left `running` shows as interrupted.
            _record_ending(run, error)
        raise
    run.update_outcome(status="finished")


def _record_ending(run: Run, error: Exception | KeyboardInterrupt) -> None:
    """A disk that takes no more says nothing against the run, so that is no failure."""
    if isinstance(error, StoppedError | KeyboardInterrupt):
        run.update_outcome(status="interrupted")
        return
    is_disk = isinstance(error, OSError) and error.errno in (*NO_ROOM, *NOT_ALLOWED)
    why = run.workspace.without_root(str(explained(error)))
    run.update_outcome(status="interrupted" if is_disk else "failed", error=why)


def warn_of_cost(plan: Plan, job: Job, estimate: Cost) -> None:
    if job.runtime.device == "cpu" and estimate.seconds > _TOO_LONG_ON_A_CPU:
        log.warning(
            "Without a GPU this run will take about %s. %s",
            duration(estimate.seconds),
            "Fewer --epochs would shorten it."
            if plan.preset == "tiny"
            else "For a model that suits a CPU, stop it and add --preset tiny.",
        )
    _warn_of_disk(plan.run, estimate.disk_bytes)


def _warn_of_disk(run: Run, peak_bytes: int) -> None:
    if run.outcome.weights_sha256 is None:
        warn_of_little_room("This run", still_needed(peak_bytes, run.folder), run.folder)


def _make_model(job: Job, run: Run) -> None:
    where = job.runtime.device + (f" x{job.runtime.devices}" if job.runtime.devices > 1 else "")
    log.info("Training %s (%s) on %s.", run.name, job.settings.label, where)
    record_environment(run, job.runtime)
    _run_engine(job)
    _average(job, run)


def _run_engine(job: Job) -> None:
    if job.settings.engine == "fairseq":
        fairseq.train(job)
    else:
        native.train(job)


def _average(job: Job, run: Run) -> None:
    position, steps = saved_position(run.folder), job.history.training()
    validations = position.validations
    checkpoints = {
        epoch: position.load_checkpoint(job.checkpoints.epoch(epoch))
        for epoch in chosen_epochs(validations, job.settings)
    }
    listed = ", ".join(map(str, checkpoints))
    if len(checkpoints) < job.settings.average:
        log.warning("Averaging epoch(s) %s only: %d were asked for.", listed, job.settings.average)
    else:
        log.info("Averaging epoch(s) %s.", listed)
    weights = average_weights(list(checkpoints.values()))
    seconds = sum(row.seconds for row in steps)
    run.update_outcome(
        weights_sha256=save_weights(run.model_file, weights),
        parameters=sum(tensor.numel() for tensor in weights.values()),
        averaged_epochs=list(checkpoints),
        epochs=validations[-1].epoch,
        updates=validations[-1].update,
        training_seconds=seconds,
        tokens_per_second=sum(row.tokens for row in steps) / seconds if seconds else None,
    )


def _evaluate(job: Job, plan: Plan) -> None:
    on_device = partial(evaluate, device=job.runtime.device, threads=job.runtime.threads)
    keys = {split: on_device(plan.run, split, plan.decoding).key for split in job.dataset.splits}
    plan.run.update_outcome(reported=keys)
