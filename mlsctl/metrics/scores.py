"""BLEU and chrF in five forms, each with a signature that says what text it was computed on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sacrebleu import BLEU, CHRF

from mlsctl.data.languages import base_language
from mlsctl.errors import MlsctlError, require_list, suggest
from mlsctl.metrics.base import (
    TEXT_METRICS,
    Array,
    Score,
    signature_fields,
    tokens_hash,
    unknown_signature,
)

# Bytes, as in fairseq's compound_split_bleu.sh, whose Perl does not decode its input.
_INNER_HYPHEN = re.compile(rb"(\S)-(\S)")
# sacreBLEU's choice for Japanese needs MeCab; characters are the usual stand-in.
_UNSPACED_TOKENIZERS = {"zh": "zh", "ja": "char"}
# Those that a stored signature may name. sacreBLEU's others need a download or another package.
_TOKENIZERS = ("13a", "intl", "zh", "char", "none")
# A reference's n-grams take about a thousand times the memory of its text.
_BLOCK_CHARACTERS = 500_000

Form = Literal["detokenised", "tokenised", "compound-split"]


@dataclass(frozen=True)
class Texts:
    """The same sentences as a reader sees them, and as the tokeniser leaves them (no BPE)."""

    plain: Sequence[str]
    tokenized: Sequence[str]
    has_subwords: bool = False
    """Subwords were not joined, and count as words."""
    looks_raw: bool = False
    """`tokenized` is only said to be so."""

    def __post_init__(self) -> None:
        require_list(self.plain, "plain")
        require_list(self.tokenized, "tokenized")

    def in_form(self, form: Form) -> Sequence[str]:
        if form == "compound-split":
            return [split_compounds(line) for line in self.tokenized]
        return self.plain if form == "detokenised" else self.tokenized

    @property
    def marks(self) -> str:
        """For signatures: how the text falls short of its form."""
        return "+subwords" * self.has_subwords + "+raw" * self.looks_raw


@dataclass(frozen=True)
class _Definition:
    form: Form
    kind: type[BLEU] | type[CHRF]
    options: Mapping[str, Any]


class _NgramCounter:
    """One definition. It keeps the n-grams of the first block, which holds a usual test set."""

    def __init__(
        self, definition: _Definition, references: Sequence[Texts], lowercase: bool
    ) -> None:
        self.form = definition.form
        texts = [reference.in_form(self.form) for reference in references]
        if not texts or not texts[0]:
            raise MlsctlError("There are no reference sentences to score against.")
        for text in texts[1:]:
            require_same_length(text, texts[0], ("sentences in one reference", "in another"))
        self._references, self._blocks = texts, list(_blocks(texts))
        first = [text[self._blocks[0]] for text in texts]
        self._metric = definition.kind(lowercase=lowercase, references=first, **definition.options)
        self.signature = str(self._metric.get_signature())

    def statistics(self, hypotheses: Texts) -> Array:
        lines = hypotheses.in_form(self.form)
        require_same_length(lines, self._references[0], ("hypotheses", "references"))
        counts = []
        for block in self._blocks:
            references = [text[block] for text in self._references] if block.start else None
            # sacreBLEU has no public call for per-sentence counts; its own tests of significance
            # use this one.
            rows = self._metric._extract_corpus_statistics(lines[block], references)
            counts.append(np.array(rows, dtype=np.int32))
        return np.concatenate(counts)


def score_corpus(
    hypotheses: Texts,
    references: Sequence[Texts],
    *,
    lang: str,
    lowercase: bool,
    tokenizer: str,
    metrics: Sequence[str] = TEXT_METRICS,
    detokenized_references: bool = False,
    detokenizer: str | None = None,
    retokenizer: str | None = None,
    cache: dict[Any, Any] | None = None,
) -> dict[str, Score]:
    """Score one system. Calls with the same references may share a `cache` of their n-grams.

    Four arguments only go into the signatures. `tokenizer` names what made the references' tokens,
    and `retokenizer` what made the outputs', unless they are the system's own.
    `detokenized_references` says that the corpus came tokenised, and `detokenizer` names what made
    any plain text that did not come as such.
    """
    require_list(references, "references")
    require_list(metrics, "metrics")
    if not all(isinstance(texts, Texts) for texts in (hypotheses, *references)):
        raise MlsctlError(
            "`hypotheses` and each of the `references` must be `Texts`.",
            "Make them with mlsctl.metrics.scores.Texts(plain_lines, tokenized_lines).",
        )
    marks = "".join(dict.fromkeys(each.marks for each in references))
    scores = {}
    cache = {} if cache is None else cache
    for metric in metrics:
        if (key := (metric, lang, lowercase)) not in cache:
            cache[key] = _NgramCounter(_definition(metric, lang), references, lowercase)
        counter = cache[key]
        # Each form names only what it depends on, so `bleu` is comparable across tokenisers.
        if counter.form == "detokenised":
            origin = "detokenised" if detokenized_references else "original"
            tools = {"detok": detokenizer}
        else:
            origin, tools = counter.form, {"text": tokenizer, "retok": retokenizer}
        fields = {"hyp": counter.form + hypotheses.marks, "ref": origin + marks, **tools}
        signature = "|".join([counter.signature, *(f"{k}:{v}" for k, v in fields.items() if v)])
        scores[metric] = Score(metric, signature, counter.statistics(hypotheses))
    return scores


def score_as_signed(
    metric: str, signature: str, hypotheses: Texts, references: Sequence[Texts]
) -> Score:
    """Score by the definition that `signature` states, which need not be today's."""
    stated = signature_fields(signature)
    if metric not in TEXT_METRICS or stated.get("tok", "none") not in _TOKENIZERS:
        raise unknown_signature(metric, signature)
    definition = _definition(metric, "en")
    if definition.kind is BLEU and "tok" in stated:
        definition = replace(definition, options={**definition.options, "tokenize": stated["tok"]})
    counter = _NgramCounter(definition, references, stated.get("case") == "lc")
    # The other options decide the formula of the value, which the metric's name fixes.
    computed = signature_fields(counter.signature) | {"hyp": definition.form}
    if any(stated.get(key) != value for key, value in computed.items() if key != "version"):
        raise unknown_signature(metric, signature)
    return Score(metric, signature, counter.statistics(hypotheses))


def given_tokens(lines: Sequence[str], lowercase: bool) -> str:
    """The `tokenizer` of a reference that came tokenised: only its tokens tell how."""
    return "given-" + tokens_hash((line.lower() if lowercase else line).split() for line in lines)


def split_compounds(line: str) -> str:
    """Make a token of each hyphen inside a word, in one pass: `a-b-c` splits only once."""
    return _INNER_HYPHEN.sub(rb"\1 ##AT##-##AT## \2", line.encode()).decode()


def require_same_length(first: Sequence[Any], second: Sequence[Any], of: tuple[str, str]) -> None:
    if len(first) != len(second):
        raise MlsctlError(f"There are {len(first):,} {of[0]} but {len(second):,} {of[1]}.")


def _blocks(texts: Sequence[Sequence[str]]) -> Iterator[slice]:
    start = characters = 0
    for end, lines in enumerate(zip(*texts, strict=True), 1):
        characters += sum(map(len, lines))
        if characters >= _BLOCK_CHARACTERS or end == len(texts[0]):
            yield slice(start, end)
            start, characters = end, 0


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
