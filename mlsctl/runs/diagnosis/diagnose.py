"""Diagnosing a finished run: the decoding sweep, and sampling against search at matched BLEU."""

import logging
import shlex
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from mlsctl import progress
from mlsctl.data.dataset import Dataset
from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.significance import compare
from mlsctl.runs.diagnosis.measuring import DatasetTexts, Decodings, DiversityConfig, Measurer
from mlsctl.runs.diagnosis.records import (
    Diagnostics,
    Gap,
    Match,
    Matched,
    Panel,
    Sweep,
    at_human_level,
    point_of,
)
from mlsctl.runs.diagnosis.settings import SAMPLED, DiagnosisSettings, Point
from mlsctl.runs.evaluate import dataset_with
from mlsctl.runs.evaluation import limit_in_key
from mlsctl.runs.store import Run
from mlsctl.training.checkpoints import Checkpoints

log = logging.getLogger(__name__)

_CHOSEN_ON = "valid"
_SUGGESTED_SNAPSHOTS = 8


@dataclass(frozen=True)
class Diagnosis:
    run: Run
    sweep: Sweep
    """Only the points that were asked for."""
    matched: Matched | None

    def __repr__(self) -> str:
        scores = ", ".join(f"{point_of(p).label} {p['bleu']:.2f}" for p in self.sweep.points)
        return f"<Diagnosis {self.run.name}, bleu on {self.sweep.split}: {scores}>"

    def to_json(self) -> dict[str, Any]:
        named = {"name": self.run.name, "label": self.run.record.label}
        sweep, matched = asdict(self.sweep), asdict(self.matched) if self.matched else {}
        sweep["human"].pop("influences", None)
        compared = (matched.get(name) for name in ("sampled", "searched", "early"))
        for panel in filter(None, (*sweep["points"], *compared)):
            panel.pop("influences", None)
            panel["reached_limit"] = Diagnostics(self.run).count_at_limit(panel)
        best = next((each.panels[0]["evaluation"] for each in at_human_level([self.sweep])), None)
        return named | sweep | {"best_at_human_level": best, "matched": matched or None}


def diagnose(
    run: Run,
    settings: DiagnosisSettings | None = None,
    *,
    limit: Mapping[str, Any] | None = None,
    device: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
) -> Diagnosis:
    """`limit` is every decoding's length limit. By default an earlier sweep's, or the run's."""
    settings = settings or DiagnosisSettings()
    check_can_diagnose(run, settings)
    if (points := _points_for(run, settings)) != settings.points:
        log.info("%s has no label smoothing, so un-smoothing is skipped for it.", run.name)
    dataset, diagnostics = dataset_with(run, settings.sweep_split), Diagnostics(run)
    with run.lock():
        earlier = diagnostics.sweep(settings.sweep_split)
        limit = limit or _limit_so_far(run, earlier)
        measurer = Measurer(
            settings.sweep_split,
            Decodings(run, limit, device=device, threads=threads, batch_size=batch_size),
            DatasetTexts(dataset, run.settings.vocab),
            DiversityConfig.choose(settings, dataset.tgt, earlier, device),
        )
        sweep = _sweep(measurer, points, earlier)
        diagnostics.save(sweep)
        matched = None
        if settings.match:
            on_split = replace(measurer, split=_matched_split(dataset, settings))
            matched = compare_at_matched_bleu(on_split, settings.matched_search)
            diagnostics.save(matched)
    return Diagnosis(run, sweep.only(points), matched)


def _points_for(run: Run, settings: DiagnosisSettings) -> list[Point]:
    return [point for point in settings.points if run.settings.alpha or not point.unsmooth]


def is_diagnosed(run: Run, settings: DiagnosisSettings, limit: Mapping[str, Any]) -> bool:
    """Whether the run has all that the settings ask for, under that length limit."""
    diagnostics = Diagnostics(run)
    sweep, matched = diagnostics.sweep(settings.sweep_split), diagnostics.matched()
    if sweep is None:
        return False
    config = DiversityConfig.choose(settings, run.record.data.tgt, sweep, device=None)
    needed = "bleu" if settings.bert is None else "bert_accuracy"
    is_matched = (
        matched is not None
        and point_of(matched.searched) == settings.matched_search
        and matched.split == _matched_split(run.dataset(), settings)
        and _is_within(run, matched.searched, limit)
    )
    return (
        (config.pronoun_lists, config.bert) == (sweep.pronouns, sweep.bert)
        and all(needed in (sweep.at(point) or {}) for point in _points_for(run, settings))
        and all("influences" in panel for panel in sweep.points)
        and all(_is_within(run, panel, limit) for panel in sweep.points)
        and not any(diagnostics.problems())
        and (is_matched or not settings.match)
    )


def _limit_so_far(run: Run, sweep: Sweep | None) -> Mapping[str, Any]:
    """A study may have set another than the run's, and more points must not undo that."""
    return limit_in_key(sweep.points[0]["evaluation"]) if sweep else run.decoding().limit


def _is_within(run: Run, panel: Panel, limit: Mapping[str, Any]) -> bool:
    """Whether it was decoded under that length limit, as far as the run still has the output."""
    evaluation = run.evaluation(panel["evaluation"])
    wanted = run.decoding(**limit, **point_of(panel).changes)
    return not evaluation.exists or evaluation.has_output_of(wanted)


def check_can_unsmooth(runs: Sequence[Run], settings: DiagnosisSettings) -> None:
    """A run without smoothing is passed over, unless that leaves none to un-smooth."""
    if runs and not any(run.settings.alpha for run in runs):
        runs[0].decoding(unsmooth=max(settings.unsmooth, default=None))


def check_can_diagnose(run: Run, settings: DiagnosisSettings) -> None:
    if run.status != "finished":
        raise MlsctlError(
            f"{run.name} is not finished: it is {run.status}.",
            "Let it end, or continue it with its `mlsctl train` command.",
        )
    dataset, split = run.dataset(), settings.sweep_split
    if settings.split:
        dataset_with(run, split)
    elif split not in dataset.splits:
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
        pronouns=measurer.config.pronoun_lists,
        bert=measurer.config.bert,
    )


def _matched_split(dataset: Dataset, settings: DiagnosisSettings) -> str:
    """The test set had no part in choosing the match."""
    return settings.split or ("test" if "test" in dataset.splits else settings.sweep_split)


def compare_at_matched_bleu(measurer: Measurer, search: Point) -> Matched:
    """The match is chosen on the validation set, and compared on the measurer's split."""
    run = measurer.decodings.run
    stored = Diagnostics(run).matched() if run.why_no_checkpoints else None
    if stored and stored.match:  # It could not be found again, so nothing may replace it.
        is_same = (stored.split, point_of(stored.searched)) == (measurer.split, search)
        if is_same and _is_within(run, stored.searched, measurer.decodings.limit):
            return stored
        raise MlsctlError(
            f"{run.why_no_checkpoints} Another match in BLEU would need them.",
            "Add --no-match, or make them again with `mlsctl rerun`.",
        )
    sampled, searched = measurer.with_buckets(SAMPLED), measurer.with_buckets(search)
    match = _find_match(replace(measurer, split=_CHOSEN_ON), search)
    return Matched(
        split=measurer.split,
        sentences=measurer.texts.dataset.pairs[measurer.split],
        sampled=sampled,
        searched=searched,
        early=measurer.with_buckets(search, match.checkpoint) if match else None,
        match=match,
        frequencies="training" if measurer.texts.has_training_text else "references",
    )


def nearest(
    candidates: Sequence[str], value_of: Callable[[str], float], target: float
) -> tuple[str, dict[str, float]]:
    """The candidate whose value is nearest to `target`, and the values of all that were tried.

    Values are taken to rise, so bisection tries few. It ends on two neighbours around the target.
    """
    tried: dict[str, float] = {}
    bisect_left(candidates, target, key=lambda name: tried.setdefault(name, value_of(name)))
    in_order = {name: tried[name] for name in candidates if name in tried}
    return min(in_order, key=lambda name: abs(tried[name] - target)), in_order


def _find_match(measurer: Measurer, search: Point) -> Match | None:
    run = measurer.decodings.run
    if not Checkpoints(run.folder).snapshots():
        _warn_of_no_snapshots(run)
        return None
    epochs, sampled = _candidates(run), measurer.panel(SAMPLED)
    checkpoint, tried = nearest(
        list(epochs), lambda name: measurer.panel(search, name)["bleu"], sampled["bleu"]
    )
    early = measurer.panel(search, checkpoint)
    scores = ([run.evaluation(panel["evaluation"]).score("bleu")] for panel in (sampled, early))
    found = compare(*scores)
    gap = Gap(measurer.split, early["bleu"], sampled["bleu"], found.difference, [*found.interval])
    match = Match(checkpoint, epochs[checkpoint], gap, tried)
    if not gap.is_close:
        _warn_of_distance(run, match, max(Checkpoints(run.folder).snapshots()))
    return match


def _candidates(run: Run) -> dict[str, float]:
    """The snapshots and the epochs kept after them, in order, with how long each had trained."""
    checkpoints, ends = Checkpoints(run.folder), run.history.validations()
    updates_an_epoch = ends[0].update if ends else run.outcome.updates or 1
    updates = {f"update-{update}": update for update in checkpoints.snapshots()}
    last_snapshot, kept = max(updates.values()), checkpoints.epochs()
    later = (row for row in ends if row.epoch in kept and row.update > last_snapshot)
    updates |= {f"epoch-{row.epoch}": row.update for row in later}
    return {name: update / updates_an_epoch for name, update in updates.items()}


def _warn_of_no_snapshots(run: Run) -> None:
    if run.record.imported_from:
        log.info("%s was imported, so it has no early checkpoint to match in BLEU.", run.name)
        return
    if why := run.why_no_checkpoints:
        log.warning("%s BLEU cannot be matched; only its final model is compared.", why)
        return
    log.warning(
        "%s kept no snapshots, so BLEU cannot be matched; only its final model is compared. "
        "For a match, repeat its `mlsctl train` command with: %s",
        run.name,
        shlex.join(
            ["--name", f"{run.name}-snapshots", "--set", f"snapshots={_SUGGESTED_SNAPSHOTS}"]
        ),
    )


def _warn_of_distance(run: Run, match: Match, last_snapshot: int) -> None:
    reached = match.tried.get(f"update-{last_snapshot}")
    stopped_too_soon = reached is not None and reached < match.gap.sampled_bleu
    log.warning(
        "The nearest checkpoint of %s misses the sampled BLEU by %+.1f. For a closer match, "
        "train again under another --name with a larger --set %s.",
        run.name,
        match.gap.difference,
        "snapshot_epochs" if stopped_too_soon else "snapshots",
    )
