"""The training loop of both engines: when to log, validate, save and stop, and how to resume."""

import logging
import math
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, SupportsFloat

from torch import Tensor

from mlsctl import progress
from mlsctl.errors import DamagedFileError, MlsctlError, StoppedError
from mlsctl.models.base import TranslationModel
from mlsctl.models.weights import Notes, Weights, load_notes, load_weights, save_weights, weights_of
from mlsctl.training.batching import BatchedSplit, Indices
from mlsctl.training.checkpoints import Checkpoints, chosen_epochs, is_training_over
from mlsctl.training.distributed import ProcessGroup
from mlsctl.training.history import History, TrainRow, ValidRow, describe_loss
from mlsctl.training.job import Job
from mlsctl.training.optim import learning_rate
from mlsctl.training.scoring import validation_bleu

log = logging.getLogger(__name__)

_OPTIMIZER = "optimizer."

LOG_EVERY_UPDATES = 20
_SECONDS_BETWEEN_READINGS = 1.0


class Totals(NamedTuple):
    """Sums over target tokens. A device may still be computing them: `float()` waits for it."""

    loss: SupportsFloat
    nll: SupportsFloat
    tokens: int


class Engine(Protocol):
    """A model with its loss and optimiser, wherever they run."""

    micro_batch_tokens: int | None

    @property
    def model(self) -> TranslationModel: ...

    def update(
        self, corpus: BatchedSplit, batches: Sequence[Indices], updates_done: int
    ) -> Totals: ...

    def measure(self, corpus: BatchedSplit) -> Totals:
        """The loss on the validation split. It leaves `model` in evaluation mode."""

    def optimizer_tensors(self) -> dict[str, Tensor]: ...

    def restore(
        self, weights: Mapping[str, Tensor], optimizer: Mapping[str, Tensor], updates_done: int
    ) -> None: ...


@dataclass
class TrainState:
    update: int = 0
    epochs_done: int = 0
    updates_into_epoch: int = 0
    # Sums since the last row of the metrics log.
    loss: float = 0.0
    nll: float = 0.0
    tokens: int = 0
    seconds: float = 0.0
    # These choose the final model, so they are kept here, under a hash, as well as in the log.
    validations: list[ValidRow] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    """Of the weights of each epoch and snapshot so far, by the stem of its file."""

    def save_checkpoint(self, path: Path, learner: Engine) -> None:
        self.hashes[path.stem] = save_weights(path, weights_of(learner.model))

    def load_checkpoint(self, path: Path) -> Weights:
        return load_weights(path, self.hashes.get(path.stem))


def save_state(checkpoints: Checkpoints, learner: Engine, position: TrainState) -> None:
    """The state before this one stays, in case this one is damaged later."""
    moments = {_OPTIMIZER + name: tensor for name, tensor in learner.optimizer_tensors().items()}
    notes = {"position": asdict(position), "micro_batch_tokens": learner.micro_batch_tokens}
    save_weights(checkpoints.state(position.update), weights_of(learner.model) | moments, notes)
    earlier = [update for update in checkpoints.states() if update < position.update]
    for update in earlier[:-1]:
        checkpoints.state(update).unlink()


def restore_state(job: Job, learner: Engine) -> TrainState:
    """Load the newest state that is whole, or an earlier one that makes a damaged epoch again.

    With none, training starts from the beginning.
    """
    states = job.checkpoints.states()
    for update in reversed(states):
        path = job.checkpoints.state(update)
        try:
            tensors, notes = load_weights(path), _state_notes(path)
            position = _position(notes, job.history)
            _check_epochs(job, position, earliest_state=states[0])
        except DamagedFileError as error:
            log.warning("%s Going back to what was saved before it.", error.cause)
            continue
        if [row.epoch for row in position.validations] != [*range(1, position.epochs_done + 1)]:
            raise DamagedFileError(
                f"{job.history.path} does not have one validation for each epoch.",
                "Restore it from a copy, or remove the run and train it again.",
            )
        learner.restore(tensors, _optimizer_part(tensors), update)
        learner.micro_batch_tokens = learner.micro_batch_tokens or notes["micro_batch_tokens"]
        return position
    return TrainState()


def saved_position(run_folder: Path) -> TrainState:
    """That of the newest state, without reading its tensors. With none, what the log tells."""
    checkpoints, history = Checkpoints(run_folder), History(run_folder)
    for update in reversed(checkpoints.states()):
        with suppress(DamagedFileError):
            return _position(_state_notes(checkpoints.state(update)), history)
    return TrainState(validations=history.validations())


def final_micro_batch_tokens(checkpoints: Checkpoints) -> int | None:
    """The size that training ended with, which is lower than it began with if memory ran out."""
    notes = _state_notes(checkpoints.state(max(checkpoints.states(), default=0)))
    return notes["micro_batch_tokens"]


def mend_epoch_checkpoint(checkpoints: Checkpoints, learner: Engine, position: TrainState) -> None:
    """A state from the end of an epoch holds that epoch's weights, should their file be damaged."""
    if not position.epochs_done or position.updates_into_epoch:
        return
    path = checkpoints.epoch(position.epochs_done)
    try:
        position.load_checkpoint(path)
    except DamagedFileError as error:
        log.warning("%s Writing it again from the training state.", error.cause)
        position.save_checkpoint(path, learner)


def _check_epochs(job: Job, position: TrainState, earliest_state: int) -> None:
    """Raise for a damaged epoch that may be averaged, if an earlier state would make it again."""
    settings = job.settings
    epochs = chosen_epochs(position.validations, settings)
    if settings.select == "last" and settings.patience is None and settings.max_updates is None:
        epochs = [epoch for epoch in epochs if epoch > settings.epochs - settings.average]
    for row in position.validations:
        if row.epoch not in epochs or row.update == position.update:  # This state holds it.
            continue
        try:
            position.load_checkpoint(job.checkpoints.epoch(row.epoch))
        except DamagedFileError as error:
            if earliest_state <= row.update:
                raise
            log.warning("%s If it is to be averaged, the run cannot finish.", error.cause)


def _state_notes(path: Path) -> Notes:
    notes = load_notes(path)
    if "position" not in notes:
        raise DamagedFileError(f"{path} is missing or damaged.")
    return notes


def _position(notes: Notes, history: History) -> TrainState:
    fields = notes["position"]
    if "validations" in fields:
        rows = [ValidRow(**row) for row in fields["validations"]]
    else:  # mlsctl 0.1.0 and 0.2.0 kept them in the log alone.
        rows = [row for row in history.validations() if row.epoch <= fields["epochs_done"]]
    return TrainState(**fields | {"validations": rows})


def _optimizer_part(tensors: Weights) -> Weights:
    return {
        name.removeprefix(_OPTIMIZER): tensor
        for name, tensor in tensors.items()
        if name.startswith(_OPTIMIZER)
    }


def load_corpus(job: Job, split: str) -> BatchedSplit:
    settings, limit = job.settings, job.settings.longest_sentence
    source, target = job.dataset.binarized(split, settings.vocab)
    corpus = BatchedSplit(source, target, settings.batch_tokens, limit, settings.seed)
    if not corpus.batches:
        raise MlsctlError(
            f"No {split} pair is within {limit} subwords.",
            "Raise `max_positions` or `batch_tokens`.",
        )
    if corpus.too_long:
        log.warning("Leaving out %d %s pair(s) of over %d subwords.", corpus.too_long, split, limit)
    return corpus


class Trainer:
    def __init__(
        self, job: Job, learner: Engine, team: ProcessGroup, stop: threading.Event
    ) -> None:
        self._job, self._team, self._stop = job, team, stop
        self._settings = job.settings
        self._checkpoints, self._history = job.checkpoints, job.history
        self._train, self._valid = load_corpus(job, "train"), load_corpus(job, "valid")
        self._updates_per_epoch = math.ceil(len(self._train.batches) / job.settings.accumulate)
        self._learner = learner
        self._at = restore_state(job, learner)
        self._saved_when = self._read_when = time.monotonic()
        self._unread: list[Totals] = []
        self._losses = "starting"

    def run(self) -> None:
        self._team.any(False)  # No file changes until every process has chosen its state.
        if self._team.is_main_rank:
            self._forget_unsaved_work()
        planned = self._tokens_by(self._settings.max_updates or math.inf)
        with progress.task("Training", planned, "tokens", self._tokens_by(self._at.update)) as task:
            while not self._is_over():
                self._train_epoch(task)
                self._end_epoch()
        if self._team.is_main_rank:  # The last state stays, for a run of more epochs to start from.
            for update in set(self._checkpoints.states()) - {self._at.update}:
                self._checkpoints.state(update).unlink()
        if self._stop.is_set():
            raise self._stopped()

    def _forget_unsaved_work(self) -> None:
        for update in self._checkpoints.states():
            if update > self._at.update:
                self._checkpoints.state(update).unlink()
        self._history.rewind(self._at.update, self._at.validations)
        mend_epoch_checkpoint(self._checkpoints, self._learner, self._at)
        if self._at.update:
            self._prune()
            log.info("Continuing from update %d.", self._at.update)

    def _is_over(self) -> bool:
        rows = self._at.validations if self._team.is_main_rank else []
        return self._team.any(is_training_over(rows, self._settings))

    def _train_epoch(self, task: progress.Task) -> None:
        at = self._at
        updates = self._train.updates(at.epochs_done + 1, self._settings.accumulate)
        for batches in updates[at.updates_into_epoch :]:
            if at.update == self._settings.max_updates:
                return
            self._save_if_due()
            self._update(batches, task)
            if at.update % LOG_EVERY_UPDATES == 0:
                self._log()
            if self._team.is_main_rank and self._is_snapshot_due():
                self._read_losses()
                at.save_checkpoint(self._checkpoints.snapshot(at.update), self._learner)

    def _update(self, batches: list[Indices], task: progress.Task) -> None:
        at, started = self._at, time.perf_counter()
        totals = self._learner.update(self._train, batches, at.update)
        at.seconds += time.perf_counter() - started
        self._unread.append(totals)
        at.update += 1
        at.updates_into_epoch += 1
        if time.monotonic() - self._read_when >= _SECONDS_BETWEEN_READINGS:
            self._read_losses()
        epoch = f"epoch {at.epochs_done + 1}/{self._settings.epochs}"
        task.advance(totals.tokens, f"{epoch}, {self._losses}")

    def _read_losses(self) -> None:
        """This waits for the device, so it is done seldom, but always before anything is saved."""
        at, started = self._at, time.perf_counter()
        for update, totals in enumerate(self._unread, at.update - len(self._unread) + 1):
            at.loss += float(totals.loss)
            at.nll += float(totals.nll)
            at.tokens += totals.tokens
            # Each process reads by its own clock, so the others leave it to the leader to say.
            if self._team.is_main_rank and not math.isfinite(at.loss):
                raise MlsctlError(
                    f"The loss or its gradient stopped being a number at update {update}.",
                    "The last good state is kept. A lower `lr`, a longer `warmup` or a `clip_norm` "
                    "usually helps.",
                )
        if self._unread:
            at.seconds += time.perf_counter() - started
            self._losses = describe_loss(at.loss / at.tokens, at.nll / at.tokens)
        self._unread, self._read_when = [], time.monotonic()

    def _log(self) -> None:
        self._read_losses()
        at = self._at
        if at.tokens and self._team.is_main_rank:
            lr = learning_rate(self._settings, at.update - 1)
            means = at.loss / at.tokens, at.nll / at.tokens
            row = TrainRow(at.epochs_done + 1, at.update, *means, lr, at.tokens, at.seconds)
            self._history.append(row)
        at.loss, at.nll, at.tokens, at.seconds = 0.0, 0.0, 0, 0.0

    def _end_epoch(self) -> None:
        self._log()
        at, model = self._at, self._learner.model
        totals = self._learner.measure(self._valid)
        loss, nll = float(totals.loss) / totals.tokens, float(totals.nll) / totals.tokens
        if not math.isfinite(loss):
            raise MlsctlError("The validation loss is not a number.", "Try a lower `lr`.")
        at.epochs_done += 1
        at.updates_into_epoch = 0
        if not self._team.is_main_rank:
            return
        bleu = validation_bleu(model, self._job) if self._settings.valid_metric == "bleu" else None
        row = ValidRow(at.epochs_done, at.update, loss, nll, bleu)
        # Until the state is saved, a crash repeats this epoch's end. So pruning comes last.
        at.save_checkpoint(self._checkpoints.epoch(at.epochs_done), self._learner)
        at.validations.append(row)
        self._history.append(row)
        self._save()
        self._prune()
        log.info("%s", row)

    def _save_if_due(self) -> None:
        must_stop = self._team.any(self._stop.is_set())
        is_time = time.monotonic() - self._saved_when >= 60 * self._job.runtime.save_minutes
        if self._team.is_main_rank and (must_stop or is_time):
            self._save()
        if must_stop:
            raise self._stopped()

    def _stopped(self) -> StoppedError:
        return StoppedError(
            f"Stopped and saved after update {self._at.update}.", "The same command continues."
        )

    def _save(self) -> None:
        self._read_losses()
        save_state(self._checkpoints, self._learner, self._at)
        self._saved_when = time.monotonic()

    def _prune(self) -> None:
        keep = self._job.runtime.keep_checkpoints
        self._checkpoints.prune(self._at.validations, self._settings, keep)

    def _is_snapshot_due(self) -> bool:
        runtime, done = self._job.runtime, self._at.updates_into_epoch
        if self._at.epochs_done >= runtime.snapshot_epochs:
            return False
        # True when this update crosses one of `snapshots` evenly spaced marks in the epoch.
        return done * runtime.snapshots % self._updates_per_epoch < runtime.snapshots

    def _tokens_by(self, update: float) -> float:
        """About how many tokens have been trained on by then."""
        return min(update / self._updates_per_epoch, self._settings.epochs) * self._train.tokens
