"""Decoding a split with one of a run's checkpoints, and scoring it."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from mlsctl.data.dataset import Dataset
from mlsctl.data.testsets import ExtendedDataset, add_test_set, with_test_set
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.metrics.base import Score
from mlsctl.runs.diagnosis.records import Diagnostics
from mlsctl.runs.evaluation import (
    FINAL,
    EnsembleEvaluation,
    Evaluation,
    Line,
    evaluation_key,
    split_sha256,
)
from mlsctl.runs.store import Run
from mlsctl.runs.translator import Translator, find_checkpoint
from mlsctl.training.scoring import score_translations


def dataset_with(
    run: Run,
    name: str,
    prefix: str | Path | None = None,
    *,
    source_folder: Path | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Dataset:
    """The run's dataset with the test set `name`, which `evaluate` takes as a split from then on.

    With `prefix`, those files are stored under the name, as `reading` says to read them. Without,
    it is the dataset's own, one that the workspace has, or a recipe's, which is taken from
    `source_folder` or downloaded. `data.testsets` does the same for a dataset that has no run yet.
    """
    if prefix is not None:
        add_test_set(run.workspace, run.dataset(), name, prefix, reading)
    dataset = with_test_set(run.workspace, run.dataset(), name, source_folder)
    for earlier in run.added_evaluations(name):
        if earlier.record["test_set"] != split_sha256(dataset, name):
            raise MlsctlError(
                f"{run.name} was scored on other text, or fewer languages, than the test set "
                f"'{name}' has now.",
                f"Give the test set another name, or delete {earlier.folder}.",
            )
    return dataset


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
    """An evaluation that the run already has is returned as it is. A damaged one is made again.

    `split` is any name that `dataset_with` finds. Without `decoding`, an added test set is decoded
    as the run's reported ones were, so that it can stand beside them.
    """
    with run.lock():
        dataset = dataset_with(run, split)
        is_added = isinstance(dataset, ExtendedDataset)
        decoding = decoding or (run.own_decoding() if is_added else run.decoding())
        # `best` and `last` move as training goes on, so the key names the epoch that they mean.
        # A stored evaluation outlives its checkpoint.
        if checkpoint != FINAL and not run.find_evaluation(split, decoding, checkpoint):
            checkpoint = find_checkpoint(run, checkpoint).stem
        stored = run.find_evaluation(split, decoding, checkpoint)
        evaluation = stored or _unused(run, evaluation_key(split, checkpoint, decoding))
        if evaluation.can_be_reused():
            return evaluation

        decoding = stored.decoding if stored else decoding
        translator = Translator(
            run, checkpoint, device=device, threads=threads, batch_size=batch_size
        )
        decoded = _decode(translator, run, dataset, split, decoding, checkpoint)
        # A deleted sample may have been drawn by another release, and then differs from this one.
        diagnostics = Diagnostics(run)
        was_measured = decoding.samples and evaluation.key in diagnostics.evaluation_keys()
        if evaluation.exists or was_measured:
            diagnostics.invalidate(evaluation.key, split)
        evaluation.write(*decoded)
        return run.evaluation(evaluation.key)


def evaluate_ensemble(
    evaluation: EnsembleEvaluation,
    split: str,
    decoding: DecodingSettings,
    *,
    device: str | None = None,
    batch_size: int | None = None,
) -> None:
    """Decode with all its runs' final models, and store the result."""
    run = evaluation.run
    translator = Translator([run, *evaluation.others], device=device, batch_size=batch_size)
    with run.lock():
        evaluation.write(
            *_decode(translator, run, dataset_with(run, split), split, decoding, FINAL)
        )


def _decode(
    translator: Translator,
    run: Run,
    dataset: Dataset,
    split: str,
    decoding: DecodingSettings,
    checkpoint: str,
) -> tuple[dict[str, Any], list[Line], dict[str, Score]]:
    """What `Evaluation.write` takes."""
    ids = dataset.ids(split, "source", run.settings.vocab)
    found = translator.translate_ids(ids, decoding, description=f"Decoding {split}")
    sources = list(dataset.sentences(split, "source", "plain"))
    references = dataset.references(split, "plain")[0]
    description: dict[str, Any] = {
        "split": split,
        "checkpoint": checkpoint,
        "decoding": decoding.model_dump(),
        "decoding_label": decoding.label,
        "test_set": split_sha256(dataset, split),
        "parts": {name: [part.start, part.stop] for name, part in dataset.parts(split).items()},
    }
    if isinstance(dataset, ExtendedDataset):
        known = run.overlap(split)
        description["added"] = {each.src: each.sha256 for each in dataset.added}
        description["overlap"] = dataset.overlap() if known is None else known
    lines = [Line(*line) for line in zip(sources, references, found, strict=True)]
    return description, lines, score_translations(dataset, split, [best for best, *_ in found])


def _unused(run: Run, key: str) -> Evaluation:
    """The key gets a number if an earlier release gave it to another decoding."""
    evaluation, numbers = run.evaluation(key), count(2)
    with suppress(DamagedFileError):
        while evaluation.exists and evaluation.record:
            evaluation = run.evaluation(f"{key}-{next(numbers)}")
    return evaluation
