"""Decoding a split with one of a run's checkpoints, and scoring it."""

import logging
from contextlib import suppress
from functools import cached_property
from itertools import count

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.engines.scoring import reference_texts, score_translations, source_ids
from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.runs.diagnosis.records import Diagnostics
from mlsctl.runs.evaluation import (
    FINAL,
    Evaluation,
    Line,
    evaluation_key,
    split_sha256,
)
from mlsctl.runs.store import Run
from mlsctl.runs.translator import Translator, find_checkpoint

log = logging.getLogger(__name__)


def evaluate(
    run: Run,
    split: str = "test",
    decoding: DecodingSettings | None = None,
    *,
    checkpoint: str = FINAL,
    device: str | None = None,
    batch_size: int | None = None,
) -> Evaluation:
    """An evaluation that the run already has is returned as it is. A damaged one is made again."""
    with run.held():
        evaluator = Evaluator(run, checkpoint, device=device, batch_size=batch_size)
        return evaluator.evaluate(split, decoding or run.decoding())


class Evaluator:
    """Evaluations of one checkpoint, for a caller that holds the run."""

    def __init__(
        self,
        run: Run,
        checkpoint: str = FINAL,
        *,
        device: str | None = None,
        threads: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        self._run, self._dataset = run, run.dataset()
        self._device, self._threads, self._batch_size = device, threads, batch_size
        # `best` and `last` move as training goes on, so the key names the epoch that they mean.
        self._checkpoint = FINAL if checkpoint == FINAL else find_checkpoint(run, checkpoint).stem

    def evaluate(self, split: str, decoding: DecodingSettings) -> Evaluation:
        if split not in self._dataset.splits:
            raise MlsctlError(
                f"{self._dataset.name} has no references for '{split}'.",
                suggest(split, self._dataset.splits),
            )
        stored = self._run.find_evaluation(split, decoding, self._checkpoint)
        evaluation = stored or self._place_for(evaluation_key(split, self._checkpoint, decoding))
        if evaluation.exists:
            try:
                evaluation.check_files()
            except DamagedFileError as error:
                log.warning("%s It is made again.", error.cause)
            else:
                return evaluation
        self._make(evaluation, split, stored.decoding if stored else decoding)
        return self._run.evaluation(evaluation.key)

    def _place_for(self, key: str) -> Evaluation:
        """The key gets a number if an earlier release gave it to another decoding."""
        evaluation, numbers = self._run.evaluation(key), count(2)
        with suppress(DamagedFileError):
            while evaluation.exists and evaluation.record:
                evaluation = self._run.evaluation(f"{key}-{next(numbers)}")
        return evaluation

    @cached_property
    def _translator(self) -> Translator:
        return Translator(
            self._run,
            self._checkpoint,
            device=self._device,
            threads=self._threads,
            batch_size=self._batch_size,
        )

    def _make(self, evaluation: Evaluation, split: str, decoding: DecodingSettings) -> None:
        dataset = self._dataset
        ids = source_ids(dataset, split, self._run.settings.vocab)
        found = self._translator.translate_ids(ids, decoding, description=f"Decoding {split}")
        sources = list(dataset.sentences(split, "source", "plain"))
        references = reference_texts(dataset, split)
        description = {
            "split": split,
            "checkpoint": self._checkpoint,
            "decoding": decoding.model_dump(),
            "decoding_label": decoding.label,
            "test_set": split_sha256(dataset, split),
            "parts": {name: [part.start, part.stop] for name, part in dataset.parts(split).items()},
        }
        lines = [Line(*line) for line in zip(sources, references.plain, found, strict=True)]
        scores = score_translations(dataset, split, [best for best, *_ in found])
        if evaluation.exists:
            Diagnostics(self._run).forget(evaluation.key, split)
        evaluation.write(description, lines, scores)
