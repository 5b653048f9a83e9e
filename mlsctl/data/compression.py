"""The bytes of a stream, a block at a time, decompressed if its first bytes say so."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from mlsctl.errors import MlsctlError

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
