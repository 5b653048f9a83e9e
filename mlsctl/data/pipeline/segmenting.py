"""Applying BPE to whole splits. Until there are dictionaries, subwords are numbered as met."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mlsctl.data.bpe import Segmenter
from mlsctl.data.dictionary import EOS, SPECIALS
from mlsctl.data.indexed import Integers
from mlsctl.data.pipeline.splits import blocks_of_lines

_NUMBER = np.dtype("<u4")
_BLOCK_SENTENCES = 50_000


@dataclass(frozen=True)
class Segmented:
    """One side of a corpus: a file of numbers for each split, and the subword of each number."""

    subwords: list[str]
    files: dict[str, Path]
    lengths: dict[str, Integers]
    """Of each sentence, with its EOS."""

    def blocks(self, split: str, keep: NDArray[np.bool_]) -> Iterator[Integers]:
        """The numbers of the sentences to `keep`."""
        with self.files[split].open("rb") as file:
            for start in range(0, len(keep), _BLOCK_SENTENCES):
                block = slice(start, start + _BLOCK_SENTENCES)
                lengths = self.lengths[split][block]
                numbers = np.fromfile(file, _NUMBER, int(lengths.sum()))
                yield numbers if keep[block].all() else numbers[np.repeat(keep[block], lengths)]

    def occurrences(self, split: str, keep: NDArray[np.bool_]) -> Integers:
        counts = np.zeros(len(self.subwords), np.int64)
        for numbers in self.blocks(split, keep):
            counts += np.bincount(numbers, minlength=len(counts))
        return counts


def segment_side(job: tuple[dict[str, Path], Path | None, Path]) -> Segmented:
    """Given each split's text, the codes, and a folder to write the numbers in."""
    texts, codes, folder = job
    words = _WordNumbers(Segmenter(codes))
    files = {split: folder / text.name for split, text in texts.items()}
    lengths = {split: _segment_file(texts[split], files[split], words) for split in texts}
    return Segmented(list(words.numbers), files, lengths)


class _WordNumbers(dict[bytes, bytes]):
    """Each distinct word is segmented once, and is from then on the bytes of its numbers."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter = segmenter
        self.numbers = {special: number for number, special in enumerate(SPECIALS)}
        super().__init__({b"": b"", b"\n": self._packed([SPECIALS[EOS]])})

    def __missing__(self, word: bytes) -> bytes:
        self[word] = packed = self._packed(self._segmenter.segment_word(word.decode()))
        return packed

    def _packed(self, subwords: Sequence[str]) -> bytes:
        numbers = (self.numbers.setdefault(subword, len(self.numbers)) for subword in subwords)
        return b"".join(number.to_bytes(_NUMBER.itemsize, "little") for number in numbers)


def _segment_file(text: Path, destination: Path, words: _WordNumbers) -> Integers:
    lengths = []
    with destination.open("wb") as file:
        for block in blocks_of_lines(text):
            packed = b"".join(map(words.__getitem__, block.replace(b"\n", b" \n ").split(b" ")))
            file.write(packed)
            ends = np.flatnonzero(np.frombuffer(packed, _NUMBER) == EOS)
            lengths.append(np.diff(ends, prepend=-1).astype(np.int32))
    return np.concatenate(lengths)
