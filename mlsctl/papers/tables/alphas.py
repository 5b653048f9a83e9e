"""Table 4: LS+VS and MLS at each α, in BLEU and in chrF."""

from collections.abc import Iterator

from mlsctl.papers.tables.paper_columns import with_the_papers_data
from mlsctl.papers.tables.scores import Lane, Layout, describe_score, score_table
from mlsctl.papers.tables.table import Table
from mlsctl.reports.columns import columns_of, name_decoding_once
from mlsctl.reports.groups import Group, describe_setup
from mlsctl.reports.published import load_paper
from mlsctl.reports.selection import Selection
from mlsctl.reports.systems import DEFAULT_ALPHA, LS_VS, MLS

_ROWS = (LS_VS, MLS)
# For each BLEU, the chrF that is computed on the same kind of text.
_CHRF = {"bleu": "chrf", "bleu_tok": "chrf_pp", "bleu_compound": "chrf_pp"}


def paper_alphas() -> set[float]:
    return {column.alpha for column in load_paper().table(4).columns}


def alphas(selection: Selection) -> Table:
    groups = [group for group in selection.groups if group.has_runs_of(_ROWS) or not group.results]
    explored = [group for group in groups if set(group.alphas(_ROWS)) - {DEFAULT_ALPHA}]
    shown = with_the_papers_data(4, explored, groups)
    others = f"Datasets and settings that were run only at α={DEFAULT_ALPHA:g} are in Table 3."
    return score_table(
        selection,
        4,
        "LS+VS and MLS at each amount of smoothing",
        [layout for group in shown for layout in _layouts(group, selection)],
        has_results=any(len(group.alphas(_ROWS)) > 1 for group in groups),
        remarks=[others] if len(shown) < len(groups) else [],
    )


def _layouts(group: Group, selection: Selection) -> Iterator[Layout]:
    split, shown = selection.split or "test", sorted({*paper_alphas(), *group.alphas(_ROWS)})
    for metric in filter(None, [selection.metric, _CHRF.get(selection.metric)]):
        decoding, columns = name_decoding_once(columns_of(group, split, metric))
        score = describe_score(metric, split, decoding)
        for column in columns:
            lanes = [Lane(column, alpha, [f"α={alpha:g}"], f"α={alpha:g}") for alpha in shown]
            yield Layout(f"{column.title}; {describe_setup([group])}; {score}", _ROWS, lanes)
