"""Members of tar and zip archives, read as streams. Nothing is ever unpacked to disk."""

import stat
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO, cast

from mlsctl.data.readers.lines import check_expansion, open_file, read_blocks, reporting_damage
from mlsctl.data.readers.source import Source
from mlsctl.errors import MlsctlError

MAX_MEMBERS = 100_000
_MEMBERS_SHOWN = 5


def member(archive: Path, name: str) -> Source:
    """One regular file in an archive. Each opening has its own handle on the archive."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise MlsctlError(
            f"'{name}' points outside {archive}.", "Name a member by its path inside the archive."
        )
    return Source(name, partial(_open_member, archive, path))


def check_whole(path: Path, name: str) -> None:
    """Refuse a zip or compressed file that was cut short. Other files cannot be judged."""
    with open_file(path) as file, reporting_damage(name):
        if _is_zip(file):
            with _reporting_unreadable_zip(name):
                zipfile.ZipFile(file).close()
        else:
            for _ in read_blocks(file, name):
                pass


@contextmanager
def _open_member(archive: Path, name: PurePosixPath) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        file = stack.enter_context(open_file(archive))
        with reporting_damage(str(archive)):
            find = _open_in_zip if _is_zip(file) else _open_in_tar
            stream = stack.enter_context(find(stack, file, archive, name))
        yield cast(BinaryIO, stream)


def _is_zip(file: BinaryIO) -> bool:
    signature = file.read(4)
    file.seek(0)
    return signature in (b"PK\x03\x04", b"PK\x05\x06")


def _open_in_zip(stack: ExitStack, file: BinaryIO, archive: Path, name: PurePosixPath) -> IO[bytes]:
    with _reporting_unreadable_zip(str(archive)):
        opened = stack.enter_context(zipfile.ZipFile(file))
        for entry in opened.infolist():
            if PurePosixPath(entry.filename.replace("\\", "/")) == name:
                if entry.is_dir() or stat.S_ISLNK(entry.external_attr >> 16):
                    raise _not_regular(archive, name)
                check_expansion(f"{name} in {archive}", entry.compress_size, entry.file_size)
                if entry.header_offset < 0:
                    raise zipfile.BadZipFile
                return opened.open(entry)
    raise _missing(archive, name, opened.namelist())


@contextmanager
def _reporting_unreadable_zip(name: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError):
        raise MlsctlError(
            f"{name} is damaged, encrypted or packed by a method that Python cannot read.",
            "Unpack it first.",
        ) from None


def _open_in_tar(stack: ExitStack, file: BinaryIO, archive: Path, name: PurePosixPath) -> IO[bytes]:
    try:
        opened = stack.enter_context(tarfile.open(fileobj=file))  # noqa: SIM115
    except tarfile.ReadError:
        raise MlsctlError(f"{archive} is not a tar or zip archive, or is damaged.") from None
    packed_bytes = archive.stat().st_size
    for count, entry in enumerate(opened, 1):
        # Members before the wanted one are decompressed too, so they count.
        check_expansion(str(archive), packed_bytes, entry.offset_data + entry.size)
        if count > MAX_MEMBERS:
            raise MlsctlError(f"{archive} has more than the limit of {MAX_MEMBERS:,} members.")
        if PurePosixPath(entry.name) == name:
            if not entry.isfile() or (stream := opened.extractfile(entry)) is None:
                raise _not_regular(archive, name)
            return stream
    raise _missing(archive, name, opened.getnames())


def _not_regular(archive: Path, name: PurePosixPath) -> MlsctlError:
    return MlsctlError(
        f"'{name}' in {archive} is a link or a folder.", "Only regular files are read."
    )


def _missing(archive: Path, name: PurePosixPath, members: Iterable[str]) -> MlsctlError:
    nearest = get_close_matches(str(name), list(members), n=_MEMBERS_SHOWN, cutoff=0)
    return MlsctlError(
        f"{archive} has no member '{name}'.",
        f"The nearest are: {', '.join(map(repr, nearest))}." if nearest else "It is empty.",
    )
