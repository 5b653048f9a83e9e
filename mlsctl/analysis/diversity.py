"""Effects on the measures of diversity, paired by sentence and by seed, and which can be judged."""

from collections.abc import Sequence

import numpy as np

from mlsctl.analysis.comparison import BLEU_FLOOR, UNPLANNED, Look
from mlsctl.metrics.diversity.estimates import BLOCKS, MIN_CASES, Estimate, Z
from mlsctl.metrics.diversity.measures import NGRAM_DISTANCES, UPPER_BOUNDS
from mlsctl.metrics.significance import Comparison, Sample, compare_samples

Terms = Sequence[tuple[float, Estimate]]
"""One seed's effect, as a weighted sum."""

SATURATED = 0.95
"""The share of its upper bound from which a distance counts as saturated."""


def compare_terms(
    seeds: Sequence[Terms], key: str, baseline: Sequence[Terms] = (), look: Look = UNPLANNED
) -> Comparison:
    """The mean effect over seeds. Every term has a value, and all are of the same sentences.

    A `baseline` of other seeds is subtracted from it, unpaired.
    """
    seeds, baseline = seeds[: look.seeds], baseline[: look.seeds]
    sides = baseline, seeds
    if all(estimate.influence for terms in (*baseline, *seeds) for _, estimate in terms):
        theirs, ours = ([_sample(terms) for terms in side] for side in sides)
    else:
        # Releases up to 0.2.0 stored only each value and its interval.
        # However the terms are correlated, the standard error of their sum is at most the sum of
        # theirs. Every seed gets that in full, since all have the same sentences.
        error = sum(
            abs(weight) * estimate.half_width / Z / len(side)
            for side in sides
            for terms in side
            for weight, estimate in terms
        )
        influence = np.full(BLOCKS, error / np.sqrt(BLOCKS))
        theirs = [Sample(_value(terms)) for terms in baseline]
        ours = [Sample(_value(terms), influence) for terms in seeds]
    return compare_samples(
        theirs or [Sample(0)] * len(ours), ours, metric=key, paired=not theirs, level=look.level
    )


def _value(terms: Terms) -> float:
    return sum(weight * (estimate.value or 0) for weight, estimate in terms)


def _sample(terms: Terms) -> Sample:
    return Sample(
        _value(terms), np.sum([w * np.array(each.influence) for w, each in terms], axis=0)
    )


def why_uninformative(key: str, human: Estimate, seeds: Sequence[Terms]) -> str:
    """Why the measure cannot show an effect at this size, or else empty.

    The rule is blind to the weights, and so to the effect's sign.
    """
    bound = UPPER_BOUNDS.get(key)
    if bound and human.value is not None and human.value >= SATURATED * bound:
        return f"human text against itself has {human.value:.3g} of at most {bound:g}"
    estimates = [estimate for terms in seeds for _, estimate in terms]
    # Where most n-grams are seen once, repeating the common ones lowers the distance.
    floor = human.interval[0] if human.interval and key in NGRAM_DISTANCES else 0
    if any((each.value or 0) < floor for each in estimates):
        return "an output is nearer to human text than human text is, so it rewards repetition"
    if any(each.too_few for each in estimates):
        return f"a rate has fewer than {MIN_CASES} cases"
    if counts := [each.counts for each in estimates if each.counts]:
        hits, cases = map(sum, zip(*counts, strict=True))
        if min(hits, cases - hits) < MIN_CASES:
            return f"both systems together have {hits:,} of {cases:,} cases"
    if "bleu" in key and all((each.value or 0) < BLEU_FLOOR for each in estimates):
        return f"every score is below {BLEU_FLOOR} BLEU"
    return ""
