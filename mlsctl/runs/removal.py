"""Finding what a name to be removed stands for, and whether it may go."""

from mlsctl.data.dataset import Dataset, dataset_names, list_datasets, open_dataset, remove_dataset
from mlsctl.errors import MlsctlError, suggest
from mlsctl.runs.store import Run, list_runs, run_names
from mlsctl.workspace import Workspace, check_name


def find_removable(workspace: Workspace, names: list[str]) -> list[Run | Dataset]:
    """Runs first, then datasets. A dataset that a remaining run was made from is refused.

    Names must be whole. A dataset's name without `@VERSION` stands for all of its versions.
    """
    found = list(dict.fromkeys(thing for name in names for thing in _find(workspace, name)))
    remaining = [run for run in list_runs(workspace) if run not in found]
    datasets = [thing for thing in found if isinstance(thing, Dataset)]
    for dataset in datasets:
        if users := [run.name for run in remaining if run.record.data.ref == dataset.ref]:
            raise MlsctlError(
                f"The dataset {dataset.ref} is used by {', '.join(users)}.", "Remove those too."
            )
    return [*(thing for thing in found if isinstance(thing, Run)), *datasets]


def remove(workspace: Workspace, thing: Run | Dataset) -> None:
    if isinstance(thing, Run):
        thing.remove()
    else:
        remove_dataset(workspace, thing)


def _find(workspace: Workspace, name: str) -> list[Run] | list[Dataset]:
    """`run:NAME` and `dataset:NAME` tell apart two things of one name."""
    kind, _, bare = name.rpartition(":")
    if "@" in bare and kind in ("", "dataset"):
        return [open_dataset(workspace, bare)]
    runs, datasets = run_names(workspace), dataset_names(workspace)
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
