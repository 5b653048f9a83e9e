"""Running a study: prepare its datasets, then train and evaluate what is not yet done."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mlsctl.data.dataset import Dataset
from mlsctl.data.recipe import Recipe
from mlsctl.errors import MlsctlError, StoppedError, explained
from mlsctl.files import clear_dead_locks
from mlsctl.runs.plan import Plan
from mlsctl.runs.store import Run
from mlsctl.studies.local.executor import LocalExecutor
from mlsctl.studies.monitor import Ended, Monitor, monitoring
from mlsctl.studies.study import Study
from mlsctl.studies.trials import (
    DatasetOrRecipe,
    Trial,
    corpus_key,
    find_corpora,
    find_corpus,
    find_trials,
    is_combination,
    is_done,
    splits_to_decode,
)
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)


class Executor(Protocol):
    def check(self, devices: Collection[str]) -> None:
        """Refuse, before any data is prepared, if it could not train on these devices."""

    def execute(self, plans: Sequence[Plan], reused: Sequence[Plan], monitor: Monitor) -> None:
        """Run `plans`, if any, and tell `monitor` how each ends. `reused` are done."""


@dataclass(frozen=True)
class TrialResult:
    """How one of the study's runs fared."""

    trial: Trial
    ending: Ended
    reused: bool = False
    """Whether it was trained already."""


@dataclass(frozen=True)
class Results:
    study: Study
    datasets: list[Dataset]
    trials: list[TrialResult]
    faults: list[str]
    """Why each missing dataset could not be prepared."""

    @property
    def is_complete(self) -> bool:
        return not self.faults and not self.unfinished

    @property
    def plans(self) -> list[Plan]:
        """Those that are finished."""
        finished = (each.trial for each in self.trials if each.ending.status == "finished")
        return [trial.plan for trial in finished if trial.plan]

    @property
    def runs(self) -> list[Run]:
        return [plan.run for plan in self.plans]

    @property
    def unfinished(self) -> list[TrialResult]:
        return [result for result in self.trials if result.ending.status != "finished"]


def reproduce(
    workspace: Workspace,
    study: Study,
    executor: Executor | None = None,
    *,
    source_folder: Path | None = None,
) -> Results:
    """A dataset or run that fails is noted in the results, and the others go on.

    `source_folder` holds the downloads of the recipes that have yet to be prepared.
    """
    executor = executor or LocalExecutor()
    corpora = find_corpora(workspace, study)
    # A mistyped setting or device should not wait for a download.
    foreseen = find_trials(workspace, study, corpora)
    to_do = [trial for trial in foreseen if trial.status != "finished" or trial.needs_decoding]
    executor.check({trial.configuration.runtime.device for trial in to_do})
    clear_dead_locks(workspace.locks)  # Those of work that is done would never be taken again.
    faults: dict[str, str] = {}
    for ref, corpus in sorted(corpora.items(), key=lambda item: is_combination(item[1])):
        if ref and is_combination(corpus):  # What it combines may have been prepared just now.
            corpus = find_corpus(workspace, ref)
        corpora[ref] = _prepared(workspace, str(ref), corpus, source_folder, faults)
    _tell_versions_apart(corpora)
    trials = find_trials(workspace, study, corpora)
    _warn_of_disk(workspace, study, trials)
    plans = [trial.plan for trial in trials if trial.plan]
    trained = {plan.run.name for plan in plans if plan.run.status == "finished"}
    endings = _execute(study, plans, executor) if plans else {}

    def result(trial: Trial) -> TrialResult:
        if trial.plan is None:
            error = trial.error or faults[corpus_key(trial.corpus)]
            return TrialResult(trial, Ended("failed", error))
        name = trial.plan.run.name
        ending = endings.get(name, Ended("finished"))
        if ending.status == "finished" and splits_to_decode(trial.plan):
            ending = Ended("interrupted", "Its job was submitted with another decoding.")
        return TrialResult(trial, ending, reused=name in trained)

    datasets = dict.fromkeys(data for data in corpora.values() if isinstance(data, Dataset))
    return Results(study, list(datasets), list(map(result, trials)), list(faults.values()))


def _prepared(
    workspace: Workspace,
    ref: str,
    corpus: DatasetOrRecipe,
    folder: Path | None,
    faults: dict[str, str],
) -> DatasetOrRecipe:
    if not isinstance(corpus, Recipe):
        return corpus
    from mlsctl.data.prepare import prepare

    log.info("Preparing %s.", ref)
    try:
        return prepare(workspace, ref, source_folder=folder)
    except StoppedError:
        raise
    except (MlsctlError, OSError) as error:
        fault = faults[corpus_key(corpus)] = f"{ref} could not be prepared. {explained(error)}"
        log.warning("%s", fault)
        return corpus


def _tell_versions_apart(corpora: Mapping[str | None, DatasetOrRecipe]) -> None:
    """Tables head the datasets that share a name with their versions."""
    names = Counter(corpus.name for corpus in corpora.values())
    for ref, corpus in corpora.items():
        if isinstance(corpus, Dataset) and names[corpus.name] > 1 and ref != corpus.ref:
            log.info("%s is %s.", ref, corpus.ref)


def _warn_of_disk(workspace: Workspace, study: Study, trials: Sequence[Trial]) -> None:
    if to_train := [trial for trial in trials if trial.plan and trial.status != "finished"]:
        from mlsctl.studies.cost import warn_if_it_may_not_fit  # It needs torch.

        with suppress(MlsctlError, OSError):  # Damaged data fails only the runs that need it.
            warn_if_it_may_not_fit(workspace, study, to_train)


def _execute(study: Study, plans: Sequence[Plan], executor: Executor) -> dict[str, Ended]:
    left: list[Plan] = []
    reused: list[Plan] = []
    for plan in plans:
        (reused if is_done(plan) else left).append(plan)
    log.info("%s: %d run(s) to do, and %d done already.", study.name, len(left), len(reused))
    if again := sum(
        plan.run.status == "finished" and bool(splits_to_decode(plan)) for plan in left
    ):
        log.info("%d of them are trained already, and are decoded as the study asks.", again)
    with monitoring(study.name, left) as monitor:
        executor.execute(left, reused, monitor)
    return monitor.endings
