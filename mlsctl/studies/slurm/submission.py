"""One job array, and the record by which a later command finds it again.

The workspace holds only the array's name, cluster and runs. submitit's pickles and scripts, and the
logs, are full of absolute paths, so they live in a folder outside it.
"""

import json
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from mlsctl.errors import DamagedFileError
from mlsctl.files import read_json, write_json, write_text
from mlsctl.studies.events import Advanced, Ended
from mlsctl.workspace import Workspace


@dataclass(frozen=True)
class Submission:
    name: str
    """The name of its jobs. It is chosen and recorded first, so no job is ever unaccounted for."""
    runs: tuple[str, ...]
    """In the order of the array."""
    cluster: str
    """Where it was sent. Several clusters can share a workspace."""
    record: Path
    folder: Path

    def tell(self, index: int, event: Advanced | Ended) -> None:
        """Leave a job's latest news for whoever follows the study."""
        with suppress(OSError):
            write_text(self._news_file(index), json.dumps(asdict(event)))

    def news(self, index: int) -> Advanced | Ended | None:
        try:
            fields = json.loads(self._news_file(index).read_bytes())
        except (OSError, ValueError):
            return None
        return Ended(**fields) if "status" in fields else Advanced(**fields)

    def log_file(self, index: int) -> Path | None:
        pattern = f"*_{index}_0_log.out" if len(self.runs) > 1 else "*_log.out"
        return next(self.folder.glob(pattern), None)

    def forget(self) -> None:
        """For when all its jobs have left the queue. The logs stay if any did not finish."""
        self.record.unlink(missing_ok=True)
        for pickled in self.folder.glob("*.pkl"):
            pickled.unlink(missing_ok=True)
        if all(self.news(index) == Ended("finished") for index in range(len(self.runs))):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _news_file(self, index: int) -> Path:
        return self.folder / f"{index}.json"


def new_submission(
    workspace: Workspace, home: Path, runs: Sequence[str], cluster: str
) -> Submission:
    name = f"mlsctl-{secrets.token_hex(4)}"
    record = _records(workspace) / f"{name}.json"
    write_json(record, {"runs": list(runs), "cluster": cluster})
    return Submission(name, tuple(runs), cluster, record, home / name)


def recorded_submissions(workspace: Workspace, home: Path, cluster: str) -> list[Submission]:
    """`cluster` is for a record that names none."""
    return [
        Submission(record.stem, *_recorded(record, cluster), record, home / record.stem)
        for record in sorted(_records(workspace).glob("mlsctl-*.json"))
    ]


def _recorded(record: Path, cluster: str) -> tuple[tuple[str, ...], str]:
    try:
        fields = read_json(record)
        return tuple(fields["runs"]), str(fields.get("cluster", cluster))
    except (DamagedFileError, KeyError, TypeError):
        remedy = f"Run `scancel --name {record.stem}`, then delete the file."
        raise DamagedFileError(f"{record} is damaged.", remedy) from None


def _records(workspace: Workspace) -> Path:
    return workspace.root / "slurm"
