"""Effects on the measures of diversity, paired by sentence and by seed, and which can move."""

from collections.abc import Sequence

import numpy as np

from mlsctl.metrics.diversity.estimates import BLOCKS, MIN_CASES, Estimate, Z
from mlsctl.metrics.diversity.measures import UPPER_BOUNDS
from mlsctl.metrics.significance import Comparison, Sample, compare_samples

Terms = Sequence[tuple[float, Estimate]]
"""One seed's effect, as a weighted sum."""

SATURATED = 0.95
"""The share of its upper bound from which a distance has no room left."""


def compare_terms(seeds: Sequence[Terms], key: str) -> Comparison:
    """The mean effect over seeds. Every term has a value, and all are of the same sentences."""
    if all(estimate.influence for terms in seeds for _, estimate in terms):
        samples = [
            sum((w * Sample(e.value or 0, np.array(e.influence)) for w, e in terms), Sample(0))
            for terms in seeds
        ]
    else:
        # Releases up to 0.2.0 stored only each value and its interval.
        # However the terms are correlated, the standard error of their sum is at most the sum of
        # theirs. Every seed gets that in full, since all have the same sentences.
        errors = [sum(abs(w) * _standard_error(e) for w, e in terms) for terms in seeds]
        influence = np.full(BLOCKS, np.mean(errors) / np.sqrt(BLOCKS))
        samples = [Sample(sum(w * (e.value or 0) for w, e in terms), influence) for terms in seeds]
    return compare_samples([Sample(0)] * len(samples), samples, metric=key, paired=True)


def why_it_cannot_move(key: str, human: Estimate, seeds: Sequence[Terms]) -> str:
    """Empty if it can. The rule is blind to the weights, and so to the effect's sign."""
    bound = UPPER_BOUNDS.get(key)
    if bound and human.value is not None and human.value >= SATURATED * bound:
        return f"human text against itself has {human.value:.3g} of at most {bound:g}"
    estimates = [estimate for terms in seeds for _, estimate in terms]
    if counts := [each.counts for each in estimates if each.counts]:
        hits, cases = map(sum, zip(*counts, strict=True))
        if min(hits, cases - hits) < MIN_CASES:
            return f"both sides together have {hits:,} of {cases:,} cases"
    if "bleu" in key and all((each.value or 0) < 1 for each in estimates):
        return "every score is below 1 BLEU"
    return ""


def _standard_error(estimate: Estimate) -> float:
    return max(abs(end - (estimate.value or 0)) for end in estimate.interval or (0, 0)) / Z
