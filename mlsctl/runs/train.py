"""Making a run: train, average, decode and score. Each part is skipped if it is done."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from torch import Tensor

from mlsctl.errors import NO_ROOM, NOT_ALLOWED, DamagedFileError, StoppedError, explained
from mlsctl.extensions import UserCodeError
from mlsctl.files import atomic_write, file_sha256, link_or_copy
from mlsctl.models.weights import average_weights, load_weights, save_weights
from mlsctl.progress import duration
from mlsctl.runs.code import store_code, stored_code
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
from mlsctl.training import native
from mlsctl.training.checkpoints import Checkpoints, chosen_epochs, saved_state
from mlsctl.training.distributed import is_torchrun_worker
from mlsctl.training.fairseq import engine as fairseq
from mlsctl.training.history import ValidRow, perplexity
from mlsctl.training.priors import own_prior, store_prior, stored_prior
from mlsctl.training.settings import Runtime

log = logging.getLogger(__name__)

_TOO_LONG_ON_A_CPU = 12 * 3600
_FAR_WORSE = 1.2
"""A ratio of validation perplexities."""


def create_run(plan: Plan) -> None:
    shorter = None if plan.from_scratch else find_shorter_run(plan)
    prior = _own_prior(plan, shorter)
    native.check(plan, plan.dataset, prior)
    record = RunRecord(
        id=plan.id,
        label=plan.settings.label,
        preset=Path(plan.preset).name or None,
        settings=plan.settings.model_dump(mode="json"),
        data=DataRecord.of(plan.dataset),
        created=datetime.now(UTC).isoformat(),
        continues=shorter.name if shorter else None,
        init=plan.parent.record if plan.parent else None,
    )
    with atomic_write(plan.run.folder) as folder:
        record.write(folder / RECORD_FILE)
        store_code(folder, plan.code)
        if plan.parent:
            load_weights(plan.parent.weights_file, plan.parent.sha256)  # It refuses damaged ones.
            link_or_copy(plan.parent.weights_file, folder / plan.run.init_file.name)
        if prior is not None:
            store_prior(folder, plan.settings, prior)
        if shorter:
            log.info("Starting from the last state of %s.", shorter.name)
            _inherit(shorter, folder)


def _own_prior(plan: Plan, shorter: Run | None) -> Tensor | None:
    if not (function := plan.code.get("smoothing")):
        return None
    if shorter:
        return stored_prior(shorter.folder, shorter.settings)
    return own_prior(function, plan.dataset, plan.settings.vocab)


def find_shorter_run(plan: Plan) -> Run | None:
    """The longest finished run that differs only in training fewer epochs or averaging more."""
    planned = plan.settings

    def is_shorter(run: Run) -> bool:
        own = {key: run.record.settings[key] for key in ("epochs", "average")}
        return (
            own["epochs"] <= planned.epochs
            and own["average"] >= planned.average
            and run.record.id != plan.id
            and run.record.id == run_id(planned.model_copy(update=own), plan.dataset.sha256)
            and run.status == "finished"
        )

    shorter = filter(is_shorter, list_runs(plan.run.workspace))
    longest_first = sorted(shorter, key=lambda run: -run.record.settings["epochs"])
    return next((run for run in longest_first if _can_continue(run, plan)), None)


def _lacks(shorter: Run, plan: Plan) -> str | None:
    """What the plan asks for, outside a run's identity, that those epochs were trained without."""
    asked, settings = plan.runtime, shorter.settings
    for attempt in shorter.attempts():
        had = Runtime.parse(attempt["runtime"])
        kept = max(had.keep_checkpoints, settings.average) + plan.settings.epochs - settings.epochs
        if asked.precision not in ("auto", had.precision):
            return "precision"
        if asked.snapshots and (asked.snapshots, asked.snapshot_epochs) != (
            had.snapshots,
            had.snapshot_epochs,
        ):
            return "snapshots"
        if min(asked.keep_checkpoints, plan.settings.epochs) > kept:
            return "keep_checkpoints"
    return None


def _can_continue(shorter: Run, plan: Plan) -> bool:
    """The new run may average the shorter one's epochs, and could not make them again."""
    if why := shorter.why_no_checkpoints:
        log.warning("%s Not starting from that run.", why)
        return False
    state, checkpoints = saved_state(shorter.folder), Checkpoints(shorter.folder)
    try:
        if key := _lacks(shorter, plan):
            log.info("Not starting from %s, which differs in `%s`.", shorter.name, key)
            return False
        if len(shorter.history.validations()) != shorter.outcome.epochs:
            raise DamagedFileError(f"{shorter.history.path} is missing or damaged.")
        for epoch in chosen_epochs(state.validations, plan.settings):
            state.load_checkpoint(checkpoints.epoch(epoch))
    except DamagedFileError as error:
        log.warning("%s Not starting from %s.", error.cause, shorter.name)
        return False
    return True


def _inherit(shorter: Run, folder: Path) -> None:
    for path in shorter.checkpoints_folder.glob("*"):
        link_or_copy(path, Checkpoints(folder).folder / path.name)
    for name in (shorter.history.path.name, ENVIRONMENT_FILE):
        shutil.copyfile(shorter.folder / name, folder / name)


def train(plan: Plan) -> Run:
    """Start the planned run, or take it up where it stopped, and return it finished."""
    run = plan.run
    if is_torchrun_worker():
        if run.outcome.weights_sha256 is None:
            _run_engine(settle_runtime(plan))
        return run
    with run.lock():
        check_name_is_free(plan)
        if run.outcome.status == "finished":
            log.info("%s is already done.", run.name)
            return run
        plan = settle_runtime(plan)
        if not run.exists:
            if plan.settings.engine == "fairseq":
                fairseq.check(plan)
            warn_of_cost(plan, estimate_run(plan.settings, plan.runtime, plan.dataset))
        else:
            stored_code(run)  # It refuses a copy that was changed.
            size = CorpusSize.of(plan.dataset, plan.settings.vocab)
            _warn_of_disk(run, disk_for_size(plan.settings, plan.runtime, size))
        with keeping_dataset(run.workspace, plan.dataset):
            if not run.exists:
                create_run(plan)
        with _keeping_status(run):
            if run.outcome.weights_sha256 is None:
                _make_model(plan)
            _evaluate(plan)
    return run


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
    # A traceback is full of absolute paths.
    said = error.cause if isinstance(error, UserCodeError) else str(explained(error))
    why = run.workspace.without_root(said)
    run.update_outcome(status="interrupted" if is_disk else "failed", error=why)


def warn_of_cost(plan: Plan, estimate: Cost) -> None:
    if plan.runtime.device == "cpu" and estimate.seconds > _TOO_LONG_ON_A_CPU:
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


def _make_model(plan: Plan) -> None:
    run = plan.run
    where = plan.runtime.device + (f" x{plan.runtime.devices}" if plan.runtime.devices > 1 else "")
    log.info("Training %s (%s) on %s.", run.name, plan.settings.label, where)
    record_environment(run, plan.runtime)
    _run_engine(plan)
    _average(plan)


def _run_engine(plan: Plan) -> None:
    run_engine = fairseq.train if plan.settings.engine == "fairseq" else native.train
    run_engine(plan, plan.dataset, plan.run.folder)


def _average(plan: Plan) -> None:
    run = plan.run
    state, steps = saved_state(run.folder), run.history.training()
    validations = state.validations
    checkpoints = {
        epoch: state.load_checkpoint(Checkpoints(run.folder).epoch(epoch))
        for epoch in chosen_epochs(validations, plan.settings)
    }
    listed = ", ".join(map(str, checkpoints))
    if len(checkpoints) < plan.settings.average:
        log.warning("Averaging epoch(s) %s only: %d were asked for.", listed, plan.settings.average)
    else:
        log.info("Averaging epoch(s) %s.", listed)
    if plan.settings.select == "last":
        _warn_of_early_epoch(validations, min(checkpoints))
    weights = average_weights(list(checkpoints.values()))
    seconds = sum(row.seconds for row in steps)
    run.update_outcome(
        weights_sha256=save_weights(run.model_file, weights),
        parameters=sum(tensor.numel() for tensor in weights.values()),
        history_sha256=file_sha256(run.history.path),
        averaged_epochs=list(checkpoints),
        epochs=validations[-1].epoch,
        updates=validations[-1].update,
        training_seconds=seconds,
        tokens_per_second=sum(row.tokens for row in steps) / seconds if seconds else None,
    )


def _warn_of_early_epoch(validations: Sequence[ValidRow], epoch: int) -> None:
    """Averaging helps once training has levelled off. Before that it can cost whole BLEU points."""
    first, last = next(row for row in validations if row.epoch == epoch), validations[-1]
    early, final = perplexity(first.nll), perplexity(last.nll)
    if 2 * epoch <= last.epoch and early > _FAR_WORSE * final:
        log.warning(
            "The average includes epoch %d, whose perplexity is %.2f against the last one's %.2f. "
            "Add --set average=1 for the last alone, which needs no more training.",
            epoch,
            early,
            final,
        )


def _evaluate(plan: Plan) -> None:
    on_device = partial(evaluate, device=plan.runtime.device, threads=plan.runtime.threads)
    keys = {split: on_device(plan.run, split, plan.decoding).key for split in plan.dataset.splits}
    plan.run.update_outcome(reported=keys)
