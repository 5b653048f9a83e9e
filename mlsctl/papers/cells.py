"""A numbered table's cells: read from an experiment, with the paper's own numbers beside them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Any, NamedTuple

from mlsctl import progress
from mlsctl.analysis.arms import Arm
from mlsctl.analysis.comparison import ALL, ONE_SEED_MARK, Effect, Experiment, Result
from mlsctl.analysis.observations import RunObservation
from mlsctl.metrics import significance
from mlsctl.metrics.base import METRICS, label_of
from mlsctl.metrics.resampling import LEVEL
from mlsctl.papers.commands import can_train, train_commands
from mlsctl.papers.published import PublishedColumn, data_obstacles, load_paper, obstacles
from mlsctl.papers.variants import LS_VS, MLS, Condition, System, changes_in
from mlsctl.reports.claims import LIMIT_MARK, limit_note, looks_note
from mlsctl.reports.corpora import data_notes
from mlsctl.reports.selection import Selection
from mlsctl.reports.tables import MISSING, Entry, Grid, Table, flat_interval, signed
from mlsctl.runs.store import Run

INCOMPLETE_MARK = "‡"
_MOST_COMMANDS = 6
_WHY_UNSCORED = {
    "running": "is still running",
    "interrupted": "was interrupted",
    "failed": "failed",
    "damaged": "has damaged scores",
    "n/a": "has no score with this column's test set and decoding",
}
_CSV_FACTS = {"data", "direction", "split", "alpha", "decoding", "signature", "sample"}
_CSV_FACTS |= {"synthetic", "overlap", "imported", "published", "comparable"}


class ScoreColumn(NamedTuple):
    """With several test sets, it becomes a column for each and one for all."""

    condition: Condition
    alpha: float
    heading: str = ""
    """In place of the dataset's name."""

    def has_score(self, row: System) -> bool:
        return bool(self.condition.arm(row.at(self.alpha)).observations)


@dataclass(frozen=True)
class Layout:
    """A block before its cells are filled."""

    title: str
    rows: Sequence[System]
    columns: Sequence[ScoreColumn]
    metric: str
    alpha: float | None = None

    def without_gaps(self) -> "Layout":
        def has_runs(column: ScoreColumn, row: System) -> bool:
            return row.at(column.alpha) in column.condition.group.by_system

        rows = [row for row in self.rows if any(has_runs(each, row) for each in self.columns)]
        columns = [each for each in self.columns if any(has_runs(each, row) for row in rows)]
        return replace(self, rows=rows, columns=columns)

    def compares(self) -> bool:
        others = [row for row in self.rows if row != LS_VS]
        return any(c.has_score(LS_VS) and any(map(c.has_score, others)) for c in self.columns)


class Cell(NamedTuple):
    entry: Entry
    facts: dict[str, Any]
    """Its JSON."""
    number: dict[str, Any]
    """Its `metric` and `value`, for CSV."""
    effect: Effect | None = None
    decimals: int = 2


class Column(NamedTuple):
    heading: list[str]
    facts: dict[str, Any]
    cells: list[Cell]


class Block(NamedTuple):
    stub: str
    """What heads the row labels."""
    facts: dict[str, Any]
    columns: list[Column]


@dataclass(frozen=True)
class NumberedTable:
    number: int
    title: str
    blocks: list[Block]
    notes: list[str]
    commands: list[str]
    remarks: list[str]
    compared: frozenset[str]
    """The names of the runs that it tests."""

    def table(self) -> Table:
        grids = [grid for block in self.blocks for grid in _grids(block)]
        shown, more = self.commands[:_MOST_COMMANDS], len(self.commands) - _MOST_COMMANDS
        shown += (
            [f"# and {more} more for Table {self.number}, which --json lists"] if more > 0 else []
        )
        return Table(
            f"Table {self.number}. {self.title}",
            grids,
            self.notes,
            shown,
            self._records(),
            remarks=self.remarks,
        )

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"table": self.number, "block": block.facts["title"], "column": column.facts["title"]}
            | {key: value for key, value in column.facts.items() if key in _CSV_FACTS}
            | _record(cell)
            for block in self.blocks
            for column in block.columns
            for cell in column.cells
        ]

    def to_json(self) -> dict[str, Any]:
        def described(column: Column) -> dict[str, Any]:
            return column.facts | {"cells": [cell.facts for cell in column.cells]}

        blocks = [each.facts | {"columns": [*map(described, each.columns)]} for each in self.blocks]
        named = {"table": self.number, "title": self.title}
        return named | {
            "blocks": blocks,
            "notes": [*self.notes, *self.remarks],
            "commands": self.commands,
        }


def _record(cell: Cell) -> dict[str, Any]:
    nested = ("runs", "comparison", "published_value", cell.number["metric"])
    record = {key: value for key, value in cell.facts.items() if key not in nested} | cell.number
    return record | flat_interval(cell.facts.get("comparison") or {})


def _grids(block: Block) -> Iterator[Grid]:
    rows = zip(*(column.cells for column in block.columns), strict=True)
    yield Grid(
        block.facts["title"],
        [[block.stub], *(column.heading for column in block.columns)],
        [[Entry(row[0].facts["label"]), *(cell.entry for cell in row)] for row in rows],
        published=frozenset(at for at, c in enumerate(block.columns, 1) if c.facts["published"]),
    )
    is_alone = sum(not column.facts["published"] for column in block.columns) == 1
    differences = [
        [
            *map(Entry, [column.facts["title"], cell.facts["label"]][is_alone:]),
            Entry(signed(effect.comparison.difference, cell.decimals)),
            Entry(significance.format_interval(effect.comparison.interval, cell.decimals)),
            Entry(
                significance.format_p(effect.comparison.p_value, effect.comparison.level),
                effect.mark,
            ),
        ]
        for column in block.columns
        for cell in column.cells
        if (effect := cell.effect)
    ]
    if differences:
        words = [["Column"], ["Against", LS_VS.label]][is_alone:]
        levels = {
            cell.effect.comparison.level for c in block.columns for cell in c.cells if cell.effect
        }
        interval = "95% interval" if levels == {LEVEL} else "Interval"
        header = [*words, ["Difference"], [interval], ["p"]]
        yield Grid("", header, differences, left=len(words), is_detail=True)


def fill_scores(
    selection: Selection, number: int, title: str, layouts: Sequence[Layout]
) -> NumberedTable:
    table, blocks = _TableBuilder(selection, number), []
    with progress.task(f"Testing Table {number}", total=len(layouts)) as task:
        for layout in layouts:
            blocks.append(table.block(layout))
            task.advance()
    cells = [cell for block in blocks for column in block.columns for cell in column.cells]
    tests = [cell.facts["comparison"] for cell in cells if cell.effect]
    for test, p_holm in zip(tests, significance.holm([t["p_value"] for t in tests]), strict=True):
        test["p_holm"] = p_holm
    corpora = [column.condition.group.corpus for layout in layouts for column in layout.columns]
    notes = [
        *_legend(cells, selection.looks),
        *table.notes,
        *limit_note(table.at_limit),
        *data_notes(corpora),
    ]
    for (metric, signature), titles in table.signatures.items():
        is_only = sum(other == metric for other, _ in table.signatures) == 1
        notes += [
            f"Signature of {metric}{'' if is_only else ' on ' + ', '.join(titles)}: {signature}"
        ]
    if not layouts:
        notes += [
            f"There are no runs for this table. `mlsctl reproduce mls-table{number}` makes them."
        ]
    return table.finish(title, blocks, "Model", notes)


def fill_shares(selection: Selection, number: int, title: str) -> NumberedTable:
    """How each joint vocabulary divides into source, common and target tokens."""
    corpora = [corpus for corpus in selection.corpora if corpus.class_sizes]
    table, columns = _TableBuilder(selection, number), []
    for corpus in corpora:
        sizes, cells = corpus.class_sizes, []
        for name, size in sizes.items():
            share = 100 * size / sum(sizes.values())
            facts = {"label": name.capitalize(), "share": share, "count": size}
            entry = Entry(f"{share:.1f}% ({size:,})")
            cells.append(Cell(entry, facts, {"metric": "share", "value": share}))
        heading = [corpus.title, ", ".join([corpus.direction, *corpus.caveats])]
        about = {"title": corpus.marked_title, "published": False, "direction": corpus.direction}
        columns.append(Column(heading, about | corpus.to_json() | sizes, cells))
        printed = table.printed.find(recipe=corpus.record.recipe, direction=corpus.direction)
        if printed and selection.published:
            columns.append(table.published_beside(printed, columns[-1], data_obstacles(corpus)))
    blocks = [Block("Class", {"title": "", "metric": "share"}, columns)] if columns else []
    note = "Shares and (counts) of the joint dictionary, without special tokens and padding."
    if not corpora:
        note = "There is no dataset with token classes. `mlsctl prepare` makes one."
    return table.finish(title, blocks, "Class", [note, *data_notes(corpora)])


def _legend(cells: Sequence[Cell], looks: Sequence[int]) -> Iterator[str]:
    if any(cell.facts.get("deviation") is not None for cell in cells):
        yield "A cell is the mean ± standard deviation over (n) seeds; a bare number is one seed."
    effects = [cell.effect for cell in cells if cell.effect]
    for is_one_seed in (False, True):
        tests = dict.fromkeys(
            e.comparison.test for e in effects if e.rests_on_one_seed == is_one_seed
        )
        by = " or ".join(significance.TEST_LABELS[test] for test in sorted(tests))
        if len(tests) > 1 and not is_one_seed:
            by = "a t test over seeds, paired where the runs allow it, with the test set's variance"
        if tests and is_one_seed:
            yield (
                f"{ONE_SEED_MARK} p < 0.05 with one seed, by {by}: these two models differ, but "
                "other seeds may not. A star needs two seeds of each."
            )
        elif tests:
            stars = (
                "* p below the look's level, ** also below 0.01"
                if looks
                else "* p < 0.05, ** p < 0.01"
            )
            yield f"{stars}: differs from {LS_VS.label}, by {by}."
            yield from looks_note(looks)
    if any(INCOMPLETE_MARK in cell.entry.marks for cell in cells):
        yield f"{INCOMPLETE_MARK} Some of its seeds have no score."


@dataclass
class _TableBuilder:
    """Gathers what goes under a table while its cells are made."""

    selection: Selection
    number: int
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    at_limit: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    tested: set[str] = field(default_factory=set)
    signatures: dict[tuple[str, str], dict[str, None]] = field(default_factory=dict)
    placed: list[PublishedColumn] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.printed = load_paper().table(self.number)

    def block(self, layout: Layout) -> Block:
        groups = list(dict.fromkeys(column.condition.group for column in layout.columns))
        facts = {
            "title": layout.title,
            **({} if layout.alpha is None else {"alpha": layout.alpha}),
            "metric": layout.metric,
            "preset": None if groups[0].is_imported else groups[0].preset,
            "settings": changes_in(groups),
        }
        columns = [each for column in layout.columns for each in self._columns(layout, column)]
        return Block("Model", facts, columns)

    def published_beside(
        self, printed: PublishedColumn, ours: Column, reasons: Sequence[str]
    ) -> Column:
        """`reasons` say why ours cannot be compared with it."""
        self.placed.append(printed)
        if reasons:
            title = ours.facts["title"]
            self.notes.append(f"{title} is not comparable with the paper: {'; '.join(reasons)}.")
        heading = ["published", "not comparable" if reasons else "comparable"]
        return _published(printed, [c.facts["label"] for c in ours.cells], heading, not reasons)

    def finish(self, title: str, blocks: list[Block], stub: str, notes: list[str]) -> NumberedTable:
        """Published columns that stand beside none of ours get blocks of their own."""
        citation, apart = load_paper().citation, defaultdict(list)
        if self.selection.published:
            source = f"Published columns are from {citation}; they were not measured here."
            notes = [*notes, source, *self.notes, *self.printed.notes]
            for each in self.printed.columns:
                if each not in self.placed:
                    heading = [each.title, each.direction, "published"]
                    column = _published(each, each.values, heading, is_comparable=False)
                    apart[each.metric, each.split, tuple(each.values)].append(column)
        for (metric, split, _), columns in apart.items():
            score = f"; {METRICS[metric].label} on {split}" if metric in METRICS else ""
            facts = {"title": f"Published by {citation}{score}", "metric": metric}
            blocks = [*blocks, Block(stub, facts, columns)]
        notes, commands = list(dict.fromkeys(notes)), list(dict.fromkeys(self.commands))
        return NumberedTable(
            self.number, title, blocks, notes, commands, self.remarks, frozenset(self.tested)
        )

    def _columns(self, layout: Layout, column: ScoreColumn) -> Iterator[Column]:
        (condition, alpha, name), metric = column, layout.metric
        group, corpus = condition.group, condition.group.corpus
        rows = [row.at(alpha) for row in layout.rows]
        experiment = condition.experiment([LS_VS.at(alpha), *rows], metric)
        for split in experiment.columns:
            splits = condition.splits if split == ALL else [split]
            which = [split] if len(condition.splits) > 1 else []
            title = ", ".join([name or condition.title(splits), *which])
            detail = ", ".join([condition.direction, *corpus.caveats])
            heading = [name] if name else [corpus.title, detail, *condition.qualifiers(splits)]
            where = {"recipe": corpus.record.recipe, "direction": condition.direction}
            where |= {"split": split}
            gain = self.printed.effect(MLS.label, LS_VS.label, metric, alpha=alpha, **where)
            results = [experiment.result(condition.arm(row), metric, split) for row in rows]
            cells = [self._cell(condition, experiment, row, split, title, gain) for row in rows]
            facts = {"title": title, "published": False, "alpha": alpha}
            facts |= _provenance(condition, metric, split, splits, results)
            if facts["signature"] and not condition.part and split != ALL:
                key = metric, str(facts["signature"])
                self.signatures.setdefault(key, {})[condition.title()] = None
            yield (ours := Column([*heading, *which], facts, cells))
            printed = self.printed.find(metric=metric, alpha=alpha, **where)
            if printed and self.selection.published:
                yield self.published_beside(printed, ours, obstacles(condition))
        used = {run.settings.seed for row in rows for run in group.by_system.get(row, ())}
        for row in rows:
            # An empty row gets every seed that its column has; another, its own unfinished ones.
            own = {run.settings.seed for run in group.by_system.get(row, ())}
            seeds = own if condition.arm(row).observations else used or {group.settings.seed}
            self.commands += train_commands(condition, row, sorted(seeds))

    def _cell(
        self,
        condition: Condition,
        experiment: Experiment,
        row: System,
        split: str,
        title: str,
        gain: float | None,
    ) -> Cell:
        arm, [metric] = condition.arm(row), experiment.metrics
        result, effect = (
            experiment.result(arm, metric, split),
            experiment.effect(arm, metric, split),
        )
        values = self._values(arm, result, metric, split)
        mean = fmean(values.values()) if values else None
        deviation = stdev(values.values()) if len(values) > 1 else None
        unscored = self._unscored(condition, row, values, split)
        status = "finished" if values else next((why for _, why in unscored), "not run")
        if status == "not run" and not can_train(condition.group, row):
            status = "n/a"
            self.notes.append(f"{row.label} cannot be trained where it reads n/a.")
        if obstacle := experiment.obstacle(arm, metric, split):
            self.notes.append(f"{row.label} is not tested on {title}. {obstacle}")
        if result.reached_limit and not condition.part and split != ALL:
            self.at_limit.append(
                f"{result.reached_limit:,} of {arm.name} on {condition.test_set(split)}"
            )
        names = {each.seed: each.name for seeds in arm.observations.values() for each in seeds}
        names |= {each.seed: each.name for each in arm.on(split)}
        runs: list[Any] = [(names[seed], seed, "finished", value) for seed, value in values.items()]
        runs += [(run.name, run.settings.seed, why, None) for run, why in unscored]
        facts = {
            "label": row.label,
            "status": status,
            "seeds": len(values),
            "deviation": deviation,
            "reached_limit": result.reached_limit if result.scores else None,
            metric: mean,
            "runs": [dict(zip(("name", "seed", "status", metric), r, strict=True)) for r in runs],
            "comparison": None,
        }
        if effect:
            sides = (arm, experiment.baseline_arm)
            self.tested |= {each.name for side in sides for each in side.on(split)}
            named = {"arm": row.label, "baseline": LS_VS.label}
            test = effect.to_json() | named | {"test_set": condition.test_set(split)}
            if gain and row.label == MLS.label:
                subject = f"{arm.name} on {condition.title()}, in {label_of(metric)}"
                test |= self._power(effect, gain, subject * (split == experiment.columns[-1]))
            facts["comparison"] = test
        entry = Entry(MISSING if status == "not run" else status)
        decimals = experiment.decimals(metric)
        if values:
            spread = "" if deviation is None else f" ± {deviation:.{decimals}f} ({len(values)})"
            marks = INCOMPLETE_MARK * bool(unscored) + LIMIT_MARK * bool(result.reached_limit)
            entry = Entry(f"{mean:.{decimals}f}{spread}", (effect.mark if effect else "") + marks)
        return Cell(entry, facts, {"metric": metric, "value": mean}, effect, decimals)

    def _values(self, arm: Arm, result: Result, metric: str, split: str) -> dict[int, float]:
        """The score of each seed that counts."""
        values = {seed: score.value for seed, score in result.scores.items()}
        if not values:  # Without its statistics, a score is still stored.
            stored = (
                each for each in arm.on(split) if isinstance(each, RunObservation) and not each.part
            )
            values = {
                e.seed: e.evaluation.values[metric] for e in stored if metric in e.evaluation.values
            }
        if len({score.signature for score in result.scores.values()}) > 1:
            self.notes.append(f"The seeds of {arm.name} have different signatures of {metric}.")
            values = {}
        for each in arm.repeats:
            if (
                isinstance(each, RunObservation)
                and (each.test_set, each.part) == (split, None)
                and each.evaluation.values.get(metric) != values.get(each.seed)
            ):
                self.notes.append(
                    f"{each.name} is left out: an older run has the same settings and seed. "
                    "`--where name=NAME` chooses between them."
                )
        return values

    def _unscored(
        self, condition: Condition, row: System, scored: Iterable[int], split: str
    ) -> list[tuple[Run, str]]:
        """A run of each seed that has no score here, with the word that says why."""
        found: dict[int, tuple[Run, str]] = {}
        for run in condition.group.by_system.get(row, ()):
            if (seed := run.settings.seed) not in (*scored, *found):
                seen = self.selection.observe(run, condition.splits[0] if split == ALL else split)
                is_here = any(e.name == run.name and not e.metrics for e in condition.observations)
                why = seen if isinstance(seen, str) else "damaged" if is_here else "n/a"
                found[seed] = run, why
                reason = f": {run.outcome.error}" if why == "failed" and run.outcome.error else "."
                self.notes.append(f"{run.name} {_WHY_UNSCORED.get(why, 'is unfinished')}{reason}")
        return [found[seed] for seed in sorted(found)]

    def _power(self, effect: Effect, gain: float, title: str) -> dict[str, Any]:
        """What it would take to detect the paper's gain. With a `title`, a remark says so too."""
        comparison, deviation = effect.comparison, effect.comparison.seed_deviation
        size = significance.sample_size(comparison, margin=abs(gain))
        if title and size and not effect.rests_on_one_seed:
            self.remarks.append(f"{title}: the paper's effect is {signed(gain)}. {size.text}")
        here = deviation and significance.seeds_needed(gain, deviation, paired=comparison.paired)
        return {
            "paper_effect": gain,
            "seeds_needed": comparison.seeds_needed(gain),
            "seeds_needed_on_this_test_set": here or None,
        }


def _provenance(
    condition: Condition, metric: str, split: str, splits: Sequence[str], results: Sequence[Result]
) -> dict[str, Any]:
    shown = {each for result in results for each in result.observations}
    scored = [each for each in condition.observations if each in shown]
    scored = scored or [each for each in condition.observations if each.test_set in splits]
    labels = {each.evaluation.record["decoding_label"] for each in scored}
    # A length limit that no output reached is named only if all the runs have it.
    decodings = labels if len(labels) == 1 else {each.labels["decoding"] for each in scored}
    signatures = [score.signature for result in results for score in result.scores.values()]
    stored = (each.evaluation.record["scores"].get(metric) for each in scored)
    signatures = signatures or [score["signature"] for score in stored if score]
    overlaps = [count for count in map(condition.group.overlap, splits) if count is not None]
    return condition.group.corpus.to_json() | {
        "direction": condition.direction,
        "split": split,
        "test_set_sha256": scored[0].test_sha256 if scored and split != ALL else None,
        "decoding": next(iter(decodings), None),
        "signature": " and ".join(dict.fromkeys(signatures)) or None,
        "overlap": sum(overlaps) if overlaps else None,
        "imported": condition.group.is_imported,
    }


def _published(
    printed: PublishedColumn, labels: Iterable[str], heading: list[str], is_comparable: bool
) -> Column:
    cells = []
    for label in labels:
        value, stars = printed.values.get(label), printed.stars.get(label, "")
        text = (
            ""
            if value is None
            else f"{value:.0f}%"
            if printed.metric == "share"
            else f"{value:.2f}"
        )
        # Under a key of its own, so that no script takes it for a result.
        facts = {"label": label, "published_value": value, "stars": stars}
        cells.append(Cell(Entry(text, stars), facts, {"metric": printed.metric, "value": value}))
    scored = {"split": printed.split, "alpha": printed.alpha} if printed.metric in METRICS else {}
    about = {"title": f"{printed.title} {printed.direction} (published)", "published": True}
    about |= {"data": printed.recipe, "direction": printed.direction, "comparable": is_comparable}
    return Column(heading, about | scored, cells)
