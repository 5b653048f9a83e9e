"""Minimum Bayes risk decoding: of a sentence's samples, the one most like them all."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from fastchrf import pairwise_chrf

from mlsctl.decoding.search import Hypothesis


def rank_by_chrf(
    samples: Sequence[Sequence[Hypothesis]], join: Callable[[list[int]], str]
) -> list[list[Hypothesis]]:
    """Each sentence's samples, best first. A score is the mean chrF against all, itself too."""
    texts = [[join(hypothesis.written()[0]) for hypothesis in drawn] for drawn in samples]
    distinct = [list(dict.fromkeys(own)) for own in texts]
    ranked = []
    for drawn, own, scores in zip(samples, texts, pairwise_chrf(distinct, distinct), strict=True):
        counts = Counter(own)  # In the order of `distinct`.
        means = np.average(scores, axis=1, weights=list(counts.values()))
        mean_of = dict(zip(counts, means.tolist(), strict=True))
        scored = [replace(each, score=mean_of[text]) for each, text in zip(drawn, own, strict=True)]
        ranked.append(sorted(scored, key=lambda hypothesis: -hypothesis.score))
    return ranked
