"""Scores, comparisons and the diversity panel, as tables and as JSON."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import PurePath
from typing import Any

from mlsctl.cli.output import print_line, print_table
from mlsctl.metrics.base import METRICS, Score
from mlsctl.metrics.diversity.estimates import Estimate, estimate_in
from mlsctl.metrics.diversity.measures import MEASURES
from mlsctl.metrics.significance import TEST_LABELS, Comparison
from mlsctl.metrics.systems.scoring import ScoredFiles, ScoredSystem
from mlsctl.reports.tables import p_text

Scores = Mapping[str, Score]
"""One system's scores, by metric."""

Record = Mapping[str, Any]


def scores_json(scores: Scores) -> dict[str, Any]:
    """Each value under its metric's key, and the signatures beside them."""
    values = {metric: score.value for metric, score in scores.items()}
    return values | {"signatures": {metric: score.signature for metric, score in scores.items()}}


def print_scores(rows: Mapping[str, Scores], *, heading: str = "System", title: str = "") -> None:
    """A row for each system (or test set), and a column for each metric that one of them has."""
    metrics = [metric for metric in METRICS if any(metric in scores for scores in rows.values())]
    cells = [
        [name, *(f"{scores[metric].value:.2f}" if metric in scores else "-" for metric in metrics)]
        for name, scores in rows.items()
    ]
    print_table([heading, *metrics], cells, title=title)


def print_signatures(*systems: Scores) -> None:
    """Each distinct signature on one unbroken line, so that it can be copied into a paper."""
    scores = [score for system in systems for score in system.values()]
    print_line("Signatures", "bold")
    for metric, signature in dict.fromkeys((score.metric, score.signature) for score in scores):
        print_line(f"{metric:<14} {signature}", "dim")


def print_comparisons(baseline: str, systems: Mapping[str, Sequence[Comparison]]) -> None:
    """A table for each system, with a row for each metric, and then what the stars mean."""
    for name, comparisons in systems.items():
        header = ["Metric", "Difference", "95% interval", "p", ""]
        print_table(header, map(_row, comparisons), title=f"{name} against {baseline}")
        print_line()
    shown = [comparison for comparisons in systems.values() for comparison in comparisons]
    for test in dict.fromkeys(comparison.test for comparison in shown):
        print_line(f"* p < 0.05, ** p < 0.01, by {TEST_LABELS[test]}.", "dim")
    if not all(comparison.counts_seed_noise for comparison in shown):
        print_line("With one seed a side, the test ignores the noise between seeds.", "dim")


def _row(comparison: Comparison) -> list[str]:
    low, high = comparison.interval
    direction = "" if METRICS[comparison.metric].higher_is_better else " (lower is better)"
    return [
        comparison.metric + direction,
        f"{comparison.difference:+z.2f}",
        f"[{low:+z.2f}, {high:+z.2f}]",
        p_text(comparison.p_value),
        comparison.stars.ljust(2),
    ]


def format_estimate(estimate: Estimate, *, is_percentage: bool = True) -> tuple[str, str]:
    """A value and its interval. A rate from too few cases is shown as its counts."""
    if estimate.counts and estimate.too_few:
        return "{} of {}".format(*estimate.counts), ""
    if estimate.value is None or estimate.interval is None:
        return "-", ""
    digits, unit = (1, "%") if is_percentage else (3, "")
    low, high = estimate.interval
    return f"{estimate.value:.{digits}f}{unit}", f"[{low:.{digits}f}, {high:.{digits}f}]"


def print_panel(panel: Record, human: Record, *, title: str = "") -> None:
    rows = [
        [
            measure.label,
            *format_estimate(estimate_in(panel, key), is_percentage=measure.is_percentage),
            *format_estimate(estimate_in(human, key), is_percentage=measure.is_percentage),
        ]
        for key, measure in MEASURES.items()
        if key in panel
    ]
    print_table(["Measure", "System", "95% interval", "Human", "95% interval"], rows, title=title)


def print_pronouns(by_word: Mapping[str, Record]) -> None:
    rows = [
        [
            word,
            f"{record['counts']['recall'][1]:,}",
            *format_estimate(estimate_in(record, "recall")),
            *format_estimate(estimate_in(record, "misgendering")),
        ]
        for word, record in by_word.items()
    ]
    print_table(["Pronoun", "Cases", "Recall", "95% interval", "Misgendered", "95% interval"], rows)


def print_buckets(buckets: Record) -> None:
    """The three analyses of `compare_buckets`, side by side."""
    columns = zip_longest(
        _cells(buckets["word_f1"], "f1", ".3f"),
        _cells(buckets["bleu_by_length"], "bleu_tok", ".2f"),
        _cells(buckets["sentence_bleu"], "sentences", ",d"),
        fillvalue=("", ""),
    )
    header = ["Word frequency", "F1", "Reference length", "BLEU", "Sentence BLEU", "Sentences"]
    print_table(header, [list(chain(*row)) for row in columns])


def _cells(buckets: Sequence[Record], key: str, spec: str) -> list[tuple[str, str]]:
    return [(row["bucket"], "-" if row[key] is None else f"{row[key]:{spec}}") for row in buckets]


def scored_files_json(result: ScoredFiles) -> dict[str, Any]:
    baseline, test_set = result.systems[0].name, result.references[0]
    systems = [
        {"name": system.name}
        | scores_json(system.scores)
        | {"comparisons": [each.to_json(baseline, test_set) for each in system.comparisons]}
        | ({"untested": system.untested} if system.untested else {})
        | ({"diversity": system.diversity} if system.diversity else {})
        for system in result.systems
    ]
    return {
        "lang": result.lang,
        "sentences": result.sentences,
        "references": result.references,
        "systems": systems,
    } | ({"human": result.human} if result.human else {})


def print_scored_files(result: ScoredFiles) -> None:
    systems = dict(zip(_short_names(result.systems), result.systems, strict=True))
    first, *later = systems
    title = f"{result.sentences:,} sentence{'s' * (result.sentences != 1)} in '{result.lang}'"
    print_scores({name: system.scores for name, system in systems.items()}, title=title)
    if tested := {name: systems[name].comparisons for name in later if systems[name].comparisons}:
        print_line()
        print_comparisons(first, tested)
    for name in later:
        for metric, difference in systems[name].untested.items():
            print_line(f"{name} is not tested on {metric}: {difference}.")
    for name, system in systems.items():
        _print_diversity(name, system.diversity, result.human)
    print_line()
    print_signatures(*(system.scores for system in result.systems))


def _print_diversity(name: str, panel: dict[str, Any], human: dict[str, Any]) -> None:
    if panel:
        print_line()
        print_panel(panel, human, title=f"{name} beside the reference")
    if "pronouns" in panel:
        print_line()
        print_pronouns(panel["pronouns"])
    if "buckets" in panel:
        print_line()
        print_buckets(panel["buckets"])


def _short_names(systems: Sequence[ScoredSystem]) -> list[str]:
    """Paths less the folders that all of them share, and numbered if a file is given twice."""
    paths = [PurePath(system.name) for system in systems]
    shared = [folder for folder in paths[0].parents if all(folder in p.parents for p in paths)]
    names = [str(path.relative_to(shared[0]) if shared else path) for path in paths]
    if len(set(names)) == len(names):
        return names
    return [f"{number}: {name}" for number, name in enumerate(names, 1)]
