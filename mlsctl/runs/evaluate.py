"""Decoding a split with one of a run's checkpoints, and scoring it."""

import logging
from contextlib import suppress
from itertools import count

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.runs.diagnosis.records import Diagnostics
from mlsctl.runs.evaluation import FINAL, Evaluation, Line, evaluation_key, split_sha256
from mlsctl.runs.store import Run
from mlsctl.runs.translator import Translator, find_checkpoint
from mlsctl.training.scoring import reference_texts, score_translations, source_ids

log = logging.getLogger(__name__)


def evaluate(
    run: Run,
    split: str = "test",
    decoding: DecodingSettings | None = None,
    *,
    checkpoint: str = FINAL,
    device: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
) -> Evaluation:
    """An evaluation that the run already has is returned as it is. A damaged one is made again."""
    with run.lock():
        dataset, decoding = run.dataset(), decoding or run.decoding()
        if split not in dataset.splits:
            cause = f"{dataset.name} has no references for '{split}'."
            raise MlsctlError(cause, suggest(split, dataset.splits))
        # `best` and `last` move as training goes on, so the key names the epoch that they mean.
        checkpoint = FINAL if checkpoint == FINAL else find_checkpoint(run, checkpoint).stem
        stored = run.find_evaluation(split, decoding, checkpoint)
        evaluation = stored or _unused(run, evaluation_key(split, checkpoint, decoding))
        if _is_intact(evaluation):
            return evaluation

        decoding = stored.decoding if stored else decoding
        translator = Translator(
            run, checkpoint, device=device, threads=threads, batch_size=batch_size
        )
        ids = source_ids(dataset, split, run.settings.vocab)
        found = translator.translate_ids(ids, decoding, description=f"Decoding {split}")
        sources = list(dataset.sentences(split, "source", "plain"))
        references = reference_texts(dataset, split)
        description = {
            "split": split,
            "checkpoint": checkpoint,
            "decoding": decoding.model_dump(),
            "decoding_label": decoding.label,
            "test_set": split_sha256(dataset, split),
            "parts": {name: [part.start, part.stop] for name, part in dataset.parts(split).items()},
        }
        lines = [Line(*line) for line in zip(sources, references.plain, found, strict=True)]
        scores = score_translations(dataset, split, [best for best, *_ in found])
        if evaluation.exists:
            Diagnostics(run).invalidate(evaluation.key, split)
        evaluation.write(description, lines, scores)
        return run.evaluation(evaluation.key)


def _is_intact(evaluation: Evaluation) -> bool:
    if not evaluation.exists:
        return False
    try:
        evaluation.check_files()
    except DamagedFileError as error:
        log.warning("%s It is made again.", error.cause)
        return False
    return True


def _unused(run: Run, key: str) -> Evaluation:
    """The key gets a number if an earlier release gave it to another decoding."""
    evaluation, numbers = run.evaluation(key), count(2)
    with suppress(DamagedFileError):
        while evaluation.exists and evaluation.record:
            evaluation = run.evaluation(f"{key}-{next(numbers)}")
    return evaluation
