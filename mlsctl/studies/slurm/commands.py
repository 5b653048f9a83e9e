"""Asking Slurm. submitit asks `sacct`, which needs an accounting database; `squeue` does not."""

import subprocess
from collections.abc import Collection
from dataclasses import dataclass

from mlsctl.errors import MlsctlError

_SECONDS_TO_ANSWER = 120


class SlurmError(MlsctlError):
    """A Slurm command is missing, or failed."""


@dataclass(frozen=True)
class QueuedJob:
    id: str
    is_running: bool


def queued_jobs(names: Collection[str]) -> dict[tuple[str, int], QueuedJob]:
    """The waiting and running jobs of these names, by name and place in their array."""
    if not names:
        return {}
    listing = _ask("squeue", "-h", "--all", "--array", f"--name={','.join(names)}", "-o%j %K %i %T")
    return {
        (name, int(index) if index.isdecimal() else 0): QueuedJob(job_id, state == "RUNNING")
        for name, index, job_id, state in map(str.split, listing.splitlines())
    }


def is_running(job_id: str) -> bool:
    """False once the job is cancelled or requeued, even while its processes last."""
    return _ask("squeue", "-h", f"--jobs={job_id}", "-o%T").split() == ["RUNNING"]


def requeue(job_id: str) -> None:
    _ask("scontrol", "requeue", job_id)


def has_gpus(partition: str | None) -> bool:
    """Without a name, of the default partition, which Slurm marks with a star."""
    rows = map(str.split, _ask("sinfo", "-h", "--all", "-o%P %G").splitlines())
    chosen = (partition or "").split(",")
    return any(
        "gpu" in gres and (name.rstrip("*") in chosen if partition else name.endswith("*"))
        for name, gres in rows
    )


def _ask(*command: str) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=_SECONDS_TO_ANSWER
        ).stdout
    except FileNotFoundError:
        raise SlurmError(
            f"Slurm's `{command[0]}` is not on the PATH.",
            "Run this on the cluster's login node, or use --executor local.",
        ) from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"Slurm's `{command[0]}` did not answer.") from None
    except subprocess.CalledProcessError as error:
        raise SlurmError(f"Slurm's `{command[0]}` failed: {error.stderr.strip()}") from None
