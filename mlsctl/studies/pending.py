"""The runs that unfinished studies still have to do, for `mlsctl runs` to show."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlsctl.errors import MlsctlError
from mlsctl.files import read_json, write_json
from mlsctl.runs.records import DataRecord, Outcome
from mlsctl.runs.store import Run
from mlsctl.runs.summary import summary_of
from mlsctl.workspace import Workspace

if TYPE_CHECKING:
    from mlsctl.runs.plan import Plan

log = logging.getLogger(__name__)

_FILE = "pending.json"


@dataclass(frozen=True)
class PendingStudy:
    name: str
    statuses: dict[str, str]
    """Of each of its runs, in its order. One that has not started is `waiting`."""
    waiting: list[dict[str, Any]]
    """The summaries of those, with the keys that a started run has."""


def note_pending(workspace: Workspace, study: str, plans: Sequence["Plan"]) -> None:
    runs = [
        summary_of(p.run.name, DataRecord.of(p.dataset), Path(p.preset).name, p.settings, Outcome())
        for p in plans
    ]
    write_json(_file(workspace, study), {"runs": runs})


def clear_pending(workspace: Workspace, study: str) -> None:
    if (path := _file(workspace, study)).exists():
        path.unlink(missing_ok=True)


def pending_studies(workspace: Workspace) -> list[PendingStudy]:
    found = []
    for path in sorted(workspace.studies.glob(f"*/{_FILE}")):
        try:
            planned = {each["name"]: each for each in read_json(path)["runs"]}
            runs = [Run(workspace, name) for name in planned]
            statuses = {run.name: str(run.status) if run.exists else "waiting" for run in runs}
        except (MlsctlError, OSError, KeyError, TypeError) as error:
            log.warning("Leaving out the study %s: %s", path.parent.name, error)
        else:
            study = path.parent.name
            unstarted = {"status": "waiting", "study": study, "differs": {}, "disk_bytes": 0}
            waiting = [planned[name] | unstarted for name in planned if statuses[name] == "waiting"]
            found.append(PendingStudy(study, statuses, waiting))
    return found


def waiting_runs(
    workspace: Workspace, patterns: Sequence[str], data: str | None
) -> list[dict[str, Any]]:
    """Those that fit a pattern and the dataset, if given. Two studies may wait for one run."""
    found = {run["name"]: run for study in pending_studies(workspace) for run in study.waiting}
    return [
        run
        for name, run in found.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns or ["*"])
        and data in (None, run["data"], f"{run['data']}@{run['data_version']}")
    ]


def _file(workspace: Workspace, study: str) -> Path:
    return workspace.studies / study / _FILE
