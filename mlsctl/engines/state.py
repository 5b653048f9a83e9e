"""Saving where training is, and picking it up again exactly."""

import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mlsctl.engines.checkpoints import Checkpoints, chosen_epochs
from mlsctl.engines.history import History, ValidRow
from mlsctl.engines.job import Job
from mlsctl.engines.learning import Learning
from mlsctl.errors import DamagedFileError
from mlsctl.models.weights import Notes, Weights, load_notes, load_weights, save_weights, weights_of

log = logging.getLogger(__name__)

_OPTIMIZER = "optimizer."


@dataclass
class Position:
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

    def save_checkpoint(self, path: Path, learner: Learning) -> None:
        self.hashes[path.stem] = save_weights(path, weights_of(learner.model))

    def load_checkpoint(self, path: Path) -> Weights:
        return load_weights(path, self.hashes.get(path.stem))


def save_state(checkpoints: Checkpoints, learner: Learning, position: Position) -> None:
    """The state before this one stays, in case this one is damaged later."""
    moments = {_OPTIMIZER + name: tensor for name, tensor in learner.optimizer_tensors().items()}
    notes = {"position": asdict(position), "micro_batch_tokens": learner.micro_batch_tokens}
    save_weights(checkpoints.state(position.update), weights_of(learner.model) | moments, notes)
    earlier = [update for update in checkpoints.states() if update < position.update]
    for update in earlier[:-1]:
        checkpoints.state(update).unlink()


def restore_state(job: Job, learner: Learning) -> Position:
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
    return Position()


def saved_position(run_folder: Path) -> Position:
    """That of the newest state, without reading its tensors. With none, what the log tells."""
    checkpoints, history = Checkpoints(run_folder), History(run_folder)
    for update in reversed(checkpoints.states()):
        with suppress(DamagedFileError):
            return _position(_state_notes(checkpoints.state(update)), history)
    return Position(validations=history.validations())


def final_micro_batch_tokens(checkpoints: Checkpoints) -> int | None:
    """The size that training ended with, which is lower than it began with if memory ran out."""
    notes = _state_notes(checkpoints.state(max(checkpoints.states(), default=0)))
    return notes["micro_batch_tokens"]


def mend_epoch_checkpoint(checkpoints: Checkpoints, learner: Learning, position: Position) -> None:
    """A state from the end of an epoch holds that epoch's weights, should their file be damaged."""
    if not position.epochs_done or position.updates_into_epoch:
        return
    path = checkpoints.epoch(position.epochs_done)
    try:
        position.load_checkpoint(path)
    except DamagedFileError as error:
        log.warning("%s Writing it again from the training state.", error.cause)
        position.save_checkpoint(path, learner)


def _check_epochs(job: Job, position: Position, earliest_state: int) -> None:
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


def _position(notes: Notes, history: History) -> Position:
    fields = notes["position"]
    if "validations" in fields:
        rows = [ValidRow(**row) for row in fields["validations"]]
    else:  # mlsctl 0.1.0 and 0.2.0 kept them in the log alone.
        rows = [row for row in history.validations() if row.epoch <= fields["epochs_done"]]
    return Position(**fields | {"validations": rows})


def _optimizer_part(tensors: Weights) -> Weights:
    return {
        name.removeprefix(_OPTIMIZER): tensor
        for name, tensor in tensors.items()
        if name.startswith(_OPTIMIZER)
    }
