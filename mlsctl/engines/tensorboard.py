"""A copy of the metrics log that TensorBoard reads."""

import time
from collections.abc import Mapping
from pathlib import Path

from mlsctl.extras import require_extra
from mlsctl.files import writing_to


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
