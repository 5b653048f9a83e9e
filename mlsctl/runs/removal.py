"""Finding what a name to be removed stands for, and whether it may go."""

import logging
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain

from mlsctl.data.dataset import Dataset, dataset_names, list_datasets, open_dataset, remove_dataset
from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.files import disk_bytes, file_sha256, finish_removals, locked, remove_folder
from mlsctl.runs.store import Run, find_runs, is_pattern, run_names
from mlsctl.workspace import Workspace, check_name

log = logging.getLogger(__name__)


def find_removable(workspace: Workspace, names: list[str]) -> list[Run | Dataset]:
    """Runs first, then datasets. A dataset that a remaining run was made from is refused.

    Names must be whole, and a pattern matches only runs. A dataset's name without `@VERSION`
    stands for all of its versions.
    """
    found = list(dict.fromkeys(thing for name in names for thing in _find(workspace, name)))
    runs = [thing for thing in found if isinstance(thing, Run)]
    datasets = [thing for thing in found if isinstance(thing, Dataset)]
    for dataset in datasets:
        _check_unused(workspace, dataset, going=runs)
    return [*runs, *datasets]


def find_finished(workspace: Workspace, names: list[str]) -> list[Run]:
    """The runs whose checkpoints are to go. A pattern passes over those that still need theirs."""
    found: list[Run] = []
    for name in names:
        for run in _find(workspace, name if ":" in name else f"run:{name}"):
            if not isinstance(run, Run):
                raise MlsctlError(f"{name} is a dataset, and has no checkpoints.")
            if is_pattern(name) and run.status != "finished":
                log.warning("%s (%s) keeps its checkpoints.", run.name, run.status)
            else:
                _check_finished(run)
                found.append(run)
    return list(dict.fromkeys(found))


def remove_checkpoints(run: Run) -> int:
    """Delete a finished run's epochs, snapshots and training states, and return their bytes."""
    from mlsctl.runs.verification import history_problems, weight_problems  # They need torch.

    with run.lock():
        _check_finished(run)
        if not run.checkpoints_folder.exists():
            return 0
        # The checkpoints are all that could make these two again.
        try:
            if problem := next(chain(weight_problems(run), history_problems(run)), None):
                raise DamagedFileError(problem)
        except DamagedFileError as error:
            remedy = f"So {run.name} keeps its checkpoints."
            raise DamagedFileError(error.cause, remedy) from None
        if not run.outcome.history_sha256:
            run.update_outcome(history_sha256=file_sha256(run.history.path))
        freed = checkpoint_bytes(run)
        remove_folder(run.checkpoints_folder)
    return freed


def checkpoint_bytes(run: Run) -> int:
    """Without the files that a longer run shares, whose room is not freed."""
    shared = (path.stat() for path in run.checkpoints_folder.glob("*"))
    return disk_bytes(run.checkpoints_folder) - sum(s.st_size for s in shared if s.st_nlink > 1)


def _check_finished(run: Run) -> None:
    if run.status != "finished":
        raise MlsctlError(
            f"{run.name} is not finished ({run.status}), and needs its checkpoints to go on.",
            "Finish it, or remove the whole run.",
        )


def remove(workspace: Workspace, thing: Run | Dataset) -> None:
    if isinstance(thing, Run):
        thing.remove()
    else:
        with _users_locked(workspace, thing, wait=False):
            _check_unused(workspace, thing)  # A run may have started while the user was asked.
            remove_dataset(workspace, thing)


@contextmanager
def keeping_dataset(workspace: Workspace, dataset: Dataset) -> Iterator[None]:
    """Hold off `remove` while a run's folder is made. From then on, that keeps the dataset."""
    with _users_locked(workspace, dataset, wait=True):
        if not dataset.folder.exists():
            raise MlsctlError(f"The dataset {dataset.ref} has been removed.", "Prepare it again.")
        yield


def finish_killed_removals(workspace: Workspace) -> None:
    """What was being removed has lost its name, but may still take up room."""
    for parent in [*workspace.root.glob("*/"), *workspace.datasets.glob("*/")]:
        finish_removals(parent)


def _users_locked(
    workspace: Workspace, dataset: Dataset, *, wait: bool
) -> AbstractContextManager[None]:
    path = workspace.lock_file("users", dataset.name)
    return locked(path, f"The dataset '{dataset.name}'", wait=wait)


def _check_unused(workspace: Workspace, dataset: Dataset, going: Container[Run] = ()) -> None:
    runs = (Run(workspace, name) for name in run_names(workspace))
    if users := [run.name for run in runs if run not in going and _uses(run, dataset)]:
        raise MlsctlError(
            f"The dataset {dataset.ref} is used by {', '.join(users)}.", "Remove those too."
        )


def _uses(run: Run, dataset: Dataset) -> bool:
    try:
        return run.record.data.ref == dataset.ref
    except MlsctlError as error:
        raise MlsctlError(
            f"The run {run.name} may use the dataset {dataset.ref}: {error.cause}",
            error.remedy or "Remove that run too.",
        ) from error


def _find(workspace: Workspace, name: str) -> list[Run] | list[Dataset]:
    """`run:NAME` and `dataset:NAME` tell apart two things of one name."""
    kind, _, bare = name.rpartition(":")
    if "@" in bare and kind in ("", "dataset"):
        return [open_dataset(workspace, bare)]
    runs, datasets = run_names(workspace), dataset_names(workspace)
    if is_pattern(bare) and kind in ("", "run"):
        return find_runs(workspace, bare)
    is_run = check_name(bare, "run or dataset") in runs and kind in ("", "run")
    is_dataset = bare in datasets and kind in ("", "dataset")
    if is_run and is_dataset:
        raise MlsctlError(
            f"'{name}' is both a run and a dataset.", f"Say run:{name} or dataset:{name}."
        )
    if is_run:
        return [Run(workspace, bare)]
    if is_dataset:
        return _readable_versions(workspace, bare)
    raise MlsctlError(f"There is no run or dataset '{name}'.", suggest(bare, [*runs, *datasets]))


def _readable_versions(workspace: Workspace, name: str) -> list[Dataset]:
    if found := [each for each in list_datasets(workspace, all_versions=True) if each.name == name]:
        return found
    raise MlsctlError(
        f"The dataset '{name}' cannot be read.",
        f"Prepare it again, or delete the folder {workspace.datasets / name}.",
    )
