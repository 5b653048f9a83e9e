"""Gendered pronouns: the lists, the female share, and each word's recall and misgendering."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import field_validator, model_validator

from mlsctl.data.languages import base_language
from mlsctl.files import shipped
from mlsctl.metrics.base import Array
from mlsctl.metrics.diversity.estimates import Estimate, rate
from mlsctl.metrics.diversity.measures import Words
from mlsctl.settings import Settings, load_yaml

log = logging.getLogger(__name__)


class Pronouns(Settings):
    """One language's gendered pronouns. Case is ignored."""

    female: tuple[str, ...] = ()
    male: tuple[str, ...] = ()

    @field_validator("female", "male")
    @classmethod
    def _single_words(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        if any(word.split() != [word] for word in words):
            raise ValueError("each pronoun should be one word")
        return tuple(dict.fromkeys(word.lower() for word in words))

    @model_validator(mode="after")
    def _one_gender_each(self) -> Self:
        if both := sorted(set(self.female) & set(self.male)):
            raise ValueError(f"'{both[0]}' is listed as both female and male")
        return self

    @property
    def words(self) -> tuple[str, ...]:
        return self.female + self.male

    def count(self, sentences: Sequence[Words]) -> Array:
        """Occurrences (sentences, words)."""
        columns = {word: column for column, word in enumerate(self.words)}
        counts = np.zeros((len(sentences), len(columns)), dtype=np.int64)
        for row, words in enumerate(sentences):
            for word in filter(columns.__contains__, map(str.lower, words)):
                counts[row, columns[word]] += 1
        return counts


def load_pronouns(lang: str, extra: Path | None = None) -> Pronouns | None:
    """The shipped list with the words of a user's file added. None, with a note, if empty."""
    known = {path.stem: path for path in shipped("pronouns").glob("*.yaml")}
    paths = filter(None, [known.get(base_language(lang)), extra])
    lists = [Pronouns.parse(load_yaml(path), str(path)) for path in paths]
    merged = {
        "female": [word for each in lists for word in each.female],
        "male": [word for each in lists for word in each.male],
    }
    pronouns = Pronouns.parse(merged, str(extra or ""))
    if pronouns.words:
        return pronouns
    log.info(
        "There is no pronoun list for '%s', so the gender measures are left out. "
        "To add one, give --pronouns a YAML file with the lists `female` and `male`.",
        lang,
    )
    return None


def female_share(outputs: Sequence[Words], pronouns: Pronouns) -> Estimate:
    counts = pronouns.count(outputs)
    return rate(counts[:, : len(pronouns.female)].sum(axis=1), counts.sum(axis=1))


class PronounErrors:
    """What became of the references' pronouns, sentence by sentence."""

    def __init__(
        self, outputs: Sequence[Words], references: Sequence[Words], pronouns: Pronouns
    ) -> None:
        self._words = pronouns.words
        produced, self._expected = pronouns.count(outputs), pronouns.count(references)
        self._matched = np.minimum(produced, self._expected)
        missing = np.split(self._expected - self._matched, [len(pronouns.female)], axis=1)
        surplus = np.split(produced - self._matched, [len(pronouns.female)], axis=1)
        self._misgendered = np.hstack(
            [_paired(missing[0], surplus[1]), _paired(missing[1], surplus[0])]
        )

    def of(self, words: Sequence[str]) -> dict[str, Estimate]:
        """Recall and misgendering, as percentages of these words in the references."""
        columns = [self._words.index(word) for word in words]
        expected = self._expected[:, columns].sum(axis=1)
        return {
            "recall": rate(self._matched[:, columns].sum(axis=1), expected),
            "misgendering": rate(self._misgendered[:, columns].sum(axis=1), expected),
        }


def _paired(missing: Array, surplus: Array) -> Array:
    """The missing pronouns that find a surplus one. Each serves once, for the first word listed."""
    found = np.minimum(missing.cumsum(axis=1), surplus.sum(axis=1, keepdims=True))
    return np.diff(found, axis=1, prepend=0)
