"""What the files of a dataset are called."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Side = Literal["source", "target"]
Vocab = Literal["shared", "separate"]
Form = Literal["plain", "tokenized"]
Pair = tuple[str, str]

SPLITS = ("train", "valid", "test")
"""A dataset may have further test sets, under names of the user's."""
OVERLAP_FILE = "overlap.json"
SIDES: tuple[Side, Side] = ("source", "target")
FORMS: tuple[Form, Form] = ("plain", "tokenized")
VOCABS: tuple[Vocab, Vocab] = ("shared", "separate")


@dataclass(frozen=True)
class DatasetPaths:
    """The paths inside a dataset's folder, or that of a stage which makes some of them."""

    folder: Path
    src: str
    tgt: str

    def lang(self, side: Side) -> str:
        return self.src if side == "source" else self.tgt

    def text(self, split: str, side: Side, form: Form = "tokenized") -> Path:
        return self.folder / "text" / f"{split}.{form}.{self.lang(side)}"

    def reference(self, split: str, number: int, form: Form) -> Path:
        """A split's references count from 1, which is its target text."""
        return self.text(split if number == 1 else f"{split}.ref{number}", "target", form)

    def word_counts(self, side: Side) -> Path:
        return self.folder / f"words.{self.lang(side)}"

    def dictionary(self, vocab: Vocab, side: Side) -> Path:
        return self.folder / vocab / f"dict.{self.lang(side)}.txt"

    def binarized(self, vocab: Vocab, split: str, side: Side) -> Path:
        """The prefix of a `.bin` and an `.idx` file."""
        return self.folder / vocab / f"{split}.{self.src}-{self.tgt}.{self.lang(side)}"

    @property
    def classes(self) -> Path:
        return self.folder / "classes.txt"
