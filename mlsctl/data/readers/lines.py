"""The one reader of text: however a file was saved or compressed, the same lines or an error."""

import bz2
import codecs
import gzip
import logging
import lzma
import re
import tarfile
import threading
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from queue import Queue
from typing import Any, BinaryIO, TypeVar

from mlsctl.errors import MlsctlError

log = logging.getLogger(__name__)

SUFFIXES = (".gz", ".bz2", ".xz")
MAX_BYTES = 100 * 10**9
# Text compresses 3 to 30 times. Small files are exempt, as they may well repeat themselves.
MAX_EXPANSION = 200
_EXEMPT_BYTES = 10 * 10**6

_BLOCK_BYTES = 1 << 16
_SIGNATURE_BYTES = 10
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_REFUSED = {
    b"PK\x03\x04": ("a zip archive or a spreadsheet", "Unpack it, or export the sheet as CSV."),
    b"\xd0\xcf\x11\xe0": ("an Office document", "Export it as text or CSV."),
    b"\x28\xb5\x2f\xfd": ("compressed with zstd", "Decompress it; gzip, bzip2 and xz are read."),
    b"PAR1\x15": ("a Parquet file", "Export it as JSON Lines."),
}

Line = TypeVar("Line")

MAX_LINE_CHARACTERS = 1_000_000

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "UTF-8",
    codecs.BOM_UTF32_LE: "UTF-32-LE",
    codecs.BOM_UTF32_BE: "UTF-32-BE",
    codecs.BOM_UTF16_LE: "UTF-16-LE",
    codecs.BOM_UTF16_BE: "UTF-16-BE",
}
_XML_ENCODING = re.compile(rb"<\?xml[^>\n]*\sencoding=[\"']((?!utf)[\w.-]+)[\"']", re.IGNORECASE)
# Only the start of a file is searched for NULs, as crawled corpora have stray ones.
_START_CHARACTERS = 1000


def read_blocks(stream: BinaryIO, name: str) -> Iterator[bytes]:
    """Yield blocks as they arrive, so that a line typed at a terminal is not held back."""
    with reporting_damage(name):
        packed = _Lookahead(stream)
        for signature, (kind, remedy) in _REFUSED.items():
            if packed.head.startswith(signature):
                raise MlsctlError(f"{name} is {kind}, not text.", remedy)
        for signature, opener in _OPENERS.items():
            if re.match(signature, packed.head):
                with opener(packed) as unpacked:
                    yield from _within_limits(_Lookahead(unpacked), packed, name)
                return
        yield from packed


def check_expansion(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    """Refuse what unpacks to far more than any corpus does."""
    if unpacked_bytes > MAX_BYTES:
        limit = f"{MAX_BYTES // 10**9} GB"
    elif unpacked_bytes > max(_EXEMPT_BYTES, MAX_EXPANSION * packed_bytes):
        limit = f"{MAX_EXPANSION} times its size"
    else:
        return
    raise MlsctlError(
        f"{name} unpacks to more than the limit of {limit}.",
        "If it really is a corpus, unpack it first.",
    )


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    """Turn the many exceptions of the decompressors into one message."""
    try:
        yield
    except (
        EOFError,
        OSError,
        lzma.LZMAError,
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if isinstance(error, OSError) and error.errno:  # The disk's fault, not the file's.
            raise
        raise MlsctlError(f"{name} is damaged or cut short.", "Copy or fetch it again.") from error


class _Lookahead:
    """A stream, such as a pipe, whose first bytes can be seen before they are read."""

    def __init__(self, stream: BinaryIO) -> None:
        self._read = getattr(stream, "read1", stream.read)
        self.head = b""
        self.position = 0
        while len(self.head) < _SIGNATURE_BYTES and b"\n" not in self.head:
            if not (block := self._read(_BLOCK_BYTES)):
                self._read = lambda size: b""  # A terminal would wait for a second Ctrl-D.
                break
            self.head += block

    def read(self, size: int = _BLOCK_BYTES) -> bytes:
        block = self.head[self.position : self.position + size] or self._read(size)
        self.position += len(block)
        return block

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read, b"")


def _within_limits(unpacked: _Lookahead, packed: _Lookahead, name: str) -> Iterator[bytes]:
    for block in unpacked:
        check_expansion(name, packed.position, unpacked.position)
        yield block


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines of a file, as `decode_lines` gives them."""
    with open_file(path) as stream:
        yield from decode_lines(stream, str(path), encoding)


def open_file(path: Path) -> BinaryIO:
    if path.is_dir():
        raise MlsctlError(f"{path} is a folder, not a file.")
    try:
        return path.open("rb")
    except (FileNotFoundError, NotADirectoryError):
        raise MlsctlError(f"{path}: no such file.") from None


def decode_lines(stream: BinaryIO, name: str, encoding: str | None = None) -> Iterator[str]:
    """Stream lines in NFC, without line ends or byte-order marks. Only LF and CRLF end a line."""
    return chain.from_iterable(_batches_of_lines(decode_text(stream, name, encoding), name))


def arriving_lines(
    stream: BinaryIO, name: str, encoding: str | None, most: int
) -> Iterator[list[str]]:
    """The lines of `decode_lines`, `most` at a time, or as many as a pipe or terminal has given.

    A pipe is read from now on, so that a fast one has a full chunk ready whenever a file would.
    """
    if stream.seekable() and not stream.isatty():
        lines = decode_lines(stream, name, encoding)
        return iter(lambda: list(islice(lines, most)), [])
    arrived: Queue[str | Exception | None] = Queue(2 * most)

    def read() -> None:
        try:
            # Python aborts at its exit if a thread is waiting inside standard input's buffer.
            for line in decode_lines(getattr(stream, "raw", stream), name, encoding):
                arrived.put(line)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    return _chunks_of(arrived, most)


def decode_text(stream: BinaryIO, name: str, encoding: str | None = None) -> Iterator[str]:
    """Stream text in pieces of any length. A byte-order mark overrules `encoding`."""
    blocks = read_blocks(stream, name)
    head = next(blocks, b"")
    encoding = _choose_encoding(head, name, encoding)
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for block in chain([head], blocks, [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            raise _undecodable(name, line, encoding, error) from None
        if block is head and "\0" in text[:_START_CHARACTERS]:
            line += text.count("\n", 0, text.index("\0"))
            raise MlsctlError(
                f"{name}, line {line}: a NUL byte, which {encoding} text should not have.",
                "Remove it, or for UTF-16 without a byte-order mark give --encoding utf-16-le.",
            )
        line += text.count("\n")
        yield text.replace("\ufeff", "")


def aligned(
    first: Iterable[Line], second: Iterable[Line], names: tuple[str, str]
) -> Iterator[tuple[Line, Line]]:
    """Pair two files' lines. If one has more, the error comes after the last pair."""
    firsts, seconds = iter(first), iter(second)
    paired = unpaired = 0
    for line in firsts:
        try:
            partner = next(seconds)
        except StopIteration:
            unpaired = 1
            break
        paired += 1
        yield line, partner
    counts = [paired + unpaired + sum(1 for _ in firsts), paired + sum(1 for _ in seconds)]
    if counts[0] != counts[1]:
        raise MlsctlError(
            f"{names[0]} has {counts[0]:,} line{'s' * (counts[0] != 1)} "
            f"but {names[1]} has {counts[1]:,}.",
            "They must match line for line: look for a missing, blank or broken line.",
        )


def _chunks_of(arrived: Queue[str | Exception | None], most: int) -> Iterator[list[str]]:
    """None ends the queue."""
    chunk: list[str] = []
    while (line := arrived.get()) is not None:
        if isinstance(line, Exception):
            raise line
        chunk.append(line)
        if len(chunk) == most or arrived.empty():
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def _batches_of_lines(pieces: Iterable[str], name: str) -> Iterator[list[str]]:
    """Working on many lines at once keeps the cost of a line low."""
    unfinished, count = "", 0
    for piece in pieces:
        # A piece is far shorter than the limit, so only a line carried over can pass it.
        if len(unfinished) + len(piece.partition("\n")[0]) > MAX_LINE_CHARACTERS:
            raise _too_long(name, count + 1)
        finished, newline, unfinished = (unfinished + piece).rpartition("\n")
        if newline:
            lines = _split(finished)
            count += len(lines)
            yield lines
    if count == 0 and unfinished.count("\r") > 1 and "\r" in unfinished.rstrip("\r"):
        raise MlsctlError(
            f"{name} seems to end its lines with CR alone, as old Mac programs do.",
            "Save it with LF or CRLF line ends.",
        )
    if unfinished:
        yield _split(unfinished)


def _split(text: str) -> list[str]:
    lines = text.split("\n")
    if "\r" in text:
        lines = [line.rstrip("\r") for line in lines]
    if text.isascii():
        return lines
    return [unicodedata.normalize("NFC", line) for line in lines]


def _choose_encoding(head: bytes, name: str, given: str | None) -> str:
    if given is not None:
        _check_encoding(given)
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if given is None:
        declared = _XML_ENCODING.match(head)
        return _check_encoding(declared[1].decode()) if declared else "UTF-8"
    if not codecs.lookup(given).name.startswith("utf") and _is_utf8_beyond_ascii(head):
        log.warning("%s looks like UTF-8, but is read as %s because of --encoding.", name, given)
    return given


def _is_utf8_beyond_ascii(head: bytes) -> bool:
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(head).isascii()
    except UnicodeDecodeError:
        return False


def _undecodable(name: str, line: int, encoding: str, error: UnicodeError) -> MlsctlError:
    culprit = ""
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].decode(encoding, "ignore").count("\n")
        culprit = f" (byte 0x{error.object[error.start : error.start + 1].hex()})"
    return MlsctlError(
        f"{name}, line {line}: not {encoding} text{culprit}.",
        "Name its encoding, as in --encoding cp1252, or save it as UTF-8.",
    )


def _check_encoding(encoding: str) -> str:
    """Return `encoding` if Python knows it as a way to store text."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise MlsctlError(
            f"Unknown encoding {encoding!r}.",
            "Give --encoding a name such as utf-8, cp1252 or gb18030.",
        ) from None
    return encoding


def _too_long(name: str, line: int) -> MlsctlError:
    return MlsctlError(
        f"{name}, line {line}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters.",
        "Put one sentence on a line, and end lines with LF or CRLF.",
    )
