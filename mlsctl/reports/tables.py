"""A table as rows of plain text: what every output format starts from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rich.cells import cell_len

COMMANDS_HEADING = "To fill what is missing:"


class Entry(NamedTuple):
    text: str
    marks: str = ""
    """Stars and footnote signs, raised where the format allows."""


@dataclass(frozen=True)
class Grid:
    """One header and its rows."""

    title: str
    header: Sequence[Sequence[str]]
    """The lines of each column's heading."""
    rows: Sequence[Sequence[Entry]]
    left: int = 1
    """How many columns hold words. The others hold numbers."""
    is_detail: bool = False
    """It backs up the grid before it, and a paper would leave it out."""
    published: frozenset[int] = frozenset()
    """The columns that hold published numbers."""
    note: str = ""
    """What explains a detail, and is left out with it."""

    def split(self, width: int, gap: int) -> Iterator["Grid"]:
        """Pieces of at most about `width` characters, each with the row labels."""
        if self.is_detail or self.left > 1:
            yield self
            return
        labels = list(range(self.left))
        piece: list[int] = []
        for unit in self._units():
            needed = sum(self._width(index) + gap for index in (*labels, *piece, *unit)) - gap
            if piece and needed > width:
                yield self._only([*labels, *piece])
                piece = []
            piece += unit
        yield self._only([*labels, *piece])

    def _units(self) -> list[list[int]]:
        """A published column, or a p-value, stays with the one that it stands beside."""
        units: list[list[int]] = []
        for index in range(self.left, len(self.header)):
            is_published = index in self.published and index - 1 not in self.published
            if units and (is_published or list(self.header[index]) == ["p"]):
                units[-1].append(index)
            else:
                units.append([index])
        return units

    def _width(self, index: int) -> int:
        """Marks hang to the right of the longest text."""
        entries = [*map(Entry, self.header[index]), *(row[index] for row in self.rows)]
        return sum(max(map(cell_len, texts)) for texts in zip(*entries, strict=True))

    def _only(self, indices: Sequence[int]) -> "Grid":
        return replace(
            self,
            header=[self.header[index] for index in indices],
            rows=[[row[index] for index in indices] for row in self.rows],
            published=frozenset(at for at, index in enumerate(indices) if index in self.published),
        )


class Span(NamedTuple):
    text: str
    is_marked: bool = False


@dataclass(frozen=True)
class Quotation:
    """Sentences shown under a table, each on a line with its label."""

    section: str
    """What it has in common with its neighbours."""
    title: str
    lines: Sequence[tuple[str, Sequence[Span]]]


@dataclass(frozen=True)
class Table:
    title: str
    grids: Sequence[Grid]
    notes: Sequence[str] = ()
    commands: Sequence[str] = ()
    """They fill what is missing."""
    records: Sequence[Mapping[str, Any]] = ()
    """One flat record for each number, unrounded: the lines of its CSV."""
    caption: str = ""
    """The user's own, in place of the title."""
    quotations: Sequence[Quotation] = ()
    remarks: Sequence[str] = ()
    """Notes for the experimenter, which a paper would leave out."""

    @property
    def heading(self) -> str:
        return self.caption or self.title

    @property
    def all_notes(self) -> list[str]:
        return [*(grid.note for grid in self.grids if grid.note), *self.notes, *self.remarks]


def signed(value: float, decimals: int = 2) -> str:
    return f"{value:+.{decimals}f}"
