"""The formats for files. Text for the terminal is the command line's own."""

from collections.abc import Callable, Sequence

from mlsctl.reports.formats import csv, latex, markdown
from mlsctl.reports.sheets import Reportable

FORMATS: dict[str, Callable[[Sequence[Reportable]], str]] = {
    "markdown": markdown.render,
    "latex": latex.render,
    "csv": csv.render,
}
