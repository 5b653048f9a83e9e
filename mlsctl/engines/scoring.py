"""Scoring translations of a dataset's split, alike during training and after it."""

from collections.abc import Sequence

from mlsctl.data.bpe import join_subwords
from mlsctl.data.dataset import Dataset
from mlsctl.data.layout import Vocab
from mlsctl.decoding.decode import decode, written_tokens
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.engines.job import Job
from mlsctl.metrics.scores import Scorer, Texts
from mlsctl.metrics.statistics import TEXT_METRICS
from mlsctl.models.base import TranslationModel

# Fixed, because it helps to decide the weights. The limit keeps early epochs from rambling.
_VALIDATION_DECODING = DecodingSettings(beam=5, max_len_a=1.2, max_len_b=10)


def source_ids(dataset: Dataset, split: str, vocab: Vocab) -> list[list[int]]:
    source, _ = dataset.binarised(split, vocab)
    return [source[line].tolist() for line in range(len(source))]


def reference_texts(dataset: Dataset, split: str) -> Texts:
    return Texts(
        list(dataset.sentences(split, "target", "plain")),
        list(dataset.sentences(split, "target", "tokenized")),
    )


def scorer_for(
    dataset: Dataset, split: str, references: Texts, metrics: Sequence[str] = TEXT_METRICS
) -> Scorer:
    processor = dataset.processor("target", split=split)
    return Scorer(
        [references],
        lang=dataset.tgt,
        lowercase=dataset.lowercase,
        tokenizer=processor.description,
        metrics=metrics,
        detokenized_references=bool(processor.settings.tokenized),
    )


def validation_bleu(model: TranslationModel, job: Job) -> float:
    """sacreBLEU, as it is reported for a test set. `model` must be in evaluation mode."""
    dataset, settings = job.dataset, job.settings
    found = decode(
        model,
        source_ids(dataset, "valid", settings.vocab),
        _VALIDATION_DECODING,
        max_positions=settings.max_positions,
        description="Validating",
    )
    _, dictionary = dataset.dictionaries(settings.vocab)
    tokenized = [join_subwords(dictionary.decode(written_tokens(best)[0])) for best, *_ in found]
    plain = list(map(dataset.processor("target").detokenize, tokenized))
    scorer = scorer_for(dataset, "valid", reference_texts(dataset, "valid"), ["bleu"])
    return scorer.score(Texts(plain, tokenized))["bleu"].value
