"""The evidence for each claim of Masked Label Smoothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean

from mlsctl.analysis.arms import are_paired
from mlsctl.analysis.claims import Finding
from mlsctl.analysis.comparison import Look
from mlsctl.analysis.observations import Observation
from mlsctl.metrics.base import METRICS
from mlsctl.metrics.significance import Sample, compare_samples
from mlsctl.papers.published import load_paper
from mlsctl.papers.tables import paper_alphas
from mlsctl.papers.variants import (
    DEFAULT_ALPHA,
    LS,
    LS_VS,
    MLS,
    PAPER_METRIC,
    TRANSFORMER,
    VS,
    WLS,
    Condition,
    System,
    by_settings,
    groups_of,
)
from mlsctl.reports.claims import PaperClaims
from mlsctl.reports.corpora import data_notes
from mlsctl.reports.selection import Selection
from mlsctl.training.history import ValidRow, perplexity

# The recipes and the direction of which the claim about imbalance speaks.
_IMBALANCED, _BALANCED, _SMALLER_PART = "dero-en", "dero-en-balanced", "de-en"


def judge(selection: Selection) -> PaperClaims:
    asked = selection.metric or PAPER_METRIC
    metric = asked if asked in METRICS and METRICS[asked].higher_is_better else PAPER_METRIC
    groups, by_direction, valid = groups_of(selection), [], []
    for group in groups:
        tests = selection.splits or selection.disjoint_tests(group.runs) or ["test"]
        by_direction += group.conditions(tests, parts=True)
        valid += group.conditions(selection.splits or ["valid"])
    whole = [each for each in by_direction if not each.part]
    multilingual = [each for each in by_direction if each.group.corpus.is_multilingual]
    bilingual = [each for each in whole if each not in multilingual]
    findings = {
        "ls-helps": _contrasts(whole, LS, TRANSFORMER, metric),
        "vs-helps": _contrasts(whole, VS, TRANSFORMER, metric),
        "ls-vs-conflict": _contrasts(whole, LS_VS, LS, metric),
        "mls-helps": _contrasts(bilingual, MLS, LS_VS, metric),
        "mls-helps-at-each-alpha": _at_each_alpha(whole, metric),
        "mls-helps-multilingual": _contrasts(multilingual, MLS, LS_VS, metric),
        "higher-alpha-helps": _higher_alpha(whole, metric),
        "mls-offsets-imbalance": _imbalance(multilingual, metric),
        "wls-is-robust": _contrasts(valid, WLS, LS_VS, metric, table=5),
        "mls-lowers-ece": _contrasts(whole, MLS, LS_VS, "ece", table=6),
        "mls-lowers-early-perplexity": _early_perplexity(
            g.conditions(["valid"])[0] for g in groups
        ),
    }
    notes = [
        f"Effects are in {METRICS[metric].label}, except those on calibration (ECE x 100) and on "
        "perplexity (of the validation set, after the first epoch).",
        *data_notes(group.corpus for group in groups if group.runs),
    ]
    return load_paper().judge(findings, notes)


def _contrasts(
    conditions: Iterable[Condition], system: System, baseline: System, metric: str, table: int = 3
) -> Iterator[Finding]:
    """`system` minus `baseline` wherever both have run: at the paper's α, or else at each other."""
    for condition in conditions:
        alphas = [
            alpha
            for alpha in condition.group.alphas([system, baseline]) or [DEFAULT_ALPHA]
            if _shared_splits(condition, system.at(alpha), condition, baseline.at(alpha))
        ]
        for alpha in [DEFAULT_ALPHA] if DEFAULT_ALPHA in alphas else alphas:
            yield _finding(condition, system.at(alpha), baseline.at(alpha), metric, table)


def _at_each_alpha(conditions: Iterable[Condition], metric: str) -> Iterator[Finding]:
    """One α alone is the claim before this one."""
    for each in conditions:
        alphas = sorted({*paper_alphas(), *each.group.alphas([LS_VS, MLS])})
        if sum(bool(_shared_splits(each, MLS.at(a), each, LS_VS.at(a))) for a in alphas) > 1:
            yield from (_finding(each, MLS.at(a), LS_VS.at(a), metric, table=4) for a in alphas)


def _higher_alpha(conditions: Iterable[Condition], metric: str) -> Iterator[Finding]:
    for each, system in product(conditions, (LS_VS, MLS)):
        usual = system.at(DEFAULT_ALPHA)
        for alpha in each.group.alphas([system]):
            if alpha > DEFAULT_ALPHA and _shared_splits(each, system.at(alpha), each, usual):
                found = _finding(each, system.at(alpha), usual, metric)
                yield replace(found, contrast=f"{system.label}, α={alpha:g} - {DEFAULT_ALPHA:g}")


def _imbalance(conditions: Sequence[Condition], metric: str) -> Iterator[Finding]:
    for ours, theirs in product([c for c in conditions if c.part == _SMALLER_PART], repeat=2):
        recipes = ours.group.corpus.record.recipe, theirs.group.corpus.record.recipe
        is_alike = len(by_settings([ours.group, theirs.group])) == 1
        if recipes == (_IMBALANCED, _BALANCED) and is_alike and ours.decoding == theirs.decoding:
            for alpha in ours.group.alphas([MLS]):
                if _shared_splits(ours, MLS.at(alpha), theirs, LS_VS.at(alpha)):
                    yield _finding(ours, MLS.at(alpha), LS_VS.at(alpha), metric, elsewhere=theirs)


def _early_perplexity(conditions: Iterable[Condition]) -> Iterator[Finding]:
    """From the NLL, since smoothed losses differ. A log has no sentences, so only seeds vary."""
    for each in conditions:
        sides = {
            alpha: [_first_epoch(each, system.at(alpha)) for system in (LS_VS, MLS)]
            for alpha in each.group.alphas([MLS])
        }
        alphas = [alpha for alpha, both in sides.items() if all(both)]
        for alpha in [DEFAULT_ALPHA] if DEFAULT_ALPHA in alphas else alphas:
            baseline, masked = sides[alpha]
            seeds, interval = min(len(baseline), len(masked)), None
            if (look := Look.last(each.group.selection.looks, seeds)) is None:
                continue
            if seeds > 1:
                baseline, masked = (dict([*it.items()][: look.seeds]) for it in (baseline, masked))
                first, second = ([*map(Sample, side.values())] for side in (baseline, masked))
                paired = are_paired(list(baseline), list(masked))
                interval = compare_samples(
                    first, second, metric="perplexity", paired=paired, level=look.level
                ).interval
            yield Finding(
                data=each.group.title_on("valid"),
                contrast=f"{MLS.label} - {LS_VS.label}, α={alpha:g}",
                metric="perplexity",
                setup=each.group.setup,
                effect=fmean(masked.values()) - fmean(baseline.values()),
                interval=interval,
                counts_seed_noise=interval is not None,
                overlap=each.group.overlap("valid"),
            )


def _first_epoch(condition: Condition, system: System) -> dict[Observation, float]:
    return {
        each: perplexity(row.nll)
        for each, rows in condition.logs(system).items()
        for row in [row for row in rows if isinstance(row, ValidRow)][:1]
    }


def _shared_splits(
    ours: Condition, system: System, theirs: Condition, baseline: System
) -> list[str]:
    """The test sets that both sides have, each text once. None is taken at the cost of a seed."""
    sides = ours.arm(system), theirs.arm(baseline)
    seeds = {
        split: min(len(side.on(split)) for side in sides)
        for split in ours.splits
        if len({each.test_sha256 for side in sides for each in side.on(split)}) == 1
    }
    most = [split for split, count in seeds.items() if count == max(seeds.values()) > 0]
    first = {sides[0].on(split)[0].test_sha256: split for split in reversed(most)}
    return [split for split in most if split in first.values()]


def _finding(
    condition: Condition,
    system: System,
    baseline: System,
    metric: str,
    table: int | None = None,
    elsewhere: Condition | None = None,
) -> Finding:
    """`table` has the published effect. The baseline's runs may be those of `elsewhere`."""
    group, theirs = condition.group, elsewhere or condition
    against = baseline.label + (f" on {elsewhere.group.corpus.title}" if elsewhere else "")
    splits = _shared_splits(condition, system, theirs, baseline)
    joined = " + ".join(splits) if len(condition.splits) > 1 else ""
    finding = Finding(
        data=", ".join(filter(None, [replace(condition, decoding="").title(splits), joined])),
        contrast=f"{system.label} - {against}" + (f", α={system.alpha:g}" if system.alpha else ""),
        metric=metric,
        setup=", ".join(filter(None, [group.setup, condition.decoding])),
    )
    if not splits:
        return finding
    experiment = condition.compare(
        [theirs.arm(baseline), arm := condition.arm(system)], splits, metric
    )
    if not (effect := experiment.main_effect(arm)):
        return finding
    results = [experiment.result(side, metric, effect.test_set) for side in experiment.arms]
    where = {"recipe": group.corpus.record.recipe, "direction": condition.direction}
    printed, alpha = load_paper().table(table or 0), system.alpha or DEFAULT_ALPHA
    named = {"baseline": baseline.full_label if system.label == against else against}
    return replace(
        finding,
        effect=effect.comparison.difference,
        interval=effect.comparison.interval,
        counts_seed_noise=not effect.rests_on_one_seed,
        published_effect=printed.effect(system.label, baseline.label, metric, alpha=alpha, **where),
        overlap=None if group.overlap(splits[0]) is None else results[1].overlap,
        reached_limit=sum(result.reached_limit for result in results),
        comparison=effect.to_json() | named | {"test_set": condition.test_set(effect.test_set)},
    )
