"""The runs of a workspace: one folder each."""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlsctl.data.layout import OVERLAP_FILE
from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.files import is_locked, locked, remove_folder, remove_partials, write_json
from mlsctl.runs.evaluation import FINAL, Evaluation, evaluation_key, is_final_on, limit_in_key
from mlsctl.runs.identity import imported_run_id, run_id
from mlsctl.runs.records import (
    Attempt,
    BundleOrigin,
    DataRecord,
    Environment,
    Outcome,
    RunRecord,
    Status,
    not_as_made,
    read_record,
)
from mlsctl.training.settings import INIT_FILE, TrainingSettings
from mlsctl.workspace import Workspace

if TYPE_CHECKING:
    from mlsctl.data.dataset import Dataset
    from mlsctl.decoding.settings import DecodingSettings
    from mlsctl.training.history import History

log = logging.getLogger(__name__)

RECORD_FILE = "run.json"
OUTCOME_FILE = "outcome.json"
ENVIRONMENT_FILE = "environment.json"
BUNDLE_FILE = "bundle.json"


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    name: str
    _lock_holders: set[int] = field(default_factory=set, init=False, compare=False, repr=False)

    def __repr__(self) -> str:
        with suppress(MlsctlError, OSError):
            return (
                f"<Run {self.name}: {self.record.label} on {self.record.data.ref}, {self.status}>"
            )
        return f"<Run {self.name}>"

    @cached_property
    def folder(self) -> Path:
        return self.workspace.runs / self.name

    @property
    def model_file(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def init_file(self) -> Path:
        return self.folder / INIT_FILE

    @property
    def exists(self) -> bool:
        return self.folder.is_dir()

    @property
    def record(self) -> RunRecord:
        return self._checked[0]

    @property
    def settings(self) -> TrainingSettings:
        return self._checked[1]

    @cached_property
    def _checked(self) -> tuple[RunRecord, TrainingSettings]:
        """Refuse settings that no longer give the run's id: the weights may fit all the same."""
        path = self.folder / RECORD_FILE
        record, files = RunRecord.read(path), str(path)
        settings = TrainingSettings.parse(record.settings, files)
        identity = run_id(settings, record.data.sha256)
        if record.imported_from is not None:
            weights = self.outcome.weights_sha256 or ""
            identity = imported_run_id(settings, record.data.sha256, weights)
            files += f" or {OUTCOME_FILE}"
        if (identity, settings.label) != (record.id, record.label):
            raise not_as_made(files)
        return record, settings

    @property
    def from_bundle(self) -> BundleOrigin | None:
        """Set if someone else may have made the run. `import` writes it, and no bundle holds it."""
        path = self.folder / BUNDLE_FILE
        return read_record(path, BundleOrigin) if path.exists() else None

    @property
    def checkpoints_folder(self) -> Path:
        return self.folder / "checkpoints"

    @property
    def why_no_checkpoints(self) -> str | None:
        """A sentence, if training left checkpoints that are no longer here."""
        was_trained = self.outcome.weights_sha256 and self.record.imported_from is None
        if not was_trained or self.checkpoints_folder.exists():
            return None
        how = "did not come with its bundle" if self.from_bundle else "were removed"
        return f"The checkpoints of {self.name} {how}."

    @property
    def outcome(self) -> Outcome:
        """Read afresh each time, since another process may be training the run."""
        path = self.folder / OUTCOME_FILE
        return read_record(path, Outcome) if path.exists() else Outcome()

    @property
    def status(self) -> Status:
        status = self.outcome.status
        was_killed = status == "running" and not is_locked(self._lock_file)
        return "interrupted" if was_killed else status

    @property
    def history(self) -> "History":
        from mlsctl.training.history import History

        return History(self.folder, sha256=self.outcome.history_sha256)

    def dataset(self) -> "Dataset":
        from mlsctl.data.dataset import open_dataset

        return open_dataset(self.workspace, self.record.data.ref)

    def overlap(self, split: str) -> int | None:
        """How many pairs of a split are in the training text too. None if that is unknown."""
        data = self.record.data
        if added := self.added_evaluations(split):
            return added[0].record.get("overlap")
        recount = self.workspace.datasets / data.name / data.version / OVERLAP_FILE
        if not data.overlap or recount.exists():
            with suppress(MlsctlError, OSError):
                data = DataRecord.of(self.dataset())
        return data.overlap.get(split) if data.sha256 == self.record.data.sha256 else None

    def attempts(self) -> list[Attempt]:
        """Versions and hardware: at the start of training, and at each resume that changed them."""
        path = self.folder / ENVIRONMENT_FILE
        return read_record(path, Environment)["sittings"] if path.exists() else []

    def update_outcome(self, **changes: Any) -> None:
        write_json(self.folder / OUTCOME_FILE, asdict(replace(self.outcome, **changes)))

    def evaluation(self, key: str) -> Evaluation:
        return Evaluation(self, key)

    def evaluations(self) -> list[Evaluation]:
        return [
            self.evaluation(path.name) for path in sorted(self.folder.glob("evaluations/[!.]*"))
        ]

    def added_evaluations(self, split: str) -> list[Evaluation]:
        """The intact ones on a test set that was added to the workspace."""
        found = []
        for evaluation in [] if split in self.record.data.pairs else self.evaluations():
            with suppress(DamagedFileError):
                if evaluation.key.startswith(f"{split}-") and evaluation.record["split"] == split:
                    found.append(evaluation)
        return found

    def test_set_files(self) -> list[Path]:
        """The files that its evaluations need beside its own and its dataset's, each checked."""
        added = {each for evaluation in self.evaluations() for each in evaluation.added_sets()}
        return sorted(path for each in added for path in each.files(self.workspace))

    def find_evaluation(
        self, split: str, decoding: "DecodingSettings", checkpoint: str = FINAL
    ) -> Evaluation | None:
        """The stored evaluation that has this decoding's output, unless its record is damaged.

        `checkpoint` is `final`, `epoch-N` or `update-N`.
        """
        own = evaluation_key(split, checkpoint, decoding)
        # Its key may be another: that of an earlier release, or one with a number added.
        method = "sample" if decoding.samples else f"beam{decoding.width}"
        stored = [
            e for e in self.evaluations() if e.key.startswith(f"{split}-{checkpoint}-{method}")
        ]
        for evaluation in sorted(stored, key=lambda evaluation: evaluation.key != own):
            with suppress(DamagedFileError):
                if evaluation.has_output_of(decoding):
                    return evaluation
        return None

    def reported(self, split: str = "test") -> Evaluation | None:
        """The evaluation that training made, which is the one that reports use."""
        key = self.outcome.reported.get(split)
        if key and not is_final_on(key, split):
            raise DamagedFileError(
                f"{self.folder / OUTCOME_FILE} reports {key} as the final model's '{split}'.",
                "Undo the change, or restore the file from a copy.",
            )
        return self.evaluation(key) if key else None

    def any_reported(self) -> Evaluation | None:
        """One of them, for their decoding, which they share. An imported run may lack a split."""
        found = map(self.reported, ("valid", "test", *self.outcome.reported))
        return next(filter(None, found), None)

    def own_decoding(self) -> "DecodingSettings":
        """That of its reported evaluations, for a test set that it is given later."""
        reported = self.any_reported()
        usual = reported.decoding.without_limit() if reported else None
        return self.decoding(**usual.model_dump(exclude_defaults=True) if usual else {})

    def decoding(self, /, **changes: Any) -> "DecodingSettings":
        """The default decoding with `changes`, within the length limits of the reported one."""
        from mlsctl.decoding.settings import DecodingSettings

        # From the key, since release 0.2.0 recorded its default limit too.
        limit = limit_in_key(next(iter(self.outcome.reported.values()), ""))
        decoding = DecodingSettings.parse(limit | changes)
        if decoding.unsmooth:
            self.settings.check_decoding(decoding, self.name)
        return decoding

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only one who writes to this run. A stage that holds it may call another."""
        if threading.get_ident() in self._lock_holders:
            yield
            return
        with locked(self._lock_file, f"The run {self.name}"):
            remove_partials(self.folder)
            self._lock_holders.add(threading.get_ident())
            try:
                yield
            finally:
                self._lock_holders.clear()

    def remove(self) -> None:
        with self.lock():
            remove_folder(self.folder)

    @property
    def _lock_file(self) -> Path:
        return self.workspace.lock_file("run", self.name)


def run_names(workspace: Workspace) -> list[str]:
    return sorted(path.name for path in workspace.runs.glob("[!.]*") if path.is_dir())


def list_runs(workspace: Workspace, patterns: Sequence[str] = ()) -> list[Run]:
    """All runs, or those of the patterns, oldest first. One that cannot be read gets a warning."""
    named = find_all_runs(workspace, patterns) or [
        Run(workspace, name) for name in run_names(workspace)
    ]
    runs = []
    for run in named:
        try:
            _ = run.record, run.outcome
        except (MlsctlError, OSError) as error:
            log.warning("Leaving out the run %s: %s", run.name, error)
        else:
            runs.append(run)
    return sorted(runs, key=lambda run: str(run.record.created))


def find_run(workspace: Workspace, name: str) -> Run:
    """The run of this name, or the only one whose name starts so."""
    names = run_names(workspace)
    started = [known for known in names if name and known.startswith(name)]
    matches = [name] if name in names else started
    if len(matches) > 1:
        raise MlsctlError(f"Several runs start with '{name}': {', '.join(matches)}.")
    if not matches:
        remedy = suggest(Path(name).name, names) or "Make one with `mlsctl train`."
        raise MlsctlError(f"There is no run '{name}' in {workspace.root}.", remedy)
    return Run(workspace, matches[0])


def is_pattern(name: str) -> bool:
    """No name can hold these characters."""
    return "*" in name or "?" in name


def find_runs(workspace: Workspace, pattern: str) -> list[Run]:
    """The runs whose names match a shell pattern, by name. Otherwise the one of `find_run`."""
    names = run_names(workspace)
    if pattern not in names:
        if matches := [name for name in names if fnmatchcase(name, pattern)]:
            return [Run(workspace, name) for name in matches]
        if is_pattern(pattern):
            cause = f"No run matches '{pattern}' in {workspace.root}."
            raise MlsctlError(cause, "`mlsctl runs` lists them. A pattern must fit a whole name.")
    return [find_run(workspace, pattern)]


def find_all_runs(workspace: Workspace, patterns: Iterable[str]) -> list[Run]:
    """The runs of each name or pattern in turn, each once."""
    return list(dict.fromkeys(run for each in patterns for run in find_runs(workspace, each)))
