"""Files that survive crashes and other processes: atomic writes, hashes and locks."""

import errno
import hashlib
import json
import logging
import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlsctl.errors import NO_ROOM, BusyError, DamagedFileError, MlsctlError

if TYPE_CHECKING:
    from filelock import BaseFileLock


log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_PARTIAL = ".partial"
_REMOVED = f".removed{_PARTIAL}"
_CLOCK_TICK_NS = 50_000_000
_HASHES: dict[tuple[int, ...], str] = {}

# Long enough to outlast `is_locked`, which takes the lock for an instant.
_GRACE_SECONDS = 1.0
_HOLDER = ".holder"
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or folder at; it becomes `path` if the block ends well.

    A file replaces an older one. A folder needs `path` to be absent. What a killed writer of `path`
    left is cleared, and an OSError names `path`, since the user never sees the scratch path.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}{_PARTIAL}")
    for writer, left in _scratches_of(path).items():
        if left == scratch or not _is_alive(writer):
            _delete(left)
    try:
        with writing_to(path):
            yield scratch
            for written in (*scratch.rglob("*"), scratch):
                _sync(written)
            scratch.replace(path)
            _sync(path.parent)
    except OSError as error:
        if isinstance(error.filename, str):
            error.filename = error.filename.replace(str(scratch), str(path))
        raise
    finally:
        _delete(scratch)


@contextmanager
def writing_to(path: Path | str) -> Iterator[None]:
    """Name `path` in the error of a full disk, which comes from a write and so names no file."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM and error.filename is None:
            error.filename = str(path)
        raise


@contextmanager
def temporary_folder(owner: Path) -> Iterator[Path]:
    """Scratch space on this machine for whoever holds the lock of the folder `owner`.

    If that process is killed, the next one to hold the lock clears its space.
    """
    import tempfile

    prefix = f"mlsctl-{fingerprint([str(owner.resolve()), owner.stat().st_ino])[:12]}-"
    for left in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        _delete(left)
    with tempfile.TemporaryDirectory(prefix=prefix) as folder:
        yield Path(folder)


@contextmanager
def staging_folder(parent: Path, name: str, lock_file: Path) -> Iterator[Path]:
    """Scratch space on the disk of `parent`, so that files take their place without a copy."""
    folder = parent / f".{name}{_PARTIAL}"
    with locked(lock_file, "The workspace", wait=True):
        _delete(folder)  # What a killed process left.
        try:
            with writing_to(parent):
                yield folder
        finally:
            _delete(folder)


def remove_partials(folder: Path) -> None:
    """Clear what killed writers left of `folder` and under it. The caller must hold its lock."""
    for scratch in [*_scratches_of(folder).values(), *folder.rglob(f".*{_PARTIAL}")]:
        _delete(scratch)


def remove_folder(folder: Path) -> None:
    """Delete a folder, after a rename, so that nobody finds half of it."""
    doomed = folder.with_name(f".{folder.name}.{os.getpid()}{_REMOVED}")
    _delete(doomed)
    folder.replace(doomed)
    _delete(doomed)


def move_folder(folder: Path, destination: Path) -> None:
    """Give a finished folder its place on the same disk, once all of it is safely written."""
    with atomic_write(destination) as scratch:
        folder.replace(scratch)


def finish_removals(parent: Path) -> None:
    """Delete the rest of the folders in `parent` whose removal was killed. It needs no lock."""
    for doomed in list(parent.glob(f".*{_REMOVED}")):
        _delete(doomed)


def link_or_copy(source: Path, destination: Path) -> None:
    """Give a file that never changes a second name, without a copy where the disk allows."""
    with atomic_write(destination) as scratch:
        try:
            scratch.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, scratch)


def write_text(path: Path, text: str) -> None:
    """The bytes of a file name that are not UTF-8 are written as escapes, which JSON reads back."""
    with atomic_write(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    stamped = {"format": FORMAT_VERSION, **record}
    write_text(path, json.dumps(stamped, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read what `write_json` wrote, without its format version."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        version = int(record.pop("format"))
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedFileError(f"{path} is missing or damaged.") from error
    if version > FORMAT_VERSION:
        raise MlsctlError(
            f"{path} has format {version}; this mlsctl reads up to format {FORMAT_VERSION}.",
            "Upgrade mlsctl.",
        )
    return record


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(folder: Path) -> dict[str, str]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_sha256(path) for path in paths}


def changed_files(folder: Path, hashes: Mapping[str, str]) -> list[str]:
    return [name for name, sha256 in hashes.items() if not has_hash(folder / name, sha256)]


def has_hash(path: Path, sha256: str) -> bool:
    """A process reads each file once, and again only if the file has changed since."""
    if not path.is_file():
        return False
    status = path.stat()
    # Unlike the modification time, the change time cannot be set back.
    state = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if state in _HASHES:
        return _HASHES[state] == sha256
    is_settled = time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS
    found = file_sha256(path)
    if is_settled:  # Or else a write within the same tick would leave the state as it is.
        _HASHES[state] = found
    return found == sha256


def fingerprint(value: object) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def shipped(kind: str) -> Path:
    """A folder of `recipes/`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "recipes"
    return (installed if installed.is_dir() else package.parent / "recipes") / kind


def shipped_names(kind: str) -> list[str]:
    return sorted(path.stem for path in shipped(kind).glob("*.yaml"))


def disk_bytes(folder: Path | str) -> int:
    """The size of the files under a folder, which another process may be changing."""
    total = 0
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                is_folder = entry.is_dir(follow_symlinks=False)
                size = entry.stat(follow_symlinks=False).st_size
                total += disk_bytes(entry.path) if is_folder else size
    return total


def nearest_existing(path: Path) -> Path:
    """Itself or its closest ancestor, which is on the disk that it would be made on."""
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def _scratches_of(path: Path) -> dict[int, Path]:
    """By the id of the process that made each."""
    pattern = re.compile(rf"\.{re.escape(path.name)}\.(\d{{1,9}}){re.escape(_PARTIAL)}")
    try:
        names = os.listdir(path.parent)  # noqa: PTH208 (a folder may hold thousands)
    except OSError:
        return {}
    matches = (pattern.fullmatch(name) for name in names if name.endswith(_PARTIAL))
    return {int(match[1]): path.with_name(match[0]) for match in matches if match}


def _is_alive(process: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(process).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def _sync(path: Path) -> None:
    if path.is_dir() and os.name == "nt":  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _delete(path: Path) -> None:
    """As far as the disk allows, so that tidying up never hides the error that called for it."""
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.exists():
            path.unlink()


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
