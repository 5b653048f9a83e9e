"""The evidence for each claim of Masked Label Smoothing."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from mlsctl.metrics.base import METRICS
from mlsctl.papers.tables.alphas import paper_alphas
from mlsctl.papers.tables.notes import data_notes
from mlsctl.reports.claims.perplexity import early_perplexity
from mlsctl.reports.claims.verdicts import Evidence, Finding, PaperClaims
from mlsctl.reports.columns import Column, Seeds, columns_of, name_decoding_once
from mlsctl.reports.comparisons import compare_scored
from mlsctl.reports.groups import side_by_side
from mlsctl.reports.published import load_paper
from mlsctl.reports.selection import DEFAULT_METRIC, Selection
from mlsctl.reports.systems import DEFAULT_ALPHA, LS, LS_VS, MLS, TRANSFORMER, VS, WLS, System

# The recipes and the direction of which the claim about imbalance speaks.
_IMBALANCED, _BALANCED, _SMALLER_PART = "dero-en", "dero-en-balanced", "de-en"


def judge(selection: Selection) -> PaperClaims:
    notes = [
        f"Effects are in {METRICS[_quality(selection)].label}, except those on calibration (ECE x "
        "100) and on perplexity (of the validation set, after the first epoch).",
        *data_notes(group.corpus for group in selection.groups if group.results),
    ]
    return PaperClaims.judge(selection, load_paper(), _EVIDENCE, notes)


def _contrasts(
    system: System,
    baseline: System,
    selection: Selection,
    *,
    split: str = "test",
    metric: str | None = None,
    multilingual: bool | None = None,
) -> Iterator[Finding]:
    """`system` less `baseline` wherever both have run: at the paper's α, or else at each other."""
    for column in _columns(selection, split, metric, multilingual):
        alphas = column.group.alphas([system, baseline]) or [DEFAULT_ALPHA]
        found = {at: _finding(selection, column, system.at(at), baseline.at(at)) for at in alphas}
        tested = {alpha: finding for alpha, finding in found.items() if finding.effect is not None}
        yield from [tested[DEFAULT_ALPHA]] if DEFAULT_ALPHA in tested else tested.values()


def _at_each_alpha(selection: Selection) -> Iterator[Finding]:
    """One α alone is the claim before this one."""
    for column in _columns(selection):
        alphas = sorted({*paper_alphas(), *column.group.alphas([LS_VS, MLS])})
        findings = [_finding(selection, column, MLS.at(alpha), LS_VS.at(alpha)) for alpha in alphas]
        if sum(finding.effect is not None for finding in findings) > 1:
            yield from findings


def _higher_alpha(selection: Selection) -> Iterator[Finding]:
    for column, system in product(_columns(selection), (LS_VS, MLS)):
        for alpha in column.group.alphas([system]):
            if alpha > DEFAULT_ALPHA:
                finding = _finding(selection, column, system.at(alpha), system.at(DEFAULT_ALPHA))
                if finding.effect is not None:
                    yield finding


def _imbalance(selection: Selection) -> Iterator[Finding]:
    recipes = (_IMBALANCED, _BALANCED)
    groups = [group for group in selection.groups if group.corpus.record.recipe in recipes]
    results = [result for group in groups for result in group.results]
    split, metric = selection.split or "test", _quality(selection)
    columns = [
        column
        for group in groups
        for column in columns_of(group, split, metric, parts=True, beside=results)
        if column.part == _SMALLER_PART
    ]
    for ours, theirs in product(columns, repeat=2):
        found = ours.group.corpus.record.recipe, theirs.group.corpus.record.recipe
        is_alike = len(side_by_side([ours.group, theirs.group])) == 1
        if found == recipes and is_alike and ours.conditions == theirs.conditions:
            for alpha in ours.group.alphas([MLS]):
                finding = _finding(selection, ours, MLS.at(alpha), LS_VS.at(alpha), theirs)
                if finding.effect is not None:
                    yield finding


def _columns(
    selection: Selection,
    split: str = "test",
    metric: str | None = None,
    multilingual: bool | None = None,
) -> Iterator[Column]:
    """`multilingual` keeps only such datasets, with a column for each direction, or only others."""
    split, metric = selection.split or split, metric or _quality(selection)
    for group in selection.groups:
        if multilingual in (None, group.corpus.is_multilingual):
            yield from columns_of(group, split, metric, parts=bool(multilingual))


def _quality(selection: Selection) -> str:
    return selection.metric if METRICS[selection.metric].higher_is_better else DEFAULT_METRIC


def _finding(
    selection: Selection,
    column: Column,
    system: System,
    baseline: System,
    baseline_column: Column | None = None,
) -> Finding:
    against = baseline.label + (
        f" on {baseline_column.group.corpus.title}" if baseline_column else ""
    )
    contrast = f"{system.label} - {against}" + (f", α={system.alpha:g}" if system.alpha else "")
    if system.label == baseline.label:
        against = baseline.full_label
        contrast = f"{system.label}, α={system.alpha:g} - {baseline.alpha:g}"
    decoding, [column] = name_decoding_once([column])
    setup = ", ".join(filter(None, [selection.setup_of(column.group), decoding]))
    baseline_runs = (baseline_column or column).seeds(baseline).scored
    runs = column.seeds(system).scored
    found = compare_scored(column, baseline_runs, runs)
    if found is None:
        return Finding(column.title, contrast, column.metric, setup=setup)
    return Finding(
        data=column.title,
        contrast=contrast,
        metric=column.metric,
        effect=found.difference,
        interval=found.interval,
        counts_seed_noise=found.counts_seed_noise,
        setup=setup,
        comparison=found.to_json(against, column.test_set),
        overlap=column.overlap,
        reached_limit=Seeds([*baseline_runs, *runs], [], []).reached_limit,
    )


_EVIDENCE: dict[str, Evidence] = {
    "ls-helps": partial(_contrasts, LS, TRANSFORMER),
    "vs-helps": partial(_contrasts, VS, TRANSFORMER),
    "ls-vs-conflict": partial(_contrasts, LS_VS, LS),
    "mls-helps": partial(_contrasts, MLS, LS_VS, multilingual=False),
    "mls-helps-at-each-alpha": _at_each_alpha,
    "mls-helps-multilingual": partial(_contrasts, MLS, LS_VS, multilingual=True),
    "higher-alpha-helps": _higher_alpha,
    "mls-offsets-imbalance": _imbalance,
    "wls-is-robust": partial(_contrasts, WLS, LS_VS, split="valid"),
    "mls-lowers-ece": partial(_contrasts, MLS, LS_VS, metric="ece"),
    "mls-lowers-early-perplexity": early_perplexity,
}
