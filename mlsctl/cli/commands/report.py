from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from mlsctl.cli.app import JsonFlag, Panel, app
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    LATEX = "latex"
    CSV = "csv"


def _option(panel: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, rich_help_panel=panel, show_default=False, **more)


_WHAT, _WHICH, _HOW = "What to report", "From which runs", "In what form"


@app.command(rich_help_panel=Panel.RESULTS)
def report(
    tables: Annotated[
        list[int] | None,
        _option(_WHAT, "--table", metavar="1..6", help="One of the paper's tables. Repeatable."),
    ] = None,
    figure: Annotated[
        str | None,
        _option(_WHAT, metavar="NAME", help="Draw a figure, such as venn, alpha or diversity."),
    ] = None,
    claims: Annotated[
        bool, _option(_WHAT, "--claims", help="Judge each published claim by the runs.")
    ] = False,
    html: Annotated[
        Path | None, _option(_WHAT, metavar="FILE", help="Write everything as one page.")
    ] = None,
    published: Annotated[
        bool, _option(_WHAT, "--published", help="Show the paper's numbers too.")
    ] = False,
    metric: Annotated[
        str | None,
        _option(_WHAT, help="bleu_compound (the paper's, and the default), bleu, chrf and so on."),
    ] = None,
    split: Annotated[
        str | None, _option(_WHAT, help="valid, or a further test set, for every table.")
    ] = None,
    data: Annotated[
        list[str] | None, _option(_WHICH, metavar="NAME", help="Only this dataset. Repeatable.")
    ] = None,
    where: Annotated[
        list[str] | None,
        _option(_WHICH, metavar="KEY=VALUE", help="Any setting, preset or name. Repeatable."),
    ] = None,
    form: Annotated[
        Format | None, _option(_HOW, "--format", help="By default text, or as --output is named.")
    ] = None,
    output: Annotated[
        Path | None,
        _option(_HOW, metavar="FILE", help="Write to a file. A figure can be .png, .svg or .pdf."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Tables, figures and claims from the runs that exist. By default, all that has results."""
    from mlsctl.cli.views.report_files import check_outputs, deliver, write_files
    from mlsctl.reports.report import build_report, report_of_results
    from mlsctl.reports.selection import select

    if as_json and form:
        raise MlsctlError("--json and --format each choose the output's form.", "Keep one.")
    is_printed = bool(tables or claims) or not (figure or html)
    if output and figure and is_printed:
        raise MlsctlError("--output names one file.", "Ask for the figure in a command of its own.")
    if not is_printed and (form or (output and not figure)):
        raise MlsctlError(
            f"{'--format' if form else '--output'} is for tables and claims.",
            "Add --table or --claims. A figure's format is the ending of its --output.",
        )
    figure_file = (output or Path(f"{figure}.png")) if figure else None
    text_file = None if figure else output
    check_outputs({"--figure": figure_file, "--html": html, "--output": text_file})
    selection = select(
        Workspace.default(),
        data=data or [],
        where=where or [],
        metric=metric,
        split=split,
        published=published,
    )
    if is_printed and not (tables or claims):
        result = report_of_results(selection)
    else:
        result = build_report(selection, tables or [], claims=claims)
    files = write_files(selection, figure, figure_file, html)
    if is_printed or as_json:
        deliver(result, "json" if as_json else form, text_file, files)
