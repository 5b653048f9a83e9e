"""Whether a classifier can tell a system's sentences from human ones. Chance is 50%."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mlsctl.metrics.diversity.estimates import Estimate, rate
from mlsctl.metrics.diversity.words import Words
from mlsctl.metrics.resampling import SEED

Classifier = Callable[[Sequence[str], Sequence[bool], Sequence[str]], Sequence[bool]]
"""Learns from texts and whether each is generated, then says the same of other texts."""


class Split(NamedTuple):
    """Line numbers in four equal parts. No line, and no repeat of one, is in two of them."""

    train_generated: Sequence[int]
    train_human: Sequence[int]
    test_generated: Sequence[int]
    test_human: Sequence[int]


def split_lines(references: Sequence[Words], sources: Sequence[Words] | None = None) -> Split:
    """A seeded split of the lines, less those that repeat an earlier reference or source."""
    lines = _first_occurrences(references)
    if sources is not None:
        lines &= _first_occurrences(sources)
    shuffled = np.random.default_rng(SEED).permutation(sorted(lines))
    return Split(*shuffled[: len(lines) // 4 * 4].reshape(4, len(lines) // 4).tolist())


def accuracy(
    outputs: Sequence[Words], references: Sequence[Words], split: Split, classify: Classifier
) -> Estimate:
    def texts(generated: Sequence[int], human: Sequence[int]) -> list[str]:
        sentences = [outputs[line] for line in generated] + [references[line] for line in human]
        return [" ".join(words) for words in sentences]

    size = len(split.train_generated)
    if not size:
        return rate([])
    labels = [True] * size + [False] * size
    train = texts(split.train_generated, split.train_human)
    guesses = classify(train, labels, texts(split.test_generated, split.test_human))
    return rate([guess == label for guess, label in zip(guesses, labels, strict=True)])


def tfidf_classifier(
    train: Sequence[str], labels: Sequence[bool], test: Sequence[str]
) -> Sequence[bool]:
    """Logistic regression on TF-IDF features, both with scikit-learn's defaults."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    vectorizer = TfidfVectorizer()
    if not any(map(vectorizer.build_analyzer(), train)):  # No word to learn from: a blind guess.
        return [False] * len(test)
    model = LogisticRegression().fit(vectorizer.fit_transform(train), labels)
    return model.predict(vectorizer.transform(test)).tolist()


def _first_occurrences(sentences: Sequence[Words]) -> set[int]:
    first: dict[tuple[str, ...], int] = {}
    return {first.setdefault(tuple(words), line) for line, words in enumerate(sentences)}
