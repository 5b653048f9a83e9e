"""From a study's cells to the distinct runs that they mean, before anything is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mlsctl.data.dataset import Dataset, dataset_names, open_dataset
from mlsctl.data.prepare import prepared_from
from mlsctl.data.recipe import Recipe, load_recipe, recipe_names
from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import fingerprint
from mlsctl.runs.configuration import Configuration, configure
from mlsctl.runs.identity import run_id
from mlsctl.runs.plan import Plan, plan_run
from mlsctl.runs.store import Run, list_runs
from mlsctl.studies.diagnosed_plan import DiagnosedPlan
from mlsctl.studies.grid import MAX_RUNS, Cell
from mlsctl.studies.stages import splits_to_decode
from mlsctl.studies.study import Study
from mlsctl.workspace import Workspace
from mlsctl.yaml_text import is_yaml_file

Corpus = Dataset | Recipe
"""A recipe stands for a dataset that is still to be prepared."""


@dataclass(frozen=True)
class Member:
    """One run of a study. It has a plan once its dataset is prepared, unless it has an error."""

    cell: Cell
    corpus: Corpus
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


def corpus_key(corpus: Corpus) -> str:
    """What tells it from the others. Two recipes may share a name."""
    return corpus.ref if isinstance(corpus, Dataset) else fingerprint(corpus.model_dump_json())


def is_combination(corpus: Corpus) -> bool:
    if isinstance(corpus, Dataset):
        return any("dataset" in each for each in corpus.inputs)
    return bool(corpus.combine)


def find_corpora(workspace: Workspace, study: Study) -> dict[str | None, Corpus]:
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


def find_members(
    workspace: Workspace, study: Study, corpora: Mapping[str | None, Corpus]
) -> list[Member]:
    """Seed by seed, so that a study that is cut short has whole tables."""
    if (size := sum(grid.size for grid in study.grids)) > MAX_RUNS:
        raise MlsctlError(
            f"{study.name} has {size:,} cells; the most is {MAX_RUNS:,}.", "Split it."
        )
    existing = list_runs(workspace)
    members: dict[str, Member] = {}
    cells = [cell for grid in study.grids for cell in grid.cells()]
    # Of the cells that share a run the first counts, so those that ask for more come first.
    for cell in sorted(cells, key=lambda cell: cell.diagnosis is None):
        corpus = corpora[cell.data]
        preset = cell.preset or corpus.preset
        chosen = configure(preset, corpus.train_settings(preset), cell.overrides)
        data = corpus.sha256 if isinstance(corpus, Dataset) else corpus_key(corpus)
        member = _planned(workspace, Member(cell, corpus, preset, chosen), existing)
        first = members.setdefault(run_id(member.configuration.settings, data), member)
        _check_one_run_serves_both(study, first, member)
    return sorted(members.values(), key=lambda member: member.configuration.settings.seed)


def find_corpus(workspace: Workspace, ref: str | None) -> Corpus:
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


def _planned(workspace: Workspace, member: Member, existing: Sequence[Run]) -> Member:
    cell, corpus = member.cell, member.corpus
    if isinstance(corpus, Recipe):
        return member
    try:
        plan = plan_run(workspace, corpus, cell.overrides, preset=cell.preset, existing=existing)
        _check_reusable(plan)
    except MlsctlError as error:  # It is this run's failure, not the study's.
        return replace(member, error=str(error))
    if cell.diagnosis:
        plan = DiagnosedPlan(**vars(plan), diagnosis=cell.diagnosis)
    planned = Configuration(plan.settings, plan.runtime, plan.decoding)
    return replace(member, configuration=planned, plan=plan)


def _check_reusable(plan: Plan) -> None:
    """Precision changes a run's weights, and is no part of its identity."""
    run, asked = plan.run, plan.runtime.precision
    if run.outcome.status != "finished" or asked == "auto":
        return
    if others := {sitting["runtime"]["precision"] for sitting in run.sittings()} - {asked}:
        raise MlsctlError(
            f"{run.name} was trained in {min(others)}, and the study asks for {asked}.",
            "Remove the run to train it again, or leave `precision` out to reuse it.",
        )


def _check_one_run_serves_both(study: Study, first: Member, second: Member) -> None:
    """Only the first of the cells that share a run is carried out."""
    ours, theirs = first.configuration, second.configuration
    run = f"one {ours.settings.label} run"
    if ours.decoding.label != theirs.decoding.label:
        raise MlsctlError(
            f"{study.name} decodes {run} both by {ours.decoding.label} and by "
            f"{theirs.decoding.label}, and a study reports only one decoding of a run.",
            "Keep one. `mlsctl evaluate` and the study's `diagnose` decode a run in more ways.",
        )
    if second.cell.diagnosis not in (None, first.cell.diagnosis):
        raise MlsctlError(f"{study.name} diagnoses {run} in two ways.", "Join them in one.")
    for key in sorted({"precision", *theirs.runtime.model_fields_set}):
        values = getattr(ours.runtime, key), getattr(theirs.runtime, key)
        if values[0] != values[1]:
            raise MlsctlError(
                f"{study.name} asks for {run} with '{key}' both {values[0]} and {values[1]}, "
                "and that setting does not make it another run.",
                "Give both grids the same.",
            )
