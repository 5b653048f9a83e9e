"""The page: one file, with no script and nothing to fetch."""

from collections import Counter
from collections.abc import Callable
from datetime import date
from pathlib import Path

from mlsctl import __version__
from mlsctl.files import write_text
from mlsctl.reports.corpora import data_notes
from mlsctl.reports.page import diversity, provenance, results, samples
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.report import Report, report_of_results
from mlsctl.reports.selection import Selection

# They follow the tables and claims. One that has nothing to show returns None.
SECTIONS: tuple[Callable[[Selection], Section | None], ...] = (
    results.figures,
    diversity.diversity,
    samples.samples,
    provenance.provenance,
)


def render_html(selection: Selection, title: str, report: Report) -> str:
    sections = [
        results.tables(report),
        results.claims(report),
        *(each(selection) for each in SECTIONS),
    ]
    return fill(
        "page.html",
        title=title,
        sections=list(filter(None, sections)),
        corpora=selection.corpora,
        statuses=Counter(run.status for run in selection.runs),
        caveats=data_notes(selection.corpora),
        today=date.today().isoformat(),
        version=__version__,
    )


def write_html(
    selection: Selection, path: Path, title: str = "Experiment report", *, claims: bool = False
) -> Path:
    """Every table that has results, the figures and, if they are asked for, the papers' claims."""
    write_text(
        path, render_html(selection, title, report_of_results(selection, claims=claims)) + "\n"
    )
    return path
