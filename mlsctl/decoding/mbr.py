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
    ranked = []
    for drawn in samples:
        texts = [join(hypothesis.written()[0]) for hypothesis in drawn]
        counts = Counter(texts)
        [scores] = pairwise_chrf([list(counts)], [list(counts)])
        means = np.average(scores, axis=1, weights=list(counts.values()))
        mean_of = dict(zip(counts, means.tolist(), strict=True))
        scored = [replace(each, score=mean_of[t]) for each, t in zip(drawn, texts, strict=True)]
        ranked.append(sorted(scored, key=lambda hypothesis: -hypothesis.score))
    return ranked
