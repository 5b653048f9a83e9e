"""The second stage: each language's subword model, learned or given, applied to whole splits."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlsctl import progress
from mlsctl.data.bpe import CODES_HEADER, Segmenter, learn_merges, read_codes
from mlsctl.data.cache import Stage, run_stage
from mlsctl.data.dictionary import EOS, SPECIALS
from mlsctl.data.indexed import Integers
from mlsctl.data.layout import SIDES, DatasetPaths, Side
from mlsctl.data.recipe import SubwordSettings, added_settings
from mlsctl.data.splits import blocks_of_lines, is_large, read_word_counts
from mlsctl.errors import MlsctlError
from mlsctl.files import write_text
from mlsctl.processes import map_all
from mlsctl.workspace import Workspace

_NUMBER = np.dtype("<u4")
_BLOCK_SENTENCES = 50_000


def given_codes(settings: SubwordSettings, languages: Sequence[str]) -> list[str]:
    """The text of each side's existing codes, if the settings name any."""
    codes = settings.codes
    if codes is None:
        return []
    if not isinstance(codes, dict):
        codes = {lang: Path(str(codes).replace("{lang}", lang)) for lang in languages}
    if missing := [lang for lang in languages if lang not in codes]:
        raise MlsctlError(f"The setting 'codes' names no file for {missing[0]}.")
    return [read_codes(codes[lang]) for lang in languages]


def make_codes(
    workspace: Workspace, text: Stage, layout: DatasetPaths, settings: SubwordSettings
) -> Stage:
    """`layout` is that of the stage `text`."""
    languages = [layout.src, layout.tgt]
    given = given_codes(settings, languages)

    def build(folder: Path) -> dict[str, Any]:
        codes = given or (_learn(layout, settings) if settings.merges else [])
        for side, content in zip(SIDES, codes, strict=False):
            write_text(replace(layout, folder=folder).codes(side), content)
        counts = [content.count("\n") - 1 for content in codes] or [0, 0]
        return {"merges": dict(zip(SIDES, counts, strict=True))}

    added = added_settings(settings, SubwordSettings)
    key: object = given or [text.hashes("words."), settings.merges, settings.joint_bpe, *added]
    return run_stage(workspace, "codes", [languages, key], build)


def _learn(layout: DatasetPaths, settings: SubwordSettings) -> list[str]:
    learn = partial(_learn_on, layout, settings.merges)
    with progress.task("Learning BPE"):
        if settings.joint_bpe:
            return [learn(SIDES)] * 2
        return map_all(learn, [(side,) for side in SIDES], large=is_large(layout))


def _learn_on(layout: DatasetPaths, most: int, sides: Sequence[Side]) -> str:
    counts: Counter[str] = Counter()
    for side in sides:
        counts.update(read_word_counts(layout.word_counts(side)))
    merges = learn_merges(counts, most)
    if not merges:
        raise MlsctlError(
            f"The {' and '.join(map(layout.lang, sides))} training text is too small for BPE: "
            "no pair of characters occurs twice, so there is nothing to merge.",
            "Give more text, or keep words whole with --merges 0.",
        )
    return "".join(f"{line}\n" for line in [CODES_HEADER, *map(" ".join, merges)])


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
