"""Progress and log messages for a person to watch: in a terminal, a notebook or a log file."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console, Group, RenderableType
from rich.filesize import decimal
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mlsctl import progress
from mlsctl.progress import Task

_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_REDRAWS = 0.5

_logger = logging.getLogger("mlsctl")


@contextmanager
def showing_progress(console: Console) -> Iterator[None]:
    """For a command: bars on a terminal, and plain lines in a log."""
    display = _Bars(console) if console.is_terminal else _Lines(console)
    with _showing_messages(console), progress.shown_on(display):
        yield


@contextmanager
def showing_progress_if_interactive() -> Iterator[None]:
    """For a Python caller, whose own display and logging come first. A pipe gets no progress."""
    console = Console(stderr=True)
    if progress.has_display() or not (console.is_terminal or console.is_jupyter):
        yield
        return
    display = _RedrawnLine() if console.is_jupyter else _Bars(console)
    messages = nullcontext() if _logger.hasHandlers() else _showing_messages(console)
    with messages, progress.shown_on(display):
        yield


@contextmanager
def _showing_messages(console: Console) -> Iterator[None]:
    handler, level, propagate = _Messages(console), _logger.level, _logger.propagate
    _logger.setLevel(level or logging.INFO)
    _logger.propagate = False  # Some dependencies give the root logger a handler of their own.
    _logger.addHandler(handler)
    try:
        yield
    finally:
        _logger.removeHandler(handler)
        _logger.setLevel(level)
        _logger.propagate = propagate


class _Messages(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        lead = "Warning: " if record.levelno >= logging.WARNING else ""
        message = Text.assemble((lead, "bold yellow"), record.getMessage())
        self._console.print(message, soft_wrap=True)


class _Lines(progress.Display):
    """A line now and then for tasks that last."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._last_line: dict[Task, float] = {}

    def started(self, task: Task) -> None:
        self._last_line[task] = time.monotonic()

    def changed(self, task: Task) -> None:
        if time.monotonic() - self._last_line.get(task, 0) >= _SECONDS_BETWEEN_LINES:
            self._last_line[task] = time.monotonic()
            self._console.print(Text(_line(task)), soft_wrap=True)

    def ended(self, task: Task) -> None:
        del self._last_line[task]


class _RedrawnLine(progress.Display):
    """One line, written over itself. In a notebook, rich's bars would need ipywidgets."""

    def __init__(self) -> None:
        self._drawn_at, self._length = 0.0, 0

    def changed(self, task: Task) -> None:
        if time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_REDRAWS:
            self._drawn_at = time.monotonic()
            self._draw(_line(task))

    def ended(self, task: Task) -> None:
        if self._length:
            self._draw("")

    def _draw(self, line: str) -> None:
        sys.stderr.write(f"\r{line:<{self._length}}\r")
        sys.stderr.flush()
        self._length = len(line)


class _Bars(progress.Display):
    """A bar for each open task, gone when it ends."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._tasks: list[Task] = []
        self._live: Live | None = None

    def started(self, task: Task) -> None:
        self._tasks.append(task)
        if self._live is None:
            self._live = Live(
                console=self._console,
                get_renderable=self._render,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()

    def ended(self, task: Task) -> None:
        self._tasks.remove(task)
        if self._live and not self._tasks:
            self._live.stop()
            self._live = None

    def _render(self) -> RenderableType:
        return Group(*map(_bar, list(self._tasks)))


def _bar(task: Task) -> RenderableType:
    row = Table.grid(padding=(0, 1))
    row.add_row(
        Text(task.description, style="bold", no_wrap=True, overflow="ellipsis"),
        ProgressBar(task.total, task.done, width=16),
        Text(_count(task), no_wrap=True),
    )
    return Group(row, Text(f"  {task.detail}", style="dim")) if task.detail else row


def _line(task: Task) -> str:
    return ", ".join(filter(None, [f"{task.description}: {_count(task)}", task.detail]))


def _count(task: Task) -> str:
    parts = [f"{task.done / task.total:.0%}" if task.total else _amount(task.done, task.unit)]
    if task.unit and task.rate >= 1:
        parts.append(f"{_amount(task.rate, task.unit)}/s")
    if task.seconds_left is not None:
        parts.append(f"{progress.duration(task.seconds_left)} left")
    return ", ".join(parts)


def _amount(number: float, unit: str) -> str:
    if unit == "bytes":
        return decimal(int(number))
    return f"{number:,.0f} {unit}" if unit else "working"
