"""Tables and reports, on the terminal or in the files that were asked for."""

import os
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from mlsctl.cli.output import output_file, print_line, print_tables, print_text
from mlsctl.errors import MlsctlError
from mlsctl.reports.arms import ArmsTable
from mlsctl.reports.formats import FORMATS, FORMATS_BY_ENDING

if TYPE_CHECKING:
    from mlsctl.reports.report import Report

_NOTHING = "There is nothing to report yet. Start with `mlsctl demo` or `mlsctl prepare`."


def choose_format(form: str | None, as_json: bool, output: Path | None) -> str:
    """It also refuses an output that is no file, before any work is done."""
    if as_json and form not in (None, "json"):
        raise MlsctlError("--json and --format each choose the output's form.", "Keep one.")
    if output:
        output_file(output)
    by_ending = FORMATS_BY_ENDING.get(output.suffix.lower() if output else "", "text")
    return "json" if as_json else form or by_ending


def check_not_input(output: Path | None, inputs: Iterable[Path]) -> None:
    if output and output.exists() and any(p.exists() and p.samefile(output) for p in inputs):
        raise MlsctlError(f"--output would overwrite the input {output}.", "Name another file.")


def check_outputs(outputs: Mapping[str, Path | None]) -> None:
    """Refuse what could not all be written. `outputs` has the file of each option, if any."""
    files = [(option, output_file(path)) for option, path in outputs.items() if path]
    for (option, path), (other_option, other) in combinations(files, 2):
        if _collide(path, other):
            raise MlsctlError(
                f"{option} and {other_option} would both write to {other}.",
                "Give each a file of its own.",
            )


def show_table(table: ArmsTable, form: str, output: Path | None) -> None:
    if form == "text" and not output:
        print_tables([table.table()])
    else:
        print_text(table.render(form), output)


def show_report(report: "Report", form: str, output: Path | None, caption: str) -> None:
    """In one of the formats of tables, which JSON and the page are not."""
    tables = report.parts(caption, for_paper=form == "latex")
    if form != "text" or output:
        print_text(FORMATS[form](tables), output)
    elif tables:
        print_tables(tables)
    else:
        print_line(_NOTHING)


def _collide(first: Path, second: Path) -> bool:
    """Whether they are one file, or one would have to be the other's folder."""
    if first.exists() and second.exists():
        return first.samefile(second)
    # Files that do not exist yet cannot be asked, and macOS takes two cases for one name.
    one, other = (Path(os.path.realpath(path).casefold()) for path in (first, second))
    return one.is_relative_to(other) or other.is_relative_to(one)
