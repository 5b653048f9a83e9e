"""Results go to standard output, everything else to standard error. Text is never markup."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from mlsctl.errors import MlsctlError
from mlsctl.files import write_text, writing_to
from mlsctl.reports.formats import grid_lines, text_lines, wrap
from mlsctl.reports.tables import Grid, Table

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


def print_json(result: object, output: Path | None = None) -> None:
    print_text(json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False) + "\n", output)


def print_text(text: str, output: Path | None) -> None:
    """A result as it is, or with `output` into that file."""
    if output:
        write_text(output_file(output), text)
        print_note(f"Wrote {output}")
    else:
        with writing_to(STANDARD_OUTPUT):
            print(text, end="")


def print_line(text: str = "", style: str = "") -> None:
    """One line of a result, left unbroken so that a command in it can be copied."""
    _print(Text(text, style=style))


def print_wrapped(text: str) -> None:
    """A paragraph, broken between words to fit the terminal or 80 columns."""
    print_line("\n".join(wrap(text, stdout.width, indent="")))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, title: str = "", left: int = 1
) -> None:
    """A table whose first `left` columns hold words, and the others numbers."""
    whole = ([*row, *[""] * (len(header) - len(row))] for row in rows)
    print_grid(Grid.of(header, whole, title, left=left))


def print_grid(grid: Grid) -> None:
    for line in grid_lines(grid, _room(), _rule()):
        print_line(*line)


def print_tables(tables: Sequence[Table]) -> None:
    """Tables of results, with their notes and commands."""
    for line in text_lines(tables, stdout.width, _rule()):
        print_line(*line)


def print_fields(fields: Iterable[tuple[str, str]], *, title: str = "") -> None:
    """Names and their values, one pair a line."""
    if title:
        print_line(title, "bold")
    pairs = list(fields)
    indent = max((cell_len(name) for name, _ in pairs), default=0) + _COLUMN_GAP
    for name, value in pairs:
        lines = (line for part in value.splitlines() for line in wrap(part, _room() - indent, ""))
        for lead, line in zip_longest([name], lines, fillvalue=""):
            _print(Text.assemble((set_cell_size(lead, indent) if line else lead, "dim"), line))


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


def _room() -> int:
    """A pipe takes any width."""
    return stdout.width if stdout.is_terminal else _UNLIMITED_WIDTH


def _rule() -> str:
    return "-" if stdout.options.ascii_only else "─"
