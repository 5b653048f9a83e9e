"""Results go to standard output, everything else to standard error. Text is never markup."""

import json
import os
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, starmap, zip_longest
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mlsctl.errors import MlsctlError
from mlsctl.files import writing_to
from mlsctl.reports import tables

STANDARD_OUTPUT = "standard output"

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)

_COLUMN_GAP = 2
_UNLIMITED_WIDTH = 1_000_000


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


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, title: str = "", left: int = 1
) -> None:
    """A table whose first `left` columns hold words, and the others numbers.

    No word or number is cut. In a narrow terminal, words wrap, or a long name gets a line of its
    own above its row, or the last columns go on in another table that repeats the first.
    """
    if title:
        print_line(title, "bold")
    rows = [[*row, *[""] * (len(header) - len(row))] for row in rows]
    columns = list(zip(header, *rows, strict=True))
    widths = _column_widths(columns, left)
    apart = set()
    if _excess(widths) > 0 and len(columns) > 1:
        widths = [_widest(column) for column in columns]
        widths[0] -= _excess(widths)
        if widths[0] >= _widest(header[:1]) and "\n" not in "".join(chain(*rows)):
            apart = {index for index, row in enumerate(rows) if cell_len(row[0]) > widths[0]}
        elif len(columns) > 2:
            _print_in_halves(header, rows, left)
            return
        else:
            widths = _column_widths(columns, left)

    # Laid out here, since rich takes seconds over a thousand rows.
    gap, lines = " " * _COLUMN_GAP, []
    rule = "-" if stdout.options.ascii_only else "─"
    lines.append(rule * (sum(widths) + _COLUMN_GAP * (len(widths) - 1)))
    for index, (name, *cells) in enumerate(rows):
        if index in apart:
            lines.append(_wrapped(name, stdout.width).plain)
        lines += map(gap.join, _row_lines(["" if index in apart else name, *cells], widths, left))
    heading = map(gap.join, reversed(_row_lines(header, widths, left, upwards=True)))
    print_line("\n".join(line.rstrip() for line in heading), "bold")
    print_line("\n".join(line.rstrip() for line in lines))


def print_tables(results: Sequence[tables.Table]) -> None:
    """Tables of results, with their notes and commands."""
    from mlsctl.reports.formats import text_lines

    for line in text_lines(results, stdout.width, "-" if stdout.options.ascii_only else "─"):
        print_line(*line)


def print_fields(fields: Iterable[tuple[str, str]], *, title: str = "") -> None:
    """Names and their values, one pair a line."""
    if title:
        print_line(title, "bold")
    if not (pairs := list(fields)):
        return
    names, values = zip(*pairs, strict=True)
    room = min(_widest(values), -_excess([_widest(names), 0]))
    grid = Table.grid(padding=(0, _COLUMN_GAP))
    grid.add_column(style="dim")
    grid.add_column()
    for name, value in pairs:
        grid.add_row(Text(name), _wrapped(value, room))
    for line in _rendered(grid):
        _print(line)


def print_note(text: str) -> None:
    stderr.print(Text(text), soft_wrap=True)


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


def _print_in_halves(header: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> None:
    middle = (len(header) + 1) // 2
    print_table(header[:middle], (row[:middle] for row in rows), left=left)
    print_line()
    first, *others = ([row[0], *row[middle:]] for row in (header, *rows))
    print_table(first, others, left=max(left - middle + 1, min(left, 1)))


def _row_lines(
    cells: Sequence[str], widths: Sequence[int], left: int, *, upwards: bool = False
) -> list[list[str]]:
    """The padded cells of each line of a row. A heading's are read from the bottom."""
    columns = []
    for cell, width in zip(cells, widths, strict=True):
        fits = cell.isprintable() and cell_len(cell) <= width
        lines = [cell] if fits else _wrapped(cell, width).plain.split("\n")
        columns.append(lines[::-1] if upwards else lines)

    def padded(index: int, text: str) -> str:
        space = " " * (widths[index] - cell_len(text))
        return text + space if index < left else space + text

    return [list(starmap(padded, enumerate(line))) for line in zip_longest(*columns, fillvalue="")]


def _column_widths(columns: Sequence[Sequence[str]], left: int) -> list[int]:
    """Columns of words narrow, down to their longest word, until the table fits the terminal."""
    widths = [_widest(column) for column in columns]
    least = [_widest(" ".join(column).split()) for column in columns[:left]]
    for _ in range(min(_excess(widths), sum(widths[:left]) - sum(least))):
        widths[max(range(len(least)), key=lambda index: widths[index] - least[index])] -= 1
    return widths


def _wrapped(text: str, width: int) -> Text:
    """A word that is longer, such as a path, stays whole so that it can be copied."""
    lines = Text(text).wrap(stdout, max(width, 1, _widest(text.split())))
    for line in lines:
        line.rstrip()
    return Text("\n").join(lines)


def _widest(cells: Iterable[str]) -> int:
    lines = (line for cell in cells for line in cell.expandtabs().splitlines())
    return max(map(cell_len, lines), default=0)


def _excess(widths: Sequence[int]) -> int:
    """By how much these columns overrun the terminal. A pipe takes any width."""
    room = stdout.width if stdout.is_terminal else _UNLIMITED_WIDTH
    return sum(widths) + _COLUMN_GAP * (len(widths) - 1) - room


def _rendered(table: Table) -> list[Text]:
    """Within the terminal's width, rich would crop what does not fit."""
    options = stdout.options.update_width(_UNLIMITED_WIDTH)
    lines = [
        Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        for segments in stdout.render_lines(table, options, pad=False)
    ]
    for line in lines:
        line.rstrip()
    return lines
