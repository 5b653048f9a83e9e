"""The distinct runs that a study means, and what is done to each, wherever it runs."""

import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mlsctl.data.dataset import Dataset, dataset_names, open_dataset
from mlsctl.data.prepare import prepared_from
from mlsctl.data.recipe import Recipe, load_recipe, recipe_names
from mlsctl.errors import MlsctlError, StoppedError, explained, suggest
from mlsctl.files import fingerprint
from mlsctl.processes import interruptible
from mlsctl.runs.diagnosis.settings import DiagnosisSettings
from mlsctl.runs.identity import run_id
from mlsctl.runs.plan import Plan, plan_run
from mlsctl.runs.store import Run, list_runs
from mlsctl.settings import is_yaml_file
from mlsctl.studies.grid import MAX_RUNS, GridPoint
from mlsctl.studies.monitor import Ended
from mlsctl.studies.study import Study
from mlsctl.training.settings import Configuration, configure
from mlsctl.workspace import Workspace

DatasetOrRecipe = Dataset | Recipe
"""A recipe stands for a dataset that is still to be prepared."""


@dataclass(frozen=True, kw_only=True)
class DiagnosedPlan(Plan):
    diagnosis: DiagnosisSettings


@dataclass(frozen=True)
class Trial:
    """One run of a study. It has a plan once its dataset is prepared, unless it has an error."""

    point: GridPoint
    corpus: DatasetOrRecipe
    preset: str
    configuration: Configuration
    plan: Plan | None = None
    error: str | None = None

    @property
    def status(self) -> str:
        """Its run's status, or `new`."""
        if self.error:
            return "failed"
        return self.plan.run.status if self.plan and self.plan.run.exists else "new"

    @property
    def needs_decoding(self) -> bool:
        """Whether its run is finished, and lacks scores with the study's decoding."""
        return bool(self.plan and self.status == "finished" and splits_to_decode(self.plan))


def corpus_key(corpus: DatasetOrRecipe) -> str:
    """What tells it from the others. Two recipes may share a name."""
    return corpus.ref if isinstance(corpus, Dataset) else fingerprint(corpus.model_dump_json())


def is_combination(corpus: DatasetOrRecipe) -> bool:
    if isinstance(corpus, Dataset):
        return any("dataset" in each for each in corpus.inputs)
    return bool(corpus.combine)


def find_corpora(workspace: Workspace, study: Study) -> dict[str | None, DatasetOrRecipe]:
    """For each way in which the study names data, what that means in this workspace."""
    refs = dict.fromkeys(ref for grid in study.grids for ref in grid.data or [None])
    corpora = {ref: find_corpus(workspace, ref) for ref in refs}
    files = {corpus.name: ref for ref, corpus in corpora.items() if ref and is_yaml_file(ref)}
    for ref, corpus in corpora.items():
        # A bare name means the version prepared last, so preparing the file would change it.
        if ref in (None, corpus.name) and files.get(corpus.name, ref) != ref:
            raise MlsctlError(
                f"{study.name} uses both '{corpus.name}' and {files[corpus.name]}, "
                "whose dataset would take that name.",
                "Give the recipe another `name`, or write the other dataset as NAME@VERSION.",
            )
    return corpora


def find_trials(
    workspace: Workspace, study: Study, corpora: Mapping[str | None, DatasetOrRecipe]
) -> list[Trial]:
    """Seed by seed, so that a study that is cut short has whole tables."""
    if (size := sum(grid.size for grid in study.grids)) > MAX_RUNS:
        raise MlsctlError(
            f"{study.name} has {size:,} cells; the most is {MAX_RUNS:,}.", "Split it."
        )
    existing = list_runs(workspace)
    trials: dict[str, Trial] = {}
    points = [point for grid in study.grids for point in grid.points()]
    # Of the points that share a run the first counts, so those that ask for more come first.
    for point in sorted(points, key=lambda point: point.diagnosis is None):
        corpus = corpora[point.data]
        preset = point.preset or corpus.preset
        chosen = configure(preset, corpus.train_settings(preset), point.overrides)
        data = corpus.sha256 if isinstance(corpus, Dataset) else corpus_key(corpus)
        trial = _planned(workspace, Trial(point, corpus, preset, chosen), existing)
        first = trials.setdefault(run_id(trial.configuration.settings, data), trial)
        _check_one_run_serves_both(study, first, trial)
    return sorted(trials.values(), key=lambda trial: trial.configuration.settings.seed)


def find_corpus(workspace: Workspace, ref: str | None) -> DatasetOrRecipe:
    """A file means what it would give now. A name means the dataset, however it was prepared."""
    if ref and is_yaml_file(ref):
        return prepared_from(workspace, ref) or load_recipe(ref)
    prepared = dataset_names(workspace)
    if ref is None or ref.partition("@")[0] in prepared:
        return open_dataset(workspace, ref)
    if ref not in recipe_names():
        remedy = suggest(ref, {*prepared, *recipe_names()})
        raise MlsctlError(f"There is no dataset or recipe '{ref}'.", remedy)
    return load_recipe(ref)


def _planned(workspace: Workspace, trial: Trial, existing: Sequence[Run]) -> Trial:
    point, corpus = trial.point, trial.corpus
    if isinstance(corpus, Recipe):
        return trial
    try:
        plan = plan_run(workspace, corpus, point.overrides, preset=point.preset, existing=existing)
        _check_reusable(plan)
    except MlsctlError as error:  # It is this run's failure, not the study's.
        return replace(trial, error=str(error))
    if point.diagnosis:
        plan = DiagnosedPlan(**vars(plan), diagnosis=point.diagnosis)
    planned = Configuration(plan.settings, plan.runtime, plan.decoding)
    return replace(trial, configuration=planned, plan=plan)


def _check_reusable(plan: Plan) -> None:
    """Precision changes a run's weights, and is no part of its identity."""
    run, asked = plan.run, plan.runtime.precision
    if run.outcome.status != "finished" or asked == "auto":
        return
    if others := {attempt["runtime"]["precision"] for attempt in run.attempts()} - {asked}:
        raise MlsctlError(
            f"{run.name} was trained in {min(others)}, and the study asks for {asked}.",
            "Remove the run to train it again, or leave `precision` out to reuse it.",
        )


def _check_one_run_serves_both(study: Study, first: Trial, second: Trial) -> None:
    """Only the first of the points that share a run is run."""
    ours, theirs = first.configuration, second.configuration
    run = f"one {ours.settings.label} run"
    if ours.decoding.label != theirs.decoding.label:
        raise MlsctlError(
            f"{study.name} decodes {run} both by {ours.decoding.label} and by "
            f"{theirs.decoding.label}, and a study reports only one decoding of a run.",
            "Keep one. `mlsctl evaluate` and the study's `diagnose` decode a run in more ways.",
        )
    if second.point.diagnosis not in (None, first.point.diagnosis):
        raise MlsctlError(f"{study.name} diagnoses {run} in two ways.", "Join them in one.")
    for key in sorted({"precision", *theirs.runtime.model_fields_set}):
        values = getattr(ours.runtime, key), getattr(theirs.runtime, key)
        if values[0] != values[1]:
            raise MlsctlError(
                f"{study.name} asks for {run} with '{key}' both {values[0]} and {values[1]}, "
                "and that setting does not make it another run.",
                "Give both grids the same.",
            )


def splits_to_decode(plan: Plan) -> list[str]:
    """Those on which a finished run has no scores with the plan's decoding."""

    def is_scored(split: str) -> bool:
        with suppress(MlsctlError, OSError):  # Damage is for this run's worker to report.
            return plan.run.find_evaluation(split, plan.decoding) is not None
        return False

    return [split for split in plan.run.outcome.reported if not is_scored(split)]


def is_done(plan: Plan) -> bool:
    if plan.run.status != "finished" or splits_to_decode(plan):
        return False
    if (settings := _diagnosis_of(plan)) is None:
        return True
    from mlsctl.runs.diagnosis.diagnose import is_diagnosed

    return is_diagnosed(plan.run, settings)


def run_trial(plan: Plan) -> Ended:
    """Do what is left of a run, in the main thread. A signal stops it, with training saved."""
    try:
        with interruptible():
            _run_stages(plan)
    except (StoppedError, KeyboardInterrupt):
        return Ended("interrupted")
    except MlsctlError as error:
        return Ended("failed", str(error))
    except OSError as error:
        return Ended("failed", explained(error).cause)
    except Exception as error:  # Even a bug costs only this run.
        traceback.print_exc()
        return Ended("failed", f"{type(error).__name__}: {error}")
    return Ended("finished")


def _run_stages(plan: Plan) -> None:
    from mlsctl.runs.evaluate import evaluate
    from mlsctl.runs.train import train

    run = train(plan)
    if splits := splits_to_decode(plan):
        with run.lock():
            device, threads = plan.runtime.device, plan.runtime.threads
            for split in splits:
                evaluate(run, split, plan.decoding, device=device, threads=threads)
    if settings := _diagnosis_of(plan):
        from mlsctl.runs.diagnosis.diagnose import diagnose

        diagnose(run, settings, device=plan.runtime.device, threads=plan.runtime.threads)


def _diagnosis_of(plan: Plan) -> DiagnosisSettings | None:
    return plan.diagnosis if isinstance(plan, DiagnosedPlan) else None
