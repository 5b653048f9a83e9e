"""A report on the terminal, or in the files that were asked for."""

import json
import os
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

from mlsctl.cli.output import output_file, print_line, print_note, print_tables
from mlsctl.errors import MlsctlError
from mlsctl.files import write_text
from mlsctl.reports.formats import FORMATS, FORMATS_BY_ENDING
from mlsctl.reports.report import Report

_NOTHING = "There is nothing to report yet. Start with `mlsctl demo` or `mlsctl prepare`."


def check_outputs(outputs: Mapping[str, Path | None]) -> None:
    """Refuse what could not all be written. `outputs` has the file of each option, if any."""
    files = [(option, output_file(path)) for option, path in outputs.items() if path]
    for (option, path), (other_option, other) in combinations(files, 2):
        if _collide(path, other):
            raise MlsctlError(
                f"{option} and {other_option} would both write to {other}.",
                "Give each a file of its own.",
            )


def deliver(
    report: Report,
    form: str | None,
    output: Path | None,
    files: Sequence[Path],
    caption: str | None,
) -> None:
    form = form or FORMATS_BY_ENDING.get(output.suffix.lower() if output else "", "text")
    if form == "html":
        raise MlsctlError("--html and --output would each write a page.", "Keep one.")
    tables = report.parts(caption or "", for_paper=form == "latex")
    if form == "json":
        result = report.to_json() | {"files": [str(path) for path in files]}
        text = json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    else:
        text = FORMATS[form](tables) if output or form != "text" else ""
    if output:
        write_text(output_file(output), text)
        print_note(f"Wrote {output}")
    elif form != "text":
        print(text, end="")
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
