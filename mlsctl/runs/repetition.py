"""Training a run again, as another run, to see whether its weights repeat."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.runs.code import check_trusted, stored_code
from mlsctl.runs.environment import Change, changes_between, recorded_runtime
from mlsctl.runs.finetuning import ParentRun
from mlsctl.runs.plan import Plan, check_can_score, check_name_is_free
from mlsctl.runs.records import Attempt
from mlsctl.runs.store import Run
from mlsctl.runs.summary import summarize
from mlsctl.runs.train import train
from mlsctl.runs.verification import data_problems
from mlsctl.training.checkpoints import Checkpoints, final_micro_batch_tokens
from mlsctl.training.settings import Runtime, TrainingSettings
from mlsctl.workspace import check_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Repetition:
    original: Run
    repeat: Run

    def __repr__(self) -> str:
        weights = "identical" if self.identical else "different"
        return f"<Repetition {self.repeat.name} of {self.original.name}: {weights} weights>"

    @property
    def identical(self) -> bool:
        return self.original.outcome.weights_sha256 == self.repeat.outcome.weights_sha256

    @property
    def differences(self) -> list[Change]:
        """The versions, hardware and choices of the two that were not the same throughout."""
        changes = changes_between(self.original.attempts(), self.repeat.attempts())
        if not self.identical and all(change.key != "micro_batch_tokens" for change in changes):
            changes += self._split_for_memory()
        return changes

    def to_json(self) -> dict[str, Any]:
        return {
            "identical": self.identical,
            "differences": [asdict(change) for change in self.differences],
            "original": summarize(self.original),
            "repeat": summarize(self.repeat),
        }

    def _split_for_memory(self) -> list[Change]:
        """Running out of memory lowers the size midway, which only the training state records."""
        try:
            before, after = (
                final_micro_batch_tokens(Checkpoints(run.folder))
                for run in (self.original, self.repeat)
            )
        except DamagedFileError:
            return []
        return [Change("micro_batch_tokens", [before], [after])] if before != after else []


def rerun(
    run: Run,
    overrides: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    trust_code: bool = False,
) -> Repetition:
    """Train from the start as the run `name`, or take that up where it stopped.

    `overrides` may change how it is carried out, such as `device` or `threads`.
    """
    _check_can_repeat(run)
    repeat = Run(run.workspace, check_name(f"rerun-{run.name}" if name is None else name, "run"))
    if repeat.exists and repeat.folder.samefile(run.folder):
        raise MlsctlError(f"{run.name} is the name of the run itself.", "Choose another --name.")
    plan = Plan(
        run=repeat,
        dataset=run.dataset(),
        preset=run.record.preset or "",
        settings=run.settings,
        runtime=_runtime(repeat.attempts() or run.attempts(), overrides or {}),
        decoding=_decoding(run),
        code=stored_code(run),
        parent=ParentRun.kept_in(run),
        from_scratch=True,
    )
    check_name_is_free(plan)
    if repeat.outcome.status == "finished":
        log.warning("%s is already done. To train once more, give another --name.", repeat.name)
        return Repetition(run, repeat)
    if not trust_code:
        check_trusted(run)
    return Repetition(run, train(plan))


def _check_can_repeat(run: Run) -> None:
    if run.record.imported_from is not None:
        raise MlsctlError(
            f"{run.name} was imported, so there is no record of how to train it.",
            "`mlsctl verify` checks its files and scores.",
        )
    if not run.outcome.weights_sha256:
        raise MlsctlError(
            f"{run.name} ({run.status}) has no final weights to compare with.",
            "Finish it with the command that started it.",
        )
    if problem := next(data_problems(run), None):
        raise DamagedFileError(problem, "Prepare the dataset again.")
    check_can_score(run.dataset())


def _runtime(attempts: list[Attempt], overrides: Mapping[str, Any]) -> Runtime:
    for key in overrides:
        if key in {"options", *TrainingSettings.model_fields, *DecodingSettings.model_fields}:
            raise MlsctlError(
                f"With another '{key}' it would not be a repeat.", "Use `mlsctl train` for that."
            )
    asked = Runtime.parse(overrides).model_dump(exclude_unset=True)
    recorded = recorded_runtime(attempts[-1], asked.get("device")) if attempts else {}
    return Runtime.parse(recorded | asked)


def _decoding(run: Run) -> DecodingSettings:
    try:
        reported = run.any_reported()
        if reported and reported.has_first_layout and reported.decoding.samples:
            log.warning(
                "The scores of %s are of samples that an earlier release drew. The repeat draws "
                "others, so its scores differ even if its weights do not.",
                run.name,
            )
        return DecodingSettings.parse(reported.record["decoding"] if reported else {})
    except DamagedFileError as error:
        log.warning("%s The repeat is decoded with the default settings.", error)
        return DecodingSettings()
