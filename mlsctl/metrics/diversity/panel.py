"""Every diversity measure of one decoding, and the same for human text, as JSON."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from mlsctl.errors import require_list
from mlsctl.metrics.diversity import discriminators, measures
from mlsctl.metrics.diversity.discriminators import Classifier, tfidf_classifier
from mlsctl.metrics.diversity.estimates import Estimate, estimates_json, rate
from mlsctl.metrics.diversity.measures import Words, words_of
from mlsctl.metrics.diversity.pronouns import PronounErrors, Pronouns, female_share
from mlsctl.metrics.scores import require_same_length

TokenClasses = Sequence[Sequence[int]]
"""For each sentence, the `TokenClass` of each of its subwords, without EOS."""

_CHUNK = 10_000


class DiversityPanel:
    """Measures decodings of one test set. All lines are tokenised alike, with subwords joined.

    A measure whose input is not given (sources, pronouns, `bert`, token classes) is left out.
    """

    def __init__(
        self,
        references: Sequence[str],
        sources: Sequence[str] | None = None,
        *,
        pronouns: Pronouns | None = None,
        bert: Classifier | None = None,
        lowercase: bool = False,
    ) -> None:
        require_list(references, "references")
        if sources is not None:
            require_list(sources, "sources")
            require_same_length(sources, references, ("source sentences", "references"))
        self._pronouns = pronouns
        self._lowercase = lowercase
        self._references = self._words(references)
        self._sources = None if sources is None else self._words(sources)
        self._split = discriminators.split_lines(self._references, self._sources)
        self._classifiers: dict[str, Classifier] = {"tfidf_accuracy": tfidf_classifier}
        if bert:
            self._classifiers["bert_accuracy"] = bert

    def measure(
        self,
        outputs: Sequence[str],
        token_classes: TokenClasses | None = None,
        *,
        paired: bool = False,
    ) -> dict[str, Any]:
        """One decoding's panel, laid out by `estimates_json`; `pronouns` has one for each word."""
        require_list(outputs, "outputs")
        require_same_length(outputs, self._references, ("outputs", "references"))
        sentences = self._words(outputs)
        estimates = self._estimates(sentences, token_classes)
        if not self._pronouns:
            return estimates_json(estimates, paired=paired)
        errors = PronounErrors(sentences, self._references, self._pronouns)
        by_word: dict[str, Any] = {}
        for gender, words in self._pronouns.model_dump().items():
            estimates |= {f"{gender}_{key}": value for key, value in errors.of(words).items()}
            by_word |= {
                word: {"gender": gender} | estimates_json(errors.of([word])) for word in words
            }
        return estimates_json(estimates, paired=paired) | {"pronouns": by_word}

    def human(self, token_classes: TokenClasses | None = None) -> dict[str, Any]:
        """The references' own panel: one half against the other, where two texts are compared."""
        return estimates_json(self._estimates(self._references, token_classes))

    def _estimates(
        self, outputs: Sequence[Words], token_classes: TokenClasses | None
    ) -> dict[str, Estimate]:
        references = self._references
        estimates = {
            key: measures.ngram_l1(outputs, references, order)
            for order, key in enumerate(measures.NGRAM_DISTANCES, 1)
        } | {
            "distinct_words": measures.distinct_words(outputs),
            "length_l1": measures.length_l1(outputs, references),
            "punctuation_rate": measures.punctuation_rate(outputs),
        }
        if self._sources is not None:
            estimates["copy_rate"] = measures.copy_rate(outputs, self._sources)
        if self._pronouns:
            estimates["female_share"] = female_share(outputs, self._pronouns)
        for key, classify in self._classifiers.items():
            estimates[key] = discriminators.accuracy(outputs, references, self._split, classify)
        return estimates if token_classes is None else estimates | measures.leakage(token_classes)

    def _words(self, lines: Sequence[str]) -> list[Words]:
        return [words_of(line, lowercase=self._lowercase) for line in lines]


def training_baselines(
    pairs: Iterable[tuple[str, str]], pronouns: Pronouns | None = None
) -> dict[str, Any]:
    """The copy rate and female share of tokenised (source, target) pairs, read as a stream."""
    copies: list[bool] = []
    female: list[int] = []
    gendered: list[int] = []
    stream = iter(pairs)
    while chunk := [(words_of(a), words_of(b)) for a, b in islice(stream, _CHUNK)]:
        copies += [measures.is_copy(target, source) for source, target in chunk]
        if pronouns:
            counts = pronouns.count([target for _, target in chunk])
            female += counts[:, : len(pronouns.female)].sum(axis=1).tolist()
            gendered += counts.sum(axis=1).tolist()
    estimates = {"copy_rate": rate(copies)}
    if pronouns:
        estimates["female_share"] = rate(female, gendered)
    return estimates_json(estimates)
