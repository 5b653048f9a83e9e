"""Filling the layout of a table of scores: cells, tests against LS+VS, and commands."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlsctl import progress
from mlsctl.metrics.base import METRICS
from mlsctl.metrics.significance import holm
from mlsctl.papers.tables import notes, power
from mlsctl.papers.tables.cells import BaselineTest, Cell, ScoreCell
from mlsctl.papers.tables.paper_columns import PaperColumns, obstacles_to_comparing
from mlsctl.papers.tables.table import Block, Table, TableColumn
from mlsctl.reports.columns import Column, Seeds, columns_of, name_decoding_once
from mlsctl.reports.commands import can_train, train_commands
from mlsctl.reports.comparisons import compare_scored
from mlsctl.reports.groups import Group, changes_in, describe_setup, side_by_side
from mlsctl.reports.published import PublishedColumn, load_paper
from mlsctl.reports.selection import Selection
from mlsctl.reports.systems import BASELINE, DEFAULT_ALPHA, MLS, System
from mlsctl.reports.tables import Entry


@dataclass(frozen=True)
class Lane:
    """A column of scores at one α, under the heading that its table gives it."""

    column: Column
    alpha: float
    heading: list[str]
    title: str

    @classmethod
    def of_dataset(cls, column: Column, alpha: float) -> "Lane":
        corpus = column.group.corpus
        detail = ", ".join([column.direction, *corpus.caveats])
        heading = [corpus.title, detail, *column.remarks]
        return cls(column, alpha, heading, column.title)


@dataclass(frozen=True)
class Layout:
    """A block before its cells are filled. Its lanes share a metric and a split."""

    title: str
    rows: Sequence[System]
    lanes: Sequence[Lane]
    facts: dict[str, Any] = field(default_factory=dict)


def dataset_layouts(
    groups: Iterable[Group],
    rows: Sequence[System],
    split: str,
    metric: str,
    *,
    prefix: str = "",
    parts: bool = False,
) -> Iterator[Layout]:
    """A block for each setup and α, with a column for each dataset that has runs there."""
    relevant = [group for group in groups if group.has_runs_of(rows) or not group.results]
    for setup in side_by_side(relevant):
        alphas = sorted({alpha for group in setup for alpha in group.alphas(rows)})
        for alpha in alphas or [DEFAULT_ALPHA]:
            present = [group for group in setup if alpha in (group.alphas(rows) or [alpha])]
            found = [columns_of(group, split, metric, parts=parts) for group in present]
            decoding, columns = name_decoding_once([column for each in found for column in each])
            lanes = [Lane.of_dataset(column, alpha) for column in columns]
            score = describe_score(metric, split, decoding)
            title = f"α={alpha:g}; {describe_setup(present)}; {score}"
            yield Layout(prefix + title, rows, lanes, {"alpha": alpha})


def describe_score(metric: str, split: str, decoding: str = "") -> str:
    return f"{METRICS[metric].label} on {split}" + (f", decoded by {decoding}" if decoding else "")


def score_table(
    selection: Selection,
    number: int,
    title: str,
    layouts: Iterable[Layout],
    *,
    has_results: bool,
    remarks: Iterable[str] = (),
) -> Table:
    filler, layouts, blocks = _Filler(selection, number), list(layouts), []
    with progress.task(f"Testing Table {number}", total=len(layouts)) as task:
        for layout in layouts:
            blocks.append(filler.block(layout))
            task.advance()
    _adjust_by_holm([cell.test for _, cell in filler.filled if cell.test])
    lines = [*(notes.score_notes(filler.filled) if layouts else [notes.no_runs(number)]), *remarks]
    if selection.published:
        blocks += filler.paper.remaining_blocks("Model")
        lines += filler.paper.notes()
    commands = list(dict.fromkeys(filler.commands))
    grid = power.power_grid(filler.power_rows) if filler.power_rows else None
    return Table(number, title, blocks, lines, commands, has_results, grid)


def _adjust_by_holm(tests: Sequence[BaselineTest]) -> None:
    for test, p_holm in zip(tests, holm([test.comparison.p_value for test in tests]), strict=True):
        test.p_holm = p_holm


class _Filler:
    def __init__(self, selection: Selection, number: int) -> None:
        self._selection = selection
        self._printed = load_paper().table(number)
        self.paper = PaperColumns(number)
        self.filled: list[tuple[Column, ScoreCell]] = []
        self.commands: list[str] = []
        self.power_rows: list[list[Entry]] = []

    def block(self, layout: Layout) -> Block:
        groups = list(dict.fromkeys(lane.column.group for lane in layout.lanes))
        facts = layout.facts | {
            "metric": layout.lanes[0].column.metric,
            "preset": None if groups[0].is_imported else groups[0].preset,
            "settings": changes_in(groups),
        }
        columns = [column for lane in layout.lanes for column in self._columns(lane, layout.rows)]
        return Block(layout.title, "Model", facts, columns)

    def _columns(self, lane: Lane, rows: Sequence[System]) -> Iterator[TableColumn]:
        column = lane.column
        runs = {row.at(lane.alpha): column.seeds(row.at(lane.alpha)) for row in rows}
        printed = self.paper.find(
            column.group.corpus.record.recipe,
            column.direction,
            metric=column.metric,
            split=column.split,
            alpha=lane.alpha,
        )
        cells: list[Cell] = [self._cell(lane, system, runs, printed) for system in runs]
        self._add_commands(column, runs)
        yield TableColumn(lane.heading, lane.title, column.to_json() | {"alpha": lane.alpha}, cells)
        if printed and self._selection.published:
            labels = [row.label for row in rows]
            yield self.paper.beside(printed, labels, column.title, obstacles_to_comparing(column))

    def _cell(
        self, lane: Lane, system: System, runs: dict[System, Seeds], printed: PublishedColumn | None
    ) -> ScoreCell:
        column, baseline, seeds = lane.column, BASELINE.at(lane.alpha), runs[system]
        rivals = [] if system == baseline else runs[baseline].scored
        found = compare_scored(column, rivals, seeds.scored)
        test = BaselineTest(found, baseline.label, column.test_set) if found else None
        if test and system.label == MLS.label and (effect := self._paper_effect(column, printed)):
            test.power = power.Power.of(test.comparison, effect)
            if test.comparison.counts_seed_noise:
                self.power_rows.append(test.power.row(self._subject(lane)))
        is_possible = bool(seeds.results) or can_train(column.group, system)
        cell = ScoreCell(system.label, column.metric, seeds, test, is_possible)
        self.filled.append((column, cell))
        return cell

    def _subject(self, lane: Lane) -> str:
        column = lane.column
        metric = "" if column.metric in (self._selection.metric, "ece") else column.metric
        words = [column.title, self._selection.setup_of(column.group), f"α={lane.alpha:g}", metric]
        return "; ".join(filter(None, words))

    def _paper_effect(self, column: Column, printed: PublishedColumn | None) -> float | None:
        """MLS's gain on this dataset, or on one that the paper lacks, its mean in this table."""
        if printed and MLS.label in printed.values:
            return round(printed.values[MLS.label] - printed.values[BASELINE.label], 2)
        return self._printed.effect(MLS.label, BASELINE.label, column.metric)

    def _add_commands(self, column: Column, runs: dict[System, Seeds]) -> None:
        """An empty row gets every seed that its column has; another, its own unfinished ones."""
        used = {result.seed for seeds in runs.values() for result in seeds.results}
        every = sorted(used or {column.group.settings.seed})
        for system, seeds in runs.items():
            wanted = [result.seed for result, _ in seeds.unscored] if seeds.scored else every
            self.commands += train_commands(column, system, wanted, self._selection.done)
