"""The numbers behind the figures on diversity: the diagnosis of each variant's lowest seed."""

from mlsctl.papers.diagnosed import Diagnosed, diagnosed_in
from mlsctl.reports import diagnosis
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.selection import Selection
from mlsctl.reports.tables import Grid

_MOST_VARIANTS = 24


def diversity(selection: Selection) -> Section | None:
    models = diagnosed_in(selection)
    shown = [(_title(selection, model), _parts(model)) for model in models[:_MOST_VARIANTS]]
    body = fill("diversity.html", shown=shown, left_out=len(models) - len(shown))
    return Section("Diversity", body) if shown else None


def _title(selection: Selection, model: Diagnosed) -> str:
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
    return parts
