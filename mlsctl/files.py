"""Writing files so that a crash never leaves half of one: write aside, sync, rename."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlsctl.errors import DamagedFileError, MlsctlError

FORMAT_VERSION = 1
_PARTIAL = ".partial"


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or folder at; it becomes `path` if the block ends well.

    A file replaces an older one. A folder needs `path` to be absent.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}{_PARTIAL}")
    _delete(scratch)
    try:
        yield scratch
        for written in (*scratch.rglob("*"), scratch):
            _sync(written)
        scratch.replace(path)
        _sync(path.parent)
    finally:
        _delete(scratch)


def remove_partials(folder: Path) -> None:
    """Clear what killed writers left under `folder`. Call it only with the folder's lock held."""
    for scratch in list(folder.rglob(f".*{_PARTIAL}")):
        _delete(scratch)


def remove_folder(folder: Path) -> None:
    """Delete a folder, after a rename, so that nobody finds half of it."""
    doomed = folder.with_name(f".{folder.name}.{os.getpid()}{_PARTIAL}")
    folder.replace(doomed)
    _delete(doomed)


def link_or_copy(source: Path, destination: Path) -> None:
    """Give a file that never changes a second name, without a copy where the disk allows."""
    with written_aside(destination) as scratch:
        try:
            scratch.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, scratch)


def write_text(path: Path, text: str) -> None:
    """The bytes of a file name that are not UTF-8 are written as escapes, which JSON reads back."""
    with written_aside(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    stamped = {"format": FORMAT_VERSION, **record}
    write_text(path, json.dumps(stamped, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read what `write_json` wrote, less its format version."""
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


def fingerprint(value: object) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def shipped(kind: str) -> Path:
    """A folder of `recipes/`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "recipes"
    return (installed if installed.is_dir() else package.parent / "recipes") / kind


def _sync(path: Path) -> None:
    if path.is_dir() and os.name == "nt":  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)
