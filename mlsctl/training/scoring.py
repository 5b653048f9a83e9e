"""Scoring translations of a dataset's split, alike during training and after it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from mlsctl.data.dataset import Dataset
from mlsctl.data.text import PlainProcessor, TextProcessor
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError
from mlsctl.metrics import calibration
from mlsctl.metrics.base import Score, signature_fields, unknown_signature
from mlsctl.metrics.scores import Texts, given_tokens, score_as_signed, score_corpus

if TYPE_CHECKING:
    from mlsctl.models.base import TranslationModel
    from mlsctl.training.settings import TrainingSettings

# Fixed, because it helps to decide the weights. The limit keeps early epochs from rambling.
_VALIDATION_DECODING = DecodingSettings(beam=5, max_len_a=1.2, max_len_b=10)


class Translated(Protocol):
    """What scoring reads of a translation. `log_probs` ends with that of EOS."""

    @property
    def text(self) -> str: ...
    @property
    def tokenized(self) -> str: ...
    @property
    def subwords(self) -> Sequence[str]: ...
    @property
    def log_probs(self) -> Sequence[float]: ...


def reference_texts(dataset: Dataset, split: str) -> list[Texts]:
    forms = dataset.references(split, "plain"), dataset.references(split, "tokenized")
    words = dataset.processor("target", split=split).reference_words
    return [Texts(plain, words(plain, tokens)) for plain, tokens in zip(*forms, strict=True)]


def score_translations(
    dataset: Dataset, split: str, translations: Sequence[Translated]
) -> dict[str, Score]:
    """Every metric, by today's definitions."""
    references = reference_texts(dataset, split)
    processor = dataset.processor("target", split=split)
    came_tokenized = bool(processor.settings.tokenized)
    is_raw = isinstance(processor, PlainProcessor)
    if is_raw or (not came_tokenized and _reproduces(processor, references[0])):
        tokenizer = processor.tokenizer_signature
    else:
        tokenizer = given_tokens(references[0].tokenized, dataset.lowercase)
    scores = score_corpus(
        _texts(translations),
        references,
        lang=dataset.tgt,
        lowercase=dataset.lowercase,
        tokenizer=tokenizer,
        bleu_tokenizer=processor.settings.bleu_tokenizer,
        retokenizer=tokenizer if is_raw else None,
        dotless_i=processor.has_dotless_i,
        detokenized_references=came_tokenized,
        detokenizer=processor.detokenizer_signature if came_tokenized else None,
    )
    if dataset.subword_model("target").file:
        scores["ece"] = _calibration(dataset, split, translations, dataset.lowercase)
    return scores


def scores_as_stored(
    dataset: Dataset, split: str, translations: Sequence[Translated], signatures: Mapping[str, str]
) -> dict[str, Score]:
    """Each metric of `signatures`, by the definition that its signature states."""
    every, hypotheses = reference_texts(dataset, split), _texts(translations)
    scores = {}
    for metric, signature in signatures.items():
        if metric != "ece":
            scores[metric] = score_as_signed(metric, signature, hypotheses, every)
        elif f"|unit:subword|{calibration.METHOD}|" in f"{signature}|":
            lowercase = signature_fields(signature).get("case") == "lc"
            score = _calibration(dataset, split, translations, lowercase)
            scores[metric] = replace(score, signature=signature)
        else:
            raise unknown_signature(metric, signature)
    return scores


def validation_bleu(
    model: "TranslationModel", dataset: Dataset, settings: "TrainingSettings"
) -> float:
    """sacreBLEU, as it is reported for a test set. `model` must be in evaluation mode."""
    from mlsctl.decoding.decode import Member, decode

    found = decode(
        [Member(model)],
        dataset.ids("valid", "source", settings.vocab),
        _VALIDATION_DECODING,
        max_positions=settings.max_positions,
        description="Validating",
    )
    _, dictionary = dataset.dictionaries(settings.vocab)
    subwords = dataset.subword_model("target")
    tokenized = [subwords.join(dictionary.decode(best.written()[0])) for best, *_ in found]
    plain = list(map(subwords.detokenize, tokenized))
    scores = score_corpus(
        Texts(plain, tokenized),
        reference_texts(dataset, "valid"),
        lang=dataset.tgt,
        lowercase=dataset.lowercase,
        tokenizer="",
        bleu_tokenizer=subwords.processor.settings.bleu_tokenizer,
        metrics=["bleu"],
    )
    return scores["bleu"].value


def round_trip_bleu(dataset: Dataset) -> float | None:
    """The test set's BLEU for a model that writes every token right, if Moses costs it a point."""
    processor = dataset.processor("target")
    if isinstance(processor, PlainProcessor):
        return None
    references = reference_texts(dataset, "test")[0]
    written = list(map(processor.detokenize, references.tokenized))
    if written == references.plain:
        return None
    score = partial(
        score_corpus,
        references=[references],
        lang=dataset.tgt,
        lowercase=dataset.lowercase,
        tokenizer="",
        metrics=["bleu"],
        bleu_tokenizer=processor.settings.bleu_tokenizer,
    )
    best = score(Texts(written, written))["bleu"].value
    return best if best < 0.99 * score(references)["bleu"].value else None


def _texts(translations: Sequence[Translated]) -> Texts:
    return Texts([each.text for each in translations], [each.tokenized for each in translations])


def _reproduces(processor: TextProcessor, references: Texts) -> bool:
    """Whether the installed tokeniser gives the stored tokens. An older one may have made them."""
    try:
        return list(map(processor.tokenize, references.plain)) == references.tokenized
    except MlsctlError:  # Chinese needs an extra, which scoring can do without.
        return False


def _calibration(
    dataset: Dataset, split: str, translations: Sequence[Translated], lowercase: bool
) -> Score:
    segment = dataset.subword_model("target").split
    return calibration.calibration_score(
        [each.subwords for each in translations],
        [[math.exp(value) for value in each.log_probs[:-1]] for each in translations],
        [segment(line) for line in dataset.sentences(split, "target", "tokenized")],
        lowercase=lowercase,
    )
