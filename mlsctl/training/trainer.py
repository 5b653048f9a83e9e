"""The training loop of both engines: when to log, validate, save and stop, and how to resume."""

import logging
import math
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, SupportsFloat

from torch import Tensor

from mlsctl import progress
from mlsctl.data.dataset import Dataset
from mlsctl.errors import DamagedFileError, MlsctlError, StoppedError
from mlsctl.models.base import TranslationModel
from mlsctl.models.weights import load_weights, weights_of
from mlsctl.training.batching import BatchedSplit, Indices, load_split
from mlsctl.training.checkpoints import (
    Checkpoints,
    EngineState,
    is_training_over,
    load_state,
    save_state,
)
from mlsctl.training.distributed import ProcessGroup
from mlsctl.training.history import History, TrainRow, ValidRow, describe_loss
from mlsctl.training.optim import learning_rate
from mlsctl.training.scoring import validation_bleu
from mlsctl.training.settings import INIT_FILE, Configuration

log = logging.getLogger(__name__)

LOG_EVERY_UPDATES = 20
_SECONDS_BETWEEN_READINGS = 1.0


class Totals(NamedTuple):
    """Sums over target tokens. A device may still be computing them: `float()` waits for it."""

    loss: SupportsFloat
    nll: SupportsFloat
    tokens: int
    logged: Sequence[tuple[str, SupportsFloat, int]] = ()
    """What a user's loss logged: each name and value, with the tokens of its batch."""


class Engine(Protocol):
    """A model with its loss and optimiser, wherever they run."""

    micro_batch_tokens: int | None

    @property
    def model(self) -> TranslationModel: ...

    def update(
        self, corpus: BatchedSplit, batches: Sequence[Indices], updates_done: int
    ) -> Totals: ...

    def validate(self, corpus: BatchedSplit) -> Totals:
        """The loss on the validation split. It leaves `model` in evaluation mode."""

    def optimizer_tensors(self) -> dict[str, Tensor]: ...

    def restore(
        self, weights: Mapping[str, Tensor], optimizer: Mapping[str, Tensor], updates_done: int
    ) -> None: ...


class Trainer:
    """Continues from the newest state in the run's `folder`.

    After each epoch it leaves that epoch's weights there, and a validation row in the log. Once
    `stop` is set it saves and raises StoppedError.
    """

    def __init__(
        self,
        config: Configuration,
        dataset: Dataset,
        folder: Path,
        engine: Engine,
        group: ProcessGroup,
        stop: threading.Event,
    ) -> None:
        self._settings, self._runtime, self._dataset = config.settings, config.runtime, dataset
        self._engine, self._group, self._stop = engine, group, stop
        self._checkpoints = Checkpoints(folder)
        self._history = History(folder, tensorboard=config.runtime.tensorboard)
        self._train = load_split(dataset, "train", config.settings)
        self._valid = load_split(dataset, "valid", config.settings)
        self._updates_per_epoch = math.ceil(len(self._train.batches) / config.settings.accumulate)
        self._state, saved = load_state(folder, config.settings)
        if saved:
            engine.restore(saved.weights, saved.optimizer, self._state.update)
            engine.micro_batch_tokens = engine.micro_batch_tokens or saved.micro_batch_tokens
        elif config.settings.init:
            engine.restore(load_weights(folder / INIT_FILE, config.settings.init), {}, 0)
        self._saved_when = self._read_when = time.monotonic()
        self._unread: list[Totals] = []
        self._losses = "starting"

    def run(self) -> None:
        self._group.any(False)  # No file changes until every process has chosen its state.
        if self._group.is_main_rank:
            self._forget_unsaved_work()
        if self._settings.init and not self._state.update:
            losses = self._validate()
            if self._group.is_main_rank:
                log.info("Before fine-tuning: validation %s", describe_loss(*losses))
        planned = self._tokens_by(self._settings.max_updates or math.inf)
        done = self._tokens_by(self._state.update)
        with progress.task("Training", planned, "tokens", done) as task:
            while not self._is_over():
                self._train_epoch(task)
                self._end_epoch()
        # The last state stays, for a run of more epochs, or a lower average, to start from.
        if self._group.is_main_rank:
            for update in set(self._checkpoints.states()) - {self._state.update}:
                self._checkpoints.state(update).unlink()
        if self._stop.is_set():
            raise self._stopped()

    def _forget_unsaved_work(self) -> None:
        for update in self._checkpoints.states():
            if update > self._state.update:
                self._checkpoints.state(update).unlink()
        self._history.rewind(self._state.update, self._state.validations)
        self._mend_epoch_checkpoint()
        if self._state.update:
            self._prune()
            log.info("Continuing from update %d.", self._state.update)

    def _mend_epoch_checkpoint(self) -> None:
        """A state from an epoch's end holds that epoch's weights, should their file be damaged."""
        if not self._state.epochs_done or self._state.updates_into_epoch:
            return
        path = self._checkpoints.epoch(self._state.epochs_done)
        try:
            self._state.load_checkpoint(path)
        except DamagedFileError as error:
            log.warning("%s Writing it again from the training state.", error.cause)
            self._save_weights(path)

    def _is_over(self) -> bool:
        rows = self._state.validations if self._group.is_main_rank else []
        return self._group.any(is_training_over(rows, self._settings))

    def _train_epoch(self, task: progress.Task) -> None:
        state = self._state
        updates = self._train.updates(state.epochs_done + 1, self._settings.accumulate)
        for batches in updates[state.updates_into_epoch :]:
            if state.update == self._settings.max_updates:
                return
            self._save_if_due()
            self._update(batches, task)
            if state.update % LOG_EVERY_UPDATES == 0:
                self._log()
            if self._group.is_main_rank and self._is_snapshot_due():
                self._read_losses()
                self._save_weights(self._checkpoints.snapshot(state.update))

    def _update(self, batches: list[Indices], task: progress.Task) -> None:
        state, started = self._state, time.perf_counter()
        totals = self._engine.update(self._train, batches, state.update)
        state.seconds += time.perf_counter() - started
        self._unread.append(totals)
        state.update += 1
        state.updates_into_epoch += 1
        if time.monotonic() - self._read_when >= _SECONDS_BETWEEN_READINGS:
            self._read_losses()
        epoch = f"epoch {state.epochs_done + 1}/{self._settings.epochs}"
        task.advance(totals.tokens, f"{epoch}, {self._losses}")

    def _read_losses(self) -> None:
        """This waits for the device, so it is done seldom, but always before anything is saved."""
        state, started = self._state, time.perf_counter()
        for update, totals in enumerate(self._unread, state.update - len(self._unread) + 1):
            state.loss += float(totals.loss)
            state.nll += float(totals.nll)
            state.tokens += totals.tokens
            for name, value, tokens in totals.logged:
                if math.isfinite(number := float(value)):  # JSON has no NaN.
                    total, count = state.logged.get(name, (0.0, 0))
                    state.logged[name] = total + number * tokens, count + tokens
            # Each process reads by its own clock, so only the main rank reports it.
            if self._group.is_main_rank and not math.isfinite(state.loss):
                raise MlsctlError(
                    f"The loss or its gradient stopped being a number at update {update}.",
                    "The last good state is kept. A lower `lr`, a longer `warmup` or a `clip_norm` "
                    "usually helps.",
                )
        if self._unread:
            state.seconds += time.perf_counter() - started
            self._losses = describe_loss(state.loss / state.tokens, state.nll / state.tokens)
        self._unread, self._read_when = [], time.monotonic()

    def _log(self) -> None:
        self._read_losses()
        state = self._state
        if state.tokens and self._group.is_main_rank:
            lr = learning_rate(self._settings, state.update - 1)
            means = state.loss / state.tokens, state.nll / state.tokens
            logged = {name: total / count for name, (total, count) in state.logged.items()}
            row = TrainRow(
                state.epochs_done + 1, state.update, *means, lr, state.tokens, state.seconds, logged
            )
            self._history.append(row)
        state.loss, state.nll, state.tokens, state.seconds = 0.0, 0.0, 0, 0.0
        state.logged = {}

    def _validate(self) -> tuple[float, float]:
        totals = self._engine.validate(self._valid)
        return float(totals.loss) / totals.tokens, float(totals.nll) / totals.tokens

    def _end_epoch(self) -> None:
        self._log()
        state, model = self._state, self._engine.model
        loss, nll = self._validate()
        if not math.isfinite(loss):
            raise MlsctlError("The validation loss is not a number.", "Try a lower `lr`.")
        state.epochs_done += 1
        state.updates_into_epoch = 0
        if not self._group.is_main_rank:
            return
        by_bleu = self._settings.valid_metric == "bleu"
        bleu = validation_bleu(model, self._dataset, self._settings) if by_bleu else None
        row = ValidRow(state.epochs_done, state.update, loss, nll, bleu)
        # Until the state is saved, a crash repeats this epoch's end. So pruning comes last.
        self._save_weights(self._checkpoints.epoch(state.epochs_done))
        state.validations.append(row)
        self._history.append(row)
        self._save()
        self._prune()
        log.info("%s", row)

    def _save_if_due(self) -> None:
        must_stop = self._group.any(self._stop.is_set())
        is_time = time.monotonic() - self._saved_when >= 60 * self._runtime.save_minutes
        if self._group.is_main_rank and (must_stop or is_time):
            self._save()
        if must_stop:
            raise self._stopped()

    def _stopped(self) -> StoppedError:
        return StoppedError(
            f"Stopped and saved after update {self._state.update}.", "The same command continues."
        )

    def _save(self) -> None:
        self._read_losses()
        engine = self._engine
        saved = EngineState(
            weights_of(engine.model), engine.optimizer_tensors(), engine.micro_batch_tokens
        )
        save_state(self._checkpoints, self._state, saved)
        self._saved_when = time.monotonic()

    def _save_weights(self, path: Path) -> None:
        self._state.save_checkpoint(path, weights_of(self._engine.model))

    def _prune(self) -> None:
        keep = self._runtime.keep_checkpoints
        self._checkpoints.prune(self._state.validations, self._settings, keep)

    def _is_snapshot_due(self) -> bool:
        runtime, done = self._runtime, self._state.updates_into_epoch
        if self._state.epochs_done >= runtime.snapshot_epochs:
            return False
        # True when this update crosses one of `snapshots` evenly spaced marks in the epoch.
        return done * runtime.snapshots % self._updates_per_epoch < runtime.snapshots

    def _tokens_by(self, update: float) -> float:
        """About how many tokens have been trained on by then."""
        return min(update / self._updates_per_epoch, self._settings.epochs) * self._train.tokens
