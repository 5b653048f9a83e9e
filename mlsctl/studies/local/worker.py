"""A process that carries out the plans on its standard input, with events on its output.

It ends at once when that input closes, as it does however the parent dies. The top of this module
imports little, so that it is watching before torch is loaded.
"""

import logging
import os
import pickle
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import BinaryIO

from mlsctl import progress
from mlsctl.studies.monitor import Event, Relay, Warned
from mlsctl.studies.trials import run_trial

_SECONDS_BETWEEN_EVENTS = 0.5


class _Warnings(logging.Handler):
    def __init__(self, send: Callable[[Event], None]) -> None:
        super().__init__(logging.WARNING)
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(Warned(record.getMessage()))


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent passes Ctrl-C on, as SIGTERM.
    orders, events = _private_streams()
    plans: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(orders, plans), daemon=True).start()

    def send(event: Event) -> None:
        with suppress(BrokenPipeError):
            events.write(pickle.dumps(event))

    logger = logging.getLogger("mlsctl")
    logger.addHandler(_Warnings(send))
    logger.propagate = False
    with progress.shown_on(Relay(send, _SECONDS_BETWEEN_EVENTS)):
        while True:
            send(run_trial(pickle.loads(plans.get())))


def _private_streams() -> tuple[BinaryIO, BinaryIO]:
    """Take the two pipes away from anything else that may read or print."""
    orders, events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return orders, events


def _listen(orders: BinaryIO, plans: SimpleQueue[bytes]) -> None:
    """Plans come wrapped as bytes, so that the imports they need happen in the main thread."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            plans.put(pickle.load(orders))
    os._exit(0)


if __name__ == "__main__":
    serve()
