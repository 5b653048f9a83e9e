"""A stage's text files: writing a split, reading it back, and leaving lines out."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import compress
from pathlib import Path
from typing import TextIO

from mlsctl.data.dataset import stored_lines
from mlsctl.data.layout import SIDES, Form, Layout
from mlsctl.files import written_aside

Pair = tuple[str, str]

_BLOCK_BYTES = 1 << 20


class SplitWriter(ExitStack):
    """Writes one form of both sides of a split, and counts its pairs."""

    def __init__(self, layout: Layout, split: str, form: Form = "tokenized") -> None:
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


def stored_pairs(layout: Layout, split: str, form: Form = "tokenized") -> Iterator[Pair]:
    source, target = (stored_lines(layout.text(split, side, form)) for side in SIDES)
    return zip(source, target, strict=True)


def blocks_of_lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline()


def keep_lines(source: Path, destination: Path, keep: Iterable[int]) -> None:
    """Copy the lines whose flag in `keep` is set. The two paths may be the same."""
    with written_aside(destination) as scratch, source.open("rb") as old, scratch.open("wb") as new:
        new.writelines(compress(old, keep))
