"""One run against another: what differs in their settings, and whether their scores do."""

import logging
from dataclasses import dataclass
from typing import Any

from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.significance import Comparison, OneSeedTest, compare
from mlsctl.runs.evaluation import Evaluation
from mlsctl.runs.identity import differences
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


def reported_evaluation(run: Run, split: str) -> Evaluation:
    if evaluation := run.reported(split):
        return evaluation
    remedy = suggest(split, run.outcome.reported) or "Its `mlsctl train` command finishes it."
    raise MlsctlError(f"{run.name} ({run.status}) has no result on '{split}'.", remedy)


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
        "decoding": (first.record["decoding_label"], second.record["decoding_label"]),
    }
    changed |= {key: values for key, values in context.items() if values[0] != values[1]}
    names = metrics or [metric for metric in first.values if metric in second.values]
    pairs = [(first.score(metric), second.score(metric)) for metric in names]
    tests = [compare([a], [b], test=test) for a, b in pairs if a.signature == b.signature]
    if not tests:
        raise MlsctlError(
            f"The scores of {baseline.name} and {run.name} have different signatures.",
            "Give their hypotheses.txt files to `mlsctl score`, which scores both alike.",
        )
    if untested := [a.metric for a, b in pairs if a.signature != b.signature]:
        log.warning(
            "%s is not tested on %s: the signatures differ, so those scores cannot be compared.",
            run.name,
            ", ".join(untested),
        )
    return RunComparison(run, second, changed, tests)
