"""What an engine is given.

An engine continues from whatever `job.checkpoints` holds. After each epoch it leaves that epoch's
weights there and a validation row in `job.history`. On a signal it saves and raises StoppedError.
"""

from dataclasses import dataclass
from pathlib import Path

from mlsctl.data.dataset import Dataset
from mlsctl.training.checkpoints import Checkpoints
from mlsctl.training.history import History
from mlsctl.training.settings import Runtime, TrainingSettings


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    settings: TrainingSettings
    runtime: Runtime
    """With `device`, `threads` and `precision` decided."""
    folder: Path

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder)

    @property
    def history(self) -> History:
        return History(self.folder, tensorboard=self.runtime.tensorboard)
