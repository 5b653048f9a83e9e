"""Epochs and updates: when to log, validate, save and stop."""

import logging
import math
import threading
import time

from mlsctl import progress
from mlsctl.engines.batches import Corpus, Pairs
from mlsctl.engines.checkpoints import is_training_over
from mlsctl.engines.history import TrainRow, ValidRow, describe_loss
from mlsctl.engines.job import Job
from mlsctl.engines.learning import Learning, Totals
from mlsctl.engines.native.optimizer import learning_rate
from mlsctl.engines.scoring import validation_bleu
from mlsctl.engines.state import mend_epoch_checkpoint, restore_state, save_state
from mlsctl.engines.team import Team
from mlsctl.errors import MlsctlError, StoppedError

log = logging.getLogger(__name__)

LOG_EVERY_UPDATES = 20
_SECONDS_BETWEEN_READINGS = 1.0


def load_corpus(job: Job, split: str) -> Corpus:
    settings, limit = job.settings, job.settings.longest_sentence
    source, target = job.dataset.binarised(split, settings.vocab)
    corpus = Corpus(source, target, settings.batch_tokens, limit, settings.seed)
    if not corpus.batches:
        raise MlsctlError(
            f"No {split} pair is within {limit} subwords.",
            "Raise `max_positions` or `batch_tokens`.",
        )
    if corpus.too_long:
        log.warning("Leaving out %d %s pair(s) of over %d subwords.", corpus.too_long, split, limit)
    return corpus


class Loop:
    def __init__(self, job: Job, learner: Learning, team: Team, stop: threading.Event) -> None:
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
        if self._team.is_leader:
            self._forget_unsaved_work()
        planned = self._tokens_by(self._settings.max_updates or math.inf)
        with progress.task("Training", planned, "tokens", self._tokens_by(self._at.update)) as task:
            while not self._is_over():
                self._train_epoch(task)
                self._end_epoch()
        if self._team.is_leader:  # The last state stays, for a run of more epochs to start from.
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
        rows = self._at.validations if self._team.is_leader else []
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
            if self._team.is_leader and self._is_snapshot_due():
                self._read_losses()
                at.save_checkpoint(self._checkpoints.snapshot(at.update), self._learner)

    def _update(self, batches: list[Pairs], task: progress.Task) -> None:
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
            if self._team.is_leader and not math.isfinite(at.loss):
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
        if at.tokens and self._team.is_leader:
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
        if not self._team.is_leader:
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
        if self._team.is_leader and (must_stop or is_time):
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
