"""The papers' part of the page: their figures, and the numbers behind those on diversity."""

from mlsctl.papers.cells import NumberedTable
from mlsctl.papers.diagnosed import Diagnosed, diagnosed_in
from mlsctl.papers.diversity import PAPER
from mlsctl.papers.figures.registry import FIGURES, render_figure
from mlsctl.papers.published import load_paper
from mlsctl.papers.tables import tables_with_results
from mlsctl.reports import diagnosis
from mlsctl.reports.page.section import Section, as_image, fill
from mlsctl.reports.report import Report
from mlsctl.reports.selection import Selection
from mlsctl.reports.tables import Grid

_MOST_VARIANTS = 24
_OF_DIAGNOSES = ("diversity", "pronouns", "matched-bleu")


def filled_tables(selection: Selection, report: Report) -> list[NumberedTable]:
    """The report's tables without their empty rows. Table 2 needs no runs, and has none."""
    filled = {each.number: each for each in tables_with_results(selection)} if report.tables else {}
    shown = (table if table.number == 2 else filled.get(table.number) for table in report.tables)
    return list(filter(None, shown))


def paper_sections(selection: Selection, report: Report) -> list[Section | None]:
    """Figures go with the tables, or with the claims of their own paper."""
    tested = {paper.title for paper in report.claims if paper.tested().claims}
    wants_first = bool(report.tables) or load_paper().title in tested
    wants_second = load_paper(PAPER).title in tested
    drawn = [
        (name, chart, as_image(image))
        for name, chart in FIGURES.items()
        if (wants_second if name in _OF_DIAGNOSES else wants_first)
        and (image := render_figure(selection, name, "svg"))
    ]
    figures = Section("Figures", fill("figures.html", figures=drawn)) if drawn else None
    return [figures, _diagnoses(selection)]


def _diagnoses(selection: Selection) -> Section | None:
    """That of each variant's lowest seed."""
    models = diagnosed_in(selection, strict=False)
    shown = [(_title(model), _parts(model)) for model in models[:_MOST_VARIANTS]]
    body = fill("diversity.html", shown=shown, left_out=len(models) - len(shown))
    return Section("Diversity", body) if shown else None


def _title(model: Diagnosed) -> str:
    group, run = model.group, model.runs[0]
    about = [group.title_on(run.sweep.split), model.system.full_label, group.setup]
    return "; ".join(filter(None, [*about, f"seed {run.seed}"]))


def _parts(model: Diagnosed) -> list[tuple[str, str, list[Grid]]]:
    sweep, matched = model.runs[0].sweep, model.runs[0].matched
    parts = [
        ("The decoding sweep", diagnosis.describe_sweep(sweep), list(diagnosis.sweep_grids(sweep)))
    ]
    if matched:
        tables = list(diagnosis.matched_grids(matched))
        parts.append(("Sampling against beam search", diagnosis.describe_matched(matched), tables))
    if grid := diagnosis.diversity_grid(sweep):
        parts.append(("At the references' diversity", diagnosis.describe_best(sweep), [grid]))
    return parts
