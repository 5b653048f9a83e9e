"""Algorithm 1: which entries of the joint dictionary are source, common or target tokens."""

from collections.abc import Container, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any

from mlsctl.data.dictionary import SPECIALS, Dictionary, is_filler
from mlsctl.data.layout import Side
from mlsctl.errors import DamagedFileError
from mlsctl.files import write_text

_EXAMPLES = 10


class TokenClass(IntEnum):
    SOURCE = 0
    COMMON = 1
    TARGET = 2
    FILLER = 3

    @property
    def label(self) -> str:
        return self.name.lower()


TEXT_CLASSES = (TokenClass.SOURCE, TokenClass.COMMON, TokenClass.TARGET)


def classify(joint: Dictionary, source: Container[str], target: Container[str]) -> list[TokenClass]:
    """A token that reaches the count threshold only with both sides summed is a target token."""

    def class_of(symbol: str) -> TokenClass:
        if symbol in SPECIALS:
            return TokenClass.COMMON
        if is_filler(symbol):
            return TokenClass.FILLER
        if symbol in source:
            return TokenClass.COMMON if symbol in target else TokenClass.SOURCE
        return TokenClass.TARGET

    return [class_of(symbol) for symbol in joint.symbols]


def describe_classes(
    joint: Dictionary, classes: Sequence[TokenClass], occurrences: Mapping[Side, Sequence[int]]
) -> dict[str, Any]:
    """Table 2, which counts neither special tokens nor fillers. Shares are percentages.

    `occurrences` has, for each side, how often each entry of `joint` occurs in its training text.
    """
    members = {
        kind.label: [at for at in range(len(SPECIALS), len(joint)) if classes[at] is kind]
        for kind in TEXT_CLASSES
    }
    sizes = {label: len(ids) for label, ids in members.items()}
    return {
        **sizes,
        "shares": _shares(sizes),
        "running_text": {
            side: _shares({label: sum(counts[at] for at in ids) for label, ids in members.items()})
            for side, counts in occurrences.items()
        },
        "examples": {label: joint.decode(ids[:_EXAMPLES]) for label, ids in members.items()},
    }


def save_classes(path: Path, classes: Sequence[TokenClass]) -> None:
    write_text(path, "".join(f"{kind.label}\n" for kind in classes))


def load_classes(path: Path) -> list[TokenClass]:
    try:
        return [TokenClass[label.upper()] for label in path.read_text("ascii").split()]
    except (KeyError, ValueError):
        raise DamagedFileError(f"{path} is damaged.", "Prepare the dataset again.") from None


def _shares(counts: dict[str, int]) -> dict[str, float]:
    total = max(sum(counts.values()), 1)
    return {label: 100 * count / total for label, count in counts.items()}
