"""Tables 1, 3, 5 and 6: variants in rows, datasets in columns."""

from collections.abc import Iterable, Iterator

from mlsctl.papers.tables.paper_columns import with_the_papers_data
from mlsctl.papers.tables.scores import Layout, dataset_layouts, score_table
from mlsctl.papers.tables.table import Table
from mlsctl.reports.groups import Group, side_by_side
from mlsctl.reports.published import load_paper
from mlsctl.reports.selection import Selection
from mlsctl.reports.systems import LS, LS_VS, MAIN_SYSTEMS, MLS, TRANSFORMER, VS, WLS, System
from mlsctl.training.settings import parse_betas


def conflict(selection: Selection) -> Table:
    groups = [group for group in selection.groups if not group.corpus.is_multilingual]
    rows = (TRANSFORMER, LS, VS, LS_VS)
    layouts = dataset_layouts(groups, rows, selection.split or "test", selection.metric)
    title = "Label smoothing (LS) and vocabulary sharing (VS), apart and together"
    return score_table(selection, 1, title, layouts, has_results=_any_run(groups, rows[:-1]))


def main_results(selection: Selection) -> Table:
    title = "Masked label smoothing (MLS) against the other variants"
    has_weighted = any(result.system.betas for result in selection.results)
    return score_table(
        selection,
        3,
        title,
        _both_parts(selection),
        has_results=_any_run(selection.groups, MAIN_SYSTEMS),
        remarks=["Runs of WLS are in Table 5."] if has_weighted else [],
    )


def weights(selection: Selection) -> Table:
    """Once WLS has run, blocks of nothing but baselines are left out."""
    printed = load_paper().table(5).columns[0].values
    papers = [parse_betas(label.removeprefix("WLS ")) for label in printed if label != LS_VS.label]
    ours = [result.system.betas for result in selection.results if result.system.betas]
    rows = [LS_VS, *(WLS._replace(betas=betas) for betas in dict.fromkeys([*papers, *ours]))]
    weighted = [group for group in selection.groups if group.has_runs_of(rows[1:])]
    groups = with_the_papers_data(5, weighted, selection.groups)
    layouts = dataset_layouts(groups, rows, selection.split or "valid", selection.metric)
    shown = [layout for layout in layouts if not ours or _has_weighted_runs(layout)]
    title = "Weighted label smoothing (WLS), by its weights for target, common and source tokens"
    return score_table(selection, 5, title, shown, has_results=bool(ours))


def calibration(selection: Selection) -> Table:
    rows = (LS_VS, MLS)
    layouts = list(dataset_layouts(selection.groups, rows, selection.split or "test", "ece"))
    has_results = any(lane.column.conditions for layout in layouts for lane in layout.lanes)
    title = "Inference calibration error (ECE x 100; lower is better)"
    return score_table(selection, 6, title, layouts, has_results=has_results)


def _both_parts(selection: Selection) -> Iterator[Layout]:
    split, metric = selection.split or "test", selection.metric
    bilingual = [group for group in selection.groups if not group.corpus.is_multilingual]
    multilingual = [group for group in selection.groups if group.corpus.is_multilingual]
    prefix = "(a) Bilingual: " if multilingual else ""
    yield from dataset_layouts(bilingual, MAIN_SYSTEMS, split, metric, prefix=prefix)
    for setup in side_by_side(multilingual):
        rows = [row for row in MAIN_SYSTEMS if row in (LS_VS, MLS) or _any_run(setup, [row])]
        yield from dataset_layouts(
            setup, rows, split, metric, prefix="(b) Multilingual: ", parts=True
        )


def _has_weighted_runs(layout: Layout) -> bool:
    return any(
        system.betas and system.alpha == lane.alpha
        for lane in layout.lanes
        for system in lane.column.group.by_system
    )


def _any_run(groups: Iterable[Group], systems: Iterable[System]) -> bool:
    systems = list(systems)
    return any(group.has_runs_of(systems) for group in groups)
