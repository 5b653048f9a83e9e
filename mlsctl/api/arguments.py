"""What the top-level functions accept: strings for paths, and names for runs and datasets."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlsctl.errors import MlsctlError, require_list
from mlsctl.workspace import Workspace

if TYPE_CHECKING:
    from mlsctl.data.dataset import Dataset
    from mlsctl.runs.store import Run

StrPath = str | os.PathLike[str]
Config = StrPath | Mapping[str, Any]
"""Settings as a YAML file or a dictionary. Keywords override them."""


def require_lists(**values: object) -> None:
    for name, value in values.items():
        require_list(value, name)
        if not isinstance(value, Iterable):
            raise MlsctlError(f"`{name}` must be a list, not {value!r}.", "Put it in brackets.")


def check_one_search(decoding: Mapping[str, Any]) -> None:
    """A beam would be ignored by sampling."""
    from mlsctl.decoding.settings import asks_for_sampling

    if "beam" in decoding and (setting := asks_for_sampling(decoding)):
        raise MlsctlError(f"`beam` searches and `{setting}` samples.", "Give one of them.")


def as_path(path: StrPath) -> Path:
    return Path(path).expanduser()


def as_settings(config: Config | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    from mlsctl.settings import load_yaml, merge

    if config is not None and not isinstance(config, Mapping):
        config = load_yaml(as_path(config))
    return _with_text_paths(merge(config or {}, keywords))


def _with_text_paths(value: Any) -> Any:
    """Settings hold paths and functions as text, as a YAML file gives them."""
    if callable(value):
        from mlsctl.extensions import reference_to

        return reference_to(value)
    if isinstance(value, Mapping):
        return {key: _with_text_paths(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_text_paths(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def as_workspace(given: Workspace | StrPath | None, things: Iterable[object] = ()) -> Workspace:
    """The one that is given, or else the one that holds the runs and datasets among `things`."""
    from mlsctl.data.dataset import Dataset
    from mlsctl.runs.store import Run

    homes = [] if given is None else [given]
    for thing in things:
        if isinstance(thing, Run):
            homes.append(thing.workspace)
        elif isinstance(thing, Dataset):
            homes.append(thing.folder.parents[2])  # WORKSPACE/datasets/NAME/VERSION
    roots = [home.root if isinstance(home, Workspace) else as_path(home) for home in homes]
    # In another workspace, the same name may be another run.
    if other := next((root for root in roots if root.resolve() != roots[0].resolve()), None):
        raise MlsctlError(
            f"The arguments belong to two workspaces, {roots[0]} and {other}.",
            "Give runs and datasets of one workspace.",
        )
    return Workspace(roots[0]) if roots else Workspace.default()


def as_run(run: Run | str, workspace: Workspace | StrPath | None) -> Run:
    from mlsctl.runs.store import Run, find_run

    if not isinstance(run, Run | str):
        raise MlsctlError(f"{run!r} is not a run.", "Give one run, or its name.")
    home = as_workspace(workspace, [run])
    if isinstance(run, str):
        return find_run(home, run)
    if not run.exists:  # Looking it up by name could find another run that starts so.
        raise MlsctlError(f"There is no run '{run.name}' in {home.root}.")
    return run


def as_runs(runs: Iterable[Run | str], workspace: Workspace | StrPath | None) -> list[Run]:
    """A name may be a pattern. Each run is given once."""
    from mlsctl.runs.store import find_runs

    found: list[Run] = []
    for run in runs:
        if isinstance(run, str):
            found += find_runs(as_workspace(workspace), run)
        else:
            found.append(as_run(run, workspace))
    return list(dict.fromkeys(found))


def as_dataset_ref(data: Dataset | StrPath) -> str:
    """A dataset stands for its own version, even after another was prepared under its name."""
    from mlsctl.data.dataset import Dataset

    if not isinstance(data, Dataset | str | os.PathLike):
        raise MlsctlError(f"{data!r} is not a dataset.", "Give one dataset, or its name.")
    return data.ref if isinstance(data, Dataset) else os.fspath(data)
