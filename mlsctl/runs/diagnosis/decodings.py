"""A diagnosis's decodings, which are ordinary evaluations."""

from typing import TYPE_CHECKING

from mlsctl.runs.diagnosis.settings import Point
from mlsctl.runs.evaluation import FINAL, Evaluation
from mlsctl.runs.store import Run

if TYPE_CHECKING:
    from mlsctl.runs.evaluate import Evaluator


class Decodings:
    """For a caller that holds the run. It imports torch only when something is to be decoded."""

    def __init__(
        self, run: Run, *, device: str | None, threads: int | None, batch_size: int | None
    ) -> None:
        self.run = run
        self._device, self._threads, self._batch_size = device, threads, batch_size
        self._loaded: dict[str, Evaluator] = {}
        self._found: dict[tuple[str, Point, str], Evaluation] = {}

    def evaluate(self, split: str, point: Point, checkpoint: str = FINAL) -> Evaluation:
        if (asked := (split, point, checkpoint)) not in self._found:
            decoding = self.run.decoding(**point.changes)
            stored = self.run.find_evaluation(split, decoding, checkpoint)
            self._found[asked] = stored or self._evaluator(checkpoint).evaluate(split, decoding)
        return self._found[asked]

    def _evaluator(self, checkpoint: str) -> "Evaluator":
        """One model is kept in memory at a time."""
        from mlsctl.runs.evaluate import Evaluator

        if checkpoint not in self._loaded:
            evaluator = Evaluator(
                self.run,
                checkpoint,
                device=self._device,
                threads=self._threads,
                batch_size=self._batch_size,
            )
            self._loaded = {checkpoint: evaluator}
        return self._loaded[checkpoint]
