"""Saving where training is, and picking it up again exactly."""

import json
import logging
from dataclasses import asdict, dataclass

from mlsctl.engines.checkpoints import Checkpoints
from mlsctl.engines.learning import Learning
from mlsctl.errors import DamagedFileError
from mlsctl.models.weights import (
    Weights,
    load_weights,
    load_with_metadata,
    save_weights,
    weights_of,
)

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


def save_state(checkpoints: Checkpoints, learner: Learning, position: Position) -> None:
    """The state before this one stays, in case this one is damaged later."""
    moments = {_OPTIMIZER + name: tensor for name, tensor in learner.optimizer_tensors().items()}
    notes = {"position": asdict(position), "micro_batch_tokens": learner.micro_batch_tokens}
    path = checkpoints.state(position.update)
    save_weights(path, weights_of(learner.model) | moments, {"training": json.dumps(notes)})
    earlier = [update for update in checkpoints.states() if update < position.update]
    for update in earlier[:-1]:
        checkpoints.state(update).unlink()


def restore_state(checkpoints: Checkpoints, learner: Learning) -> Position:
    """Load the newest state that is whole. With none, training starts from the beginning."""
    for update in reversed(checkpoints.states()):
        try:
            tensors, metadata = load_with_metadata(checkpoints.state(update))
        except DamagedFileError as error:
            log.warning("%s Going back to what was saved before it.", error)
            continue
        notes = json.loads(metadata["training"])
        learner.restore(tensors, _optimizer_part(tensors), update)
        learner.micro_batch_tokens = learner.micro_batch_tokens or notes["micro_batch_tokens"]
        return Position(**notes["position"])
    return Position()


def final_micro_batch_tokens(checkpoints: Checkpoints) -> int | None:
    """The size that training ended with, which is lower than it began with if memory ran out."""
    _, metadata = load_with_metadata(checkpoints.state(max(checkpoints.states(), default=0)))
    return json.loads(metadata["training"])["micro_batch_tokens"]


def mend_epoch_checkpoint(checkpoints: Checkpoints, learner: Learning, position: Position) -> None:
    """A state from the end of an epoch holds that epoch's weights, should their file be damaged."""
    if not position.epochs_done or position.updates_into_epoch:
        return
    path = checkpoints.epoch(position.epochs_done)
    try:
        load_weights(path)
    except DamagedFileError as error:
        log.warning("%s Writing it again from the training state.", error)
        save_weights(path, weights_of(learner.model))


def _optimizer_part(tensors: Weights) -> Weights:
    return {
        name.removeprefix(_OPTIMIZER): tensor
        for name, tensor in tensors.items()
        if name.startswith(_OPTIMIZER)
    }
