"""From a study's cells to the distinct runs that they mean, before anything is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlsctl.data.dataset import Dataset, dataset_names, open_dataset
from mlsctl.data.recipe import Recipe, load_recipe, recipe_names
from mlsctl.errors import MlsctlError, suggest
from mlsctl.runs.configuration import Configuration, configure
from mlsctl.runs.identity import run_id
from mlsctl.runs.plan import Plan, plan_run
from mlsctl.runs.store import Run, list_runs
from mlsctl.studies.diagnosed_plan import DiagnosedPlan
from mlsctl.studies.grid import MAX_RUNS, Cell
from mlsctl.studies.study import Study
from mlsctl.workspace import Workspace
from mlsctl.yaml_text import is_yaml_file

Corpus = Dataset | Recipe
"""A recipe stands for a dataset that is still to be prepared."""


@dataclass(frozen=True)
class Member:
    """One run of a study. It has a plan once its dataset is prepared, unless it has an error."""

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


def find_corpora(workspace: Workspace, study: Study) -> dict[str | None, Corpus]:
    """For each way in which the study names data, what that means in this workspace."""
    refs = dict.fromkeys(ref for grid in study.grids for ref in grid.data or [None])
    return {ref: _find_corpus(workspace, ref) for ref in refs}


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
        data = corpus.sha256 if isinstance(corpus, Dataset) else corpus.name
        if (identity := run_id(chosen.settings, data)) not in members:
            plan, error = _plan(workspace, corpus, cell, existing)
            members[identity] = Member(corpus, preset, chosen, plan, error)
        elif (first := members[identity].configuration.decoding.label) != chosen.decoding.label:
            raise MlsctlError(
                f"{study.name} decodes one {chosen.settings.label} run both by {first} and by "
                f"{chosen.decoding.label}, and a run reports only one decoding.",
                "Keep one. `mlsctl evaluate` and the study's `diagnose` decode a run in more ways.",
            )
    return sorted(members.values(), key=lambda member: member.configuration.settings.seed)


def _find_corpus(workspace: Workspace, ref: str | None) -> Corpus:
    prepared = dataset_names(workspace)
    if ref is None or ref.partition("@")[0] in prepared:
        return open_dataset(workspace, ref)
    if ref not in recipe_names() and not is_yaml_file(ref):
        remedy = suggest(ref, {*prepared, *recipe_names()})
        raise MlsctlError(f"There is no dataset or recipe '{ref}'.", remedy)
    recipe = load_recipe(ref)
    return open_dataset(workspace, recipe.name) if recipe.name in prepared else recipe


def _plan(
    workspace: Workspace, corpus: Corpus, cell: Cell, existing: Sequence[Run]
) -> tuple[Plan | None, str | None]:
    if isinstance(corpus, Recipe):
        return None, None
    try:
        plan = plan_run(workspace, corpus, cell.overrides, preset=cell.preset, existing=existing)
        _ = plan.run.outcome  # A damaged run is its own failure, not the study's.
    except MlsctlError as error:
        return None, str(error)
    if cell.diagnosis:
        plan = DiagnosedPlan(**vars(plan), diagnosis=cell.diagnosis)
    return plan, None
