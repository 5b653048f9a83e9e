"""Diagnosing a finished run. Whatever it has already is kept, so a repeat only reads."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from mlsctl import progress
from mlsctl.data.dataset import Dataset
from mlsctl.errors import MlsctlError, suggest
from mlsctl.runs.diagnosis.decodings import Decodings
from mlsctl.runs.diagnosis.instruments import Instruments
from mlsctl.runs.diagnosis.matching import compare_at_matched_bleu
from mlsctl.runs.diagnosis.measuring import Measurer
from mlsctl.runs.diagnosis.records import Diagnostics, Matched, Panel, Sweep, point_of
from mlsctl.runs.diagnosis.settings import DiagnosisSettings, Point
from mlsctl.runs.diagnosis.texts import DatasetTexts
from mlsctl.runs.store import Run


@dataclass(frozen=True)
class Diagnosis:
    run: Run
    sweep: Sweep
    """Only the points that were asked for."""
    matched: Matched | None

    def to_json(self) -> dict[str, Any]:
        named = {"name": self.run.name, "label": self.run.record.label}
        sweep, matched = asdict(self.sweep), asdict(self.matched) if self.matched else {}
        compared = (matched.get(name) for name in ("sampled", "searched", "early"))
        for panel in filter(None, (*sweep["points"], *compared)):
            panel["reached_limit"] = self.count_at_limit(panel)
        return named | sweep | {"matched": matched or None}

    def count_at_limit(self, panel: Panel) -> int | None:
        return self.run.evaluation(panel["evaluation"]).count_at_limit


def diagnose(
    run: Run,
    settings: DiagnosisSettings | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
) -> Diagnosis:
    settings = settings or DiagnosisSettings()
    check_can_diagnose(run, settings)
    dataset, diagnostics = run.dataset(), Diagnostics(run)
    with run.held():
        earlier = diagnostics.sweep(settings.sweep_split)
        measurer = Measurer(
            settings.sweep_split,
            Decodings(run, device=device, threads=threads, batch_size=batch_size),
            DatasetTexts(dataset, run.settings.vocab),
            Instruments.choose(settings, dataset.tgt, earlier, device),
        )
        sweep = _sweep(measurer, settings.points, earlier)
        diagnostics.save(sweep)
        matched = None
        if settings.match:
            on_split = replace(measurer, split=_matched_split(dataset, settings))
            matched = compare_at_matched_bleu(on_split, settings.matched_search)
            diagnostics.save(matched)
    return Diagnosis(run, sweep.only(settings.points), matched)


def is_diagnosed(run: Run, settings: DiagnosisSettings) -> bool:
    """Whether the run has all that the settings ask for."""
    diagnostics = Diagnostics(run)
    sweep, matched = diagnostics.sweep(settings.sweep_split), diagnostics.matched()
    if sweep is None:
        return False
    instruments = Instruments.choose(settings, run.record.data.tgt, sweep, device=None)
    needed = "bleu" if settings.bert is None else "bert_accuracy"
    is_matched = (
        matched is not None
        and point_of(matched.searched) == settings.matched_search
        and matched.split == _matched_split(run.dataset(), settings)
    )
    return (
        (instruments.pronoun_lists, instruments.bert) == (sweep.pronouns, sweep.bert)
        and all(needed in (sweep.at(point) or {}) for point in settings.points)
        and (is_matched or not settings.match)
    )


def check_can_diagnose(run: Run, settings: DiagnosisSettings) -> None:
    if run.status != "finished":
        raise MlsctlError(
            f"{run.name} is not finished: it is {run.status}.",
            "Let it end, or continue it with its `mlsctl train` command.",
        )
    dataset, split = run.dataset(), settings.sweep_split
    if split not in dataset.splits:
        choices = suggest(split, dataset.splits)
        remedy = f"{choices} --split names another." if choices else "Import it with references."
        raise MlsctlError(f"{dataset.name} has no references for '{split}'.", remedy)


def _sweep(measurer: Measurer, wanted: list[Point], earlier: Sweep | None) -> Sweep:
    """The wanted points and those measured before, so that a few more never replace a sweep."""
    points = {*wanted, *map(point_of, earlier.points if earlier else [])}
    panels: list[Panel] = []
    with progress.task(f"Diagnosing {measurer.decodings.run.name}", len(points)) as task:
        for point in sorted(points, key=lambda point: point.position):
            task.update(len(panels), point.label)
            panels.append(measurer.with_bert(point, fine_tune=point in wanted))
    return Sweep(
        split=measurer.split,
        sentences=measurer.texts.dataset.pairs[measurer.split],
        points=panels,
        human=measurer.human(),
        training=measurer.training(),
        pronouns=measurer.instruments.pronoun_lists,
        bert=measurer.instruments.bert,
    )


def _matched_split(dataset: Dataset, settings: DiagnosisSettings) -> str:
    """The test set had no part in choosing the match."""
    return settings.split or ("test" if "test" in dataset.splits else settings.sweep_split)
