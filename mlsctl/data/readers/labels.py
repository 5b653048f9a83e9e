"""Telling which column, key or TMX variant holds which language, from what it is called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from mlsctl.data.languages import language_codes
from mlsctl.data.readers.source import option
from mlsctl.files import shipped
from mlsctl.settings import load_yaml

_MAX_LABEL_CHARACTERS = 60
_LABELS_SHOWN = 8
_SEPARATORS = re.compile(r"[\s_()\[\]-]+")
# A region or a script: de-AT, en_US, zho_Hans, "English (UK)". But de_id is no German.
_VARIETY = re.compile(
    r"([a-z]{2,3})(?:(?!_id)[-_](?:[a-z]{2}|\d{3}|latn|cyrl|arab|deva|han[gst]|jpan))+|(\w+) \(.*\)"
)


@dataclass(frozen=True)
class ColumnMatcher:
    """The two languages to read, and what the user said that their columns are called."""

    src: str
    tgt: str
    columns: tuple[str, str] | None = None

    def candidates(self, labels: Sequence[str], side: int) -> list[int]:
        """The positions of the labels that best name the source (0) or the target (1)."""
        name = (self.columns or (self.src, self.tgt))[side]
        exact = [i for i, label in enumerate(labels) if label.strip().casefold() == name.casefold()]
        if exact or self.columns:
            return exact
        other = (self.tgt, self.src)[side]
        language = _meaning(name).language
        if language == _meaning(other).language:  # As for pt-BR against pt-PT.
            return []
        return [i for i, label in enumerate(labels) if _meaning(label).language == language]

    def find(self, labels: Sequence[str]) -> tuple[int, int] | None:
        """The positions of the source and the target, if each is named exactly once."""
        found = [self.candidates(labels, side) for side in (0, 1)]
        if not all(found) and not self.columns:
            found = _by_role(labels)
        if len(found[0]) == len(found[1]) == 1 and found[0] != found[1]:
            return found[0][0], found[1][0]
        return None

    def not_found(self, kind: str, labels: Sequence[str]) -> tuple[str, str]:
        """The cause and the remedy for when `find` finds nothing."""
        first, second = self.columns or (self.src, self.tgt)
        shown = [repr(label[:_MAX_LABEL_CHARACTERS]) for label in labels[:_LABELS_SHOWN]]
        listing = ", ".join(shown + ["..."] * (len(labels) > _LABELS_SHOWN)) or "none"
        return (
            f"cannot tell which {kind} hold '{first}' and '{second}'; there are: {listing}.",
            f"Name the two with {option('columns', 'SOURCE,TARGET')}.",
        )


def is_known_label(cell: str) -> bool:
    """Whether a cell is the name of a language or of a side, and so is hardly a sentence."""
    role, language = _meaning(cell)
    return language in language_codes() or bool(role and not language)


def _by_role(labels: Sequence[str]) -> list[list[int]]:
    if any(label.strip().lower() in _vocabulary().fillers for label in labels):
        return [[], []]  # Beside `text`, a column called `source` may say where that came from.
    return [
        [i for i, label in enumerate(labels) if _meaning(label) == (role, "")]
        for role in ("source", "target")
    ]


class _Meaning(NamedTuple):
    role: str
    language: str


class _Vocabulary(NamedTuple):
    roles: dict[str, str]
    fillers: frozenset[str]


@cache
def _vocabulary() -> _Vocabulary:
    listed = load_yaml(shipped("formats") / "labels.yaml")
    return _Vocabulary(
        {word: role for role, words in listed["roles"].items() for word in words},
        frozenset(listed["fillers"]),
    )


def _meaning(label: str) -> _Meaning:
    """`Source text (German)` means ("source", "de"). Unknown words stand for themselves."""
    known, text = _vocabulary(), label.strip().lower()
    if len(text) > _MAX_LABEL_CHARACTERS:
        return _Meaning("", text)
    words = [word for word in _SEPARATORS.split(text) if word and word not in known.fillers]
    role = next((known.roles[word] for word in words if word in known.roles), "")
    rest = " ".join(word for word in words if word not in known.roles)
    if not role and (variety := _VARIETY.fullmatch(text)) and len(words) > 1:
        rest = variety[1] or variety[2]
    return _Meaning(role, language_codes().get(rest, rest))
