"""Where a run's weights are, which of them make the final model, and which may go."""

from collections.abc import Sequence
from pathlib import Path

from mlsctl.training.history import ValidRow
from mlsctl.training.settings import TrainingSettings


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
