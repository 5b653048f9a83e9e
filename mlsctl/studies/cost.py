"""What a study would take, worked out without preparing, downloading or writing anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from mlsctl.data.dataset import Dataset
from mlsctl.data.layout import Vocab
from mlsctl.data.recipe import Recipe, load_recipe, recipe_names
from mlsctl.runs.cost import (
    CorpusSize,
    Cost,
    disk_for_size,
    estimate_for_size,
    still_needed,
    warn_of_little_room,
)
from mlsctl.studies.looks import check_looks, trials_due
from mlsctl.studies.study import Study
from mlsctl.studies.testsets import check_test_sets
from mlsctl.studies.trials import DatasetOrRecipe, Trial, corpus_key, find_corpora, find_trials
from mlsctl.workspace import Workspace

# Guesses, for a corpus that is known only by its recipe.
_SUBWORDS_PER_SENTENCE = 28
_JOINT_VOCABULARY_PER_MERGE = 1.8

# Runs that differ only in these share one estimate, which takes a model to make.
_COSTS_NOTHING = {"seed": 1, "smoothing": "ls", "alpha": 0.0, "betas": None, "loss": None}
_estimate, _disk = cache(estimate_for_size), cache(disk_for_size)


@dataclass(frozen=True)
class TrialCost:
    trial: Trial
    status: str
    estimate: Cost | None
    """Of what is left to do: none for a finished run, or if its recipe states no size."""


@dataclass(frozen=True)
class Outline:
    study: Study
    corpora: list[DatasetOrRecipe]
    runs: list[TrialCost]
    """With looks, those that they ask for so far."""
    most_runs: int
    """If every look is needed."""

    @property
    def seconds(self) -> float:
        """Of training alone, one run after another, each with the whole of one device."""
        return sum(run.estimate.seconds for run in self.runs if run.estimate)

    @property
    def disk_bytes(self) -> int:
        return sum(run.estimate.disk_bytes for run in self.runs if run.estimate)


def outline(workspace: Workspace, study: Study) -> Outline:
    corpora = find_corpora(workspace, study)
    planned = find_trials(workspace, study, corpora)
    check_looks(workspace, study, planned)
    check_test_sets(workspace, study, corpora)
    trials = trials_due(study, planned)
    warn_if_it_may_not_fit(workspace, study, trials)
    distinct = {corpus_key(corpus): corpus for corpus in corpora.values()}
    return Outline(study, list(distinct.values()), list(map(_trial_cost, trials)), len(planned))


def warn_if_it_may_not_fit(workspace: Workspace, study: Study, trials: Sequence[Trial]) -> None:
    needed = sum(map(_disk_still_needed, trials))
    warn_of_little_room(f"The study {study.name}", needed, workspace.runs)


def training_pairs(corpus: DatasetOrRecipe) -> int | None:
    """As counted, or else as its recipe expects."""
    if isinstance(corpus, Dataset):
        return corpus.pairs.get("train")
    if corpus.generate:
        return corpus.generate.train
    stated = corpus.expected.train or corpus.expected.non_empty or corpus.expected.raw
    if not stated and corpus.combine and set(corpus.combine) <= set(recipe_names()):
        stated = sum(training_pairs(load_recipe(name)) or 0 for name in corpus.combine)
    return min(filter(None, [stated, corpus.limit.train]), default=None)


def _trial_cost(trial: Trial) -> TrialCost:
    status, settings = trial.status, (trial.plan or trial.configuration).settings
    if (size := _size_to_train_on(trial)) is None:
        return TrialCost(trial, status, None)
    whole = _estimate(settings.model_copy(update=_COSTS_NOTHING), trial.configuration.runtime, size)
    run = trial.plan.run if trial.plan else None
    epochs_done = run.outcome.epochs or len(run.history.validations()) if run else 0
    seconds = whole.seconds * (1 - epochs_done / settings.epochs)
    return TrialCost(trial, status, Cost(whole.parameters, seconds, whole.disk_bytes))


def _disk_still_needed(trial: Trial) -> int:
    if (size := _size_to_train_on(trial)) is None:
        return 0
    chosen = trial.plan or trial.configuration
    peak = _disk(chosen.settings.model_copy(update=_COSTS_NOTHING), chosen.runtime, size)
    return still_needed(peak, trial.plan.run.folder) if trial.plan else peak


def _size_to_train_on(trial: Trial) -> CorpusSize | None:
    if trial.error or trial.status == "finished":
        return None
    corpus, vocab = trial.corpus, trial.configuration.settings.vocab
    return _measured(corpus, vocab) if isinstance(corpus, Dataset) else _guessed(corpus, vocab)


@cache
def _measured(dataset: Dataset, vocab: Vocab) -> CorpusSize:
    return CorpusSize.of(dataset, vocab)


def _guessed(recipe: Recipe, vocab: Vocab) -> CorpusSize | None:
    if not (pairs := training_pairs(recipe)) or not recipe.merges:
        return None
    is_union = vocab == "shared" and not recipe.joint_bpe
    words = max(round(recipe.merges * (_JOINT_VOCABULARY_PER_MERGE if is_union else 1)), 100)
    return CorpusSize(words, words, pairs * _SUBWORDS_PER_SENTENCE)
