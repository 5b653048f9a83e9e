"""Sampling against beam search at equal BLEU, by way of a checkpoint from early in training."""

import logging
import shlex
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from mlsctl.engines.checkpoints import Checkpoints
from mlsctl.metrics.significance import compare
from mlsctl.runs.diagnosis.measuring import Measurer
from mlsctl.runs.diagnosis.records import Gap, Match, Matched
from mlsctl.runs.diagnosis.settings import SAMPLED, Point
from mlsctl.runs.store import Run

log = logging.getLogger(__name__)

_CHOSEN_ON = "valid"
_SUGGESTED_SNAPSHOTS = 8


def compare_at_matched_bleu(measurer: Measurer, search: Point) -> Matched:
    """The match is chosen on the validation set, and compared on the measurer's split."""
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
