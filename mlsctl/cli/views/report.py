"""Tables and claims on the terminal."""

import textwrap
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from mlsctl.cli.output import print_block, print_line, stdout
from mlsctl.reports.sheets import Entry, Grid, Reportable

_WIDEST_TEXT = 100
_WIDEST_PIPED_TABLE = 200


def print_report(parts: Sequence[Reportable]) -> None:
    """Each note is printed once, and all the commands together at the end."""
    sheets = [part.sheet() for part in parts]
    said: set[str] = set()
    for index, sheet in enumerate(sheets):
        if index:
            print_line()
        _print_wrapped(sheet.title, "bold underline")
        for grid in sheet.grids:
            _print_grid(grid)
        if notes := [note for note in sheet.all_notes if note not in said]:
            print_line()
        for note in notes:
            _print_wrapped(note, "dim")
        said.update(notes)
    if commands := dict.fromkeys(command for sheet in sheets for command in sheet.commands):
        print_line()
        print_line("To fill what is missing:", "bold")
        for command in commands:
            print_line(f"  {command}")


def report_text(parts: Sequence[Reportable]) -> str:
    """What `print_report` prints, without its styles."""
    with stdout.capture() as captured:
        print_report(parts)
    return Text.from_ansi(captured.get()).plain.rstrip("\n") + "\n"


def _print_grid(grid: Grid) -> None:
    print_line()
    if grid.title:
        _print_wrapped(grid.title, "bold")
    if not grid.rows:
        return
    width = stdout.width if stdout.is_terminal else _WIDEST_PIPED_TABLE
    for index, piece in enumerate(grid.split(width)):
        if index:
            print_line()
        print_block(_as_table(piece))


def _as_table(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    columns = []
    for index, heading in enumerate(grid.header):
        lines = [*map(Entry, heading), *(row[index] for row in grid.rows)]
        is_text = index < grid.left
        texts = ["".join(line) for line in lines] if is_text else _right_aligned(lines)
        table.add_column(
            Text("\n".join(texts[: len(heading)])), overflow="fold", no_wrap=not is_text
        )
        columns.append(texts[len(heading) :])
    for row in zip(*columns, strict=True):
        table.add_row(*map(Text, row))
    return table


def _right_aligned(entries: Sequence[Entry]) -> list[str]:
    """Marks hang to the right, so that the digits line up."""
    width = max(cell_len(entry.text) for entry in entries)
    return [" " * (width - cell_len(text)) + text + marks for text, marks in entries]


def _print_wrapped(text: str, style: str) -> None:
    """A long word, such as a signature, stays whole so that it can be copied."""
    width = min(stdout.width, _WIDEST_TEXT)
    lines = textwrap.wrap(
        text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    for line in lines:
        print_line(line, style)
