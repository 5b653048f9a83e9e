"""The cache of preparation's stages: work with the same inputs and settings is done once."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlsctl.errors import DamagedFileError
from mlsctl.files import (
    atomic_write,
    changed_files,
    fingerprint,
    hash_files,
    locked,
    read_json,
    remove_folder,
    remove_partials,
    write_json,
)
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)

_RECORD = "stage.json"
# The last release that changed what a stage makes. Stages' names are part of a dataset's version,
# so with another value every dataset is prepared anew, beside the old one.
_UNCHANGED_SINCE = "0.1.0"


@dataclass(frozen=True)
class Stage:
    """A finished stage: the files that it made, with their hashes, and what it found."""

    name: str
    folder: Path
    files: dict[str, str]
    facts: dict[str, Any]

    def hashes(self, *prefixes: str) -> dict[str, str]:
        return {name: sha256 for name, sha256 in self.files.items() if name.startswith(prefixes)}


def run_stage(
    workspace: Workspace,
    kind: str,
    inputs: object,
    build: Callable[[Path], dict[str, Any]],
    revision: int = 0,
) -> Stage:
    """The stage for `inputs`. Unless it is cached, `build` fills a folder and returns its facts.

    One of an earlier `revision` may be wrong, and is made again under its name. So a dataset
    changes its version only if it was wrong.
    """
    name = stage_name(kind, inputs)
    folder = _home(workspace, name) / "done"
    with _lock(workspace, name):
        remove_partials(folder.parent)
        stage = _intact(name, folder)
        if stage and stage.facts.get("revision", 0) >= revision:
            log.info("Reusing the stage '%s': its inputs and settings are unchanged.", kind)
            return stage
        with atomic_write(folder) as scratch:
            scratch.mkdir()
            facts, files = build(scratch), hash_files(scratch)
            if stage:
                facts = stage.facts if stage.files == files else facts
                remove_folder(folder)
            facts |= {"revision": revision} if revision else {}
            write_json(scratch / _RECORD, {"files": files, "facts": facts})
        return Stage(name, folder, **read_json(folder / _RECORD))


def cached_stage(workspace: Workspace, name: str) -> Stage | None:
    with _lock(workspace, name):
        return _intact(name, _home(workspace, name) / "done")


def is_outdated(workspace: Workspace, name: str, revision: int) -> bool:
    """Whether the stage is cached, but in an earlier revision. Only its record is read."""
    with suppress(DamagedFileError, KeyError, AttributeError):
        facts = read_json(_home(workspace, name) / "done" / _RECORD)["facts"]
        return bool(facts.get("revision", 0) < revision)
    return False


def stage_name(kind: str, inputs: object) -> str:
    return f"{kind}-{fingerprint([_UNCHANGED_SINCE, inputs])[:16]}"


def remove_stage(workspace: Workspace, name: str) -> None:
    with _lock(workspace, name):
        if _home(workspace, name).exists():
            remove_folder(_home(workspace, name))


def _intact(name: str, folder: Path) -> Stage | None:
    """The cached stage, if there is one. A damaged one is removed."""
    if not folder.exists():
        return None
    try:
        stage = Stage(name, folder, **read_json(folder / _RECORD))
        if not changed_files(folder, stage.files):
            return stage
    except (DamagedFileError, TypeError, AttributeError):
        pass
    log.warning("%s is damaged, and is made again.", folder)
    remove_folder(folder)
    return None


def _home(workspace: Workspace, name: str) -> Path:
    return workspace.root / "stages" / Path(name).name


def _lock(workspace: Workspace, name: str) -> AbstractContextManager[None]:
    return locked(workspace.lock_file("stage", name), "A stage of this dataset", wait=True)
