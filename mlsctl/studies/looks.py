"""Testing a study's arms, and planned looks: the seeds that they ask for, and their record."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlsctl.analysis.arms import Arm
from mlsctl.analysis.comparison import Experiment
from mlsctl.analysis.observations import EnsembleObservation, RunObservation, unify_decodings
from mlsctl.errors import MlsctlError
from mlsctl.files import read_json, write_json
from mlsctl.reports.arms import LEADING_METRICS
from mlsctl.studies.study import Study
from mlsctl.studies.trials import StudyArm, Trial, arms_by_dataset
from mlsctl.workspace import Workspace


def baseline_of(study: Study, arms: Sequence[StudyArm]) -> StudyArm:
    return next(arm for arm in arms if study.design.baseline in (None, arm.name))


def metrics_of(study: Study) -> list[str]:
    return study.metrics.names or list(LEADING_METRICS)


def experiment_of(
    study: Study, arms: Sequence[StudyArm], trials: Sequence[Trial]
) -> Experiment | None:
    """Of the arms whose runs are all scored, or None if the baseline is not among them.

    An arm is left out whole, since the seeds that did not fail would flatter it.
    """
    design, baseline = study.design, baseline_of(study, arms).name
    whole = [
        Arm.of(arm.name, unify_decodings(found))
        for arm in arms
        if (found := _observations(study, arm, trials))
    ]
    if not any(arm.name == baseline for arm in whole):
        return None
    return Experiment(
        whole, design.test_sets, metrics_of(study), baseline, design.margin, design.looks
    )


def _observations(study: Study, arm: StudyArm, trials: Sequence[Trial]) -> list[RunObservation]:
    test_sets = study.design.test_sets
    found: list[RunObservation] = []
    for trial in (trial for trial in trials if arm in trial.arms):
        if trial.plan is None or trial.status != "finished":
            return []
        for test_set in test_sets:
            if not (evaluation := trial.plan.run.find_evaluation(test_set, arm.decoding)):
                return []
            found.append(RunObservation(evaluation))
    if arm.is_ensemble and found:
        runs = list(dict.fromkeys(each.run for each in found))
        device = next(it.plan.runtime.device for it in trials if it.plan and arm in it.arms)
        found = [EnsembleObservation(runs, name, arm.decoding, device=device) for name in test_sets]
    for each in found:
        each.add_metrics(study.metrics)
    return found


def trials_due(study: Study, trials: Sequence[Trial]) -> list[Trial]:
    """Those that the looks ask for, given the results so far.

    It is worked out from the first look each time, so a study that is continued asks for the same.
    """
    if not study.design.looks:
        return list(trials)
    seeds: dict[StudyArm, int] = {}
    for arms in arms_by_dataset(trials).values():
        baseline, undecided = baseline_of(study, arms), arms
        for count in study.design.looks:
            going_on = [arm for arm in arms if arm == baseline or arm in undecided]
            seeds |= dict.fromkeys(going_on, count)
            experiment = experiment_of(study, going_on, [t for t in trials if t.seed <= count])
            names = _inconclusive(experiment) if experiment else []
            if not (undecided := [arm for arm in going_on if arm.name in names]):
                break
    served = (t.serving(arm for arm in t.arms if t.seed <= seeds[arm]) for t in trials)
    return [trial for trial in served if trial.arms]


def _inconclusive(experiment: Experiment) -> list[str]:
    effects = filter(None, map(experiment.main_effect, experiment.arms))
    return [effect.arm for effect in effects if effect.verdict == "inconclusive"]


def check_looks(workspace: Workspace, study: Study, trials: Sequence[Trial]) -> None:
    """The error rate holds only for the plan that was made before the results were seen."""
    if not (path := _record_file(workspace, study)).exists():
        return
    recorded = read_json(path)
    changes = [
        f"{key} from {_written(recorded.get(key))} to {_written(value)}"
        for key, value in _plan(study, trials).items()
        if recorded.get(key) != value
    ]
    if changes:
        raise MlsctlError(
            f"The looks of {study.name} were planned before its first run, and it now changes "
            f"{'; '.join(changes)}.",
            "Change that back, or save the file under another name, as a new study.",
        )


def record_looks(workspace: Workspace, study: Study, trials: Sequence[Trial]) -> None:
    if study.design.looks and not (path := _record_file(workspace, study)).exists():
        write_json(path, _plan(study, trials) | {"recorded": datetime.now(UTC).isoformat()})


def runs_before_plan(workspace: Workspace, study: Study, trials: Sequence[Trial]) -> int:
    """How many of these runs are older than the looks, which may have been chosen to suit them."""
    if not (path := _record_file(workspace, study)).exists():
        return 0
    recorded = str(read_json(path).get("recorded"))
    runs = (trial.plan.run for trial in trials if trial.plan and trial.plan.run.exists)
    return sum(run.record.created < recorded for run in runs)


def _plan(study: Study, trials: Sequence[Trial]) -> dict[str, Any]:
    baselines = {baseline_of(study, arms).name for arms in arms_by_dataset(trials).values()}
    return {
        "looks": list(study.design.looks),
        "margin": study.design.margin,
        "metric": next((own.identity for own in study.metrics.own), metrics_of(study)[0]),
        "tests": sorted(study.design.test_sets),
        "baseline": sorted(baselines),
    }


def _written(value: Any) -> str:
    return (", ".join(map(str, value)) if isinstance(value, list) else str(value or "")) or "none"


def _record_file(workspace: Workspace, study: Study) -> Path:
    return workspace.studies / study.name / "looks.json"
