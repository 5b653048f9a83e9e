"""Following a study's runs: the events of their processes, and one live view of them all."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal

from mlsctl import progress
from mlsctl.runs.plan import Plan

log = logging.getLogger(__name__)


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


class Monitor:
    """A task for the study, and one for the current stage of each run that is at work."""

    def __init__(self, plans: Sequence[Plan], whole: progress.Task) -> None:
        self.endings: dict[str, Ended] = {}
        self._whole = whole
        whole.window = 3600  # Long enough to take in the pauses in which runs start and decode.
        sizes = {p.run.name: p.dataset.pairs["train"] * p.settings.epochs for p in plans}
        total = sum(sizes.values()) or 1
        self._weights = {name: size / total for name, size in sizes.items()}
        self._trained: dict[str, float] = {}
        self._stages: dict[str, tuple[str, progress.Task, ExitStack]] = {}
        self._warnings: set[str] = set()
        self._update_whole()

    def on_event(self, name: str, event: Event) -> None:
        match event:
            case Advanced():
                self._advance(name, event)
            case Warned(text) if text not in self._warnings:  # Runs on one dataset warn alike.
                self._warnings.add(text)
                log.warning("%s: %s", name, text)
            case Ended():
                self._end(name, event)
        self._update_whole()

    def put_back(self, name: str) -> None:
        """The run is waiting, perhaps once again."""
        self._close_stage(name)
        self._update_whole()

    def close(self) -> None:
        for name in list(self._stages):
            self._close_stage(name)

    def _advance(self, name: str, event: Advanced) -> None:
        if name not in self._stages:
            log.info("Started %s.", name)
        if name not in self._stages or self._stages[name][0] != event.stage:
            self._close_stage(name)
            stack, total = ExitStack(), None if event.share is None else 1
            task = stack.enter_context(progress.task(name, total, done=event.share or 0))
            self._stages[name] = event.stage, task, stack
        self._stages[name][1].update(event.share or 0, event.detail)
        if event.stage == "Training" and event.share is not None:
            self._note_trained(name, event.share, was_timed=name in self._trained)

    def _end(self, name: str, ending: Ended) -> None:
        self._close_stage(name)
        self.endings[name] = ending
        was_timed = name in self._trained and ending.status == "finished"
        self._note_trained(name, 1, was_timed=was_timed)
        count = f"{len(self.endings)} of {len(self._weights)}"
        if ending.status == "failed":
            log.warning("%s failed (%s): %s", name, count, ending.error)
        elif ending.status == "finished":
            log.info("Finished %s (%s).", name, count)
        else:
            log.info("Stopped %s.", name)

    def _note_trained(self, name: str, share: float, *, was_timed: bool) -> None:
        """Where a run resumed, and what a failure left undone, say nothing of the time left."""
        if not was_timed:
            gained = share - self._trained.get(name, 0)
            self._whole.leave_out_of_rate(self._weights[name] * gained)
        self._trained[name] = share

    def _close_stage(self, name: str) -> None:
        if name in self._stages:
            self._stages.pop(name)[2].close()

    def _update_whole(self) -> None:
        counts: Counter[str] = Counter(ending.status for ending in self.endings.values())
        counts["running"] = len(self._stages)
        counts["waiting"] = len(self._weights) - counts.total()
        done = sum(self._weights[name] * share for name, share in self._trained.items())
        detail = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
        self._whole.update(done, detail)


@contextmanager
def monitoring(study: str, plans: Sequence[Plan]) -> Iterator[Monitor]:
    with progress.task(study, total=1) as whole:
        monitor = Monitor(plans, whole)
        try:
            yield monitor
        finally:
            monitor.close()
