"""One run against another: what differs in their settings, and whether their scores do."""

import logging
from dataclasses import dataclass
from typing import Any

from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.base import Score
from mlsctl.metrics.significance import Comparison, OneSeedTest, compare
from mlsctl.runs.evaluation import Evaluation
from mlsctl.runs.identity import differences
from mlsctl.runs.rescoring import comparable_scores
from mlsctl.runs.store import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunComparison:
    run: Run
    evaluation: Evaluation
    differences: dict[str, tuple[Any, Any]]
    """The baseline's value and this run's, for each setting in which they differ."""
    tests: list[Comparison]
    """One for each metric that has the same signature in both."""
    scores: list[tuple[Score, Score]]
    """The baseline's and this run's, for each metric that was asked for. They may be new ones."""


def reported_evaluation(run: Run, split: str) -> Evaluation:
    if evaluation := run.reported(split):
        return evaluation
    remedy = suggest(split, run.outcome.reported) or "Its `mlsctl train` command finishes it."
    raise MlsctlError(f"{run.name} ({run.status}) has no result on '{split}'.", remedy)


def _decoding(evaluation: Evaluation) -> str:
    """A limit that the user set is a setting like any other, whether or not it was reached."""
    is_set = "max_len" in evaluation.record["decoding_label"]
    return evaluation.decoding.label if is_set else evaluation.decoding_name


def compare_runs(
    baseline: Run,
    run: Run,
    split: str = "test",
    *,
    metrics: list[str] | None = None,
    test: OneSeedTest = "randomisation",
) -> RunComparison:
    first, second = reported_evaluation(baseline, split), reported_evaluation(run, split)
    if first.record["test_set"] != second.record["test_set"]:
        raise MlsctlError(
            f"{baseline.name} and {run.name} were scored on different '{split}' sets "
            f"({baseline.record.data.ref} and {run.record.data.ref}), so they cannot be compared."
        )
    changed = differences(baseline.settings, run.settings)
    context = {
        "data": (baseline.record.data.ref, run.record.data.ref),
        "decoding": (_decoding(first), _decoding(second)),
    }
    changed |= {key: values for key, values in context.items() if values[0] != values[1]}
    names = metrics or [metric for metric in first.values if metric in second.values]
    pairs, reasons = [], {}
    for metric in names:
        _ = first.score(metric), second.score(metric)
        try:
            a, b = comparable_scores([(baseline, first), (run, second)], metric)
        except MlsctlError as error:
            reasons[metric] = error.cause
            continue
        pairs.append((a, b))
        if a.signature != b.signature:
            reasons[metric] = "The signatures differ, so those scores cannot be compared."
    tests = [compare([a], [b], test=test) for a, b in pairs if a.signature == b.signature]
    if not tests:
        raise MlsctlError(
            f"{run.name} cannot be tested against {baseline.name}. {reasons[names[0]]}",
            "Give their hypotheses.txt files to `mlsctl score`, which scores both alike.",
        )
    for reason in dict.fromkeys(reasons.values()):
        untested = ", ".join(metric for metric in reasons if reasons[metric] == reason)
        log.warning("%s is not tested on %s: %s", run.name, untested, reason)
    return RunComparison(run, second, changed, tests, pairs)
