"""A run's metrics log: one JSON object a line. Losses are in nats a target token."""

import hashlib
import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean

from mlsctl.errors import DamagedFileError, require_extra
from mlsctl.files import write_text, writing_to

BUILT_IN_SERIES = (
    "epoch",
    "update",
    "loss",
    "nll",
    "perplexity",
    "bleu",
    "lr",
    "tokens",
    "seconds",
)


class EventFile:
    """One file for the whole run, so that a resumed run's curves neither fork nor repeat."""

    def __init__(self, folder: Path) -> None:
        require_extra("tensorboard", "tensorboard=true")
        self._path = folder / "events.out.tfevents.mlsctl"

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def append(self, group: str, step: int, scalars: Mapping[str, float | None]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        event = Event(wall_time=time.time(), step=step)
        for name, value in scalars.items():
            if value is not None:
                event.summary.value.add(tag=f"{group}/{name}", simple_value=value)
        self._path.parent.mkdir(exist_ok=True)
        with writing_to(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())


@dataclass(frozen=True)
class TrainRow:
    """The updates since the row before. `seconds` counts training steps only."""

    epoch: int
    update: int
    loss: float
    nll: float
    lr: float
    tokens: int
    seconds: float
    logged: dict[str, float] = field(default_factory=dict, hash=False)
    """The mean of each value that a user's loss logged."""


@dataclass(frozen=True)
class ValidRow:
    epoch: int
    update: int
    loss: float
    nll: float
    bleu: float | None = None

    def __str__(self) -> str:
        bleu = "" if self.bleu is None else f", BLEU {self.bleu:.2f}"
        return f"Epoch {self.epoch}: validation {describe_loss(self.loss, self.nll)}{bleu}"


Row = TrainRow | ValidRow
_KINDS: dict[str, type[Row]] = {"train": TrainRow, "valid": ValidRow}


def perplexity(nll: float) -> float:
    return math.exp(min(nll, 700))


def describe_loss(loss: float, nll: float) -> str:
    return f"loss {loss:.3f}, perplexity {perplexity(nll):.2f}"


class History:
    def __init__(
        self, run_folder: Path, *, tensorboard: bool = False, sha256: str | None = None
    ) -> None:
        """With `sha256`, the log is complete, and is refused if it has changed."""
        self._sha256 = sha256
        self.path = run_folder / "metrics.jsonl"
        self._events = EventFile(run_folder / "tensorboard") if tensorboard else None

    def rows(self) -> list[Row]:
        content = self.path.read_bytes() if self.path.exists() else b""
        if self._sha256 and self._sha256 != hashlib.sha256(content).hexdigest():
            raise DamagedFileError(
                f"{self.path} is not the log that training wrote.",
                "Undo the change, or restore the file from a copy.",
            )
        return [row for row in map(_parse, content.splitlines()) if row]

    def training(self) -> list[TrainRow]:
        return [row for row in self.rows() if isinstance(row, TrainRow)]

    def validations(self) -> list[ValidRow]:
        return [row for row in self.rows() if isinstance(row, ValidRow)]

    def logged_by_epoch(self) -> dict[str, dict[int, float]]:
        """For each name that a user's loss logged, its mean in each epoch."""
        found: dict[str, dict[int, list[tuple[float, int]]]] = {}
        for row in self.training():
            for name, value in row.logged.items():
                found.setdefault(name, {}).setdefault(row.epoch, []).append((value, row.tokens))
        return {
            name: {epoch: fmean(*zip(*pairs, strict=True)) for epoch, pairs in epochs.items()}
            for name, epochs in found.items()
        }

    def append(self, row: Row) -> None:
        with writing_to(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write(_line(row))
            file.flush()
            os.fsync(file.fileno())
        self._mirror(row)

    def rewind(self, update: int, validations: Sequence[ValidRow]) -> None:
        """Agree with a saved state: forget what came after it, and take its validations."""
        steps = [row for row in self.training() if row.update <= update]
        kept: list[Row] = [*steps, *validations]
        kept.sort(key=lambda row: row.update)
        write_text(self.path, "".join(map(_line, kept)))
        if self._events:
            self._events.clear()
            for row in kept:
                self._mirror(row)

    def _mirror(self, row: Row) -> None:
        if self._events:
            scalars = asdict(row)
            scalars |= scalars.pop("logged", {}) | {"perplexity": perplexity(row.nll)}
            del scalars["update"]
            self._events.append(_kind(row), row.update, scalars)


def _kind(row: Row) -> str:
    return "train" if isinstance(row, TrainRow) else "valid"


def _line(row: Row) -> str:
    fields = {key: value for key, value in asdict(row).items() if value != {}}
    return json.dumps({"split": _kind(row), **fields}) + "\n"


def _parse(line: bytes) -> Row | None:
    try:
        fields = json.loads(line)
        return _KINDS[fields.pop("split")](**fields)
    except (ValueError, KeyError, TypeError, AttributeError):  # Cut short by a crash.
        return None
