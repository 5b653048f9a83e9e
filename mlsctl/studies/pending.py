"""The runs that unfinished studies still have to do, for `mlsctl runs` to show."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlsctl.errors import MlsctlError
from mlsctl.files import read_json, write_json
from mlsctl.runs.store import Run
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)

_FILE = "pending.json"


@dataclass(frozen=True)
class PendingStudy:
    name: str
    statuses: dict[str, str]
    """Of each of its runs, in its order. One that has not started is `waiting`."""


def note_pending(workspace: Workspace, study: str, runs: Sequence[str]) -> None:
    write_json(_file(workspace, study), {"runs": list(runs)})


def clear_pending(workspace: Workspace, study: str) -> None:
    if (path := _file(workspace, study)).exists():
        path.unlink(missing_ok=True)


def pending_studies(workspace: Workspace) -> list[PendingStudy]:
    found = []
    for path in sorted(workspace.studies.glob(f"*/{_FILE}")):
        try:
            runs = [Run(workspace, name) for name in read_json(path)["runs"]]
            statuses = {run.name: str(run.status) if run.exists else "waiting" for run in runs}
        except (MlsctlError, OSError, KeyError, TypeError) as error:
            log.warning("Leaving out the study %s: %s", path.parent.name, error)
        else:
            found.append(PendingStudy(path.parent.name, statuses))
    return found


def _file(workspace: Workspace, study: str) -> Path:
    return workspace.studies / study / _FILE
