"""The result of `mlsctl diagnose`: the sweep's panel, and the comparison at matched BLEU."""

from collections.abc import Iterable, Mapping

from mlsctl.cli.output import print_grid, print_line, print_wrapped
from mlsctl.cli.views.runs import print_counted
from mlsctl.reports.diagnosis import (
    describe_best,
    describe_matched,
    describe_sweep,
    diversity_grid,
    matched_grids,
    sweep_grids,
)
from mlsctl.reports.tables import Grid
from mlsctl.runs.diagnosis.diagnose import Diagnosis
from mlsctl.runs.diagnosis.records import Diagnostics, Panel, point_of


def print_diagnosis(diagnosis: Diagnosis) -> None:
    run, sweep, matched = diagnosis.run, diagnosis.sweep, diagnosis.matched
    title = f"{run.name} ({run.record.label})"
    _print_part(title, describe_sweep(sweep), sweep_grids(sweep))
    points = {point_of(panel).label: panel for panel in sweep.points}
    _print_at_limit(diagnosis, points, sweep.sentences)
    if matched:
        title = f"{run.name}: sampling against beam search"
        _print_part(title, describe_matched(matched), matched_grids(matched))
        _print_at_limit(diagnosis, matched.panels, matched.sentences)
    if grid := diversity_grid(sweep):
        print_grid(grid)
        print_line()
        print_wrapped(describe_best(sweep))
        print_line()


def _print_at_limit(diagnosis: Diagnosis, panels: Mapping[str, Panel], sentences: int) -> None:
    folder = Diagnostics(diagnosis.run)
    counts = {name: (folder.count_at_limit(panel), sentences) for name, panel in panels.items()}
    print_counted("Outputs that reached the length limit", counts)
    print_line()


def _print_part(title: str, about: str, tables: Iterable[Grid]) -> None:
    print_line(title, "bold underline")
    print_wrapped(about)
    print_line()
    for grid in tables:
        print_grid(grid)
        print_line()
