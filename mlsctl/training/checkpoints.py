"""A run's checkpoints: where they are, which make the final model, and the state to resume from."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from mlsctl.errors import DamagedFileError
from mlsctl.models.weights import Notes, Weights, load_notes, load_weights, save_weights
from mlsctl.training.history import History, ValidRow
from mlsctl.training.settings import TrainingSettings

log = logging.getLogger(__name__)

_OPTIMIZER = "optimizer."


class Checkpoints:
    """The `checkpoints` folder of a run."""

    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / "checkpoints"

    def epoch(self, number: int) -> Path:
        """The weights at the end of an epoch."""
        return self._path("epoch", number)

    def snapshot(self, update: int) -> Path:
        """The weights after an early update."""
        return self._path("update", update)

    def state(self, update: int) -> Path:
        """The weights and optimiser after an update, to resume from."""
        return self._path("state", update)

    def epochs(self) -> list[int]:
        return self._numbers("epoch")

    def snapshots(self) -> list[int]:
        return self._numbers("update")

    def states(self) -> list[int]:
        return self._numbers("state")

    def prune(self, rows: Sequence[ValidRow], settings: TrainingSettings, keep_last: int) -> None:
        wanted = {
            *chosen_epochs(rows, settings),
            *ranked_epochs(rows, settings)[:1],
            *(row.epoch for row in rows[-max(keep_last, 1) :]),
        }
        for number in set(self.epochs()) - wanted:
            self.epoch(number).unlink()

    def _path(self, kind: str, number: int) -> Path:
        return self.folder / f"{kind}-{number}.safetensors"

    def _numbers(self, kind: str) -> list[int]:
        suffixes = (path.stem.partition("-")[2] for path in self.folder.glob(f"{kind}-*"))
        return sorted(int(suffix) for suffix in suffixes if suffix.isdecimal())


def ranked_epochs(rows: Sequence[ValidRow], settings: TrainingSettings) -> list[int]:
    """Best first. Of two equal epochs the earlier is better."""
    by_bleu = settings.valid_metric == "bleu"
    ranked = sorted(rows, key=lambda row: -(row.bleu or 0) if by_bleu else row.loss)
    return [row.epoch for row in ranked]


def chosen_epochs(rows: Sequence[ValidRow], settings: TrainingSettings) -> list[int]:
    """Those whose mean is the final model."""
    if settings.select == "best":
        return sorted(ranked_epochs(rows, settings)[: settings.average])
    return [row.epoch for row in rows[-settings.average :]]


def is_training_over(rows: Sequence[ValidRow], settings: TrainingSettings) -> bool:
    if not rows:
        return False
    last, best_epoch = rows[-1], ranked_epochs(rows, settings)[0]
    return (
        last.epoch >= settings.epochs
        or (settings.max_updates is not None and last.update >= settings.max_updates)
        or (settings.patience is not None and last.epoch - best_epoch >= settings.patience)
    )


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
    logged: dict[str, tuple[float, int]] = field(default_factory=dict)
    """For each name that a user's loss logged: the sum of value x tokens, and those tokens."""
    # These choose the final model, so they are kept here, under a hash, as well as in the log.
    validations: list[ValidRow] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    """Of the weights of each epoch and snapshot so far, by the stem of its file."""

    def save_checkpoint(self, path: Path, weights: Weights) -> None:
        self.hashes[path.stem] = save_weights(path, weights)

    def load_checkpoint(self, path: Path) -> Weights:
        return load_weights(path, self.hashes.get(path.stem))


class EngineState(NamedTuple):
    """What is saved beside a `TrainState`."""

    weights: Weights
    optimizer: Mapping[str, Tensor]
    micro_batch_tokens: int | None


def save_state(checkpoints: Checkpoints, state: TrainState, engine: EngineState) -> None:
    """The state before this one stays, in case this one is damaged later."""
    moments = {_OPTIMIZER + name: tensor for name, tensor in engine.optimizer.items()}
    notes = {"position": asdict(state), "micro_batch_tokens": engine.micro_batch_tokens}
    save_weights(checkpoints.state(state.update), engine.weights | moments, notes)
    earlier = [update for update in checkpoints.states() if update < state.update]
    for update in earlier[:-1]:
        checkpoints.state(update).unlink()


def load_state(
    run_folder: Path, settings: TrainingSettings
) -> tuple[TrainState, EngineState | None]:
    """The newest state that is whole, or an earlier one that makes a damaged epoch again.

    With none, training starts from the beginning.
    """
    checkpoints, history = Checkpoints(run_folder), History(run_folder)
    for update in reversed(checkpoints.states()):
        path = checkpoints.state(update)
        try:
            tensors, notes = load_weights(path), _state_notes(path)
            state = _parse_state(notes, history)
            _check_epochs(checkpoints, settings, state)
        except DamagedFileError as error:
            log.warning("%s Going back to what was saved before it.", error.cause)
            continue
        if [row.epoch for row in state.validations] != [*range(1, state.epochs_done + 1)]:
            raise DamagedFileError(
                f"{history.path} does not have one validation for each epoch.",
                "Restore it from a copy, or remove the run and train it again.",
            )
        names = [name for name in tensors if name.startswith(_OPTIMIZER)]
        moments = {name.removeprefix(_OPTIMIZER): tensors.pop(name) for name in names}
        return state, EngineState(tensors, moments, notes["micro_batch_tokens"])
    return TrainState(), None


def saved_state(run_folder: Path) -> TrainState:
    """The newest state, without reading its tensors. With none, what the log tells."""
    checkpoints, history = Checkpoints(run_folder), History(run_folder)
    for update in reversed(checkpoints.states()):
        with suppress(DamagedFileError):
            return _parse_state(_state_notes(checkpoints.state(update)), history)
    return TrainState(validations=history.validations())


def final_micro_batch_tokens(checkpoints: Checkpoints) -> int | None:
    """The size that training ended with, which is lower than it began with if memory ran out."""
    notes = _state_notes(checkpoints.state(max(checkpoints.states(), default=0)))
    return notes["micro_batch_tokens"]


def _check_epochs(checkpoints: Checkpoints, settings: TrainingSettings, state: TrainState) -> None:
    """Raise for a damaged epoch that may be averaged, if an earlier state would make it again."""
    epochs = chosen_epochs(state.validations, settings)
    if settings.select == "last" and settings.patience is None and settings.max_updates is None:
        epochs = [epoch for epoch in epochs if epoch > settings.epochs - settings.average]
    for row in state.validations:
        if row.epoch not in epochs or row.update == state.update:  # This state holds it.
            continue
        try:
            state.load_checkpoint(checkpoints.epoch(row.epoch))
        except DamagedFileError as error:
            if any(update <= row.update for update in checkpoints.states()):
                raise
            log.warning("%s If it is to be averaged, the run cannot finish.", error.cause)


def _state_notes(path: Path) -> Notes:
    notes = load_notes(path)
    if "position" not in notes:
        raise DamagedFileError(f"{path} is missing or damaged.")
    return notes


def _parse_state(notes: Notes, history: History) -> TrainState:
    fields = notes["position"]
    if "validations" in fields:
        rows = [ValidRow(**row) for row in fields["validations"]]
    else:  # mlsctl 0.1.0 and 0.2.0 kept them in the log alone.
        rows = [row for row in history.validations() if row.epoch <= fields["epochs_done"]]
    return TrainState(**fields | {"validations": rows})
