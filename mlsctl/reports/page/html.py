"""The page: one file, with no script and nothing to fetch."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from mlsctl import __version__
from mlsctl.files import write_text
from mlsctl.papers.page import filled_tables, paper_sections
from mlsctl.reports.corpora import data_notes
from mlsctl.reports.page import results
from mlsctl.reports.page.curves import learning_curves
from mlsctl.reports.page.provenance import provenance
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.report import Report, build_report, own_tables
from mlsctl.reports.selection import Selection

TITLE = "Experiment report"


def render_html(selection: Selection | None, title: str, report: Report) -> str:
    """The report's arms, then what it has of the papers. A selection adds where it came from."""
    tables = filled_tables(selection, report) if selection else list(report.tables)
    # A paper's tables have no curves or sentences, so those are of the runs as arms.
    arms = report.experiments or (own_tables(selection) if selection and report.tables else [])
    own_first = bool(report.experiments) or not any(table.compared for table in tables)
    own = [
        results.results(arms if own_first else []),
        learning_curves(arms),
        results.sentences(arms),
    ]
    papers = [
        results.tables("Tables", [table.table() for table in tables]),
        results.claims(report.claims),
    ]
    sections: Iterable[Section | None] = own + papers if own_first else papers + own
    if selection:
        sections = [*sections, *paper_sections(selection, report), provenance(selection)]
    runs, corpora = (selection.runs, selection.corpora) if selection else ((), ())
    page = fill(
        "page.html",
        title=title,
        sections=list(filter(None, sections)),
        has_selection=selection is not None,
        corpora=corpora,
        statuses=Counter(run.status for run in runs),
        caveats=data_notes(corpora),
        today=date.today().isoformat(),
        version=__version__,
    )
    return str(page)


def write_html(
    selection: Selection,
    path: Path,
    title: str = TITLE,
    *,
    tables: Sequence[int] = (),
    claims: bool = False,
) -> Path:
    """The selection's runs compared, and the papers' tables and claims that are asked for."""
    asked = build_report(selection, tables, claims=claims)
    report = replace(asked, experiments=own_tables(selection))
    write_text(path, render_html(selection, title, report) + "\n")
    return path
