"""One number from each of the bucket analyses, with the interval that a bucket lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence

from mlsctl.metrics.diversity.buckets import BLEU_EDGES, Buckets
from mlsctl.metrics.diversity.estimates import MIN_CASES, Estimate, rate
from mlsctl.metrics.resampling import bootstrap_totals, central_interval
from mlsctl.metrics.statistics import Score, value_of

RARE_BELOW = 10
SHORT_BELOW = 10
GOOD_FROM = 30


def rare_word_f1(
    outputs: Sequence[str], references: Sequence[str], frequencies: Mapping[str, int]
) -> Estimate:
    """F1, as a percentage, of the words that `frequencies` has fewer than `RARE_BELOW` times."""

    def rare(line: str) -> Counter[str]:
        return Counter(word for word in line.split() if frequencies.get(word, 0) < RARE_BELOW)

    pairs = [(rare(a), rare(b)) for a, b in zip(outputs, references, strict=True)]
    return rate([2 * (a & b).total() for a, b in pairs], [(a + b).total() for a, b in pairs])


def bleu_estimate(bleu: Score) -> Estimate:
    resampled = value_of(bleu.metric, bootstrap_totals(bleu.statistics))
    return Estimate(bleu.value, central_interval(resampled))


def short_sentence_bleu(bleu: Score) -> Estimate:
    """Of the sentences whose reference has fewer than `SHORT_BELOW` words, if there are enough."""
    short = bleu.statistics[bleu.statistics[:, 1] < SHORT_BELOW]
    if len(short) < MIN_CASES:
        return Estimate()
    return bleu_estimate(Score(bleu.metric, bleu.signature, short))


def good_sentences(histogram: Buckets) -> Estimate:
    """The percentage of sentences with a sentence BLEU of `GOOD_FROM` or more."""
    lowest = (0, *BLEU_EDGES)
    pairs = zip(lowest, histogram, strict=True)
    return rate([low >= GOOD_FROM for low, bucket in pairs for _ in range(bucket["sentences"])])
