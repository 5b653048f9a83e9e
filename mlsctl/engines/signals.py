"""Turning Ctrl-C and a scheduler's signals into a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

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

    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, request) for number in STOP_SIGNALS if is_main}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
