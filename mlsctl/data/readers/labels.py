"""Telling which column, key or TMX variant holds which language, from what it is called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from mlsctl.data.languages import base_language, parse_language
from mlsctl.data.readers.source import option
from mlsctl.files import shipped
from mlsctl.settings import load_yaml

_MAX_LABEL_CHARACTERS = 60
_LABELS_SHOWN = 8
_SEPARATORS = re.compile(r"[\s_()\[\]-]+")
# A region or a script: de-AT, en_US, zho_Hans, "English (UK)". But de_id is no German.
_VARIETY = re.compile(r"([a-z]{2,3}(?:(?!_id)[-_](?:[a-z]{2}|\d{3}|[a-z]{4}))+)|(\w+) \(.*\)")


@dataclass(frozen=True)
class ColumnMatcher:
    """The two languages to read, and what the user said that their columns are called."""

    src: str
    tgt: str
    columns: tuple[str, str] | None = None

    def candidates(self, labels: Sequence[str], side: int) -> list[int]:
        """The positions of the labels that best name the source (0) or the target (1).

        pt-BR is never taken for pt-PT, and plain pt only where no label says pt-BR.
        """
        name = (self.columns or (self.src, self.tgt))[side]
        exact = [i for i, label in enumerate(labels) if label.strip().casefold() == name.casefold()]
        if exact or self.columns:
            return exact
        wanted, other = _meaning(name), _meaning((self.tgt, self.src)[side])
        related = {i: _meaning(labels[i]).variety for i in self.varieties(labels, side)}
        same = [i for i, variety in related.items() if wanted.variety.items() <= variety.items()]
        if wanted.language == other.language:  # As for pt-BR against pt-PT.
            return same if wanted.variety else []
        return same or [
            i
            for i, variety in related.items()
            if all(wanted.variety.get(key, value) == value for key, value in variety.items())
        ]

    def varieties(self, labels: Sequence[str], side: int) -> list[int]:
        """The positions of the labels that name a side's language, in any region or script."""
        language = _meaning((self.src, self.tgt)[side]).language
        return [
            i for i, label in enumerate(labels) if language and _meaning(label).language == language
        ]

    def is_vague(self, label: str, side: int) -> bool:
        """Whether a label leaves out the region or script that was asked for."""
        asked = _meaning((self.src, self.tgt)[side]).variety
        return not self.columns and not asked.items() <= _meaning(label).variety.items()

    def mentioned_in(self, cells: Sequence[str]) -> bool:
        """Whether two cells speak of one language each. A sentence and its translation do not."""
        words = [re.findall(r"\w{4,}", cell[:200]) for cell in cells]
        sides = [[bool(self.varieties(each, side)) for side in (0, 1)] for each in words]
        return [True, False] in sides and [False, True] in sides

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
    role, language, _ = _meaning(cell)
    # Nearly every word of three letters is the code of some language, so only the commoner count.
    return bool(parse_language(language)) if len(language) == 2 else bool(role and not language)


def _by_role(labels: Sequence[str]) -> list[list[int]]:
    if any(label.strip().lower() in _label_words().fillers for label in labels):
        return [[], []]  # Beside `text`, a column called `source` may say where that came from.
    return [
        [i for i, label in enumerate(labels) if _meaning(label)[:2] == (role, "")]
        for role in ("source", "target")
    ]


class _Meaning(NamedTuple):
    role: str
    language: str
    variety: dict[str, str]
    """Its script and its region, where they are named."""


class _LabelWords(NamedTuple):
    roles: dict[str, str]
    fillers: frozenset[str]


@cache
def _label_words() -> _LabelWords:
    listed = load_yaml(shipped("formats") / "labels.yaml")
    return _LabelWords(
        {word: role for role, words in listed["roles"].items() for word in words},
        frozenset(listed["fillers"]),
    )


@lru_cache(maxsize=1024)
def _meaning(label: str) -> _Meaning:
    """`Source text (German)` has the role "source" and the language "de". Other words stay."""
    known, text = _label_words(), label.strip().lower()
    if len(text) > _MAX_LABEL_CHARACTERS:
        return _Meaning("", text, {})
    words = [word for word in _SEPARATORS.split(text) if word and word not in known.fillers]
    role = next((known.roles[word] for word in words if word in known.roles), "")
    rest = " ".join(word for word in words if word not in known.roles)
    if not role and len(words) > 1 and (variety := _VARIETY.fullmatch(text)):
        rest = variety[1] or variety[2]
    found = parse_language(rest)
    # langcodes also finds a name that only starts the text, as in "German notes".
    if not found or (" " in rest and found == parse_language(rest.rpartition(" ")[0])):
        return _Meaning(role, rest, {})
    if found.script and not found.is_valid():  # As in de_note.
        return _Meaning(role, rest, {})
    parts = {"script": found.script, "region": found.territory}
    return _Meaning(role, base_language(str(found)), {k: v for k, v in parts.items() if v})
