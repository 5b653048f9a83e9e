"""The page: one file, with no script and nothing to fetch."""

from collections import Counter
from collections.abc import Callable
from datetime import date
from pathlib import Path

from mlsctl import __version__
from mlsctl.files import write_text
from mlsctl.papers.tables.notes import data_notes
from mlsctl.reports.page import diversity, provenance, results, samples
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.selection import Selection

# In the order of the page. One that has nothing to show returns None.
SECTIONS: tuple[Callable[[Selection], Section | None], ...] = (
    results.claims,
    results.tables,
    results.figures,
    diversity.diversity,
    samples.samples,
    provenance.provenance,
)


def render_html(selection: Selection, title: str = "Experiment report") -> str:
    return fill(
        "page.html",
        title=title,
        sections=[section for build in SECTIONS if (section := build(selection))],
        corpora=selection.corpora,
        statuses=Counter(result.status for result in selection.results),
        caveats=data_notes(selection.corpora),
        today=date.today().isoformat(),
        version=__version__,
    )


def write_html(selection: Selection, path: Path, title: str = "Experiment report") -> Path:
    write_text(path, render_html(selection, title) + "\n")
    return path
