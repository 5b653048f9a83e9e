"""The diagnosed runs of a selection, with the seeds of one variant together."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass

from mlsctl.errors import MlsctlError
from mlsctl.papers.variants import MAIN_SYSTEMS, Group, System, groups_of
from mlsctl.reports.selection import Selection
from mlsctl.runs.diagnosis.records import Diagnostics, Matched, Sweep, point_of
from mlsctl.runs.diagnosis.settings import DiagnosisSettings, Point

log = logging.getLogger(__name__)

NEEDS = "a run that `mlsctl diagnose` has measured"


@dataclass(frozen=True)
class DiagnosedRun:
    name: str
    seed: int
    sweep: Sweep
    matched: Matched | None


@dataclass(frozen=True)
class Diagnosed:
    """One variant of a group."""

    group: Group
    system: System
    runs: list[DiagnosedRun]
    """In the order of their seeds."""

    @property
    def points(self) -> list[Point]:
        """Those that every seed has, in the sweep's order."""
        first = map(point_of, self.runs[0].sweep.points)
        return [point for point in first if all(run.sweep.at(point) for run in self.runs)]

    @property
    def first_matched(self) -> Matched | None:
        """Each seed has a match of its own, so a figure shows the lowest seed's."""
        found = [run.matched for run in self.runs if run.matched]
        return next((each for each in found if each.match), found[0] if found else None)


def diagnosed_in(selection: Selection, *, strict: bool = True) -> list[Diagnosed]:
    """A damaged diagnosis is refused, or without `strict` left out with a warning."""
    groups = groups_of(selection)
    return [
        each for group in groups for each in diagnosed_in_group(selection, group, strict=strict)
    ]


def diagnosed_in_group(
    selection: Selection, group: Group, *, strict: bool = True
) -> list[Diagnosed]:
    """All on one split: the selection's, or else the validation set or whichever has a sweep."""
    folders = {
        system: [
            (run.settings.seed, Diagnostics(run, strict))
            for run in group.by_system[system]
            if run.status == "finished"
        ]
        for system in sorted(group.by_system, key=_place)
    }
    splits = {split for each in folders.values() for _, folder in each for split in folder.splits()}
    asked = selection.diagnoses
    splits = {asked[r.name].sweep_split for r in group.runs if r.name in asked} or splits
    split = next(
        iter(selection.splits), "valid" if "valid" in splits else min(splits, default="valid")
    )
    found = []
    for system, seeds in folders.items():
        read = (_read(seed, folder, split, asked.get(folder.run.name)) for seed, folder in seeds)
        runs = _one_for_each_seed(filter(None, read))
        found += [Diagnosed(group, system, runs)] if runs else []
    return found


def _read(
    seed: int, folder: Diagnostics, split: str, asked: DiagnosisSettings | None
) -> DiagnosedRun | None:
    try:
        sweep = folder.sweep(split)
        if sweep is None:
            return None
        matched = folder.matched() if asked is None or asked.match else None
        for panel in (*sweep.points, *(matched.panels.values() if matched else ())):
            panel["reached_limit"] = folder.count_at_limit(panel)
        return DiagnosedRun(
            folder.run.name, seed, sweep.only(asked.points) if asked else sweep, matched
        )
    except (MlsctlError, OSError) as error:
        if folder.strict:
            raise
        log.warning("Leaving out the diagnosis of %s: %s", folder.run.name, error)
        return None


def _one_for_each_seed(oldest_first: Iterable[DiagnosedRun]) -> list[DiagnosedRun]:
    """The one best matched in BLEU, since a run is repeated to keep more snapshots."""
    chosen: dict[int, DiagnosedRun] = {}
    for run in sorted(oldest_first, key=_mismatch):
        chosen.setdefault(run.seed, run)
    return [chosen[seed] for seed in sorted(chosen)]


def _mismatch(run: DiagnosedRun) -> float:
    match = run.matched.match if run.matched else None
    return abs(match.gap.difference) if match else math.inf


def _place(system: System) -> tuple[int, float, str]:
    """The order of the tables' rows."""
    variant = system.at(0)
    row = MAIN_SYSTEMS.index(variant) if variant in MAIN_SYSTEMS else len(MAIN_SYSTEMS)
    return row, system.alpha, system.label
