"""What `compare` and `score` print or write."""

from collections.abc import Iterable
from pathlib import Path

from mlsctl.cli.output import STANDARD_OUTPUT, output_file, print_note, print_tables
from mlsctl.errors import MlsctlError
from mlsctl.files import write_text, writing_to
from mlsctl.reports.arms import ArmsTable
from mlsctl.reports.formats import FORMATS_BY_ENDING


def choose_format(form: str | None, as_json: bool, output: Path | None) -> str:
    """It also refuses an output that is no file, before any work is done."""
    if as_json and form not in (None, "json"):
        raise MlsctlError("--json and --format each choose the output's form.", "Keep one.")
    if output:
        output_file(output)
    by_ending = FORMATS_BY_ENDING.get(output.suffix.lower() if output else "", "text")
    return "json" if as_json else form or by_ending


def show_table(
    table: ArmsTable, form: str, output: Path | None, inputs: Iterable[Path] = ()
) -> None:
    if output:
        if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
            raise MlsctlError(f"--output would overwrite the input {output}.", "Name another file.")
        write_text(output_file(output), table.render(form))
        print_note(f"Wrote {output}")
    elif form == "text":
        print_tables([table.table()])
    else:
        text = table.render(form)
        with writing_to(STANDARD_OUTPUT):
            print(text, end="")
