"""The measures of diversity that count words: L1 distances, vocabulary, copies and the like."""

import html
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlsctl.data.dictionary import TokenClass
from mlsctl.data.text import MOSES_ENTITY
from mlsctl.metrics.base import Array
from mlsctl.metrics.diversity.estimates import Estimate, Z, by_block, rate
from mlsctl.metrics.resampling import SEED, central_interval

Words = Sequence[str]

PUNCTUATION = frozenset([".", ",", "?", "!", '"', "'", "...", "!!!", "?!", "!?", ";", ":"])

SPLIT_HALVES = 100


class Measure(NamedTuple):
    label: str
    is_percentage: bool
    is_count: bool = False

    def format(self, value: float) -> str:
        return f"{value:,.{0 if self.is_count else 1 if self.is_percentage else 3}f}"


MEASURES = {
    "distinct_words": Measure("Distinct words", False, is_count=True),
    "unigram_l1": Measure("1-gram L1", False),
    "bigram_l1": Measure("2-gram L1", False),
    "trigram_l1": Measure("3-gram L1", False),
    "fourgram_l1": Measure("4-gram L1", False),
    "fivegram_l1": Measure("5-gram L1", False),
    "length_l1": Measure("Length L1", False),
    "punctuation_rate": Measure("Punctuation", True),
    "copy_rate": Measure("Copies of the source", True),
    "female_share": Measure("Female pronoun share", True),
    "female_recall": Measure("Female pronoun recall", True),
    "male_recall": Measure("Male pronoun recall", True),
    "female_misgendering": Measure("Female misgendered", True),
    "male_misgendering": Measure("Male misgendered", True),
    "tfidf_accuracy": Measure("TF-IDF discriminator", True),
    "bert_accuracy": Measure("BERT discriminator", True),
    "leakage_tokens": Measure("Source-only tokens", True),
    "leakage_sentences": Measure("Sentences with one", True),
}
NGRAM_DISTANCES = ("unigram_l1", "bigram_l1", "trigram_l1", "fourgram_l1", "fivegram_l1")
UPPER_BOUNDS = dict.fromkeys([*NGRAM_DISTANCES, "length_l1"], 2.0) | {
    "tfidf_accuracy": 100.0,
    "bert_accuracy": 100.0,
}
"""Of the measures that say how far a text is from human text."""


def words_of(line: str, *, lowercase: bool = False) -> list[str]:
    """Escapes are undone, so that it does not matter whether a tokeniser made them."""
    line = MOSES_ENTITY.sub(lambda entity: html.unescape(entity[0]), line)
    return (line.lower() if lowercase else line).split()


def distinct_words(outputs: Sequence[Words]) -> Estimate:
    """The interval is the jackknife's: leaving a sentence out loses the words that only it has."""
    sentences = Counter(word for words in outputs for word in set(words))
    if not sentences:
        return Estimate(0, (0, 0))
    own = np.array([sum(sentences[word] == 1 for word in set(words)) for words in outputs])
    count, half_width = len(sentences), Z * float(np.sqrt((len(own) - 1) * own.var()))
    return Estimate(count, (max(count - half_width, 0), count + half_width))


def punctuation_rate(outputs: Sequence[Words]) -> Estimate:
    marks = [sum(word in PUNCTUATION for word in words) for words in outputs]
    return rate(marks, [len(words) for words in outputs])


def copy_rate(outputs: Sequence[Words], sources: Sequence[Words]) -> Estimate:
    return rate([is_copy(*pair) for pair in zip(outputs, sources, strict=True)])


def is_copy(output: Words, source: Words) -> bool:
    """Whether the source has over half of the output's words, punctuation and numbers aside."""
    words = [word for word in output if any(map(str.isalpha, word))]
    return 2 * (Counter(words) & Counter(source)).total() > len(words)


def leakage(token_classes: Sequence[Sequence[int]]) -> dict[str, Estimate]:
    """How much output is of the source class, given the `TokenClass` of each emitted subword."""
    leaked = [list(classes).count(TokenClass.SOURCE) for classes in token_classes]
    return {
        "leakage_tokens": rate(leaked, [len(classes) for classes in token_classes]),
        "leakage_sentences": rate([count > 0 for count in leaked]),
    }


def ngram_l1(outputs: Sequence[Words], references: Sequence[Words], order: int) -> Estimate:
    def ngrams(words: Words) -> Iterator[tuple[str, ...]]:
        return zip(*(words[start:] for start in range(order)), strict=False)

    return _split_half_l1([ngrams(words) for words in (*outputs, *references)])


def length_l1(outputs: Sequence[Words], references: Sequence[Words]) -> Estimate:
    return _split_half_l1([[len(words)] for words in (*outputs, *references)])


def _split_half_l1(sentences: Sequence[Iterable[Hashable]]) -> Estimate:
    """The L1 distance's mean and spread over seeded split halves.

    Outputs come first, then as many references. The outputs of one half of the sentences are set
    against the references of the other, so human text against itself gives the distance that
    chance alone makes at that size.
    """
    ids: dict[Hashable, int] = {}
    rows = [[ids.setdefault(item, len(ids)) for item in items] for items in sentences]
    size = len(rows) // 2
    outputs, references = _Histograms(rows[:size], len(ids)), _Histograms(rows[size:], len(ids))
    generator, distances = np.random.default_rng(SEED), []
    influence = np.zeros(size)
    for _ in range(SPLIT_HALVES):
        half = generator.permutation(size) < size // 2
        first, second = outputs.of(half), references.of(~half)
        if first.any() and second.any():
            gaps = first / first.sum() - second / second.sum()
            distances.append(np.abs(gaps).sum())
            influence += half * outputs.influence(first, gaps)
            influence += ~half * references.influence(second, -gaps)
    if not distances:
        return Estimate()
    interval, blocks = central_interval(np.array(distances)), by_block(influence / len(distances))
    return Estimate(float(np.mean(distances)), interval, influence=blocks)


class _Histograms:
    def __init__(self, rows: Sequence[Sequence[int]], kinds: int) -> None:
        self._kinds = kinds
        self._items = np.array([item for row in rows for item in row], dtype=np.intp)
        self._lengths = np.array([len(row) for row in rows], dtype=np.intp)
        self._sentences = np.arange(len(rows)).repeat(self._lengths)

    def of(self, chosen: Array) -> Array:
        return np.bincount(self._items[chosen.repeat(self._lengths)], minlength=self._kinds)

    def influence(self, counts: Array, gaps: Array) -> Array:
        """How much the distance would fall without each sentence, if it is among those counted.

        The step for each item is exact, since most are rare. The rescaling is to first order.
        """
        step = 1 / counts.sum()
        falls = np.abs(gaps) - np.abs(gaps - step) - step**2 * (np.sign(gaps) @ counts)
        return np.bincount(self._sentences, falls[self._items], minlength=len(self._lengths))
