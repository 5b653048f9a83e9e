"""Locks held through the operating system, so those of dead processes clear themselves."""

import logging
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlsctl.errors import BusyError

log = logging.getLogger(__name__)

# Long enough to outlast `is_locked`, which takes the lock for an instant.
_GRACE_SECONDS = 1.0


@contextmanager
def locked(path: Path, what: str, *, wait: bool = False) -> Iterator[None]:
    """Hold the lock file `path`. If it is taken, say who has `what`, then wait or refuse."""
    from filelock import FileLock, Timeout  # Slow to import, and listing runs seldom needs it.

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=_GRACE_SECONDS)
    except Timeout:
        busy = f"{what} is in use by {_holder(path)}."
        if not wait:
            raise BusyError(busy, "Wait for it to end, or stop it.") from None
        log.info("%s Waiting for it.", busy)
        lock.acquire()
    try:
        _holder_file(path).write_text(f"process {os.getpid()} on {platform.node()}")
        yield
    finally:
        _holder_file(path).unlink(missing_ok=True)
        lock.release()


def is_locked(path: Path) -> bool:
    if not _holder_file(path).exists():
        return False
    from filelock import FileLock, Timeout

    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # A read-only copy of a workspace, where nothing can be at work.
        return False


def _holder_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.holder")


def _holder(path: Path) -> str:
    try:
        return _holder_file(path).read_text()
    except FileNotFoundError:
        return "another process"
