"""Binarised sentences in fairseq's layout: ids in `PREFIX.bin`, their places in `PREFIX.idx`."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlsctl.errors import DamagedFileError

Integers = NDArray[np.integer[Any]]

_HEADER = struct.Struct("<9sQBQ")  # magic, version, type code, sentences
_MAGIC, _VERSION = b"MMIDIDX\x00\x00", 1
_TYPES = {4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4"}
_BYTES_PER_SENTENCE = 12  # an int32 length and an int64 offset
_MAX_SYMBOLS_IN_16_BITS = 65_499


class IndexedFile:
    """One side of one split, mapped into memory and read as it is used."""

    def __init__(self, prefix: Path) -> None:
        index, data = _with_suffix(prefix, ".idx"), _with_suffix(prefix, ".bin")
        dtype, count = _read_header(index)
        if data.stat().st_size % dtype.itemsize:
            raise DamagedFileError(f"{data} is cut short.")
        self.tokens = _mapped(data, dtype, 0, data.stat().st_size // dtype.itemsize)
        self.lengths = _mapped(index, np.dtype("<i4"), _HEADER.size, count)
        offsets = _mapped(index, np.dtype("<i8"), _HEADER.size + self.lengths.nbytes, count)
        self.starts: Integers = offsets // dtype.itemsize
        if count and not self._lies_within_tokens():
            raise DamagedFileError(f"{index} does not describe {data}; one of them is damaged.")

    def _lies_within_tokens(self) -> bool:
        room = len(self.tokens) - self.starts
        return bool(
            min(self.starts.min(), self.lengths.min()) >= 0 and np.all(self.lengths <= room)
        )

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, sentence: int) -> Integers:
        start = self.starts[sentence]
        return self.tokens[start : start + self.lengths[sentence]]


def write_indexed(
    prefix: Path, blocks: Iterable[Integers], lengths: Integers, dictionary_size: int
) -> None:
    """Write sentences of the given `lengths`, whose ids arrive in `blocks` of any size."""
    code = 8 if dictionary_size <= _MAX_SYMBOLS_IN_16_BITS else 9
    dtype = np.dtype(_TYPES[code])
    with _with_suffix(prefix, ".bin").open("wb") as file:
        for block in blocks:
            file.write(block.astype(dtype).data)
    offsets = np.cumsum(lengths, dtype="<i8")
    offsets -= lengths
    offsets *= dtype.itemsize
    with _with_suffix(prefix, ".idx").open("wb") as file:
        file.write(_HEADER.pack(_MAGIC, _VERSION, code, len(lengths)))
        file.write(lengths.astype("<i4").data)
        file.write(offsets.data)


def _with_suffix(prefix: Path, suffix: str) -> Path:
    return prefix.with_name(prefix.name + suffix)


def _read_header(path: Path) -> tuple[np.dtype[Any], int]:
    with path.open("rb") as file:
        magic, version, code, count = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
    if (magic, version) != (_MAGIC, _VERSION) or code not in _TYPES:
        raise DamagedFileError(f"{path} is not an index in fairseq's mmap layout.")
    if path.stat().st_size != _HEADER.size + count * _BYTES_PER_SENTENCE:
        raise DamagedFileError(f"{path} does not hold the {count:,} sentences that it announces.")
    return np.dtype(_TYPES[code]), count


def _mapped(path: Path, dtype: np.dtype[Any], offset: int, count: int) -> Integers:
    if count == 0:  # An empty file cannot be mapped.
        return np.empty(0, dtype)
    return np.asarray(np.memmap(path, dtype, "r", offset, (count,)))
