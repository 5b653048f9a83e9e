"""Tables 1 to 6 of Masked Label Smoothing: which rows, columns and metric each has."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import label_of
from mlsctl.papers.cells import Layout, NumberedTable, ScoreColumn, fill_scores, fill_shares
from mlsctl.papers.published import load_paper
from mlsctl.papers.variants import (
    DEFAULT_ALPHA,
    LS,
    LS_VS,
    MAIN_SYSTEMS,
    MLS,
    PAPER_METRIC,
    TRANSFORMER,
    UNIGRAMS,
    VS,
    WLS,
    Condition,
    Group,
    System,
    by_settings,
    describe_setup,
    groups_of,
)
from mlsctl.reports.selection import Selection
from mlsctl.training.settings import parse_betas

# For each BLEU, the chrF that is computed on the same kind of text.
_CHRF = {"bleu": "chrf", "bleu_tok": "chrf_pp", "bleu_compound": "chrf_pp"}


def _conflict(selection: Selection) -> Iterator[Layout]:
    bilingual = [group for group in groups_of(selection) if not group.corpus.is_multilingual]
    return by_dataset(bilingual, (TRANSFORMER, LS, VS, LS_VS))


def _main_results(selection: Selection) -> Iterator[Layout]:
    multilingual = [group for group in groups_of(selection) if group.corpus.is_multilingual]
    bilingual = [group for group in groups_of(selection) if group not in multilingual]
    rivals = [row for row in UNIGRAMS if any(group.has_runs_of([row]) for group in bilingual)]
    yield from by_dataset(
        bilingual, [*MAIN_SYSTEMS, *rivals], prefix="(a) Bilingual: " * bool(multilingual)
    )
    for setup in by_settings(multilingual):
        ran = {system.at(0) for group in setup for system in group.by_system}
        rows = [row for row in (*MAIN_SYSTEMS, *UNIGRAMS) if row in (LS_VS, MLS, *ran)]
        yield from by_dataset(setup, rows, prefix="(b) Multilingual: ", parts=True)


def _alphas(selection: Selection) -> Iterator[Layout]:
    rows, metric = (LS_VS, MLS), selection.metric or PAPER_METRIC
    groups = [each for each in groups_of(selection) if each.has_runs_of(rows) or not each.runs]
    explored = [group for group in groups if set(group.alphas(rows)) - {DEFAULT_ALPHA}]
    for group in _with_the_papers_data(4, explored, groups):
        alphas = sorted({*paper_alphas(), *group.alphas(rows)})
        for shown in filter(None, [metric, _CHRF.get(metric)]):
            for condition in group.conditions(selection.splits or ["test"]):
                score, [named] = _describe_score(shown, [condition])
                columns = [ScoreColumn(named, alpha, f"α={alpha:g}") for alpha in alphas]
                title = f"{named.title()}; {describe_setup([group])}; {score}"
                yield Layout(title, rows, columns, shown)


def _weights(selection: Selection) -> Iterator[Layout]:
    """Once WLS has run, blocks of nothing but baselines are left out."""
    printed = load_paper().table(5).columns[0].values
    papers = [parse_betas(label.removeprefix("WLS ")) for label in printed if label != LS_VS.label]
    ours = [run.settings.betas for run in selection.runs if run.settings.betas]
    rows = [LS_VS, *(WLS._replace(betas=betas) for betas in dict.fromkeys([*papers, *ours]))]
    weighted = [group for group in groups_of(selection) if group.has_runs_of(rows[1:])]
    for layout in by_dataset(
        _with_the_papers_data(5, weighted, groups_of(selection)), rows, "valid"
    ):
        if not ours or any(c.alpha in c.condition.group.alphas(rows[1:]) for c in layout.columns):
            yield layout


def _calibration(selection: Selection) -> Iterator[Layout]:
    return by_dataset(groups_of(selection), (LS_VS, MLS), metric="ece")


TABLES: dict[int, tuple[str, Callable[[Selection], Iterable[Layout]] | None]] = {
    1: ("Label smoothing (LS) and vocabulary sharing (VS), apart and together", _conflict),
    2: ("Token classes of the shared vocabulary", None),
    3: ("Masked label smoothing (MLS) against the other variants", _main_results),
    4: ("LS+VS and MLS at each amount of smoothing", _alphas),
    5: (
        "Weighted label smoothing (WLS), by its weights for target, common and source tokens",
        _weights,
    ),
    6: ("Inference calibration error (ECE x 100; lower is better)", _calibration),
}


def build_table(selection: Selection, number: int) -> NumberedTable:
    """Whole: a row without runs is empty, and has the commands that fill it."""
    if number not in TABLES:
        raise MlsctlError(f"There is no table {number}.", f"Choose from 1 to {max(TABLES)}.")
    title, layouts = TABLES[number]
    if layouts is None:
        return fill_shares(selection, number, title)
    return fill_scores(selection, number, title, list(layouts(selection)))


def tables_with_results(selection: Selection) -> list[NumberedTable]:
    """Of each table, the blocks that set a variant against LS+VS, without their empty rows."""
    tables = []
    for number, (title, layouts) in TABLES.items():
        shown = [layout.without_gaps() for layout in (layouts(selection) if layouts else ())]
        least = 2 if number == 4 else 1  # With one α, it repeats Table 3.
        shown = [each for each in shown if each.compares() and len(each.columns) >= least]
        if shown:
            tables.append(replace(fill_scores(selection, number, title, shown), commands=[]))
    if (tables or not selection.runs) and any(each.class_sizes for each in selection.corpora):
        tables.append(build_table(selection, 2))
    return sorted(tables, key=lambda table: table.number)


def by_dataset(
    groups: Iterable[Group],
    rows: Sequence[System],
    split: str = "test",
    metric: str | None = None,
    *,
    prefix: str = "",
    parts: bool = False,
) -> Iterator[Layout]:
    """A block for each setup and α, with a column for each dataset that has runs there."""
    for setup in by_settings(each for each in groups if each.has_runs_of(rows) or not each.runs):
        selection = setup[0].selection
        splits, shown = selection.splits or [split], metric or selection.metric or PAPER_METRIC
        for alpha in sorted({at for each in setup for at in each.alphas(rows)} or [DEFAULT_ALPHA]):
            present = [group for group in setup if alpha in (group.alphas(rows) or [alpha])]
            found = [each for group in present for each in group.conditions(splits, parts=parts)]
            score, conditions = _describe_score(shown, found)
            title = f"{prefix}α={alpha:g}; {describe_setup(present)}; {score}"
            columns = [ScoreColumn(condition, alpha) for condition in conditions]
            yield Layout(title, rows, columns, shown, alpha)


def paper_alphas() -> set[float]:
    return {column.alpha for column in load_paper().table(4).columns}


def _describe_score(metric: str, conditions: Sequence[Condition]) -> tuple[str, list[Condition]]:
    """A decoding that they all share moves from their titles to this one."""
    score = f"{label_of(metric)} on {', '.join(conditions[0].splits)}"
    named = {each.decoding for each in conditions if each.observations}
    if len(named) != 1 or not (decoding := named.pop()):
        return score, list(conditions)
    return f"{score}, decoded by {decoding}", [replace(each, decoding="") for each in conditions]


def _with_the_papers_data(
    number: int, chosen: Sequence[Group], groups: Sequence[Group]
) -> list[Group]:
    """Those `chosen` and those on the datasets of the paper's table. All, if none is chosen."""
    recipes = {column.recipe for column in load_paper().table(number).columns}
    return [g for g in groups if not chosen or g in chosen or g.corpus.record.recipe in recipes]
