"""The demo grammar's words and sentence shapes, as `recipes/grammar/` states them."""

from typing import Literal

from mlsctl.files import shipped
from mlsctl.settings import Settings
from mlsctl.yaml_text import load_yaml

Forms = dict[str, str]
"""A word's forms by agreement: `m` and `f` (singular) and `pl`."""


class Word(Settings):
    sy: str
    en: tuple[str, ...]
    gender: Literal["m", "f"] | None = None


class Pronoun(Settings):
    sy: Forms
    en: Forms


class Pattern(Settings):
    weight: int
    verb: str = "alone"
    subject: Literal["person", "thing"] = "person"
    sy: str
    en: tuple[str, ...]


class Lexicon(Settings):
    people: tuple[Word, ...]
    animals: tuple[Word, ...]
    things: tuple[Word, ...]
    sites: tuple[Word, ...]
    names: dict[str, tuple[str, ...]]
    places: tuple[str, ...]
    numbers: tuple[str, ...]
    adjectives: tuple[Word, ...]
    verbs: dict[str, tuple[Word, ...]]
    postpositions: tuple[Word, ...]
    times: dict[str, tuple[Word, ...]]
    conjunctions: tuple[Word, ...]
    endings: dict[str, Forms]
    definite: dict[str, Forms]
    indefinite: dict[str, Forms]
    pronouns: dict[str, Pronoun]
    auxiliaries: dict[str, dict[str, Forms]]
    copula: str
    patterns: tuple[Pattern, ...]


def load_lexicon() -> Lexicon:
    folder = shipped("grammar")
    return Lexicon.parse(load_yaml(folder / "lexicon.yaml") | load_yaml(folder / "patterns.yaml"))
