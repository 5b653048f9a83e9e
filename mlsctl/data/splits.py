"""The tokenised text of splits: its files and its statistics."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, TextIO

from mlsctl import progress
from mlsctl.data.dataset import stored_lines
from mlsctl.data.layout import SIDES, DatasetPaths, Form, Pair, Side
from mlsctl.data.overlap import count_overlap
from mlsctl.data.text import CEDILLA_LETTERS, COMMA_LETTERS
from mlsctl.files import atomic_write
from mlsctl.processes import parallel_map

_BLOCK_BYTES = 1 << 20
_LARGE_BYTES = 1_000_000


class SplitWriter(ExitStack):
    """Writes one form of both sides of a split, and counts its pairs."""

    def __init__(self, layout: DatasetPaths, split: str, form: Form = "tokenized") -> None:
        super().__init__()
        self._source, self._target = (self._open(layout.text(split, side, form)) for side in SIDES)
        self.pairs = 0

    def write(self, pair: Pair) -> None:
        self._source.write(pair[0] + "\n")
        self._target.write(pair[1] + "\n")
        self.pairs += 1

    def write_all(self, pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            self.write(pair)

    def _open(self, path: Path) -> TextIO:
        path.parent.mkdir(exist_ok=True)
        return self.enter_context(path.open("w", encoding="utf-8", newline="\n"))


def stored_pairs(layout: DatasetPaths, split: str) -> Iterator[Pair]:
    source, target = (stored_lines(layout.text(split, side)) for side in SIDES)
    return zip(source, target, strict=True)


def blocks_of_lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline()


def keep_lines(source: Path, destination: Path, keep: Iterable[int]) -> None:
    """Copy the lines whose flag in `keep` is set. The two paths may be the same."""
    with atomic_write(destination) as scratch, source.open("rb") as old, scratch.open("wb") as new:
        new.writelines(compress(old, keep))


def corpus_stats(layout: DatasetPaths, splits: Sequence[str]) -> dict[str, Any]:
    """Write each side's word counts, and compare the training text with the other splits."""
    scored = [split for split in splits if split != "train"]
    with progress.task("Counting words"):
        parallel_map(partial(_count_words, layout), SIDES, large=is_large(layout))
        return {
            "overlap": count_overlap(partial(stored_pairs, layout), scored, key=str),
            "warnings": [line for side in SIDES for line in _cedilla_warning(layout, side, scored)],
        }


def is_large(layout: DatasetPaths) -> bool:
    """Whether the two languages are worth a process each."""
    return layout.text("train", "source").stat().st_size > _LARGE_BYTES


def read_word_counts(path: Path) -> Counter[str]:
    return Counter({word: int(count) for word, count in map(str.split, stored_lines(path))})


def _count_words(layout: DatasetPaths, side: Side) -> None:
    counts: Counter[bytes] = Counter()
    for block in blocks_of_lines(layout.text("train", side)):
        counts.update(block.split())
    with layout.word_counts(side).open("wb") as file:
        file.writelines(b"%s %d\n" % entry for entry in counts.items())


def _cedilla_warning(layout: DatasetPaths, side: Side, splits: Sequence[str]) -> list[str]:
    """Romanian has two spellings of two letters, and a model knows only the one that it saw."""
    for split in reversed(splits):
        scored = _spellings(Counter(stored_lines(layout.text(split, side))))
        trained = scored and _spellings(read_word_counts(layout.word_counts(side)))
        if trained and trained != scored:
            return [
                f"Training mostly has {trained} where '{split}' mostly has {scored}, "
                "so many words there are unseen. --set fold_cedillas=true writes both as ș ț."
            ]
    return []


def _spellings(counts: Counter[str]) -> str:
    """The more frequent spelling, if there is any."""
    cedillas, commas = (
        sum(count * text.count(letter) for letter in letters for text, count in counts.items())
        for letters in (CEDILLA_LETTERS, COMMA_LETTERS)
    )
    return "ş ţ (cedilla)" if cedillas > commas else "ș ț (comma)" if commas else ""
