"""The paper's numbers, always in columns of their own, and whether ours compare with them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mlsctl.data.recipe import load_recipe
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.metrics.base import METRICS
from mlsctl.papers.tables.cells import Cell, PublishedCell
from mlsctl.papers.tables.table import Block, TableColumn
from mlsctl.reports.columns import Column
from mlsctl.reports.corpora import Corpus
from mlsctl.reports.groups import Group, departures
from mlsctl.reports.published import PublishedColumn, load_paper
from mlsctl.training.settings import configure

_MOST_NAMED = 4


class PaperColumns:
    """The published columns of one table. Those not set beside one of ours are shown apart."""

    def __init__(self, number: int) -> None:
        self._paper = load_paper()
        self._table = self._paper.table(number)
        self._placed: list[PublishedColumn] = []
        self._warnings: list[str] = []

    def find(self, recipe: str | None, direction: str, **alike: Any) -> PublishedColumn | None:
        wanted = {"recipe": recipe, "direction": direction, **alike}
        for column in self._table.columns:
            if all(getattr(column, key) == value for key, value in wanted.items()):
                return column
        return None

    def beside(
        self, printed: PublishedColumn, labels: Sequence[str], ours: str, obstacles: Sequence[str]
    ) -> TableColumn:
        """`obstacles` are the reasons why the column called `ours` cannot be compared with it."""
        self._placed.append(printed)
        if obstacles:
            self._warnings.append(
                f"{ours} is not comparable with the paper: {'; '.join(obstacles)}."
            )
        heading = ["published", "not comparable" if obstacles else "comparable"]
        return _column(printed, labels, heading, is_comparable=not obstacles)

    def remaining_blocks(self, stub: str) -> list[Block]:
        alike = defaultdict(list)
        for printed in self._table.columns:
            if printed not in self._placed:
                alike[printed.metric, printed.split, tuple(printed.values)].append(printed)
        blocks = []
        for (metric, split, labels), columns in alike.items():
            score = f"; {METRICS[metric].label} on {split}" if metric in METRICS else ""
            shown = [
                _column(
                    each, labels, [each.title, each.direction, "published"], is_comparable=False
                )
                for each in columns
            ]
            title = f"Published by {self._paper.citation}{score}"
            blocks.append(Block(title, stub, {"metric": metric}, shown))
        return blocks

    def notes(self) -> list[str]:
        source = f"Published columns are from {self._paper.citation}; they were not measured here."
        return [source, *dict.fromkeys(self._warnings), *self._table.notes]


def with_the_papers_data(
    number: int, chosen: Sequence[Group], groups: Sequence[Group]
) -> list[Group]:
    """Those `chosen` and those on the datasets of the paper's table. All, if none is chosen."""
    recipes = {column.recipe for column in load_paper().table(number).columns}
    return [
        group
        for group in groups
        if not chosen or group in chosen or group.corpus.record.recipe in recipes
    ]


def obstacles_in_data(corpus: Corpus) -> list[str]:
    obstacles = ["the data is a sample"] if corpus.record.is_sample else []
    if changed := corpus.record.changed_settings:
        obstacles.append(f"it was prepared with other {_some(changed)}")
    return obstacles


def obstacles_to_comparing(column: Column) -> list[str]:
    """Nothing, if the data, the settings and the decoding are the paper's."""
    group, preset = column.group, load_paper().preset or column.group.preset
    obstacles = obstacles_in_data(group.corpus)
    if group.is_imported:
        obstacles.append("the runs were imported")
    adjustments = load_recipe(str(group.corpus.record.recipe)).train_settings(preset)
    papers = configure(preset, adjustments).settings.model_dump()
    if changed := [key for key in departures(group.shared_settings, papers) if key != "engine"]:
        obstacles.append(f"it was trained with other {_some(changed)}")
    if column.conditions and column.conditions.decoding != DecodingSettings().label:
        obstacles.append(f"it was decoded with {column.conditions.decoding}")
    return obstacles


def _column(
    printed: PublishedColumn, labels: Sequence[str], heading: list[str], *, is_comparable: bool
) -> TableColumn:
    cells: list[Cell] = [
        PublishedCell(
            label, printed.metric, printed.values.get(label), printed.stars.get(label, "")
        )
        for label in labels
    ]
    scored = {"split": printed.split, "alpha": printed.alpha} if printed.metric in METRICS else {}
    facts = {"data": printed.recipe, "direction": printed.direction, **scored}
    facts |= {"published": True, "comparable": is_comparable}
    return TableColumn(heading, f"{printed.title} {printed.direction} (published)", facts, cells)


def _some(keys: Sequence[str]) -> str:
    more = len(keys) - _MOST_NAMED
    return ", ".join(keys[:_MOST_NAMED]) + (f" and {more} more settings" if more > 0 else "")
