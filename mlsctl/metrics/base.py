"""The metrics, each declared once, and a score as per-sentence statistics.

A metric's value is a function of the statistics' sums, so any subset or resample of a test set can
be scored without going back to its text.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import fingerprint
from mlsctl.metrics.ngrams import Symbols

Array = NDArray[Any]
TextForm = Literal["detokenised", "tokenised", "compound-split"]

BLEU_ORDER = 4
CHRF_ORDER = 6
CHRF_BETA = 2

# In JSON, a score stands under its metric's name beside these.
_JSON_KEYS = (
    *("name", "label", "key", "split", "checkpoint", "decoding", "signatures", "differences"),
    *("comparison", "comparisons", "untested", "diversity", "runs", "seed", "seeds", "status"),
    *("scores", "reached_limit", "deviation", "published_value"),
)
_LARGEST_VALUE = 1e100  # Variances overflow not far above it.


@dataclass(frozen=True, eq=False)
class Score:
    """One metric on one test set. `statistics` has a row for each sentence."""

    metric: str
    signature: str
    statistics: Array
    own: "SentenceMean | None" = None
    """The definition of a metric that is not built in. No table of names holds it, so a score
    keeps its meaning when the user edits the metric."""

    @property
    def definition(self) -> "Metric":
        return self.own or built_in(self.metric)

    @property
    def value(self) -> float:
        return float(self.formula(self.statistics.sum(axis=0)))

    def formula(self, totals: Array) -> Array:
        """The metric's values (...), given summed statistics (..., k)."""
        return self.definition.value(np.asarray(totals, dtype=np.float64))

    def part(self, lines: range) -> "Score":
        """The same score on some of the sentences."""
        return replace(self, statistics=self.statistics[np.array(lines, dtype=int)])


def decimals_for(scores: Iterable[Score]) -> int:
    """Two, and on a smaller scale than BLEU's as many as show four digits of a sentence's score."""
    sizes = (float(np.abs(score.statistics[:, 0]).mean()) for score in scores if score.own)
    size = max(sizes, default=0)
    return min(max(4 - math.ceil(math.log10(size)), 2), 8) if size else 2


def signature_fields(signature: str) -> dict[str, str]:
    """`case:lc|tok:13a` as a dictionary."""
    return {key: value for key, _, value in (each.partition(":") for each in signature.split("|"))}


def tokens_hash(sentences: Iterable[Sequence[str]]) -> str:
    """How a signature names reference tokens that no setting describes."""
    return fingerprint([list(tokens) for tokens in sentences])[:8]


def unknown_signature(metric: str, signature: str) -> MlsctlError:
    return MlsctlError(
        f"This version of mlsctl cannot compute {metric} with the signature {signature}.",
        "If a later version wrote it, use that one.",
    )


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    """Its key in JSON, in stored evaluations and after --metric."""
    label: str
    higher_is_better: bool = True

    @abstractmethod
    def value(self, totals: Array) -> Array:
        """Values (...), given summed statistics (..., k)."""


@dataclass(frozen=True, kw_only=True)
class TextMetric(Metric):
    """One that compares an output with its references. Its statistics are sacreBLEU's."""

    form: TextForm

    @abstractmethod
    def statistics(self, texts: Sequence[Sequence[str]]) -> Array:
        """(lines, k), given the output and then the references, lower-cased if they are to be."""

    @abstractmethod
    def _sacrebleu(self) -> Any:
        """The same metric there. It prepares the text and writes the signature."""

    def signature(self, references: int, lowercase: bool) -> str:
        peer = copy(self._sacrebleu())
        peer.num_refs, peer.lowercase = references, lowercase
        return str(peer.get_signature())


@dataclass(frozen=True, kw_only=True)
class Bleu(TextMetric):
    """Columns: output length, reference length, matches by order, n-grams by order."""

    smooth: bool = False
    tokenizer: str = "none"
    """sacreBLEU's name for it. On detokenised text, the language decides."""

    def value(self, totals: Array) -> Array:
        length, reference_length = totals[..., 0], totals[..., 1]
        matches, ngrams = totals[..., 2 : 2 + BLEU_ORDER], totals[..., 2 + BLEU_ORDER :]
        if self.smooth:  # As in mteval-v13a: the i-th order without a match counts 1 / 2^i of one.
            unmatched = (matches == 0) & (matches[..., :1] > 0)
            matches = np.where(unmatched, 0.5 ** unmatched.cumsum(axis=-1), matches)
        brevity_penalty = np.exp(np.minimum(1 - ratio(reference_length, length), 0))
        return 100 * (brevity_penalty * ratio(matches, ngrams).prod(axis=-1) ** (1 / BLEU_ORDER))

    def statistics(self, texts: Sequence[Sequence[str]]) -> Array:
        words = Symbols.of_words([self._words(text) for text in texts])
        length, others = words.lengths[0], np.sort(words.lengths[1:], axis=0)
        nearest = np.abs(others - length).argmin(axis=0)  # The shorter of two.
        closest = others[nearest, np.arange(len(length))]
        [matches] = words.matches(BLEU_ORDER, pooled=True)
        return np.column_stack([length, closest, matches, words.totals(BLEU_ORDER)[0]])

    def _words(self, lines: Sequence[str]) -> list[list[str]]:
        tokenize = self._sacrebleu().tokenizer
        if self.tokenizer == "13a":  # No rule of it looks past a space, and it remembers words.
            return [" ".join(map(tokenize, line.rstrip().split(" "))).split() for line in lines]
        return [tokenize(line.rstrip()).split() for line in lines]

    def _sacrebleu(self) -> Any:
        smoothing = "exp" if self.smooth else "none"
        return _from_sacrebleu("BLEU", tokenize=self.tokenizer, smooth_method=smoothing)


@dataclass(frozen=True, kw_only=True)
class Chrf(TextMetric):
    """Columns: for each order, the output's n-grams, the reference's, and the matches."""

    word_order: int = 0
    averages_f: bool = False
    """The mean of each order's F score, as in the original chrF++ script. sacreBLEU's default is
    the F score of mean precision and mean recall, over the orders present."""

    def value(self, totals: Array) -> Array:
        produced, expected, matches = (totals[..., column::3] for column in range(3))
        precision, recall = ratio(matches, produced), ratio(matches, expected)
        if self.averages_f:
            return 100 * _f_score(precision, recall).mean(axis=-1)
        orders = ((produced > 0) & (expected > 0)).sum(axis=-1)
        return 100 * ratio(_f_score(precision.sum(axis=-1), recall.sum(axis=-1)), orders)

    def statistics(self, texts: Sequence[Sequence[str]]) -> Array:
        peer = self._sacrebleu()
        unspaced = [["".join(line.split()) for line in text] for text in texts]
        rows = self._columns(Symbols.of_characters(unspaced), CHRF_ORDER)
        if self.word_order:
            words = Symbols.of_words([list(map(peer._remove_punctuation, text)) for text in texts])
            rows = np.concatenate([rows, self._columns(words, self.word_order)], axis=-1)
        if len(rows) == 1:
            return rows[0]
        # A line counts against its best reference. Rounding decides ties, so it is sacreBLEU's.
        scores = [list(map(peer._compute_f_score, each)) for each in rows.tolist()]
        return rows[np.argmax(scores, axis=0), np.arange(rows.shape[1])]

    @staticmethod
    def _columns(symbols: Symbols, orders: int) -> Array:
        """(references, lines, 3 orders). An order that the reference lacks does not count."""
        totals = symbols.totals(orders)
        columns = [totals[0] * (totals[1:] > 0), totals[1:], symbols.matches(orders)]
        return np.stack(columns, axis=-1).reshape(len(totals) - 1, -1, 3 * orders)

    def _sacrebleu(self) -> Any:
        return _from_sacrebleu("CHRF", word_order=self.word_order, eps_smoothing=self.averages_f)


class Ece(Metric):
    """Columns: tokens, correct tokens and summed confidence, each by bin, from `calibration`."""

    def value(self, totals: Array) -> Array:
        tokens, correct, confidence = np.split(totals, 3, axis=-1)
        return 100 * ratio(np.abs(correct - confidence).sum(axis=-1), tokens.sum(axis=-1))


class SentenceMean(Metric):
    """The mean of a number for each sentence, on its own scale. Columns: that number, and 1."""

    def value(self, totals: Array) -> Array:
        return ratio(totals[..., 0], totals[..., 1])

    def score(self, values: Sequence[float], signature: str) -> Score:
        for number, value in enumerate(values, 1):
            if not isinstance(value, int | float) or not abs(value) < _LARGEST_VALUE:
                cause = f"{self.name} is {value!r:.40} for sentence {number}."
                raise MlsctlError(cause, "Each sentence needs one finite number.")
        numbers = np.asarray(values, dtype=np.float64)
        return Score(self.name, signature, np.column_stack([numbers, np.ones(len(numbers))]), self)


METRICS: Mapping[str, Metric] = {
    metric.name: metric
    for metric in (
        Bleu("bleu", "sacreBLEU", form="detokenised", smooth=True, tokenizer="13a"),
        Bleu("bleu_tok", "tokenised BLEU", form="tokenised"),
        Bleu("bleu_compound", "compound-split BLEU", form="compound-split"),
        Chrf("chrf", "chrF", form="detokenised"),
        Chrf("chrf_pp", "chrF++", form="compound-split", word_order=2, averages_f=True),
        Ece("ece", "ECE", higher_is_better=False),
    )
}


def built_in(name: str) -> Metric:
    if name not in METRICS:
        raise MlsctlError(f"Unknown metric '{name}'.", suggest(name, METRICS))
    return METRICS[name]


def label_of(name: str) -> str:
    return METRICS[name].label if name in METRICS else name


def check_metric_name(name: str) -> None:
    """Of a user's function or file of scores."""
    remedy = "Give yours another name."
    if name.lower() in METRICS:
        raise MlsctlError(f"'{name}' is a built-in metric.", remedy)
    if name in _JSON_KEYS:
        raise MlsctlError(f"'{name}' has another meaning in the JSON output.", remedy)
    if not re.fullmatch(r"\w[\w.+-]{0,59}", name):
        raise MlsctlError(f"{name!r} cannot name a metric.", "Use letters, digits and _ . + -")


def text_metrics() -> dict[str, TextMetric]:
    return {name: metric for name, metric in METRICS.items() if isinstance(metric, TextMetric)}


def value_of(metric: str, totals: Array) -> Array:
    """A built-in metric's values (...), given summed statistics (..., k)."""
    return built_in(metric).value(np.asarray(totals, dtype=np.float64))


def ratio(above: Array, below: Array) -> Array:
    """`above / below`, and 0 where `below` is 0."""
    shape = np.broadcast_shapes(np.shape(above), np.shape(below))
    return np.divide(above, below, out=np.zeros(shape), where=below != 0)


def _f_score(precision: Array, recall: Array) -> Array:
    weight = CHRF_BETA**2
    return ratio((1 + weight) * precision * recall, weight * precision + recall)


@cache
def _from_sacrebleu(kind: str, **options: Any) -> Any:
    import sacrebleu

    return getattr(sacrebleu, kind)(**options)
