"""One run against another: what differs in their settings, and whether their scores do."""

from dataclasses import dataclass
from typing import Any

from mlsctl.analysis.arms import Arm
from mlsctl.analysis.comparison import Experiment
from mlsctl.analysis.observations import RunObservation
from mlsctl.metrics.own import choose_metrics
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
    chosen = choose_metrics(metrics or ())
    first, second = (RunObservation.of(each, split) for each in (baseline, run))
    for observation in (first, second):
        observation.add_metrics(chosen)
    arms = [Arm.of(each.name, [each]) for each in (first, second)]
    shared = [metric for metric in first.metrics if metric in second.metrics]
    experiment = Experiment(arms, [split], chosen.names or shared, test=test)
    experiment.require_tests()
    tests = [effect.comparison for effect in experiment.effects()]
    return RunComparison(run, second.evaluation, second.changes_from(first), tests)
