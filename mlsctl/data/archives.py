"""Members of tar and zip archives, read as streams. Nothing is ever unpacked to disk."""

import io
import re
import stat
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO, cast

from mlsctl.data.readers.labels import ColumnMatcher
from mlsctl.data.readers.lines import (
    COMPRESSION_SUFFIXES,
    check_expansion,
    open_file,
    read_blocks,
    reporting_damage,
)
from mlsctl.data.readers.source import Source
from mlsctl.errors import MlsctlError

MAX_MEMBERS = 100_000
_MEMBERS_SHOWN = 5
# What OPUS, Tatoeba and macOS pack beside the text.
_NOT_TEXT = re.compile(
    r"(^|/)(__MACOSX/|\.[^./]|(readme|licen[sc]e|_about)[^/]*$)|/$", re.IGNORECASE
)


def member(archive: Path, name: str) -> Source:
    """One regular file in an archive. Each opening has its own handle on the archive."""
    return _member(Source.of_file(archive), name, name)


def text_members(archive: Source) -> list[Source]:
    """A zip's files, but for those that are packed beside the text."""
    with (
        archive.open() as file,
        reporting_damage(archive.name),
        open_zip(file, archive.name) as opened,
    ):
        names = [name.replace("\\", "/") for name in opened.namelist()]
    names = [name for name in names if name.isprintable() and not _NOT_TEXT.search(name)]
    return [_member(archive, name, f"{archive.name}/{name}") for name in names]


def corpus_in_zip(archive: Source, matcher: ColumnMatcher) -> list[Source]:
    """The two members whose names end in the languages, as OPUS has it, or else the only one."""
    members = text_members(archive)
    names = [each.name.removeprefix(f"{archive.name}/") for each in members]
    endings = [ending(name) for name in names]
    sides = [matcher.candidates(endings, side) for side in (0, 1)]
    if len(sides[0]) == len(sides[1]) == 1:
        return [members[side[0]] for side in sides]
    if len(names) != 1:
        listing = ", ".join(map(repr, names[:_MEMBERS_SHOWN])) + ", ..." * (
            len(names) > _MEMBERS_SHOWN
        )
        raise MlsctlError(
            f"Cannot tell which files in {archive.name} hold {matcher.src} and {matcher.tgt}; "
            f"there are: {listing or 'none'}.",
            "Check --src and --tgt, or unpack it and name the files.",
        )
    return members


def check_whole(path: Path, name: str) -> None:
    """Refuse a zip or compressed file that was cut short. Other files cannot be judged."""
    with open_file(path) as file, reporting_damage(name):
        if _is_zip(file):
            open_zip(file, name).close()
        else:
            for _ in read_blocks(file, name):
                pass


def _member(archive: Source, name: str, shown: str) -> Source:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise MlsctlError(
            f"'{name}' points outside {archive.name}.",
            "Name a member by its path inside the archive.",
        )
    return Source(shown, partial(_open_member, archive, path))


def ending(name: str) -> str:
    """`de`, of corpus.de or corpus.de.txt.gz."""
    suffixes = [
        each
        for each in PurePosixPath(name).suffixes
        if each not in (*COMPRESSION_SUFFIXES, ".txt", ".sgm")
    ]
    return suffixes[-1][1:] if suffixes else ""


@contextmanager
def _open_member(archive: Source, name: PurePosixPath) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        file = stack.enter_context(archive.open())
        with reporting_damage(archive.name):
            find = _open_in_zip if _is_zip(file) else _open_in_tar
            stream = stack.enter_context(find(stack, file, archive.name, name))
        yield cast(BinaryIO, stream)


def _is_zip(file: BinaryIO) -> bool:
    signature = file.read(4)
    file.seek(0)
    return signature in (b"PK\x03\x04", b"PK\x05\x06")


def open_zip(file: BinaryIO, archive: str) -> zipfile.ZipFile:
    with _reporting_unreadable_zip(archive):
        opened = zipfile.ZipFile(file)
    _check_count(archive, len(opened.infolist()))
    return opened


def _check_count(archive: str, members: int) -> None:
    if members > MAX_MEMBERS:
        raise MlsctlError(f"{archive} has more than the limit of {MAX_MEMBERS:,} members.")


def _open_in_zip(stack: ExitStack, file: BinaryIO, archive: str, name: PurePosixPath) -> IO[bytes]:
    packed_bytes = file.seek(0, io.SEEK_END)
    opened = stack.enter_context(open_zip(file, archive))
    with _reporting_unreadable_zip(archive):
        for entry in opened.infolist():
            if PurePosixPath(entry.filename.replace("\\", "/")) == name:
                if entry.is_dir() or stat.S_ISLNK(entry.external_attr >> 16):
                    raise _not_regular(archive, name)
                packed_bytes = min(packed_bytes, entry.compress_size)  # An entry can lie.
                check_expansion(f"{name} in {archive}", packed_bytes, entry.file_size)
                # zipfile unpacks a block of the other methods whole, however large it turns out.
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise NotImplementedError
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
            f"{name} is damaged, encrypted or packed by a method other than deflate.",
            "Unpack it first.",
        ) from None


def _open_in_tar(stack: ExitStack, file: BinaryIO, archive: str, name: PurePosixPath) -> IO[bytes]:
    packed_bytes = file.seek(0, io.SEEK_END)
    file.seek(0)
    try:
        opened = stack.enter_context(tarfile.open(fileobj=file))  # noqa: SIM115
    except tarfile.ReadError:
        raise MlsctlError(f"{archive} is not a tar or zip archive, or is damaged.") from None
    for count, entry in enumerate(opened, 1):
        # Members before the wanted one are decompressed too, so they count.
        check_expansion(archive, packed_bytes, entry.offset_data + entry.size)
        _check_count(archive, count)
        if PurePosixPath(entry.name) == name:
            if not entry.isfile() or (stream := opened.extractfile(entry)) is None:
                raise _not_regular(archive, name)
            return stream
    raise _missing(archive, name, opened.getnames())


def _not_regular(archive: str, name: PurePosixPath) -> MlsctlError:
    return MlsctlError(
        f"'{name}' in {archive} is a link or a folder.", "Only regular files are read."
    )


def _missing(archive: str, name: PurePosixPath, members: Iterable[str]) -> MlsctlError:
    nearest = get_close_matches(str(name), list(members), n=_MEMBERS_SHOWN, cutoff=0)
    return MlsctlError(
        f"{archive} has no member '{name}'.",
        f"The nearest are: {', '.join(map(repr, nearest))}." if nearest else "It is empty.",
    )
