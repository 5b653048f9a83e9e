"""Scoring stored translations again: by today's definitions, or by a metric that a run lacks."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from mlsctl import progress
from mlsctl.errors import MlsctlError
from mlsctl.files import fingerprint, read_json, write_json
from mlsctl.metrics.base import METRICS, Score, SentenceMean, signature_fields
from mlsctl.metrics.own import ChosenMetrics, OwnMetric
from mlsctl.runs.evaluation import Evaluation, split_sha256
from mlsctl.runs.records import record_sha256


def comparable_scores(
    evaluations: Sequence[Evaluation], metric: str, part: str | None = None
) -> list[Score]:
    """The stored scores if they are known to mean the same, or else each by today's definition.

    The signatures may still differ then, as with ECE on two subword models: compare only equal
    ones. Scoring again takes the stored translations and the dataset, and writes nothing.
    """
    if all(metric in evaluation.record["scores"] for evaluation in evaluations):
        stored = [evaluation.score(metric, part) for evaluation in evaluations]
        if len({_meaning(evaluation, metric) for evaluation in evaluations}) <= 1:
            return stored
    scores = [_scored_again(each, fingerprint(each.record)) for each in evaluations]
    return [
        found[metric].part(evaluation.parts[part]) if part else found[metric]
        for evaluation, found in zip(evaluations, scores, strict=True)
    ]


def added_scores(evaluation: Evaluation, metrics: ChosenMetrics) -> dict[str, Score]:
    """Those of the metrics that it was not stored with, as far as its translations give them."""
    scores = {metric.name: _own_score(evaluation, metric) for metric in metrics.own}
    for name in metrics.names:
        if name in METRICS and name not in evaluation.values:
            today = _scored_again(evaluation, fingerprint(evaluation.record))
            scores |= {name: today[name]} if name in today else {}
    return scores


def _own_score(evaluation: Evaluation, metric: OwnMetric) -> Score:
    """Its values are kept beside the evaluation, whose own files stay as they are."""
    record = evaluation.record
    lowercase = signature_fields(record["scores"]["bleu"]["signature"]).get("case") == "lc"
    signature = metric.signature(lowercase)
    subject = {"signature": signature, "files": record["files"]}
    path = evaluation.folder / "metrics" / f"{fingerprint(signature)[:16]}.json"
    with suppress(MlsctlError, OSError):
        kept = read_json(path) if metric.is_in_file else {}
        if kept.get("sha256") == record_sha256(kept) and kept.get("of") == subject:
            definition = SentenceMean(metric.name, metric.name, kept["higher_is_better"])
            return definition.score(kept["values"], signature)
    rows = [(line.source, line.translations[0].text, line.reference) for line in evaluation.lines()]
    with progress.task(f"Scoring {evaluation.run.name} by {metric.name}"):
        score = metric.score(*zip(*rows, strict=True), lowercase=lowercase)
    if metric.is_in_file:
        kept = {"of": subject, "higher_is_better": score.definition.higher_is_better}
        kept["values"] = score.statistics[:, 0].tolist()
        with suppress(MlsctlError, OSError):  # A colleague's workspace may be read-only.
            write_json(path, kept | {"sha256": record_sha256(kept)})
    return score


def _meaning(evaluation: Evaluation, metric: str) -> tuple[str, str]:
    """A stored signature, and what stands for the part that release 0.2.0 left out of it."""
    scores, data = evaluation.record["scores"], evaluation.run.record.data
    signature = scores[metric]["signature"]
    fields = signature_fields(signature)
    if metric == "ece":
        return signature, "" if "ref" in fields else data.sha256
    if not evaluation.has_first_layout or fields.get("hyp") == "detokenised":
        return signature, ""
    came_tokenized = signature_fields(scores["bleu"]["signature"]).get("ref") != "original"
    return signature, data.sha256 if came_tokenized else data.tgt


@cache
def _scored_again(evaluation: Evaluation, sha256: str) -> dict[str, Score]:
    """The hash is for the cache: a damaged evaluation is made again under the same key."""
    from mlsctl.training.scoring import score_translations

    run, split = evaluation.run, evaluation.record["split"]
    try:
        translations = [line.translations[0] for line in evaluation.lines()]
        dataset = evaluation.dataset()
        if split_sha256(dataset, split) != evaluation.record["test_set"]:
            raise MlsctlError(f"It was scored on other text than the '{split}' of {dataset.ref}.")
        return score_translations(dataset, split, translations)
    except MlsctlError as error:
        cause = f"{run.name} has to be scored again to be compared. {error.cause}"
        raise type(error)(cause, error.remedy) from None
