"""The distinct runs that a study means, and what is done to each, wherever it runs."""

import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import product

from mlsctl.analysis.comparison import check_design
from mlsctl.data.dataset import Dataset, dataset_names, open_dataset
from mlsctl.data.prepare import find_variation, prepared_from
from mlsctl.data.recipe import Processing, Recipe, load_recipe, recipe_names
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError, StoppedError, explained, suggest
from mlsctl.files import fingerprint
from mlsctl.processes import interruptible
from mlsctl.runs.diagnosis.settings import DiagnosisSettings
from mlsctl.runs.finetuning import ParentRun, find_parent_run
from mlsctl.runs.identity import format_value, run_id
from mlsctl.runs.plan import Plan, plan_run
from mlsctl.runs.store import Run, list_runs
from mlsctl.settings import is_yaml_file
from mlsctl.studies.grid import MAX_RUNS, DataChoice, GridPoint
from mlsctl.studies.monitor import Ended
from mlsctl.studies.study import Study
from mlsctl.training.settings import Configuration, configure
from mlsctl.workspace import Workspace

DatasetOrRecipe = Dataset | Recipe
"""A recipe stands for a dataset that is still to be prepared."""


Corpora = Mapping[DataChoice, DatasetOrRecipe]


@dataclass(frozen=True, kw_only=True)
class TrialPlan(Plan):
    """A run, and what a study wants of it once it is trained."""

    tests: tuple[str, ...] = ()
    decodings: tuple[DecodingSettings, ...] = ()
    """Each test set is decoded by each of these."""
    diagnosis: DiagnosisSettings | None = None


@dataclass(frozen=True)
class StudyArm:
    """An arm on one of a study's datasets."""

    data: str
    """The `corpus_key` of that dataset, before the arm changes its preparation."""
    name: str
    decoding: DecodingSettings
    position: int = field(compare=False)
    changes: Mapping[str, str] = field(compare=False)
    """Its value of each setting in which the arms on that dataset differ."""
    is_ensemble: bool = False


@dataclass(frozen=True)
class Trial:
    """One run of a study. It has a plan once its dataset is prepared, unless it has an error."""

    point: GridPoint
    corpus: DatasetOrRecipe
    preset: str
    configuration: Configuration
    plan: TrialPlan | None = None
    error: str | None = None
    parent: ParentRun | None = None
    """The run that it fine-tunes."""
    arms: tuple[StudyArm, ...] = ()
    """Those that it is a seed of. They differ only in their decoding."""

    @property
    def seed(self) -> int:
        return self.configuration.settings.seed

    def serving(self, arms: Iterable[StudyArm]) -> "Trial":
        arms = tuple(dict.fromkeys(arms))
        decodings = tuple(dict.fromkeys(arm.decoding for arm in arms))
        return replace(self, arms=arms, plan=self.plan and replace(self.plan, decodings=decodings))

    @property
    def status(self) -> str:
        """Its run's status, or `new`."""
        if self.error:
            return "failed"
        return self.plan.run.status if self.plan and self.plan.run.exists else "new"

    @property
    def needs_decoding(self) -> bool:
        """Whether its run is finished, and lacks some of the scores that the study asks for."""
        return bool(self.plan and self.status == "finished" and missing_outputs(self.plan))


def corpus_key(corpus: DatasetOrRecipe) -> str:
    """What tells it from the others. Two recipes may share a name."""
    return corpus.ref if isinstance(corpus, Dataset) else fingerprint(corpus.model_dump_json())


def is_combination(corpus: DatasetOrRecipe) -> bool:
    if isinstance(corpus, Dataset):
        return any("dataset" in each for each in corpus.inputs)
    return bool(corpus.combine)


def find_corpora(workspace: Workspace, study: Study) -> dict[DataChoice, DatasetOrRecipe]:
    """For each way in which the study names data, what that means in this workspace."""
    if (size := sum(grid.size for grid in study.seeded_grids)) > MAX_RUNS:
        raise MlsctlError(
            f"{study.name} has {size:,} cells; the most is {MAX_RUNS:,}.", "Split it."
        )
    refs = dict.fromkeys(ref for grid in study.grids for ref in grid.data or [None])
    corpora = {ref: find_corpus(workspace, ref or _parents_data(workspace, study)) for ref in refs}
    files = {corpus.name: ref for ref, corpus in corpora.items() if ref and is_yaml_file(ref)}
    for ref, corpus in corpora.items():
        # A bare name means the version prepared last, so preparing the file would change it.
        if ref in (None, corpus.name) and files.get(corpus.name, ref) != ref:
            raise MlsctlError(
                f"{study.name} uses both '{corpus.name}' and {files[corpus.name]}, "
                "whose dataset would take that name.",
                "Give the recipe another `name`, or write the other dataset as NAME@VERSION.",
            )
    found = {DataChoice(ref): corpus for ref, corpus in corpora.items()}
    for point in (point for grid in study.grids for point in grid.points()):
        if point.data not in found:
            with _naming_arm(study, point):
                found[point.data] = find_changed(workspace, point.data, corpora[point.data.ref])
    return found


def _parents_data(workspace: Workspace, study: Study) -> str | None:
    """If the study names no data, and fine-tunes only runs of one dataset, that is its data."""
    points = [point for grid in study.grids if not grid.data for point in grid.points()]
    arms = {point.arm: point.overrides for point in points}.values()
    parents = (find_parent_run(workspace, overrides) for overrides in arms)
    refs = {parent.record.data if parent else None for parent in parents}
    return refs.pop() if len(refs) == 1 else None


def find_changed(
    workspace: Workspace, choice: DataChoice, unchanged: DatasetOrRecipe
) -> DatasetOrRecipe:
    """The version that an arm's `prepare` means."""
    ref, changes = str(choice.ref), choice.changes
    for key in sorted(changes.keys() - Processing.model_fields.keys()):
        remedy = suggest(key, Processing.model_fields)
        raise MlsctlError(f"'{key}' is not a setting of how a corpus is processed.", remedy)
    if is_yaml_file(ref):
        return prepared_from(workspace, ref, changes) or load_recipe(ref, changes)
    if isinstance(unchanged, Recipe):
        return load_recipe(ref, changes)
    return find_variation(workspace, unchanged, changes)


def find_trials(workspace: Workspace, study: Study, corpora: Corpora) -> list[Trial]:
    """All that it could train, seed by seed, so that a study that is cut short has whole tables."""
    _ = study.metrics  # A mistake in it is refused before anything is trained.
    existing, cells = list_runs(workspace), []
    for point in (point for grid in study.seeded_grids for point in grid.points()):
        corpus = corpora[point.data]
        preset = point.preset or corpus.preset
        with _naming_arm(study, point):
            if parent := find_parent_run(workspace, point.overrides, corpus.name, existing):
                dataset = corpus if isinstance(corpus, Dataset) else None
                chosen = parent.configure(point.preset, point.overrides, dataset)
            else:
                chosen = configure(preset, corpus.train_settings(preset), point.overrides)
        cells.append(Trial(point, corpus, preset, chosen, parent=parent))
    cells = _with_arms(cells, corpora)
    trials: dict[str, Trial] = {}
    owners: dict[tuple[str, str, str, bool], str] = {}
    # Of the points that share a run the first counts, so those that ask for more come first.
    for cell in sorted(cells, key=lambda c: (c.point.is_other_decoding, c.point.diagnosis is None)):
        trial, [arm] = _planned(workspace, study, cell, existing), cell.arms
        data = cell.corpus.sha256 if isinstance(cell.corpus, Dataset) else corpus_key(cell.corpus)
        key = run_id(trial.configuration.settings, data)
        owner = owners.setdefault(
            (arm.data, key, arm.decoding.label, arm.is_ensemble), cell.point.arm
        )
        if owner != cell.point.arm:
            raise MlsctlError(
                f"The arms '{owner}' and '{cell.point.arm}' are the same on {cell.corpus.name}: "
                "they have one model, trained and decoded alike.",
                "Change one of them, or leave it out. `mlsctl train --dry-run` shows the defaults.",
            )
        first = trials.setdefault(key, trial)
        _check_one_run_serves_both(study, first, trial)
        trials[key] = first.serving([*first.arms, arm])
    for arms in arms_by_dataset(trials.values()).values():
        check_design([arm.name for arm in arms], study.design.baseline, study.design.margin)
        for arm in (arm for arm in arms if arm.is_ensemble):
            if sum(arm in trial.arms for trial in trials.values()) < 2:
                raise MlsctlError(f"The ensemble '{arm.name}' has one seed.", "Add `seeds: 3`.")
        if study.design.looks and len(arms) < 2:
            raise MlsctlError("`looks` need an arm to test against the baseline.", "Add one.")
    return sorted(trials.values(), key=lambda trial: trial.seed)


def arms_by_dataset(trials: Iterable[Trial]) -> dict[str, list[StudyArm]]:
    """In the study's order. Each dataset's arms are one experiment."""
    found = defaultdict(list)
    for arm in sorted({arm for trial in trials for arm in trial.arms}, key=lambda a: a.position):
        found[arm.data].append(arm)
    return dict(found)


def _with_arms(cells: Sequence[Trial], corpora: Corpora) -> list[Trial]:
    """One name may stand for several settings, as with two values of α. They are added to it."""
    rows = [_written_settings(cell) for cell in cells]
    keys = [(corpus_key(corpora[cell.point.data.unchanged]), cell.point.arm) for cell in cells]
    of_name, of_dataset = defaultdict(list), defaultdict(list)
    for key, row in zip(keys, rows, strict=True):
        of_name[key].append(row)
        of_dataset[key[0]].append(row)
    in_name = {key: _varying(alike) for key, alike in of_name.items()}
    in_dataset = {data: _varying(alike) for data, alike in of_dataset.items()}
    arms: dict[tuple[str, str], StudyArm] = {}
    served = []
    for cell, (data, name), row in zip(cells, keys, rows, strict=True):
        name = " ".join([name, *(f"{key}={row.get(key)}" for key in in_name[data, name])])
        changes = {key: row[key] for key in in_dataset[data] if key in row}
        arm = StudyArm(
            data, name, cell.configuration.decoding, len(arms), changes, cell.point.is_ensemble
        )
        served.append(cell.serving([arms.setdefault((data, name), arm)]))
    return served


def _written_settings(cell: Trial) -> dict[str, str]:
    values = cell.configuration.settings.model_dump(exclude={"seed"})
    values |= {f"prepare.{key}": value for key, value in cell.point.data.changes.items()}
    values["decoding"] = cell.configuration.decoding.label
    values["ensemble"] = cell.point.is_ensemble
    return {key: format_value(key, value) for key, value in values.items()}


def _varying(rows: Sequence[Mapping[str, str]]) -> list[str]:
    keys = dict.fromkeys(key for row in rows for key in row)
    return [key for key in keys if len({row.get(key) for row in rows}) > 1]


@contextmanager
def _naming_arm(study: Study, point: GridPoint) -> Iterator[None]:
    try:
        yield
    except MlsctlError as error:
        if study.is_of_variants_alone:
            raise
        raise MlsctlError(f"The arm '{point.arm}': {error.cause}", error.remedy) from None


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


def _planned(workspace: Workspace, study: Study, trial: Trial, existing: Sequence[Run]) -> Trial:
    point, corpus = trial.point, trial.corpus
    if isinstance(corpus, Recipe):
        return trial
    try:
        if not (dataset := trial.parent.find_adapted(corpus) if trial.parent else corpus):
            return trial
        plan = plan_run(
            workspace,
            dataset,
            point.overrides,
            preset=point.preset,
            existing=existing,
            parent=trial.parent,
        )
        _check_reusable(plan)
    except MlsctlError as error:  # It is this run's failure, not the study's.
        return replace(trial, error=str(error))
    tests = tuple(study.design.tests) or ("test",) * ("test" in corpus.splits)
    plan = TrialPlan(**vars(plan), tests=tests, diagnosis=point.diagnosis)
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
    if second.point.diagnosis not in (None, first.point.diagnosis):
        raise MlsctlError(f"{study.name} diagnoses {run} in two ways.", "Join them in one.")
    for key in sorted({"precision", *theirs.runtime.model_fields_set}):
        values = getattr(ours.runtime, key), getattr(theirs.runtime, key)
        if values[0] != values[1]:
            raise MlsctlError(
                f"{study.name} asks for {run} with '{key}' both {values[0]} and {values[1]}, "
                "and that setting does not make it another run.",
                "Give both the same.",
            )


def missing_outputs(plan: TrialPlan) -> list[tuple[str, DecodingSettings]]:
    """Each split, with a decoding, that the study asks of a finished run and that it lacks."""

    def is_scored(split: str, decoding: DecodingSettings) -> bool:
        with suppress(MlsctlError, OSError):  # Damage is for this run's worker to report.
            return plan.run.find_evaluation(split, decoding) is not None
        return False

    own = product(plan.run.outcome.reported, [plan.decoding])
    wanted = dict.fromkeys([*own, *product(plan.tests, plan.decodings)])
    return [output for output in wanted if not is_scored(*output)]


def is_done(plan: TrialPlan) -> bool:
    if plan.run.status != "finished" or missing_outputs(plan):
        return False
    if (settings := plan.diagnosis) is None:
        return True
    from mlsctl.runs.diagnosis.diagnose import is_diagnosed

    return is_diagnosed(plan.run, settings, plan.decoding.limit)


def run_trial(plan: TrialPlan) -> Ended:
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


def _run_stages(plan: TrialPlan) -> None:
    from mlsctl.runs.evaluate import evaluate
    from mlsctl.runs.train import train

    run = train(plan)
    device, threads = plan.runtime.device, plan.runtime.threads
    if outputs := missing_outputs(plan):
        with run.lock():
            for split, decoding in outputs:
                evaluate(run, split, decoding, device=device, threads=threads)
    if settings := plan.diagnosis:
        from mlsctl.runs.diagnosis.diagnose import diagnose

        diagnose(run, settings, limit=plan.decoding.limit, device=device, threads=threads)
