"""A score as per-sentence statistics, and each metric's value as a function of their sums.

Any subset or resample of a test set can then be scored without going back to its text.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import fingerprint

Array = NDArray[Any]

BLEU_ORDER = 4
CHRF_BETA = 2


class Metric(NamedTuple):
    label: str
    higher_is_better: bool


METRICS = {
    "bleu": Metric("sacreBLEU", True),
    "bleu_tok": Metric("tokenised BLEU", True),
    "bleu_compound": Metric("compound-split BLEU", True),
    "chrf": Metric("chrF", True),
    "chrf_pp": Metric("chrF++", True),
    "ece": Metric("ECE", False),
}
TEXT_METRICS = ("bleu", "bleu_tok", "bleu_compound", "chrf", "chrf_pp")


@dataclass(frozen=True, eq=False)
class Score:
    """One metric on one test set. `statistics` has a row for each sentence."""

    metric: str
    signature: str
    statistics: Array

    @property
    def value(self) -> float:
        return float(value_of(self.metric, self.statistics.sum(axis=0)))

    def part(self, lines: range) -> "Score":
        """The same score on some of the sentences."""
        return Score(self.metric, self.signature, self.statistics[np.array(lines, dtype=int)])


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


def value_of(metric: str, totals: Array) -> Array:
    """A metric's values (...), from 0 to 100, given summed statistics (..., k)."""
    if metric not in _FORMULAS:
        raise MlsctlError(f"Unknown metric '{metric}'.", suggest(metric, METRICS))
    return 100 * _FORMULAS[metric](np.asarray(totals, dtype=np.float64))


def ratio(above: Array, below: Array) -> Array:
    """`above / below`, and 0 where `below` is 0."""
    shape = np.broadcast_shapes(np.shape(above), np.shape(below))
    return np.divide(above, below, out=np.zeros(shape), where=below != 0)


def _bleu(totals: Array, *, smooth: bool) -> Array:
    """Columns: output length, reference length, matches by order, n-grams by order."""
    length, reference_length = totals[..., 0], totals[..., 1]
    matches, ngrams = totals[..., 2 : 2 + BLEU_ORDER], totals[..., 2 + BLEU_ORDER :]
    if smooth:  # As in mteval-v13a: the i-th order without a match counts 1 / 2^i of one.
        unmatched = (matches == 0) & (matches[..., :1] > 0)
        matches = np.where(unmatched, 0.5 ** unmatched.cumsum(axis=-1), matches)
    brevity_penalty = np.exp(np.minimum(1 - ratio(reference_length, length), 0))
    return brevity_penalty * ratio(matches, ngrams).prod(axis=-1) ** (1 / BLEU_ORDER)


def _chrf(totals: Array) -> Array:
    """sacreBLEU's: the F score of mean precision and mean recall, over the orders present."""
    precision, recall = _precision_and_recall(totals)
    orders = ((totals[..., 0::3] > 0) & (totals[..., 1::3] > 0)).sum(axis=-1)
    return ratio(_f_score(precision.sum(axis=-1), recall.sum(axis=-1)), orders)


def _chrf_pp(totals: Array) -> Array:
    """The original chrF++ script's: the mean of each order's F score."""
    return _f_score(*_precision_and_recall(totals)).mean(axis=-1)


def _precision_and_recall(totals: Array) -> tuple[Array, Array]:
    """Columns: for each order, the output's n-grams, the reference's, and the matches."""
    matches = totals[..., 2::3]
    return ratio(matches, totals[..., 0::3]), ratio(matches, totals[..., 1::3])


def _f_score(precision: Array, recall: Array) -> Array:
    weight = CHRF_BETA**2
    return ratio((1 + weight) * precision * recall, weight * precision + recall)


def _ece(totals: Array) -> Array:
    """Columns: tokens by bin, correct tokens by bin, summed confidence by bin."""
    tokens, correct, confidence = np.split(totals, 3, axis=-1)
    return ratio(np.abs(correct - confidence).sum(axis=-1), tokens.sum(axis=-1))


_FORMULAS: dict[str, Callable[[Array], Array]] = {
    "bleu": partial(_bleu, smooth=True),
    "bleu_tok": partial(_bleu, smooth=False),
    "bleu_compound": partial(_bleu, smooth=False),
    "chrf": _chrf,
    "chrf_pp": _chrf_pp,
    "ece": _ece,
}
