"""Logs each change that a command is about to make to the disk, and kills it before a chosen one.

Python imports this by itself from PYTHONPATH, so it also watches the processes of a study.
"""

import json
import os
import signal
import sys
import time
from typing import Any

# Audit events, and which of their arguments is the path that changes.
_CHANGES = {"open": 0, "os.mkdir": 0, "os.remove": 0, "os.rmdir": 0, "os.rename": 1, "os.link": 1}


def watch(home: str, trace: str, kill_before: int | None, whole_group: bool) -> None:
    log = os.open(trace, os.O_WRONLY | os.O_APPEND)
    # All the processes count together, by the length of one file.
    counter = os.open(f"{trace}.count", os.O_WRONLY | os.O_APPEND)

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _CHANGES or isinstance(path := arguments[_CHANGES[event]], int):
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        path = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
        if not path.startswith(home) or (event == "os.mkdir" and os.path.lexists(path)):
            return
        os.write(log, f"{time.monotonic()} {path.removeprefix(home)}\n".encode())
        os.write(counter, b".")
        if os.lseek(counter, 0, os.SEEK_CUR) - 1 == kill_before:
            top = os.getpgrp()
            os.kill(-top if whole_group else top, signal.SIGKILL)

    sys.addaudithook(on_event)


if orders := os.environ.get("MLSCTL_TRIPWIRE"):
    watch(**json.loads(orders))
