"""Adding a version of a dataset to the workspace, and deleting one."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mlsctl.data.cache import remove_stage
from mlsctl.data.dataset import (
    CURRENT,
    RECORD,
    Dataset,
    Description,
    list_datasets,
    version_name,
    versions_in,
)
from mlsctl.data.text import TextSettings
from mlsctl.errors import DamagedFileError
from mlsctl.files import (
    atomic_write,
    fingerprint,
    link_or_copy,
    locked,
    read_json,
    remove_folder,
    remove_partials,
    write_json,
)
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)


def publish(workspace: Workspace, description: Description, files: Mapping[str, Path]) -> Dataset:
    """Make it the current version of its name. `files` says where each of its files is now."""
    record, name = _record(description), description.name
    folder = workspace.datasets / name / version_of(description)
    with locked(workspace.lock_file("dataset", name), f"The dataset '{name}'", wait=True):
        remove_partials(folder.parent)
        if folder.exists() and not _is_intact(folder):
            log.warning("%s is damaged, and is made again.", folder)
            remove_folder(folder)
        if not folder.exists():
            _announce_first_version(folder)
            with atomic_write(folder) as scratch:
                for file in description.files:
                    link_or_copy(files[file], scratch / file)
                write_json(scratch / RECORD, record)
        dataset = Dataset.load(folder)
        _make_current(dataset)
    return dataset


def version_of(description: Description) -> str:
    return version_name(_record(description))


def remove_dataset(workspace: Workspace, dataset: Dataset) -> None:
    """Delete one version, and the cached stages that no other dataset was made from."""
    home = dataset.folder.parent
    with locked(workspace.lock_file("dataset", dataset.name), f"The dataset '{dataset.name}'"):
        remove_folder(dataset.folder if len(versions_in(home)) > 1 else home)
        needed = {stage for other in list_datasets(workspace, True) for stage in other.stages}
        for stage in set(dataset.stages) - needed:
            remove_stage(workspace, stage)


def data_sha256(description: Description) -> str:
    """The text settings count too: with the same files, they still change scores and input."""
    settings = {
        lang: TextSettings.parse(values).model_dump(exclude_defaults=True)
        for lang, values in description.text.items()
    }
    return fingerprint([description.files, settings])


def _record(description: Description) -> dict[str, Any]:
    """A key with no value is left out, so that a new one changes no version. `recipe` never is."""
    values = asdict(description).items()
    kept = {key: value for key, value in values if value is not None or key == "recipe"}
    return {"sha256": data_sha256(description), **kept}


def _announce_first_version(folder: Path) -> None:
    """Before it is written: a study would not come back to finish a dataset that it can open."""
    if not versions_in(folder.parent):
        write_json(folder.with_name(CURRENT), {"version": folder.name})


def _make_current(dataset: Dataset) -> None:
    path, record = dataset.folder.with_name(CURRENT), {"version": dataset.version}
    with suppress(DamagedFileError):
        if read_json(path) == record:
            return
    write_json(path, record)


def _is_intact(folder: Path) -> bool:
    try:
        return not Dataset.load(folder).damaged_files()
    except DamagedFileError:
        return False
