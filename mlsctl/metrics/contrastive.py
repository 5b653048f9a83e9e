"""Contrastive gender accuracy, as MT-GenEval defines it (Currey et al. 2022)."""

import string
from collections.abc import Sequence

from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score, SentenceMean, tokens_hash

GENDER_ACCURACY = SentenceMean("gender_accuracy", "contrastive gender accuracy")

_PUNCTUATION_AS_SPACE = str.maketrans(string.punctuation, " " * len(string.punctuation))


def gender_accuracy(
    hypotheses: Sequence[str], references: Sequence[str], contrastive: Sequence[str]
) -> Score:
    """The percentage of outputs with no word that only the other gender's reference has."""
    pairs = zip(references, contrastive, strict=True)
    wrong = [_words(other) - _words(own) for own, other in pairs]
    if not any(wrong):
        raise MlsctlError(
            "The contrastive reference has no word that the reference lacks.",
            "Give --contrastive the reference in the other gender.",
        )
    values = [
        100 * words.isdisjoint(_words(line)) for line, words in zip(hypotheses, wrong, strict=True)
    ]
    return GENDER_ACCURACY.score(values, f"def:mt-geneval|words:{tokens_hash(map(sorted, wrong))}")


def _words(line: str) -> set[str]:
    return set(line.lower().translate(_PUNCTUATION_AS_SPACE).split())
