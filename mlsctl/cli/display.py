"""Progress and log messages on standard error: bars on a terminal, plain lines in a log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.filesize import decimal
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mlsctl import progress
from mlsctl.cli.output import print_note, print_warning, stderr
from mlsctl.progress import Task

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def showing_progress() -> Iterator[None]:
    logger, handler = logging.getLogger("mlsctl"), _Messages()
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Some dependencies give the root logger a handler of their own.
    logger.addHandler(handler)
    try:
        with progress.shown_on(_Bars() if stderr.is_terminal else _Lines()):
            yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        show = print_warning if record.levelno >= logging.WARNING else print_note
        show(record.getMessage())


class _Lines(progress.Display):
    """A line now and then for tasks that last."""

    def __init__(self) -> None:
        self._last_line: dict[Task, float] = {}

    def started(self, task: Task) -> None:
        self._last_line[task] = time.monotonic()

    def changed(self, task: Task) -> None:
        if time.monotonic() - self._last_line.get(task, 0) >= _SECONDS_BETWEEN_LINES:
            self._last_line[task] = time.monotonic()
            print_note(
                ", ".join(filter(None, [f"{task.description}: {_count(task)}", task.detail]))
            )

    def ended(self, task: Task) -> None:
        del self._last_line[task]


class _Bars(progress.Display):
    """A bar for each open task, gone when it ends."""

    def __init__(self) -> None:
        self._tasks: list[Task] = []
        self._live: Live | None = None

    def started(self, task: Task) -> None:
        self._tasks.append(task)
        if self._live is None:
            self._live = Live(
                console=stderr, get_renderable=self._render, transient=True, redirect_stdout=False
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
