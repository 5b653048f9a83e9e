"""Locks held through the operating system, so those of dead processes clear themselves."""

import errno
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mlsctl.errors import BusyError, MlsctlError

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger(__name__)

# Long enough to outlast `is_locked`, which takes the lock for an instant.
_GRACE_SECONDS = 1.0
_HOLDER = ".holder"
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def locked(path: Path, what: str, *, wait: bool = False) -> Iterator[None]:
    """Hold the lock file `path`. If it is taken, say who has `what`, then wait or refuse."""
    from filelock import Timeout  # Slow to import, and listing runs seldom needs it.

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = _flock(path)
    try:
        lock.acquire(timeout=_GRACE_SECONDS)
    except Timeout:
        busy = f"{what} is in use by {_holder(path)}."
        if not wait:
            raise BusyError(busy, "Wait for it to end, or stop it.") from None
        log.info("%s Waiting for it.", busy)
        lock.acquire()
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        raise MlsctlError(
            f"The file system of {path.parent} cannot lock files (flock: {error.strerror}), "
            "so two commands could overwrite each other's work.",
            "Set MLSCTL_WORKSPACE and MLSCTL_CACHE to folders on one that can, or have it "
            "mounted with locking (on Lustre, the option `flock`).",
        ) from None
    try:
        with suppress(OSError):  # A full disk must not keep anyone from removing a run.
            _holder_file(path).write_text(f"process {os.getpid()} on {platform.node()}")
        yield
    finally:
        with suppress(OSError):
            _holder_file(path).unlink()
        lock.release()


def is_locked(path: Path) -> bool:
    if not _holder_file(path).exists():
        return False
    from filelock import Timeout

    try:
        with _flock(path).acquire(timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return _is_locked_to_a_reader(path)


def clear_dead_locks(folder: Path) -> None:
    """Forget who held those of the folder's locks whose holders were killed."""
    for holder in list(folder.glob(f"*{_HOLDER}")):
        # A Timeout is an OSError too.
        with suppress(OSError), _flock(holder.with_suffix("")).acquire(timeout=0):
            holder.unlink()


def _flock(path: Path) -> "BaseFileLock":
    from filelock import FileLock

    # The fallback is a marker file, which outlives a killed process and blocks other nodes.
    return FileLock(path, fallback_to_soft=False)


def _is_locked_to_a_reader(path: Path) -> bool:
    """For one who may not write there, such as a colleague of the workspace's owner."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _holder_file(path: Path) -> Path:
    return path.with_name(path.name + _HOLDER)


def _holder(path: Path) -> str:
    try:
        holder = _holder_file(path).read_text(errors="replace")
    except OSError:
        holder = ""
    return holder or "another process"
