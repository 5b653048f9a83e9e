"""Scores and comparisons as tables and as JSON, for every command that shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlsctl.cli.output import print_line, print_table
from mlsctl.metrics.significance import TEST_LABELS, Comparison
from mlsctl.metrics.statistics import METRICS, Score
from mlsctl.reports.sheets import p_text

Scores = Mapping[str, Score]
"""One system's scores, by metric."""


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
