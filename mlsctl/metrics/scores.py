"""BLEU and chrF in five forms, each with a signature that says what text it was computed on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlsctl.data.languages import BLEU_TOKENIZERS, choose_bleu_tokenizer
from mlsctl.data.text import Step, lower_dotless
from mlsctl.errors import MlsctlError, require_list, suggest
from mlsctl.metrics.base import (
    Array,
    Bleu,
    Score,
    TextForm,
    TextMetric,
    signature_fields,
    text_metrics,
    tokens_hash,
    unknown_signature,
)

# Bytes, as in fairseq's compound_split_bleu.sh, whose Perl does not decode its input.
_INNER_HYPHEN = re.compile(rb"(\S)-(\S)")
# Counting takes a hundred bytes a character, and is fastest while that stays in the CPU's cache.
_BLOCK_CHARACTERS = 30_000
_DOTLESS = "dotless-i"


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

    def before_splitting(self, form: TextForm) -> Sequence[str]:
        """The lines of a form, whose compounds are still whole."""
        return self.plain if form == "detokenised" else self.tokenized

    @property
    def marks(self) -> str:
        """For signatures: how the text falls short of its form."""
        return "+subwords" * self.has_subwords + "+raw" * self.looks_raw


def score_corpus(
    hypotheses: Texts,
    references: Sequence[Texts],
    *,
    lang: str,
    lowercase: bool,
    tokenizer: str,
    metrics: Sequence[str] | None = None,
    bleu_tokenizer: str | None = None,
    detokenized_references: bool = False,
    detokenizer: str | None = None,
    retokenizer: str | None = None,
    dotless_i: bool = False,
) -> dict[str, Score]:
    """Score one system, by default on every metric of text. `bleu_tokenizer` overrides `lang`'s.

    Four arguments only go into the signatures. `tokenizer` names what made the references' tokens,
    and `retokenizer` what made the outputs', unless they are the system's own.
    `detokenized_references` says that the corpus came tokenised, and `detokenizer` names what made
    any plain text that did not come as such. With `dotless_i`, `lowercase` is as in Turkish.
    """
    require_list(references, "references")
    require_list(metrics, "metrics")
    if not all(isinstance(texts, Texts) for texts in (hypotheses, *references)):
        raise MlsctlError(
            "`hypotheses` and each of the `references` must be `Texts`.",
            "Make them with mlsctl.metrics.scores.Texts(plain_lines, tokenized_lines).",
        )
    if not references:
        raise MlsctlError("There are no reference sentences to score against.")
    marks = "".join(dict.fromkeys(each.marks for each in references))
    scores, known = {}, text_metrics()
    casing = _DOTLESS if lowercase and dotless_i else None
    lower = _lower_casing(lowercase, casing)
    for name in known if metrics is None else metrics:
        if name not in known:
            raise MlsctlError(f"'{name}' is not a metric of text.", suggest(name, known))
        metric = known[name]
        if isinstance(metric, Bleu) and metric.form == "detokenised":
            chosen = choose_bleu_tokenizer(lang, bleu_tokenizer, references[0].plain)
            metric = replace(metric, tokenizer=chosen)
        # Each form names only what it depends on, so `bleu` is comparable across tokenisers.
        if metric.form == "detokenised":
            origin = "detokenised" if detokenized_references else "original"
            tools = {"detok": detokenizer}
        else:
            origin, tools = metric.form, {"text": tokenizer, "retok": retokenizer}
        fields = {"hyp": metric.form + hypotheses.marks, "ref": origin + marks, **tools}
        fields["lower"] = casing
        own = metric.signature(len(references), lowercase)
        signature = "|".join([own, *(f"{k}:{v}" for k, v in fields.items() if v)])
        scores[name] = Score(name, signature, _count(metric, hypotheses, references, lower))
    return scores


def score_as_signed(
    metric: str, signature: str, hypotheses: Texts, references: Sequence[Texts]
) -> Score:
    """Score by the definition that `signature` states, which need not be today's."""
    stated = signature_fields(signature)
    lowercase = stated.get("case") == "lc"
    if (signed := text_metrics().get(metric)) is None:
        raise unknown_signature(metric, signature)
    if isinstance(signed, Bleu):
        # MeCab's version follows its name.
        names = [name for name in BLEU_TOKENIZERS if stated.get("tok", "").startswith(name)]
        if not names:
            raise unknown_signature(metric, signature)
        signed = replace(signed, tokenizer=choose_bleu_tokenizer("", names[0]))
    # The other options decide the formula of the value, which the metric's name fixes.
    computed = signature_fields(signed.signature(len(references), lowercase)) | {"hyp": signed.form}
    if any(stated.get(key) != value for key, value in computed.items() if key != "version"):
        raise unknown_signature(metric, signature)
    lower = _lower_casing(lowercase, stated.get("lower"))
    return Score(metric, signature, _count(signed, hypotheses, references, lower))


def given_tokens(lines: Sequence[str], lowercase: bool) -> str:
    """The `tokenizer` of a reference that came tokenised: only its tokens tell how."""
    return "given-" + tokens_hash((line.lower() if lowercase else line).split() for line in lines)


def split_compounds(line: str) -> str:
    """Make a token of each hyphen inside a word, in one pass: `a-b-c` splits only once."""
    if "-" not in line:
        return line
    return _INNER_HYPHEN.sub(rb"\1 ##AT##-##AT## \2", line.encode()).decode()


def require_same_length(first: Sequence[Any], second: Sequence[Any], of: tuple[str, str]) -> None:
    if len(first) != len(second):
        raise MlsctlError(f"There are {len(first):,} {of[0]} but {len(second):,} {of[1]}.")


def _lower_casing(lowercase: bool, casing: str | None) -> Step | None:
    if not lowercase:
        return None
    return lower_dotless if casing == _DOTLESS else str.lower


def _count(
    metric: TextMetric, hypotheses: Texts, references: Sequence[Texts], lower: Step | None
) -> Array:
    """A block of lines at a time, so that only the statistics outlast their block."""
    texts = [each.before_splitting(metric.form) for each in (hypotheses, *references)]
    if not texts[1]:
        raise MlsctlError("There are no reference sentences to score against.")
    for text in texts[2:]:
        require_same_length(text, texts[1], ("sentences in one reference", "in another"))
    require_same_length(texts[0], texts[1], ("hypotheses", "references"))
    rows = []
    for block in _blocks(texts):
        lines = [text[block] for text in texts]
        if metric.form == "compound-split":
            lines = [list(map(split_compounds, text)) for text in lines]
        if lower:
            lines = [list(map(lower, text)) for text in lines]
        rows.append(metric.statistics(lines).astype(np.int32))
    return np.concatenate(rows)


def _blocks(texts: Sequence[Sequence[str]]) -> Iterator[slice]:
    start = characters = 0
    for end, lines in enumerate(zip(*texts, strict=True), 1):
        characters += sum(map(len, lines))
        if characters >= _BLOCK_CHARACTERS or end == len(texts[0]):
            yield slice(start, end)
            start, characters = end, 0
