"""Percentages of tokens and of sentences: punctuation, copies of the source, source leakage."""

from collections import Counter
from collections.abc import Sequence

from mlsctl.data.classes import TokenClass
from mlsctl.metrics.diversity.estimates import Estimate, rate
from mlsctl.metrics.diversity.words import Words

PUNCTUATION = frozenset([".", ",", "?", "!", '"', "'", "...", "!!!", "?!", "!?", ";", ":"])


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
