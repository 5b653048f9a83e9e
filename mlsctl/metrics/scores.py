"""BLEU and chrF in five forms, each with a signature that says what text it was computed on."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sacrebleu import BLEU, CHRF

from mlsctl.data.languages import base_language
from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.statistics import TEXT_METRICS, Score

# Bytes, as in fairseq's compound_split_bleu.sh, whose Perl does not decode its input.
_INNER_HYPHEN = re.compile(rb"(\S)-(\S)")
# sacreBLEU's choice for Japanese needs MeCab; characters are the usual stand-in.
_UNSPACED_TOKENIZERS = {"zh": "zh", "ja": "char"}

Form = Literal["detokenised", "tokenised", "compound-split"]


@dataclass(frozen=True)
class Texts:
    """The same sentences as a reader sees them, and as the tokeniser leaves them (no BPE)."""

    plain: Sequence[str]
    tokenized: Sequence[str]

    def in_form(self, form: Form) -> Sequence[str]:
        if form == "compound-split":
            return [split_compounds(line) for line in self.tokenized]
        return self.plain if form == "detokenised" else self.tokenized


@dataclass(frozen=True)
class _Definition:
    form: Form
    kind: type[BLEU] | type[CHRF]
    options: Mapping[str, Any]


class Scorer:
    """Scores any number of systems against references whose n-grams are counted once.

    `tokenizer` describes the processing between the plain and the tokenised text, and
    `detokenized_references` says that the corpus came tokenised. Both are for the signature.
    """

    def __init__(
        self,
        references: Sequence[Texts],
        *,
        lang: str,
        lowercase: bool,
        tokenizer: str,
        metrics: Sequence[str] = TEXT_METRICS,
        detokenized_references: bool = False,
    ) -> None:
        self._references = references
        self._tokenizer = tokenizer
        self._plain_origin = "detokenised" if detokenized_references else "original"
        self._definitions = {metric: _definition(metric, lang) for metric in metrics}
        self._counters = {
            metric: definition.kind(
                lowercase=lowercase,
                references=self._references_in(definition.form),
                **definition.options,
            )
            for metric, definition in self._definitions.items()
        }

    def score(self, hypotheses: Texts) -> dict[str, Score]:
        return {metric: self._score(metric, hypotheses) for metric in self._definitions}

    def _references_in(self, form: Form) -> list[Sequence[str]]:
        texts = [reference.in_form(form) for reference in self._references]
        if not texts or not texts[0]:
            raise MlsctlError("There are no reference sentences to score against.")
        for text in texts[1:]:
            require_same_length(text, texts[0], ("sentences in one reference", "in another"))
        return texts

    def _score(self, metric: str, hypotheses: Texts) -> Score:
        form, counter = self._definitions[metric].form, self._counters[metric]
        lines, first = hypotheses.in_form(form), self._references[0]
        expected = first.plain if form == "detokenised" else first.tokenized
        require_same_length(lines, expected, ("hypotheses", "references"))
        # sacreBLEU has no public call for per-sentence counts; its own tests of significance
        # use this one.
        statistics = np.array(counter._extract_corpus_statistics(lines, None), dtype=np.int32)
        origin = self._plain_origin if form == "detokenised" else form
        signature = f"{counter.get_signature()}|hyp:{form}|ref:{origin}|text:{self._tokenizer}"
        return Score(metric, signature, statistics)


def score_corpus(
    hypotheses: Texts,
    references: Sequence[Texts],
    *,
    lang: str,
    lowercase: bool,
    tokenizer: str,
    metrics: Sequence[str] = TEXT_METRICS,
    detokenized_references: bool = False,
) -> dict[str, Score]:
    """Score one system. See `Scorer` for the arguments."""
    scorer = Scorer(
        references,
        lang=lang,
        lowercase=lowercase,
        tokenizer=tokenizer,
        metrics=metrics,
        detokenized_references=detokenized_references,
    )
    return scorer.score(hypotheses)


def split_compounds(line: str) -> str:
    """Make a token of each hyphen inside a word, in one pass: `a-b-c` splits only once."""
    return _INNER_HYPHEN.sub(rb"\1 ##AT##-##AT## \2", line.encode()).decode()


def require_same_length(first: Sequence[Any], second: Sequence[Any], of: tuple[str, str]) -> None:
    if len(first) != len(second):
        raise MlsctlError(f"There are {len(first):,} {of[0]} but {len(second):,} {of[1]}.")


def _definition(metric: str, lang: str) -> _Definition:
    standard = {"tokenize": _UNSPACED_TOKENIZERS.get(base_language(lang), "13a"), "force": True}
    as_fairseq = {"tokenize": "none", "smooth_method": "none", "force": True}
    definitions = {
        "bleu": _Definition("detokenised", BLEU, standard),
        "bleu_tok": _Definition("tokenised", BLEU, as_fairseq),
        "bleu_compound": _Definition("compound-split", BLEU, as_fairseq),
        "chrf": _Definition("detokenised", CHRF, {}),
        "chrf_pp": _Definition("compound-split", CHRF, {"word_order": 2, "eps_smoothing": True}),
    }
    if metric not in definitions:
        raise MlsctlError(f"'{metric}' is not a metric of text.", suggest(metric, TEXT_METRICS))
    return definitions[metric]
