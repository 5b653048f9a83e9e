"""The result of `mlsctl diagnose`: the sweep's panel, and the comparison at matched BLEU."""

from collections.abc import Iterable

from mlsctl.cli.output import print_line, print_table, print_wrapped
from mlsctl.reports.diversity import grids
from mlsctl.reports.sheets import Grid
from mlsctl.runs.diagnosis.diagnose import Diagnosis


def print_diagnosis(diagnosis: Diagnosis) -> None:
    run, sweep, matched = diagnosis.run, diagnosis.sweep, diagnosis.matched
    title = f"{run.name} ({run.record.label})"
    _print_part(title, grids.describe_sweep(sweep), grids.sweep_grids(sweep))
    if matched:
        title = f"{run.name}: sampling against beam search"
        _print_part(title, grids.describe_matched(matched), grids.matched_grids(matched))


def _print_part(title: str, about: str, tables: Iterable[Grid]) -> None:
    print_line(title, "bold underline")
    print_wrapped(about)
    print_line()
    for grid in tables:
        header = ["\n".join(lines) for lines in grid.header]
        print_table(header, ([entry.text for entry in row] for row in grid.rows), title=grid.title)
        print_line()
