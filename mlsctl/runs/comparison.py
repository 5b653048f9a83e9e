"""What comparing runs takes: that they have finished, and their outputs on one test set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from mlsctl.errors import MlsctlError
from mlsctl.metrics.significance import Comparison, compare
from mlsctl.runs.evaluation import Evaluation
from mlsctl.runs.rescoring import comparable_scores
from mlsctl.runs.store import Run


def require_finished(runs: Iterable[Run]) -> None:
    """Leaving out the seeds that failed would flatter an arm, so only the user may."""
    if unfinished := [f"{run.name} ({run.status})" for run in runs if run.status != "finished"]:
        raise MlsctlError(
            f"There is no result yet from {', '.join(unfinished)}.",
            "A run's `mlsctl train` command finishes it. --where status=finished leaves it out.",
        )


def find_or_evaluate(
    run: Run,
    split: str,
    decoding: Mapping[str, Any] | None = None,
    *,
    device: str | None = None,
    batch_size: int | None = None,
) -> Evaluation:
    """By the run's own decoding, or the default with these changes. It decodes if it must."""
    require_finished([run])
    if not decoding and (reported := run.reported(split)):
        return reported
    settings = run.decoding(**decoding) if decoding else run.own_decoding()
    if stored := run.find_evaluation(split, settings):
        return stored
    from mlsctl.runs.evaluate import evaluate  # It loads torch.

    return evaluate(run, split, settings, device=device, batch_size=batch_size)


def require_one_test_set(split: str, scored: Iterable[tuple[str, str]]) -> None:
    """Given each run's name, and the hash of the text on which it was scored."""
    for (first, theirs), (second, ours) in pairwise(scored):
        if ours != theirs:
            raise MlsctlError(
                f"{first} and {second} were scored on different '{split}' sets, "
                "so they cannot be compared.",
                "Give both one test set: mlsctl evaluate RUNS --test NAME=PREFIX",
            )


@dataclass(frozen=True)
class RunComparison:
    tests: list[Comparison]
    """One for each metric that has the same signature in both."""


def compare_runs(baseline: Run, run: Run, split: str = "test") -> RunComparison:
    """Whether these two models differ. `mlsctl.compare` takes seeds, and gives a verdict."""
    first, second = both = [find_or_evaluate(each, split) for each in (baseline, run)]
    require_one_test_set(split, [(each.run.name, each.record["test_set"]) for each in both])
    pairs = (comparable_scores(both, metric) for metric in first.values if metric in second.values)
    if not (tests := [compare([a], [b]) for a, b in pairs if a.signature == b.signature]):
        raise MlsctlError(
            f"The scores of {baseline.name} and {run.name} have different signatures.",
            "Give their outputs as plain text to `mlsctl score`, which scores both alike.",
        )
    return RunComparison(tests)
