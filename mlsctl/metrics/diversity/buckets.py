"""Quality by kind of word and of sentence, in the buckets of compare-mt (Neubig et al. 2019)."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from mlsctl.errors import require_list
from mlsctl.metrics.base import BLEU_ORDER, Array, Score, value_of
from mlsctl.metrics.diversity.estimates import MIN_CASES, Estimate, by_block, rate
from mlsctl.metrics.diversity.measures import Words
from mlsctl.metrics.ngrams import Symbols
from mlsctl.metrics.resampling import bootstrap_totals, central_interval
from mlsctl.metrics.scores import require_same_length
from mlsctl.metrics.significance import jackknife

FREQUENCY_EDGES = (1, 2, 3, 4, 5, 10, 100, 1000)
LENGTH_EDGES = (10, 20, 30, 40, 50, 60)
BLEU_EDGES = (10, 20, 30, 40, 50, 60, 70, 80, 90)
RARE_BELOW = 10
SHORT_BELOW = 10
GOOD_FROM = 30

Buckets = list[dict[str, Any]]


def compare_buckets(
    outputs: Sequence[str], references: Sequence[str], frequencies: Mapping[str, int] | None = None
) -> dict[str, Buckets]:
    """All three analyses of tokenised lines, as JSON. An empty bucket's value is None.

    `frequencies` counts the words of the training text; by default, those of the references.
    """
    require_list(outputs, "outputs")
    require_list(references, "references")
    require_same_length(outputs, references, ("outputs", "references"))
    produced, expected = [line.split() for line in outputs], [line.split() for line in references]
    if frequencies is None:
        frequencies = Counter(word for words in expected for word in words)
    statistics = _bleu_statistics(outputs, references)
    return {
        "word_f1": _word_f1(produced, expected, frequencies),
        "bleu_by_length": _bleu_by_length(statistics),
        "sentence_bleu": _sentence_bleu_histogram(statistics),
    }


def rare_word_f1(
    outputs: Sequence[str], references: Sequence[str], frequencies: Mapping[str, int]
) -> Estimate:
    """F1, as a percentage, of the words that `frequencies` has fewer than `RARE_BELOW` times."""

    def rare(line: str) -> Counter[str]:
        return Counter(word for word in line.split() if frequencies.get(word, 0) < RARE_BELOW)

    pairs = [(rare(a), rare(b)) for a, b in zip(outputs, references, strict=True)]
    return rate([2 * (a & b).total() for a, b in pairs], [(a + b).total() for a, b in pairs])


def bleu_estimate(bleu: Score) -> Estimate:
    resampled = bleu.formula(bootstrap_totals(bleu.statistics))
    sample = jackknife(bleu.statistics, bleu.formula)
    return Estimate(bleu.value, central_interval(resampled), influence=by_block(sample.influence))


def short_sentence_bleu(bleu: Score) -> Estimate:
    """Of the sentences whose reference has fewer than `SHORT_BELOW` words, if there are enough."""
    short = bleu.statistics[bleu.statistics[:, 1] < SHORT_BELOW]
    if len(short) < MIN_CASES:
        return Estimate()
    return bleu_estimate(replace(bleu, statistics=short))


def good_sentences(outputs: Sequence[str], references: Sequence[str]) -> Estimate:
    """The percentage of sentences with a sentence BLEU of `GOOD_FROM` or more."""
    return rate(_sentence_bleu(_bleu_statistics(outputs, references)) >= GOOD_FROM)


def _word_f1(
    outputs: Sequence[Words], references: Sequence[Words], frequencies: Mapping[str, int]
) -> Buckets:
    def by_bucket(sentences: Sequence[Words]) -> Counter[int]:
        counts = (frequencies.get(word, 0) for words in sentences for word in words)
        return Counter(bisect_right(FREQUENCY_EDGES, count) for count in counts)

    pairs = zip(outputs, references, strict=True)
    matched = by_bucket([list((Counter(a) & Counter(b)).elements()) for a, b in pairs])
    produced, expected = by_bucket(outputs), by_bucket(references)
    both = produced + expected
    return [
        {
            "bucket": label,
            "words": expected[bucket],
            "f1": 2 * matched[bucket] / both[bucket] if both[bucket] else None,
        }
        for bucket, label in enumerate(_labels(FREQUENCY_EDGES))
    ]


def _bleu_by_length(statistics: Array) -> Buckets:
    buckets = np.digitize(statistics[:, 1], LENGTH_EDGES)
    members = [statistics[buckets == bucket] for bucket in range(len(LENGTH_EDGES) + 1)]
    return [
        {
            "bucket": label,
            "sentences": len(rows),
            "bleu_tok": float(value_of("bleu_tok", rows.sum(axis=0))) if len(rows) else None,
        }
        for label, rows in zip(_labels(LENGTH_EDGES), members, strict=True)
    ]


def _bleu_statistics(outputs: Sequence[str], references: Sequence[str]) -> Array:
    """Unlike sacreBLEU, compare-mt counts at least one n-gram of each order in a sentence."""
    words = Symbols.of_words([list(map(str.split, text)) for text in (outputs, references)])
    [matches], [ngrams, _] = words.matches(BLEU_ORDER), words.totals(BLEU_ORDER)
    return np.column_stack([*words.lengths, matches, np.maximum(ngrams, 1)])


def _sentence_bleu(statistics: Array) -> Array:
    add_one = [0] + [1] * (BLEU_ORDER - 1)  # Above and below, but not for unigrams.
    return value_of("bleu_tok", statistics + np.array([0, 0, *add_one, *add_one]))


def _sentence_bleu_histogram(statistics: Array) -> Buckets:
    counts = Counter(np.digitize(_sentence_bleu(statistics), BLEU_EDGES).tolist())
    return [
        {"bucket": label, "sentences": counts[bucket]}
        for bucket, label in enumerate(_labels(BLEU_EDGES))
    ]


def _labels(edges: Sequence[int]) -> list[str]:
    inner = [str(low) if high == low + 1 else f"[{low},{high})" for low, high in pairwise(edges)]
    return [f"<{edges[0]}", *inner, f">={edges[-1]}"]
