"""What a process that trains a run tells the one that follows the study."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mlsctl import progress


@dataclass(frozen=True)
class Advanced:
    stage: str
    share: float | None
    """How much of the stage is done, from 0 to 1."""
    detail: str


@dataclass(frozen=True)
class Warned:
    text: str


@dataclass(frozen=True)
class Ended:
    status: Literal["finished", "failed", "interrupted"]
    error: str | None = None


Event = Advanced | Warned | Ended


class Relay(progress.Display):
    """Passes on each task's start, and its progress at most once in `seconds`."""

    def __init__(self, send: Callable[[Advanced], None], seconds: float) -> None:
        self._send, self._seconds = send, seconds
        self._sent_when = 0.0

    def started(self, task: progress.Task) -> None:
        self._relay(task)

    def changed(self, task: progress.Task) -> None:
        if time.monotonic() - self._sent_when >= self._seconds:
            self._relay(task)

    def _relay(self, task: progress.Task) -> None:
        self._sent_when = time.monotonic()
        rate = f"{task.rate:,.0f} {task.unit}/s" if task.unit and task.rate >= 1 else ""
        detail = ", ".join(filter(None, [task.detail or task.description, rate]))
        share = min(task.done / task.total, 1) if task.total else None
        self._send(Advanced(task.description, share, detail))
