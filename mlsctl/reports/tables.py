"""A table as rows of plain text: what every output format starts from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rich.cells import cell_len

COMMANDS_HEADING = "To fill what is missing:"
MISSING = "-"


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

    @classmethod
    def of(
        cls,
        header: Sequence[str],
        rows: Iterable[Sequence[str]],
        title: str = "",
        *,
        left: int = 1,
        is_detail: bool = False,
    ) -> "Grid":
        """From text without marks. A heading may have several lines."""
        entries = [list(map(Entry, row)) for row in rows]
        return cls(title, [name.split("\n") for name in header], entries, left, is_detail)

    def widths(self) -> list[int]:
        """Of each column, in characters. Marks hang to the right of the longest text."""
        columns = (
            [*map(Entry, heading), *(row[index] for row in self.rows)]
            for index, heading in enumerate(self.header)
        )
        return [
            sum(max(map(cell_len, texts)) for texts in zip(*column, strict=True))
            for column in columns
        ]

    def split(self, widths: Sequence[int], room: int, gap: int) -> Iterator[list[int]]:
        """The columns of each piece that fits in `room`. All have the columns of words."""
        labels = list(range(self.left))
        piece: list[int] = []
        for unit in self._units():
            if piece and sum(widths[at] + gap for at in (*labels, *piece, *unit)) - gap > room:
                yield [*labels, *piece]
                piece = []
            piece += unit
        yield [*labels, *piece]

    def only(self, columns: Sequence[int]) -> "Grid":
        return replace(
            self,
            header=[self.header[index] for index in columns],
            rows=[[row[index] for index in columns] for row in self.rows],
            published=frozenset(at for at, index in enumerate(columns) if index in self.published),
        )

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
        return [*self.notes, *self.remarks]


def signed(value: float, decimals: int = 2) -> str:
    return f"{value:+.{decimals}f}"


def flat_interval(record: Mapping[str, Any]) -> dict[str, Any]:
    """For CSV: its `interval`, if it has one, as two columns at the end."""
    ends = zip(("interval_low", "interval_high"), record.get("interval") or (), strict=False)
    return {key: value for key, value in record.items() if key != "interval"} | dict(ends)
