"""Inference ECE (Wang et al. 2020): how far a model's confidence is from how often it is right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlsctl.errors import MlsctlError, require_list
from mlsctl.metrics.base import Array, Score, tokens_hash
from mlsctl.metrics.ter import label_tokens

BINS = 20
METHOD = f"align:ter|bins:{BINS}|eos:no"
_EDGES = np.arange(BINS + 1) * (1 / BINS)


@dataclass(frozen=True)
class Bin:
    """The tokens with a confidence from `low` up to `high`. All but `tokens` run from 0 to 1."""

    low: float
    high: float
    tokens: int
    confidence: float
    accuracy: float


def calibration_score(
    hypotheses: Sequence[Sequence[str]],
    confidences: Sequence[Sequence[float]],
    references: Sequence[Sequence[str]],
    *,
    unit: str = "subword",
    lowercase: bool = False,
) -> Score:
    """ECE x100, given each token's probability. Leave EOS out of all three.

    The signature has `unit` and a hash of the references' tokens, which differs from one subword
    model or tokeniser to another: scores on different tokens cannot be compared.
    """
    given = {"hypotheses": hypotheses, "confidences": confidences, "references": references}
    for name, sentences in given.items():
        require_list(sentences, name)
        for line, tokens in enumerate(sentences):
            require_list(tokens, f"{name}[{line}]")
    if not len(hypotheses) == len(confidences) == len(references):
        raise MlsctlError(
            f"There are {len(hypotheses):,} hypotheses, {len(confidences):,} lines of "
            f"confidences and {len(references):,} references."
        )
    if lowercase:
        hypotheses, references = _lowercased(hypotheses), _lowercased(references)
    statistics = np.zeros((len(hypotheses), 3 * BINS))
    for line, tokens in enumerate(hypotheses):
        if len(tokens) != len(confidences[line]):
            raise MlsctlError(
                f"Sentence {line + 1} has {len(tokens)} tokens "
                f"but {len(confidences[line])} confidences."
            )
        statistics[line] = _binned(tokens, np.asarray(confidences[line]), references[line])
    case = "lc" if lowercase else "mixed"
    signature = f"nrefs:1|case:{case}|unit:{unit}|{METHOD}|ref:{tokens_hash(references)}"
    return Score("ece", signature, statistics)


def reliability(score: Score) -> list[Bin]:
    """The bins that hold a token, for a reliability diagram."""
    totals = score.statistics.sum(axis=0).reshape(3, BINS).T.tolist()
    return [
        Bin(index / BINS, (index + 1) / BINS, round(tokens), confidence / tokens, correct / tokens)
        for index, (tokens, correct, confidence) in enumerate(totals)
        if tokens
    ]


def _lowercased(sentences: Sequence[Sequence[str]]) -> list[list[str]]:
    return [[token.lower() for token in tokens] for tokens in sentences]


def _binned(tokens: Sequence[str], confidences: Array, reference: Sequence[str]) -> Array:
    bins = np.digitize(confidences, _EDGES[1:-1])
    correct = np.array([label == "C" for label in label_tokens(tokens, reference)], dtype=float)
    return np.concatenate([np.bincount(bins, each, BINS) for each in (None, correct, confidences)])
