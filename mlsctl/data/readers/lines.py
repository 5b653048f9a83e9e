"""The one reader of text: however a file was saved or compressed, the same lines or an error."""

import codecs
import io
import logging
import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from queue import Queue
from typing import Any, BinaryIO, TypeVar

from mlsctl.errors import MlsctlError

log = logging.getLogger(__name__)

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
MAX_LINE_CHARACTERS = 1_000_000
MAX_BYTES = 100 * 10**9
# Text compresses 3 to 30 times. Small files are exempt, as they may well repeat themselves.
MAX_EXPANSION = 200
_EXEMPT_BYTES = 10 * 10**6

_BLOCK_BYTES = 1 << 16
_NOT_TEXT = {
    b"PK\x03\x04": ("a zip archive or a spreadsheet", "Unpack it, or export the sheet as CSV."),
    b"\xd0\xcf\x11\xe0": ("an Office document", "Export it as text or CSV."),
    b"PAR1\x15": ("a Parquet file", "Only a corpus or references can be one, named *.parquet."),
}
_XML_ENCODING = re.compile(rb"<\?xml[^>\n]*\sencoding=[\"']((?!utf)[\w.-]+)[\"']", re.IGNORECASE)
# Only the start of a file is searched for NULs, as crawled corpora have stray ones.
_START_CHARACTERS = 1000

Line = TypeVar("Line")


def read_blocks(stream: BinaryIO, name: str) -> Iterator[bytes]:
    """Yield decompressed blocks as they arrive, so that a typed line is not held back."""
    from xopen import xopen

    packed, size = _Counted(stream), 0
    buffered = io.BufferedReader(packed, _BLOCK_BYTES)
    with reporting_damage(name), xopen(buffered, "rb", threads=0) as unpacked:
        while block := unpacked.read1(_BLOCK_BYTES):  # type: ignore[attr-defined]
            size += len(block)
            check_expansion(name, packed.size, size)
            yield block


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
    except (MlsctlError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # The disk's fault, not the file's.
            raise
        raise MlsctlError(f"{name} is damaged or cut short.", "Copy or fetch it again.") from error


class _Counted(io.RawIOBase):
    """Counts the bytes read from a stream, as a pipe cannot tell its size."""

    def __init__(self, stream: BinaryIO) -> None:
        self._read = getattr(stream, "read1", stream.read)
        self.size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (block := self._read(len(buffer))):
            self._read = lambda size: b""  # A terminal would wait for a second Ctrl-D.
        buffer[: len(block)] = block
        self.size += len(block)
        return len(block)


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
    import webencodings

    blocks = read_blocks(stream, name)
    head = next(blocks, b"")
    _check_head(head, name, encoding)
    if encoding is None:
        declared = _XML_ENCODING.match(head)
        encoding = declared[1].decode() if declared else "UTF-8"
        if head[1:] == b"\n" or head == b"\n":  # The decoder waits for three bytes; a typist won't.
            head = codecs.BOM_UTF8 + head
    # Python's codecs, as the web's labels lack cp437 and take Latin-1 for cp1252.
    codec = webencodings.Encoding(encoding, _codec(encoding))
    line = 1
    try:
        pieces, _ = webencodings.iter_decode(chain([head], blocks), codec, errors="strict")
        for count, text in enumerate(pieces):
            if count == 0 and "\0" in text[:_START_CHARACTERS]:
                line += text.count("\n", 0, text.index("\0"))
                raise MlsctlError(
                    f"{name}, line {line}: a NUL byte, which text should not have.",
                    "Remove it, or for UTF-16 without a byte-order mark give --encoding utf-16-le. "
                    "Save UTF-32 as UTF-8.",
                )
            line += text.count("\n")
            yield text.replace("\ufeff", "")
    except UnicodeError as error:
        raise _undecodable(name, line, encoding, error) from None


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


def _check_head(head: bytes, name: str, encoding: str | None) -> None:
    for signature, (kind, remedy) in _NOT_TEXT.items():
        if head.startswith(signature):
            raise MlsctlError(f"{name} is {kind}, not text.", remedy)
    if encoding and not _codec(encoding).name.startswith("utf"):
        text = head.decode("utf-8", "replace")[:-1]
        if not (text.isascii() or "\ufffd" in text or text.startswith("\ufeff")):
            log.warning("%s looks like UTF-8, but --encoding has it read as %s.", name, encoding)


def _undecodable(name: str, line: int, encoding: str, error: UnicodeError) -> MlsctlError:
    culprit = ""
    if isinstance(error, UnicodeDecodeError):
        encoding = error.encoding.upper() if error.encoding.startswith("utf") else encoding
        line += error.object[: error.start].decode(encoding, "ignore").count("\n")
        culprit = f" (byte 0x{error.object[error.start : error.start + 1].hex()})"
    return MlsctlError(
        f"{name}, line {line}: not {encoding} text{culprit}.",
        "Name its encoding, as in --encoding cp1252, or save it as UTF-8.",
    )


def _codec(encoding: str) -> codecs.CodecInfo:
    try:
        "a".encode(encoding)  # base64 is a codec too, but no way to store text.
    except (LookupError, ValueError):
        raise MlsctlError(
            f"Unknown encoding {encoding!r}.",
            "Give --encoding a name such as utf-8, cp1252 or gb18030.",
        ) from None
    return codecs.lookup(encoding)


def _too_long(name: str, line: int) -> MlsctlError:
    return MlsctlError(
        f"{name}, line {line}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters.",
        "Put one sentence on a line, and end lines with LF or CRLF.",
    )
