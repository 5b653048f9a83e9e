"""A run's scores, as a table and as JSON."""

from collections.abc import Mapping
from typing import Any

from mlsctl.cli.output import print_line, print_table
from mlsctl.metrics.base import METRICS, Score
from mlsctl.runs.evaluation import RecordedScore

Scores = Mapping[str, Score | RecordedScore]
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
