"""Adding a version of a dataset to the workspace."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from mlsctl.data.dataset import RECORD, Dataset, Description, announce_first_version, make_current
from mlsctl.data.text import TextSettings
from mlsctl.errors import DamagedFileError
from mlsctl.files import (
    fingerprint,
    link_or_copy,
    remove_folder,
    remove_partials,
    write_json,
    written_aside,
)
from mlsctl.locks import locked
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)

_VERSION_DIGITS = 8


def publish(workspace: Workspace, description: Description, files: Mapping[str, Path]) -> Dataset:
    """Make it the current version of its name. `files` says where each of its files is now."""
    record = {"sha256": data_sha256(description), **asdict(description)}
    name = description.name
    folder = workspace.datasets / name / fingerprint(record)[:_VERSION_DIGITS]
    with locked(workspace.lock_file("dataset", name), f"The dataset '{name}'", wait=True):
        remove_partials(folder.parent)
        if folder.exists() and not _is_intact(folder):
            log.warning("%s is damaged, and is made again.", folder)
            remove_folder(folder)
        if not folder.exists():
            announce_first_version(folder)
            with written_aside(folder) as scratch:
                for file in description.files:
                    link_or_copy(files[file], scratch / file)
                write_json(scratch / RECORD, record)
        dataset = Dataset.load(folder)
        make_current(dataset)
    return dataset


def data_sha256(description: Description) -> str:
    """The text settings count too: with the same files, they still change scores and input."""
    settings = {
        lang: TextSettings.parse(values).model_dump(exclude_defaults=True)
        for lang, values in description.text.items()
    }
    return fingerprint([description.files, settings])


def _is_intact(folder: Path) -> bool:
    try:
        return not Dataset.load(folder).damaged_files()
    except DamagedFileError:
        return False
