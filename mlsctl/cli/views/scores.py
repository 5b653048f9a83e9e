"""A run's scores, as a table."""

from collections.abc import Mapping

from mlsctl.cli.output import print_line, print_table
from mlsctl.metrics.base import METRICS, Score, decimals_for
from mlsctl.runs.evaluation import RecordedScore

Scores = Mapping[str, Score | RecordedScore]
"""One system's scores, by metric."""


def print_scores(rows: Mapping[str, Scores], heading: str, title: str) -> None:
    """A column for each metric that one of the rows has."""
    present = [metric for scores in rows.values() for metric in scores]
    metrics = [metric for metric in dict.fromkeys([*METRICS, *present]) if metric in present]

    def cell(scores: Scores, metric: str) -> str:
        column = (each.get(metric) for each in rows.values())
        decimals = decimals_for(score for score in column if isinstance(score, Score))
        return f"{scores[metric].value:.{decimals}f}" if metric in scores else "-"

    cells = [[name, *(cell(scores, metric) for metric in metrics)] for name, scores in rows.items()]
    print_table([heading, *metrics], cells, title=title)


def print_signatures(*systems: Scores) -> None:
    """Each distinct signature on one unbroken line, so that it can be copied into a paper."""
    scores = [score for system in systems for score in system.values()]
    print_line("Signatures", "bold")
    for metric, signature in dict.fromkeys((score.metric, score.signature) for score in scores):
        print_line(f"{metric:<14} {signature}", "dim")
