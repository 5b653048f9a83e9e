"""One system's output on one test set: a run's evaluation, an ensemble's, or a file."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, NamedTuple

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import DamagedFileError
from mlsctl.metrics.base import METRICS, Score
from mlsctl.metrics.own import ChosenMetrics
from mlsctl.runs.evaluation import FINAL, EnsembleEvaluation, Evaluation, evaluation_key
from mlsctl.runs.rescoring import added_scores, comparable_scores
from mlsctl.runs.store import Run
from mlsctl.training.history import Row

log = logging.getLogger(__name__)

# With the dictionaries, these give every parameter its shape, and `init` its first value.
_SHAPES = (
    "init",
    *("arch", "vocab", "tie", "width", "encoder_layers", "decoder_layers", "ffn_width", "norm"),
    *("encoder_convolutions", "decoder_convolutions", "output_width"),
)


class Sentence(NamedTuple):
    source: str | None
    reference: str
    translation: str


class Observation(ABC):
    name: str
    """The run's or the file's."""
    seed: int
    test_set: str
    test_sha256: str
    labels: Mapping[str, Any]
    """What made it, but for the seed. The observations of one arm agree in these."""
    pairing: Hashable | None
    """Two arms' seeds are paired if this is equal, and not None."""
    metrics: Sequence[str]
    is_trained: bool
    """False for a file, which is a fixed system unless it is one of several seeds."""
    overlap: int | None = None
    """How many of the test pairs are also in the training text, if that is known."""
    reached_limit: int = 0
    """How many of the translations reached the length limit."""

    @abstractmethod
    def score(self, metric: str) -> Score:
        """As it was stored. `comparable` gives scores that may be compared with others."""

    @abstractmethod
    def sentences(self) -> list[Sentence]: ...


class RunObservation(Observation):
    """`part` is one direction of a multilingual test set."""

    is_trained = True

    def __init__(self, evaluation: Evaluation, part: str | None = None) -> None:
        run, record = evaluation.run, evaluation.record
        self.evaluation, self.part, self.run = evaluation, part, run
        self.name, self.seed = run.name, run.settings.seed
        self.test_set, self.test_sha256 = record["split"], record["test_set"]
        self.labels = labels_of(run) | {
            "checkpoint": record["checkpoint"],
            "decoding": evaluation.decoding_name,
        }
        # Such runs share their initial weights, batch order and dropout draws.
        shapes = (self.labels[key] for key in _SHAPES)
        self.pairing = (run.record.data.sha256, run.outcome.parameters, *map(str, shapes))
        self.metrics = list(evaluation.values)
        self.runs = [run]
        self.overlap, self.reached_limit = (
            run.overlap(self.test_set),
            evaluation.count_at_limit or 0,
        )

    @property
    def settings(self) -> dict[str, Any]:
        """As a user knows them. A limit that the user set counts, whether or not it was reached."""
        evaluation = self.evaluation
        is_set = "max_len" in evaluation.record["decoding_label"]
        decoding = evaluation.decoding.label if is_set else evaluation.decoding_name
        data = self.run.record.data.ref
        return self.run.settings.model_dump() | {"data": data, "decoding": decoding}

    def changes_from(self, other: "RunObservation") -> dict[str, tuple[Any, Any]]:
        """The other's value and this one's, for each setting in which they differ."""
        theirs, ours = other.settings, self.settings
        pairs = {key: (theirs.get(key), ours.get(key)) for key in ours | theirs}
        return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}

    def add_metrics(self, metrics: ChosenMetrics) -> None:
        """Score its stored translations by those that the evaluation lacks."""
        self.add_scores(added_scores(self.evaluation, metrics))

    def add_scores(self, scores: Mapping[str, Score]) -> None:
        """On all the evaluation's lines."""
        self.evaluation = self.evaluation.with_scores(scores)
        self.metrics = list(dict.fromkeys([*self.metrics, *scores]))

    def score(self, metric: str) -> Score:
        return self.evaluation.score(metric, self.part)

    def sentences(self) -> list[Sentence]:
        lines = self.evaluation.lines()
        chosen = self.evaluation.parts[self.part] if self.part else range(len(lines))
        return [
            Sentence(lines[at].source, lines[at].reference, lines[at].translations[0].text)
            for at in chosen
        ]


class EnsembleObservation(RunObservation):
    """An arm's seeds as one system. `run` and `seed` are those of the first."""

    def __init__(
        self,
        runs: Sequence[Run],
        split: str,
        decoding: DecodingSettings,
        *,
        device: str | None = None,
        batch_size: int | None = None,
    ) -> None:
        """It decodes, unless that has been done."""
        first, *others = runs = sorted(runs, key=lambda run: run.settings.seed)
        stored = EnsembleEvaluation(first, evaluation_key(split, FINAL, decoding), tuple(others))
        if not stored.can_be_reused():
            from mlsctl.runs.evaluate import evaluate_ensemble  # It loads torch.

            evaluate_ensemble(stored, split, decoding, device=device, batch_size=batch_size)
        super().__init__(replace(stored))  # Without what was read of a damaged one.
        self.runs, self.name = runs, " + ".join(run.name for run in runs)
        self.labels, self.pairing = {**self.labels, "ensemble": len(runs)}, None

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"ensemble": len(self.runs)}


@dataclass(eq=False, kw_only=True)
class FileObservation(Observation):
    name: str
    seed: int
    """Its place among its arm's files."""
    test_set: str
    test_sha256: str = ""
    scores: Mapping[str, Score]
    sources: Sequence[str] | None = None
    references: Sequence[str] = ()
    translations: Sequence[str] = ()
    labels: Mapping[str, Any] = field(default_factory=dict)
    pairing: Hashable | None = None
    is_trained: bool = False

    def __post_init__(self) -> None:
        self.metrics = list(self.scores)

    def score(self, metric: str) -> Score:
        return self.scores[metric]

    def sentences(self) -> list[Sentence]:
        sources = self.sources or repeat(None)
        return list(map(Sentence, sources, self.references, self.translations))


def labels_of(run: Run) -> dict[str, Any]:
    """All that makes a run what it is, but for its seed. The data is known by its hash."""
    record = run.record
    origin = {"data": record.data.sha256, "imported": record.imported_from is not None}
    return run.settings.model_dump(exclude={"seed"}) | origin


def intact_log(run: Run) -> list[Row]:
    """Empty, with a warning, unless it is the log that training wrote."""
    try:
        return run.history.rows()
    except DamagedFileError as error:
        log.warning("%s Its learning curve is left out.", error.cause)
        return []


def comparable(observations: Sequence[Observation], metric: str) -> list[Score]:
    """Their scores on one test set, by one definition. Compare only those of one signature."""
    runs = [each for each in observations if isinstance(each, RunObservation)]
    if metric not in METRICS or not runs or len(runs) < len(observations):
        return [each.score(metric) for each in observations]
    return comparable_scores([each.evaluation for each in runs], metric, runs[0].part)


def unify_decodings(observations: Sequence[RunObservation]) -> list[RunObservation]:
    """Runs with one length limit have one decoding, even if only some of them reached it."""
    keys = [each.evaluation.record["decoding_label"] for each in observations]
    pairs = list(zip(keys, map(copy, observations), strict=True))
    names = {key: each.labels["decoding"] for key, each in pairs if each.reached_limit}
    for key, each in pairs:
        each.labels = {**each.labels, "decoding": names.get(key, each.labels["decoding"])}
    return [each for _, each in pairs]
