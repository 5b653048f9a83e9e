"""A report on the terminal, or in the files that were asked for."""

import json
import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, zip_longest
from pathlib import Path

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from mlsctl.cli.output import print_line, print_note, stdout
from mlsctl.errors import MlsctlError
from mlsctl.files import write_text
from mlsctl.reports.formats.registry import FORMATS
from mlsctl.reports.report import Report
from mlsctl.reports.selection import Selection
from mlsctl.reports.sheets import COMMANDS_HEADING, Entry, Grid, Reportable

_WIDEST_TEXT = 100
_GAP = _INDENT = "  "

_FORMS_BY_ENDING = {".md": "markdown", ".tex": "latex", ".csv": "csv", ".json": "json"}
_NOTHING = "There is nothing to report yet. Start with `mlsctl demo` or `mlsctl prepare`."


def print_report(parts: Sequence[Reportable]) -> None:
    """Each note is printed once, and all the commands together at the end."""
    sheets = [part.sheet() for part in parts]
    said: set[str] = set()
    for index, sheet in enumerate(sheets):
        if index:
            print_line()
        _print_wrapped(sheet.title, "bold underline")
        _print_grids(sheet.grids)
        if notes := [note for note in sheet.all_notes if note not in said]:
            print_line()
        for note in notes:
            _print_wrapped(note, "dim")
        said.update(notes)
    if commands := dict.fromkeys(command for sheet in sheets for command in sheet.commands):
        print_line()
        print_line(COMMANDS_HEADING, "bold")
        print_line("\n".join(f"  {command}" for command in commands))


def report_text(parts: Sequence[Reportable]) -> str:
    """What `print_report` prints, without its styles."""
    with stdout.capture() as captured:
        print_report(parts)
    return Text.from_ansi(captured.get()).plain.rstrip("\n") + "\n"


def _print_grids(grids: Sequence[Grid]) -> None:
    """Those without rows, such as claims that were not run, form one list."""
    is_in_list = False
    for grid in grids:
        if grid.rows or not is_in_list:
            print_line()
        is_in_list = not grid.rows
        _print_grid(grid)


def _print_grid(grid: Grid) -> None:
    if grid.title:
        _print_wrapped(grid.title, "bold")
    if not grid.rows:
        return
    for index, piece in enumerate(grid.split(stdout.width)):
        if index:
            print_line()
        _print_piece(_folded(piece, stdout.width))


def _print_piece(grid: Grid) -> None:
    """Laid out here, since rich takes seconds over hundreds of tables."""
    depth = max(map(len, grid.header))
    columns = [_column(grid, index, depth) for index in range(len(grid.header))]
    lines = [_GAP.join(cells) for cells in zip(*columns, strict=True)]
    print_line("\n".join(line.rstrip() for line in lines[:depth]), "bold")
    rule = box.SIMPLE_HEAD.substitute(stdout.options).head_row_horizontal * cell_len(lines[0])
    print_line("\n".join([rule, *(line.rstrip() for line in lines[depth:])]))


def _folded(grid: Grid, width: int) -> Grid:
    """Columns of words go on in further rows until the grid fits. No word or number is cut."""
    depth = max(map(len, grid.header))
    widths = [cell_len(_column(grid, index, depth)[0]) for index in range(len(grid.header))]
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - width
    if excess <= 0:
        return grid
    least = [_narrowest(grid, index) for index in range(grid.left)]
    for _ in range(excess):
        widths[max(range(grid.left), key=lambda index: widths[index] - least[index])] -= 1
    rows: list[Sequence[Entry]] = []
    for row in grid.rows:
        words = [
            map(Entry, _wrap("".join(row[index]), max(widths[index], least[index])))
            for index in range(grid.left)
        ]
        rows += zip_longest(*words, *([entry] for entry in row[grid.left :]), fillvalue=Entry(""))
    return replace(grid, rows=rows)


def _narrowest(grid: Grid, index: int) -> int:
    lines = (line for row in grid.rows for line in _wrap(row[index].text, len(_INDENT) + 1))
    return max(map(cell_len, [*grid.header[index], *lines]))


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
    print_line("\n".join(_wrap(text, min(stdout.width, _WIDEST_TEXT))), style)


def _wrap(text: str, width: int) -> list[str]:
    """A long word, such as a signature, stays whole so that it can be copied."""
    return textwrap.wrap(
        text, width, subsequent_indent=_INDENT, break_long_words=False, break_on_hyphens=False
    )


def check_outputs(outputs: Mapping[str, Path | None]) -> None:
    """Refuse what could not all be written. `outputs` has the file of each option, if any."""
    files = [(option, _file(path)) for option, path in outputs.items() if path]
    for (option, path), (other_option, other) in combinations(files, 2):
        if _collide(path, other):
            raise MlsctlError(
                f"{option} and {other_option} would both write to {other}.",
                "Give each a file of its own.",
            )


def write_files(
    selection: Selection, figure: str | None, figure_file: Path | None, page: Path | None
) -> list[Path]:
    """Write the figure and the page, if they are asked for, and return their paths."""
    written = []
    if figure and figure_file:
        from mlsctl.reports.figures.registry import write_figure

        written.append(write_figure(selection, figure, _file(figure_file)))
    if page:
        from mlsctl.reports.page.html import write_html

        written.append(write_html(selection, _file(page)))
    for path in written:
        print_note(f"Wrote {path}")
    return written


def deliver(report: Report, form: str | None, output: Path | None, files: Sequence[Path]) -> None:
    form = form or _FORMS_BY_ENDING.get(output.suffix.lower() if output else "", "text")
    if output:
        write_text(_file(output), _render(report, form, files))
        print_note(f"Wrote {output}")
    elif form != "text":
        print(_render(report, form, files), end="")
    elif report.parts:
        print_report(report.parts)
    else:
        print_line(_NOTHING)


def _render(report: Report, form: str, files: Sequence[Path]) -> str:
    if form == "json":
        result = report.to_json() | {"files": [str(path) for path in files]}
        return json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    return report_text(report.parts) if form == "text" else FORMATS[form](report.parts)


def _collide(first: Path, second: Path) -> bool:
    """Whether they are one file, or one would have to be the other's folder."""
    if first.exists() and second.exists():
        return first.samefile(second)
    # Files that do not exist yet cannot be asked, and macOS takes two cases for one name.
    one, other = (Path(os.path.realpath(path).casefold()) for path in (first, second))
    return one.is_relative_to(other) or other.is_relative_to(one)


def _file(path: Path) -> Path:
    """Writing aside and renaming would replace a device or a pipe, and cannot replace a folder."""
    if path.exists() and not path.is_file():
        raise MlsctlError(f"{path} is not an ordinary file.", "Name a file to write.")
    return Path(os.path.realpath(path)) if path.is_symlink() else path
