"""Results go to standard output, everything else to standard error. Text is never markup."""

import json
import os
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from mlsctl.errors import MlsctlError
from mlsctl.files import writing_to
from mlsctl.reports import tables

STANDARD_OUTPUT = "standard output"

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)

_PIPED_WIDTH = 1000
_COLUMN_GAP = 2


@contextmanager
def checking_output() -> Iterator[None]:
    """Python would flush only as it exits, where an error gets no message of ours."""
    try:
        yield
    finally:
        if sys.stdout is not None:
            _flush()


def _flush() -> None:
    try:
        with writing_to(STANDARD_OUTPUT):
            sys.stdout.flush()
    except OSError as error:
        # The text stays in the buffer, and would fail once more at the exit.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # The reader has had enough, as `head` does.
            raise


def print_json(result: object) -> None:
    with writing_to(STANDARD_OUTPUT):
        print(json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False))


def print_line(text: str = "", style: str = "") -> None:
    """One line of a result, left unbroken so that a command in it can be copied."""
    _print(Text(text, style=style))


def print_wrapped(text: str) -> None:
    """A paragraph, broken between words to fit the terminal or 80 columns."""
    print_line(textwrap.fill(text, stdout.width, break_long_words=False, break_on_hyphens=False))


def print_block(block: RenderableType) -> None:
    """A table or the like. In a pipe it takes the width that it needs."""
    for line in _rendered(block):
        _print(line)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, title: str = "", left: int = 1
) -> None:
    """A table whose first `left` columns hold words, and the others numbers.

    In a terminal, a name too long for the first column gets a line of its own, above its row.
    """
    rows = list(rows)
    apart = _names_apart(header, rows)
    shown = [["" if index in apart else name, *cells] for index, (name, *cells) in enumerate(rows)]
    if title:
        print_block(Text(title, style="bold"))
    lines = _unwrapped(header, shown, left) or _rendered(_wrapping(header, shown, left))
    for index, line in enumerate(lines, len(rows) - len(lines)):
        if index in apart:
            print_line(rows[index][0])
        _print(line)


def print_tables(results: Sequence[tables.Table]) -> None:
    """Tables of results, with their notes and commands."""
    from mlsctl.reports.formats import text_lines

    for line in text_lines(results, stdout.width, "-" if stdout.options.ascii_only else "─"):
        print_line(*line)


def print_fields(fields: Iterable[tuple[str, str]], *, title: str = "") -> None:
    """Names and their values, one pair a line."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in fields:
        grid.add_row(Text(name), Text(value))
    if title:
        print_line(title, "bold")
    print_block(grid)


def print_note(text: str) -> None:
    stderr.print(Text(text), soft_wrap=True)


def print_warning(text: str) -> None:
    stderr.print(Text.assemble(("Warning: ", "bold yellow"), text), soft_wrap=True)


def print_error(error: MlsctlError) -> None:
    stderr.print(Text.assemble(("Error: ", "bold red"), error.cause), soft_wrap=True)
    if error.remedy:
        print_note(error.remedy)


def output_file(path: Path) -> Path:
    """Writing aside and renaming would replace a device or a pipe, and cannot replace a folder."""
    if path.exists() and not path.is_file():
        raise MlsctlError(f"{path} is not an ordinary file.", "Name a file to write.")
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _print(line: Text) -> None:
    with writing_to(STANDARD_OUTPUT):
        stdout.print(line, soft_wrap=True)


def _unwrapped(header: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> list[Text]:
    """The lines of a table whose rows fit, or none. rich takes a second for a thousand rows."""
    if any(len(row) != len(header) or not "".join(row).isprintable() for row in (header, *rows)):
        return []
    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
    width = sum(widths) + _COLUMN_GAP * (len(widths) - 1)
    if stdout.options.ascii_only or width > (stdout.width if stdout.is_terminal else _PIPED_WIDTH):
        return []

    def line(row: Sequence[str]) -> str:
        cells = []
        for index, cell in enumerate(map(str.rstrip, row)):
            gap = " " * (widths[index] - cell_len(cell))
            cells.append(cell + gap if index < left else gap + cell)
        return (" " * _COLUMN_GAP).join(cells).rstrip()

    return [Text(line(header), "bold"), Text("─" * width), *(Text(line(row)) for row in rows)]


def _wrapping(header: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        is_text = index < left
        table.add_column(
            Text(name), justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text
        )
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _rendered(block: RenderableType) -> list[Text]:
    options = stdout.options if stdout.is_terminal else stdout.options.update_width(_PIPED_WIDTH)
    lines = [
        Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        for segments in stdout.render_lines(block, options, pad=False)
    ]
    for line in lines:
        line.rstrip()
    return lines


def _names_apart(header: Sequence[str], rows: Sequence[Sequence[str]]) -> set[int]:
    """The rows to set so, if that spares cutting a word and leaves every row one line."""
    _, *widths = (max(map(cell_len, column)) for column in zip(header, *rows, strict=False))
    room = stdout.width - sum(widths) - _COLUMN_GAP * len(widths)
    would_cut = any(cell_len(word) > room for name, *_ in rows for word in name.split())
    if not stdout.is_terminal or not would_cut or room < cell_len(header[0]):
        return set()
    return {index for index, (name, *_) in enumerate(rows) if cell_len(name) > room}
