"""Turning Ctrl-C and a scheduler's signals into a request to stop at the next safe point."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from mlsctl.errors import StoppedError

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)
]


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that a signal sets. Ctrl-C pressed again stops at once."""
    requested = threading.Event()

    def request(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    with _handling(STOP_SIGNALS, request):
        yield requested


@contextmanager
def interruptible() -> Iterator[None]:
    """Let a scheduler's signals end work as Ctrl-C does, so that it tidies up.

    Work that has something to save takes them over, with `stop_requests`.
    """
    owner = os.getpid()

    def interrupt(number: int, _: FrameType | None) -> None:
        if os.getpid() != owner:  # A forked worker has nothing to tidy.
            os._exit(128 + number)
        if not isinstance(sys.exception(), KeyboardInterrupt | StoppedError):  # Not yet stopping.
            raise KeyboardInterrupt

    with _handling([number for number in STOP_SIGNALS if number != signal.SIGINT], interrupt):
        yield


@contextmanager
def _handling(
    numbers: list[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
