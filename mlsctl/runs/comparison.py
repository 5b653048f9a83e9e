"""One run against another: what differs in their settings, and whether their scores do."""

from dataclasses import dataclass
from typing import Any

from mlsctl.analysis.arms import Arm
from mlsctl.analysis.comparison import Experiment, check_design
from mlsctl.analysis.observations import RunObservation
from mlsctl.metrics.significance import Comparison, OneSeedTest
from mlsctl.runs.evaluation import Evaluation
from mlsctl.runs.store import Run


@dataclass(frozen=True)
class RunComparison:
    run: Run
    evaluation: Evaluation
    differences: dict[str, tuple[Any, Any]]
    """The baseline's value and this run's, for each setting in which they differ."""
    tests: list[Comparison]
    """One for each metric that has the same signature in both."""


def compare_runs(
    baseline: Run,
    run: Run,
    split: str = "test",
    *,
    metrics: list[str] | None = None,
    test: OneSeedTest = "randomisation",
) -> RunComparison:
    """Whether these two models differ. `mlsctl.compare` takes seeds, and gives a verdict."""
    check_design([], None, None, metrics or ())
    first, second = (RunObservation.of(each, split) for each in (baseline, run))
    arms = [Arm.of(each.name, [each]) for each in (first, second)]
    shared = [metric for metric in first.metrics if metric in second.metrics]
    experiment = Experiment(arms, [split], metrics or shared, test=test)
    experiment.require_tests()
    tests = [effect.comparison for effect in experiment.effects()]
    return RunComparison(run, second.evaluation, second.changes_from(first), tests)
