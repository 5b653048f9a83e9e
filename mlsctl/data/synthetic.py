"""A small parallel corpus made by a seeded grammar, for the demo and for tests."""

import random
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate, islice
from typing import Literal, NamedTuple, TypeVar

from mlsctl.files import shipped
from mlsctl.settings import Settings, load_yaml

Forms = dict[str, str]
"""A word's forms by agreement: `m` and `f` (singular) and `pl`."""

Item = TypeVar("Item")

# How often each choice is made.
_MALE = 0.65
_PLURAL = 0.2
_PAST = 0.45
_GENDER_HIDDEN = 0.3
_PRONOUN = 0.2
_NAME = 0.25
_PLACE_NAME = 0.4
_ANIMAL = 0.3
_ADJECTIVE = 0.25
_OWNER = 0.15
_NUMBER = 0.5
_INDEFINITE = 0.3
_OTHER_TRANSLATION = 0.4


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


class Phrase(NamedTuple):
    sy: str
    en: str
    agreement: str = ""


class Grammar:
    """Draws only through `Random.random`, the one method that Python keeps stable."""

    def __init__(self, lexicon: Lexicon, generator: random.Random) -> None:
        self.lexicon = lexicon
        self.random = generator.random

    def sentence(self) -> tuple[str, str]:
        patterns = self.lexicon.patterns
        pattern = self._weighted(patterns, [pattern.weight for pattern in patterns])
        slots = self._slots(pattern)
        source = pattern.sy.format(**{name: phrase.sy for name, phrase in slots.items()})
        target = self._one_of(pattern.en).format(
            **{name: phrase.en for name, phrase in slots.items()}
        )
        return _capitalized(source), _capitalized(target)

    def _slots(self, pattern: Pattern) -> dict[str, Phrase]:
        """A phrase for every slot that a pattern can have, all agreeing with one subject."""
        words = self.lexicon
        is_thing = pattern.subject == "thing"
        subject = (
            self._noun_phrase(words.things, "subject") if is_thing else self._person("subject")
        )
        agreement, tense = subject.agreement, "past" if self._chance(_PAST) else "present"
        verb, plain = self._verb(pattern.verb, tense, agreement)
        return {
            "subject": subject,
            "verb": verb,
            "plain": plain,
            "second_verb": self._verb("thing", tense, agreement)[0],
            "do": Phrase("", words.auxiliaries["do"][tense][agreement]),
            "be": Phrase(
                words.copula + words.endings[tense][agreement],
                words.auxiliaries["be"][tense][agreement],
            ),
            "thing": self._noun_phrase(words.things, "object"),
            "being": self._being(),
            "recipient": self._person("oblique"),
            "pronoun": self._pronoun("subject", agreement),
            "reflexive": self._pronoun("reflexive", agreement),
            "owned": self._pronoun("owned", self._agreement()),
            "quality": self._adjective(agreement),
            "where": self._where(),
            "when": self._word(words.times[tense]),
            "conjunction": self._word(words.conjunctions),
        }

    def _verb(self, kind: str, tense: str, agreement: str) -> tuple[Phrase, Phrase]:
        """A verb that agrees with its subject, and the plain form that follows `do`."""
        verb = self._word(self.lexicon.verbs[kind])
        plain, third_person, past = verb.en.split("/")
        present = plain if agreement == "pl" else third_person
        ending = self.lexicon.endings[tense][agreement]
        return Phrase(verb.sy + ending, past if tense == "past" else present), Phrase("", plain)

    def _being(self) -> Phrase:
        if self._chance(_ANIMAL):
            return self._noun_phrase(self.lexicon.animals, "object")
        return self._person("object")

    def _person(self, case: str) -> Phrase:
        if self._chance(_PRONOUN):
            return self._pronoun(case, self._agreement())
        if self._chance(_NAME):
            gender = self._gender()
            name = self._zipf(self.lexicon.names[gender])
            return Phrase(name, name, gender)
        return self._noun_phrase(self.lexicon.people, case)

    def _pronoun(self, role: str, agreement: str) -> Phrase:
        pronoun = self.lexicon.pronouns[role]
        hidden = agreement != "pl" and self._chance(_GENDER_HIDDEN)
        return Phrase(
            pronoun.sy["either" if hidden else agreement], pronoun.en[agreement], agreement
        )

    def _noun_phrase(self, nouns: Sequence[Word], case: str, *, plural: float = _PLURAL) -> Phrase:
        noun = self._zipf(nouns)
        agreement = "pl" if self._chance(plural) else noun.gender or self._gender()
        source = noun.sy + self.lexicon.endings["noun"][agreement]
        target = self._one_of(noun.en).split("/")[agreement == "pl"]
        if self._chance(_ADJECTIVE):
            adjective = self._adjective(agreement)
            source, target = f"{source} {adjective.sy}", f"{adjective.en} {target}"
        determiner = self._determiner(case, agreement, target)
        return Phrase(f"{determiner.sy} {source}", f"{determiner.en} {target}", agreement)

    def _determiner(self, case: str, agreement: str, following: str) -> Phrase:
        if self._chance(_OWNER):
            return self._pronoun("owner", self._agreement())
        if agreement == "pl" and self._chance(_NUMBER):
            number = self._zipf(self.lexicon.numbers)
            return Phrase(number, number)
        if self._chance(_INDEFINITE):
            article = "some" if agreement == "pl" else "an" if following[0] in "aeiou" else "a"
            return Phrase(self.lexicon.indefinite[case][agreement], article)
        return Phrase(self.lexicon.definite[case][agreement], "the")

    def _adjective(self, agreement: str) -> Phrase:
        adjective = self._word(self.lexicon.adjectives)
        return Phrase(adjective.sy + self.lexicon.endings["adjective"][agreement], adjective.en)

    def _where(self) -> Phrase:
        relation = self._word(self.lexicon.postpositions)
        if self._chance(_PLACE_NAME):
            place = self._zipf(self.lexicon.places)
            site = Phrase(place, place)
        else:
            site = self._noun_phrase(self.lexicon.sites, "oblique", plural=0)
        return Phrase(f"{site.sy} {relation.sy}", f"{relation.en} {site.en}")

    def _agreement(self) -> str:
        return "pl" if self._chance(_PLURAL) else self._gender()

    def _gender(self) -> str:
        return "m" if self._chance(_MALE) else "f"

    def _word(self, words: Sequence[Word]) -> Phrase:
        word = self._zipf(words)
        return Phrase(word.sy, self._one_of(word.en))

    def _one_of(self, translations: Sequence[str]) -> str:
        if len(translations) > 1 and self._chance(_OTHER_TRANSLATION):
            return self._zipf(translations[1:])
        return translations[0]

    def _zipf(self, items: Sequence[Item]) -> Item:
        return self._weighted(items, [1 / (rank + 2) for rank in range(len(items))])

    def _weighted(self, items: Sequence[Item], weights: Sequence[float]) -> Item:
        bounds = list(accumulate(weights))
        return items[bisect_left(bounds, self.random() * bounds[-1])]

    def _chance(self, probability: float) -> bool:
        return self.random() < probability


def _capitalized(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


def generate_pairs(counts: Mapping[str, int], seed: int) -> dict[str, list[tuple[str, str]]]:
    """Raw (sy, en) pairs for each split. No sentence occurs twice, in either language."""
    generator = random.Random(seed)
    grammar = Grammar(load_lexicon(), generator)
    total = sum(counts.values())
    pairs: list[tuple[str, str]] = []
    seen: set[str] = set()
    while len(pairs) < total:
        if seen.isdisjoint(pair := grammar.sentence()):
            seen.update(pair)
            pairs.append(pair)
    # Short sentences are used up first, so without a shuffle later splits would be harder.
    shuffled = iter(sorted(pairs, key=lambda _: generator.random()))
    drawn = {split: list(islice(shuffled, counts[split])) for split in sorted(counts)}
    return {split: drawn[split] for split in counts}
