"""Running a study: prepare its datasets, then train and evaluate what is not yet done."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mlsctl.data.dataset import Dataset
from mlsctl.data.prepare import prepare, prepare_variation
from mlsctl.data.recipe import Recipe
from mlsctl.errors import MlsctlError, StoppedError, explained, require_extra
from mlsctl.files import clear_dead_locks
from mlsctl.runs.store import Run
from mlsctl.settings import is_yaml_file
from mlsctl.studies.grid import DataChoice
from mlsctl.studies.local.executor import LocalExecutor
from mlsctl.studies.looks import check_looks, record_looks, trials_due
from mlsctl.studies.monitor import Ended, Monitor, monitoring
from mlsctl.studies.pending import clear_pending, note_pending
from mlsctl.studies.study import Study
from mlsctl.studies.testsets import add_test_sets, check_test_sets
from mlsctl.studies.trials import (
    Corpora,
    DatasetOrRecipe,
    Trial,
    TrialPlan,
    corpus_key,
    find_changed,
    find_corpora,
    find_corpus,
    find_trials,
    is_combination,
    is_done,
    missing_outputs,
)
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)


class Executor(Protocol):
    def check(self, devices: Collection[str]) -> None:
        """Refuse, before any data is prepared, if it could not train on these devices."""

    def execute(
        self, plans: Sequence[TrialPlan], reused: Sequence[TrialPlan], monitor: Monitor
    ) -> None:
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
    def plans(self) -> list[TrialPlan]:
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
    check_looks(workspace, study, foreseen)
    check_test_sets(workspace, study, corpora)
    if any(each.point.diagnosis and each.point.diagnosis.bert is not None for each in foreseen):
        require_extra("bert", "This study's BERT discriminator")
    to_do = [trial for trial in foreseen if trial.status != "finished" or trial.needs_decoding]
    executor.check({trial.configuration.runtime.device for trial in to_do})
    clear_dead_locks(workspace.locks)  # Those of work that is done would never be taken again.
    faults = _prepare_all(workspace, corpora, source_folder)
    _tell_versions_apart(corpora)
    add_test_sets(workspace, study, corpora, source_folder)
    planned = find_trials(workspace, study, corpora)
    if unadapted := [each for each in planned if each.parent and not (each.plan or each.error)]:
        faults |= _adapt_all(unadapted)
        planned = find_trials(workspace, study, corpora)
    trained = {
        trial.plan.run.name for trial in planned if trial.plan and trial.status == "finished"
    }
    record_looks(workspace, study, planned)
    trials: list[Trial] = []
    endings: dict[str, Ended] = {}
    while (due := trials_due(study, planned)) != trials:
        if trials:
            log.info("%s goes on to its next look, for the arms that are undecided.", study.name)
        trials = due
        _warn_of_disk(workspace, study, trials)
        endings |= _execute(workspace, study, trials, executor, endings)

    def result(trial: Trial) -> TrialResult:
        if trial.plan is None:
            error = trial.error or faults[corpus_key(trial.corpus)]
            return TrialResult(trial, Ended("failed", error))
        name = trial.plan.run.name
        ending = endings.get(name, Ended("finished"))
        if ending.status == "finished" and missing_outputs(trial.plan):
            ending = Ended("interrupted", "Its job was submitted with another decoding.")
        return TrialResult(trial, ending, reused=name in trained)

    datasets = dict.fromkeys(data for data in corpora.values() if isinstance(data, Dataset))
    why_missing = list(dict.fromkeys(faults.values()))
    results = Results(study, list(datasets), list(map(result, trials)), why_missing)
    if results.is_complete:
        clear_pending(workspace, study.name)
    return results


def _prepare_all(
    workspace: Workspace, corpora: dict[DataChoice, DatasetOrRecipe], folder: Path | None
) -> dict[str, str]:
    """Put each recipe's dataset in its place, and say why those that are left are missing."""
    faults: dict[str, str] = {}
    # Each is prepared after those that it is made from, so it is looked up again.
    for choice in sorted(corpora, key=lambda c: (bool(c.changes), is_combination(corpora[c]))):
        ref, unchanged = choice.ref, corpora[choice.unchanged]
        if choice.changes and isinstance(unchanged, Recipe):
            faults[corpus_key(corpora[choice])] = faults[corpus_key(unchanged)]
            continue
        title = f"{ref or unchanged.name}" + f" with {choice.description}" * bool(choice.changes)
        try:
            if choice.changes:
                corpora[choice] = find_changed(workspace, choice, unchanged)
            elif ref and is_combination(unchanged):
                corpora[choice] = find_corpus(workspace, ref)
            if isinstance(corpora[choice], Recipe):
                log.info("Preparing %s.", title)
                corpora[choice] = _prepare(workspace, choice, unchanged, folder)
        except StoppedError:
            raise
        except (MlsctlError, OSError) as error:
            fault = f"{title} could not be prepared. {explained(error)}"
            faults[corpus_key(corpora[choice])] = fault
            log.warning("%s", fault)
    return faults


def _prepare(
    workspace: Workspace, choice: DataChoice, unchanged: DatasetOrRecipe, folder: Path | None
) -> Dataset:
    """An arm's version never becomes the one that the dataset's name stands for."""
    ref, changes = str(choice.ref), choice.changes
    if changes and isinstance(unchanged, Dataset) and not is_yaml_file(ref):
        return prepare_variation(workspace, unchanged, changes, folder)
    return prepare(workspace, ref, source_folder=folder, overrides=changes, current=not changes)


def _adapt_all(trials: Sequence[Trial]) -> dict[str, str]:
    """Prepare the text again for the runs that these fine-tune, and say why any of it is not."""
    faults: dict[str, str] = {}
    for trial in trials:
        parent, corpus = trial.parent, trial.corpus
        try:
            if parent and isinstance(corpus, Dataset) and not parent.find_adapted(corpus):
                parent.adapt(corpus)
        except StoppedError:
            raise
        except (MlsctlError, OSError) as error:
            fault = f"{corpus.name} could not be prepared for fine-tuning. {explained(error)}"
            faults[corpus_key(corpus)] = fault
    return faults


def _tell_versions_apart(corpora: Corpora) -> None:
    """Tables head the datasets that share a name with their versions."""
    named = {choice.ref: corpus for choice, corpus in corpora.items() if not choice.changes}
    names = Counter(corpus.name for corpus in named.values())
    for ref, corpus in named.items():
        if isinstance(corpus, Dataset) and names[corpus.name] > 1 and ref != corpus.ref:
            log.info("%s is %s.", ref, corpus.ref)


def _warn_of_disk(workspace: Workspace, study: Study, trials: Sequence[Trial]) -> None:
    if to_train := [trial for trial in trials if trial.plan and trial.status != "finished"]:
        from mlsctl.studies.cost import warn_if_it_may_not_fit  # It needs torch.

        with suppress(MlsctlError, OSError):  # Damaged data fails only the runs that need it.
            warn_if_it_may_not_fit(workspace, study, to_train)


def _execute(
    workspace: Workspace,
    study: Study,
    trials: Sequence[Trial],
    executor: Executor,
    earlier: dict[str, Ended],
) -> dict[str, Ended]:
    """A run that failed at an `earlier` look is not tried again by the same call."""
    plans = [trial.plan for trial in trials if trial.plan]
    left: list[TrialPlan] = []
    reused: list[TrialPlan] = []
    for plan in plans:
        if earlier.get(plan.run.name, Ended("finished")).status == "finished":
            (reused if is_done(plan) else left).append(plan)
    if not left and not reused:
        return {}
    if left:
        note_pending(workspace, study.name, plans)
    log.info("%s: %d run(s) to do, and %d done already.", study.name, len(left), len(reused))
    if again := sum(plan.run.status == "finished" and bool(missing_outputs(plan)) for plan in left):
        log.info("%d of them are trained already, and are decoded as the study asks.", again)
    with monitoring(study.name, left) as monitor:
        executor.execute(left, reused, monitor)
    return monitor.endings
