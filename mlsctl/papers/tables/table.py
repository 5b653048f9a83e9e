"""A table: blocks of columns of cells, with its notes and the commands that fill its gaps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mlsctl.papers.tables.cells import Cell, ScoreCell
from mlsctl.reports.tables import Entry, Grid, interval_text, p_text, signed
from mlsctl.reports.tables import Table as TextTable

_HOLM = "Holm's p allows for all the comparisons in this table. Stars follow the unadjusted p."
_FLAT_FACTS = {"data", "direction", "split", "alpha", "decoding", "signature"} | {
    "sample",
    "synthetic",
    "overlap",
    "imported",
    "published",
    "comparable",
}


@dataclass(frozen=True)
class TableColumn:
    heading: list[str]
    """Its lines."""
    title: str
    """The heading on one line."""
    facts: dict[str, Any]
    cells: list[Cell]

    @property
    def is_published(self) -> bool:
        return bool(self.facts.get("published"))

    def to_json(self) -> dict[str, Any]:
        cells = [cell.to_json() for cell in self.cells]
        return {"title": self.title, "published": False, **self.facts, "cells": cells}


@dataclass(frozen=True)
class Block:
    title: str
    stub: str
    """What heads the row labels."""
    facts: dict[str, Any]
    columns: list[TableColumn]

    def grids(self, *, with_holm: bool) -> Iterator[Grid]:
        rows = zip(*(column.cells for column in self.columns), strict=True)
        yield Grid(
            title=self.title,
            header=[[self.stub], *(column.heading for column in self.columns)],
            rows=[[Entry(cells[0].label), *(cell.entry() for cell in cells)] for cells in rows],
            published=frozenset(
                index for index, column in enumerate(self.columns, 1) if column.is_published
            ),
        )
        if differences := list(self._differences(with_holm)):
            words = [["Column"], ["Against", "LS+VS"]][len(self._measured) == 1 :]
            numbers = ["Difference", "95% interval", "p", *(["Holm's p"] if with_holm else [])]
            header = [*words, *([name] for name in numbers)]
            yield Grid("", header, differences, left=len(words), is_detail=True)

    def to_json(self) -> dict[str, Any]:
        columns = [column.to_json() for column in self.columns]
        return {"title": self.title, **self.facts, "columns": columns}

    @property
    def _measured(self) -> list[TableColumn]:
        return [column for column in self.columns if not column.is_published]

    def _differences(self, with_holm: bool) -> Iterator[list[Entry]]:
        for column in self._measured:
            for cell in column.cells:
                if isinstance(cell, ScoreCell) and (test := cell.test):
                    found = test.comparison
                    texts = [
                        *([column.title] if len(self._measured) > 1 else []),
                        cell.label,
                        signed(found.difference),
                        interval_text(found.interval),
                        p_text(found.p_value),
                        *([p_text(test.p_holm)] if with_holm else []),
                    ]
                    yield [Entry(text) for text in texts]


@dataclass(frozen=True)
class Table:
    number: int
    title: str
    blocks: list[Block]
    notes: list[str]
    commands: list[str]
    has_results: bool
    """Whether it says something that a report of everything should include."""
    power: Grid | None = None

    def sheet(self, *, with_holm: bool = False) -> TextTable:
        grids = [grid for block in self.blocks for grid in block.grids(with_holm=with_holm)]
        grids += [self.power] if self.power else []
        is_adjusted = with_holm and any(grid.is_detail for grid in grids)
        notes = [*self.notes, *([_HOLM] if is_adjusted else [])]
        return TextTable(f"Table {self.number}. {self.title}", grids, notes, self.commands)

    def records(self) -> list[dict[str, Any]]:
        return [
            {"table": self.number, "block": block.title, "column": column.title}
            | {"published": False}
            | {key: value for key, value in column.facts.items() if key in _FLAT_FACTS}
            | cell.record()
            for block in self.blocks
            for column in block.columns
            for cell in column.cells
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "table": self.number,
            "title": self.title,
            "blocks": [block.to_json() for block in self.blocks],
            "notes": self.notes,
            "commands": self.commands,
        }
