"""Subwords and their ids in fairseq's layout, and the class of each in a joint dictionary."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

from mlsctl.data.layout import Side
from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.files import write_text

BOS, PAD, EOS, UNK = 0, 1, 2, 3
SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")
BYTE_PIECES = tuple(f"<0x{byte:02X}>" for byte in range(256))
"""With these, SentencePiece spells a character that it has no piece for."""

_SIZE_MULTIPLE = 8
_PADDING = re.compile(r"madeupword[0-9]{4}")
_OVERWRITE = " #fairseq:overwrite"
_ENTRY = re.compile(rf"(.+) ([-+]?[0-9]{{1,18}})({_OVERWRITE})?")

_EXAMPLES = 10


def is_vocabulary_padding(symbol: str) -> bool:
    """It brings a dictionary to a size that matrix hardware likes, and is never text."""
    return _PADDING.fullmatch(symbol) is not None


class Dictionary:
    """The special symbols, followed by `entries`: each a symbol and its count in training.

    As in fairseq, a symbol that is listed again gets a further id, and text is given the last.
    """

    def __init__(self, entries: Iterable[tuple[str, int]]) -> None:
        listed = [*((special, 0) for special in SPECIALS), *entries]
        self.symbols = [symbol for symbol, _ in listed]
        self.counts = [count for _, count in listed]
        self._ids = {symbol: index for index, symbol in enumerate(self.symbols)}

    @classmethod
    def from_counts(
        cls, counts: Mapping[str, int], min_count: int = 1, always: Iterable[str] = ()
    ) -> Self:
        """The most frequent symbol first, ties by code point, and vocabulary padding last."""
        kept = {symbol for symbol, count in counts.items() if count >= min_count}.union(always)
        entries = [(symbol, counts.get(symbol, 0)) for symbol in kept]
        entries.sort(key=lambda entry: (-entry[1], entry[0]))
        padding = -(len(SPECIALS) + len(entries)) % _SIZE_MULTIPLE
        return cls([*entries, *((f"madeupword{index:04d}", 0) for index in range(padding))])

    @classmethod
    def load(cls, path: Path) -> Self:
        entries, seen = [], set(SPECIALS)
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                symbol, count, overwrites = _parse_entry(line, f"{path}, line {number}")
                if symbol in seen and not overwrites:
                    raise MlsctlError(
                        f"{path}, line {number}: {symbol!r} is in the dictionary already.",
                        f"List each token once, and leave out {', '.join(SPECIALS)}. If the model "
                        f"has a row for the repeat, end its line with{_OVERWRITE}.",
                    )
                seen.add(symbol)
                entries.append((symbol, count))
        return cls(entries)

    def save(self, path: Path) -> None:
        lines, seen = [], set(SPECIALS)
        for symbol, count in list(zip(self.symbols, self.counts, strict=True))[len(SPECIALS) :]:
            lines.append(f"{symbol} {count}{_OVERWRITE if symbol in seen else ''}\n")
            seen.add(symbol)
        write_text(path, "".join(lines))

    @property
    def tokens(self) -> list[str]:
        """The symbols that stand for text: neither special ones nor vocabulary padding."""
        return [each for each in self.symbols[len(SPECIALS) :] if not is_vocabulary_padding(each)]

    def encode(self, subwords: Sequence[str]) -> list[int]:
        """A sentence's ids, ending with EOS."""
        return [*map(self.index, subwords), EOS]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.symbols[index] for index in ids]

    def index(self, symbol: str) -> int:
        return self._ids.get(symbol, UNK)

    def __contains__(self, symbol: object) -> bool:
        return symbol in self._ids

    def __len__(self) -> int:
        return len(self.symbols)

    def __eq__(self, other: object) -> bool:
        """Equal dictionaries give the same ids, whatever their counts."""
        return isinstance(other, Dictionary) and self.symbols == other.symbols


def _parse_entry(line: bytes, place: str) -> tuple[str, int, bool]:
    try:
        entry = _ENTRY.fullmatch(line.rstrip().decode())
    except UnicodeDecodeError:
        raise MlsctlError(f"{place}: not UTF-8 text.") from None
    if entry is None:
        raise MlsctlError(f"{place}: expected a token, a space and its count.")
    return entry[1], int(entry[2]), bool(entry[3])


class TokenClass(IntEnum):
    SOURCE = 0
    COMMON = 1
    TARGET = 2
    FILLER = 3
    """Vocabulary padding, under the name that `classes.txt` stores."""

    @property
    def label(self) -> str:
        return self.name.lower()


TEXT_CLASSES = (TokenClass.SOURCE, TokenClass.COMMON, TokenClass.TARGET)


def classify(joint: Dictionary, source: Container[str], target: Container[str]) -> list[TokenClass]:
    """A token that reaches the count threshold only with both sides summed is a target token."""

    def class_of(symbol: str) -> TokenClass:
        if symbol in SPECIALS:
            return TokenClass.COMMON
        if is_vocabulary_padding(symbol):
            return TokenClass.FILLER
        if symbol in source:
            return TokenClass.COMMON if symbol in target else TokenClass.SOURCE
        return TokenClass.TARGET

    return [class_of(symbol) for symbol in joint.symbols]


def describe_classes(
    joint: Dictionary,
    classes: Sequence[TokenClass],
    occurrences: Mapping[Side, Sequence[int]],
    uncounted: Container[str] = (),
) -> dict[str, Any]:
    """Table 2, which counts neither special tokens nor padding. Shares are percentages.

    `occurrences` has, for each side, how often each entry of `joint` occurs in its training text.
    """
    counted = [at for at in range(len(SPECIALS), len(joint)) if joint.symbols[at] not in uncounted]
    members = {kind.label: [at for at in counted if classes[at] is kind] for kind in TEXT_CLASSES}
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
