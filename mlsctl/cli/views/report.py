"""Tables and claims on the terminal."""

import textwrap
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len, set_cell_size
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
        print_line("\n".join(f"  {command}" for command in commands))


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
    for index, piece in enumerate(grid.split(stdout.width)):
        if index:
            print_line()
        _print_piece(piece, stdout.width if stdout.is_terminal else _WIDEST_PIPED_TABLE)


def _print_piece(grid: Grid, width: int) -> None:
    """Rich takes seconds over hundreds of tables, so it gets only those that must be folded."""
    depth = max(map(len, grid.header))
    columns = [_column(grid, index, depth) for index in range(len(grid.header))]
    lines = ["  ".join(cells) for cells in zip(*columns, strict=True)]
    if (needed := cell_len(lines[0])) <= width:
        print_line("\n".join(line.rstrip() for line in lines[:depth]), "bold")
        rule = box.SIMPLE_HEAD.substitute(stdout.options).head_row_horizontal * needed
        print_line("\n".join([rule, *(line.rstrip() for line in lines[depth:])]))
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, column in enumerate(columns):
        heading = Text("\n".join(text.rstrip() for text in column[:depth]))
        table.add_column(heading, overflow="fold", no_wrap=index >= grid.left)
    for row in zip(*(column[depth:] for column in columns), strict=True):
        table.add_row(*(Text(text.rstrip()) for text in row))
    print_block(table)


def _column(grid: Grid, index: int, depth: int) -> list[str]:
    """Its heading on `depth` lines and then its cells, all of one width."""
    heading = [""] * (depth - len(grid.header[index])) + list(grid.header[index])
    entries = [*map(Entry, heading), *(row[index] for row in grid.rows)]
    texts = ["".join(each) for each in entries] if index < grid.left else _right_aligned(entries)
    width = max(map(cell_len, texts))
    return [set_cell_size(text, width) for text in texts]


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
    print_line("\n".join(lines), style)
