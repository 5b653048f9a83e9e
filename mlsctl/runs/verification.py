"""Checking that a run's files are those that were written, and that its scores follow from them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mlsctl import progress
from mlsctl.data.dataset import data_sha256
from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score
from mlsctl.models.weights import load_weights, weights_sha256
from mlsctl.runs.code import code_files, stored_code
from mlsctl.runs.diagnosis.records import Diagnostics
from mlsctl.runs.evaluation import Evaluation, split_sha256
from mlsctl.runs.store import ENVIRONMENT_FILE, OUTCOME_FILE, RECORD_FILE, Run
from mlsctl.training.checkpoints import saved_state
from mlsctl.training.priors import stored_prior
from mlsctl.training.scoring import scores_as_stored

# Counts are whole numbers. ECE sums probabilities, whose last digits depend on the machine.
_TOLERANCE = 1e-9

Problems = Iterator[str]


@dataclass(frozen=True)
class Check:
    subject: str
    """`records`, `data`, `code`, `init`, `weights`, `checkpoints`, `diagnostics` or an
    evaluation's key."""
    problems: list[str]

    @property
    def passed(self) -> bool:
        return not self.problems


@dataclass(frozen=True)
class Verification:
    run: Run
    checks: list[Check]

    def __repr__(self) -> str:
        failed = ", ".join(check.subject for check in self.checks if not check.passed)
        verdict = f"FAILED {failed}" if failed else f"{len(self.checks)} checks passed"
        return f"<Verification {self.run.name}: {verdict}>"

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        checks = [
            {"subject": check.subject, "passed": check.passed, "problems": check.problems}
            for check in self.checks
        ]
        return {"name": self.run.name, "passed": self.passed, "checks": checks}


def verify(run: Run, *, rescore: bool = True) -> Verification:
    """Check all that the run has so far. Nothing is written, and damage is returned, not raised.

    Without `rescore`, evaluations are checked only by their hashes.
    """
    readable = _check(run, "records", _unreadable_records)
    if not readable.passed:  # The other checks would have nothing to compare with.
        return Verification(run, [readable])
    data = _check(run, "data", data_problems)
    checks = [_check(run, "records", _record_problems), data]
    if code_files(run):
        checks.append(_check(run, "code", _code_problems))
    if run.settings.init:
        checks.append(_check(run, "init", _init_problems))
    if run.outcome.weights_sha256:
        checks.append(_check(run, "weights", weight_problems))
    if run.checkpoints_folder.exists():
        checks.append(_check(run, "checkpoints", _checkpoint_problems))
    if Diagnostics(run).folder.exists():
        checks.append(_check(run, "diagnostics", lambda run: Diagnostics(run).problems()))
    keys = sorted({each.key for each in run.evaluations()} | set(run.outcome.reported.values()))
    with progress.task("Scoring again", total=len(keys)) as task:
        for key in keys:
            find = partial(_evaluation_problems, key=key, has_data=data.passed, rescore=rescore)
            checks.append(_check(run, key, find))
            task.advance()
    return Verification(run, checks)


def data_problems(run: Run) -> Problems:
    """Where the run's dataset is no longer what it was trained on."""
    dataset = run.dataset()
    if data_sha256(dataset) != run.record.data.sha256:
        yield f"The dataset {dataset.ref} does not have the hash that the run recorded."
    elif changed := run.record.data.differences(dataset):
        yield f"{run.folder / RECORD_FILE} and the dataset disagree on: {', '.join(changed)}."
    for name in dataset.damaged_files():
        yield f"{dataset.folder / name} is missing or damaged."


def _check(run: Run, subject: str, find: Callable[[Run], Problems]) -> Check:
    problems: list[str] = []
    try:
        problems.extend(find(run))
    except (MlsctlError, OSError) as error:
        problems.append(str(error))
    return Check(subject, [run.workspace.without_root(problem) for problem in problems])


def _unreadable_records(run: Run) -> Problems:
    _ = run.settings, run.outcome
    if run.evaluations() and not (run.folder / OUTCOME_FILE).exists():
        yield f"{run.folder / OUTCOME_FILE} is missing."


def history_problems(run: Run) -> Problems:
    """Beyond its hash, which release 0.2.0 did not record."""
    validations = run.history.validations()
    if len(validations) != run.outcome.epochs:
        yield f"{run.history.path} does not have one validation for each epoch."
    elif validations != saved_state(run.folder).validations:
        yield f"{run.history.path} does not have the validation results that training found."


def _record_problems(run: Run) -> Problems:
    record, outcome = run.record, run.outcome
    if outcome.status == "finished" and not outcome.weights_sha256:
        yield f"{run.folder / OUTCOME_FILE} lacks the hash of the weights."
    _ = run.from_bundle
    was_trained = outcome.weights_sha256 and record.imported_from is None
    if was_trained:
        yield from history_problems(run)
    if not run.attempts() and was_trained:
        yield f"{run.folder / ENVIRONMENT_FILE} is missing."
    for split in outcome.reported:
        run.reported(split)  # It refuses the evaluation of another split.


def _code_problems(run: Run) -> Problems:
    if "smoothing" in stored_code(run):
        stored_prior(run.folder, run.settings)
    yield from ()


def _init_problems(run: Run) -> Problems:
    load_weights(run.init_file, run.settings.init)
    yield from ()


def weight_problems(run: Run) -> Problems:
    if weights_sha256(load_weights(run.model_file)) != run.outcome.weights_sha256:
        yield f"{run.model_file} does not hold the weights that were recorded."


def _checkpoint_problems(run: Run) -> Problems:
    state = saved_state(run.folder)
    for path in sorted(run.checkpoints_folder.glob("[!.]*.safetensors")):
        try:
            state.load_checkpoint(path)
        except MlsctlError as error:
            if path.exists():  # Training deletes the old ones as it goes.
                yield str(error)


def _evaluation_problems(run: Run, key: str, has_data: bool, rescore: bool) -> Problems:
    evaluation = run.evaluation(key)
    if not rescore:
        evaluation.check_files()
        return
    translations = [line.translations[0] for line in evaluation.lines()]
    if evaluation.texts() != [translation.text for translation in translations]:
        yield f"{evaluation.text_file} is not the text that was scored."
    if not has_data:
        yield "Its scores cannot be recomputed without the data."
        return
    dataset, split = evaluation.dataset(), evaluation.record["split"]
    if split_sha256(dataset, split) != evaluation.record["test_set"]:
        yield f"It was made on other text than the '{split}' of {dataset.ref}."
    signatures = {name: score["signature"] for name, score in evaluation.record["scores"].items()}
    scores = scores_as_stored(dataset, split, translations, signatures).values()
    if problems := [problem for score in scores for problem in _score_problems(evaluation, score)]:
        yield from problems
        yield f"Delete {evaluation.folder}. Then {evaluation.remedy}"


def _score_problems(evaluation: Evaluation, found: Score) -> Problems:
    stored, value = evaluation.score(found.metric), evaluation.values[found.metric]
    if not math.isclose(value, found.value, abs_tol=_TOLERANCE):
        yield f"{found.metric} is recorded as {value:.10g}, and comes to {found.value:.10g}."
    elif stored.statistics.shape != found.statistics.shape or not np.allclose(
        stored.statistics, found.statistics, rtol=_TOLERANCE, atol=0
    ):
        yield f"The stored counts of {found.metric} are not those of the translations."
