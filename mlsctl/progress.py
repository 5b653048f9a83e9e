"""How long work tells of its progress without printing. Notes and warnings go to `logging`.

Nothing is shown until a display is installed. `mlsctl.display` has those for a person to watch.
"""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_SECONDS_BETWEEN_MARKS = 1


@dataclass(eq=False)
class Task:
    """One piece of work, counted in `unit`s."""

    description: str
    total: float | None = None
    unit: str = ""
    done: float = 0
    detail: str = ""
    window: float = 300
    """The rate is averaged over about this many seconds."""
    _untimed: float = field(init=False)
    _marks: deque[tuple[float, float]] = field(init=False)
    """Times at which it advanced, with the timed work by then. The first starts the window."""

    def __post_init__(self) -> None:
        self._untimed = self.done
        self._marks = deque([(time.monotonic(), 0.0)])

    def advance(self, amount: float = 1, detail: str | None = None) -> None:
        self.update(self.done + amount, detail)

    def leave_out_of_rate(self, amount: float) -> None:
        """This much of `done` took none of the task's time, such as work that was resumed."""
        self._untimed += amount

    def update(self, done: float, detail: str | None = None) -> None:
        self.done = done
        if detail is not None:
            self.detail = detail
        marks, now = self._marks, time.monotonic()
        if now - marks[-1][0] >= _SECONDS_BETWEEN_MARKS and self._work_since(marks[-1][1]):
            marks.append((now, done - self._untimed))
            while now - marks[1][0] >= self.window:
                marks.popleft()
        _displays[-1].changed(self)

    @property
    def rate(self) -> float:
        """Recent units a second, not counting what was done before a resume."""
        when, work = self._marks[0]
        return self._work_since(work) / max(time.monotonic() - when, 1e-9)

    @property
    def seconds_left(self) -> float | None:
        if self.total is None or (rate := self.rate) <= 0:
            return None
        return max(self.total - self.done, 0) / rate

    def _work_since(self, earlier: float) -> float:
        before = self._untimed + earlier
        # Sums of shares differ by rounding, which would be a rate of almost nothing.
        return 0 if math.isclose(self.done, before) else self.done - before


class Display:
    """Receives every task's events. This one ignores them."""

    def started(self, task: Task) -> None: ...

    def changed(self, task: Task) -> None: ...

    def ended(self, task: Task) -> None: ...


_displays = [Display()]


def has_display() -> bool:
    return len(_displays) > 1


@contextmanager
def shown_on(display: Display) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()


@contextmanager
def task(
    description: str, total: float | None = None, unit: str = "", done: float = 0
) -> Iterator[Task]:
    """Open a task. Work counted in the unit `bytes` is shown in kB, MB and so on."""
    opened, display = Task(description, total, unit, done), _displays[-1]
    display.started(opened)
    try:
        yield opened
    finally:
        display.ended(opened)


def duration(seconds: float) -> str:
    """A length of time in the unit that a person would choose."""
    for unit, size, least in (("days", 86_400, 2), ("h", 3600, 1.5), ("min", 60, 1.5)):
        if seconds >= size * least:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"
