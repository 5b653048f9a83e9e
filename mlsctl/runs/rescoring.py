"""Scores that can stand side by side, whichever release's definitions they were stored under."""

from collections.abc import Sequence
from functools import cache

from mlsctl.errors import MlsctlError
from mlsctl.files import fingerprint
from mlsctl.metrics.base import Score, signature_fields
from mlsctl.runs.evaluation import Evaluation, split_sha256
from mlsctl.runs.store import Run


def comparable_scores(
    pairs: Sequence[tuple[Run, Evaluation]], metric: str, part: str | None = None
) -> list[Score]:
    """The stored scores if they are known to mean the same, or else each by today's definition.

    The signatures may still differ then, as with ECE on two subword models: compare only equal
    ones. Scoring again takes the stored translations and the dataset, and writes nothing.
    """
    evaluations = [evaluation for _, evaluation in pairs]
    stored = [evaluation.score(metric, part) for evaluation in evaluations]
    meanings = {_meaning(evaluation, metric) for evaluation in evaluations}
    if len(meanings) <= 1:
        return stored
    scores = [_scored_again(each, fingerprint(each.record)) for each in evaluations]
    return [
        found[metric].part(evaluation.parts[part]) if part else found[metric]
        for evaluation, found in zip(evaluations, scores, strict=True)
    ]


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
def _scored_again(evaluation: Evaluation, record_sha256: str) -> dict[str, Score]:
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
