"""Asking Slurm. submitit asks `sacct`, which needs an accounting database; `squeue` does not."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from mlsctl.errors import MlsctlError

_SECONDS_TO_ANSWER = 120
# These would hide jobs or partitions, change the answer's layout, or ask another cluster.
_USER_DEFAULTS = ("SQUEUE_", "SINFO_", "SCONTROL_", "SLURM_CLUSTERS")


class SlurmError(MlsctlError):
    """A Slurm command is missing, or failed."""


@dataclass(frozen=True)
class QueuedJob:
    id: str
    is_running: bool


def local_cluster() -> str:
    """The cluster that answers when a command names none."""
    if found := re.search(r"^ClusterName\s*=\s*(\S+)", _ask("scontrol", "show", "config"), re.M):
        return found[1]
    raise SlurmError("Slurm's `scontrol show config` gives no ClusterName.")


def queued_jobs(clusters: Mapping[str, str]) -> dict[tuple[str, int], QueuedJob]:
    """The waiting and running jobs, by name and place in their array.

    `clusters` tells where the jobs of each name were sent. If one cannot be asked, that is an
    error: a job that is missing from the answer has ended.
    """
    jobs = {}
    for cluster in sorted(set(clusters.values())):
        names = [name for name in clusters if clusters[name] == cluster]
        which = ["--all", "--array", f"--name={','.join(names)}"]
        try:
            listing = _ask("squeue", "-h", _on(cluster), *which, "-o%j %K %i %T")
        except SlurmError as error:
            raise SlurmError(
                f"Cannot tell what became of the jobs {', '.join(names)} on {cluster}. "
                f"{error.cause}",
                "Run this where that cluster answers. If the jobs are over, you can delete their "
                "files in the workspace's folder `slurm`.",
            ) from None
        for name, index, job_id, state in _rows(listing):
            key = name, int(index) if index.isdecimal() else 0
            if key not in jobs or state == "RUNNING":  # A federation lists it for each member.
                jobs[key] = QueuedJob(job_id, state == "RUNNING")
    return jobs


def is_running(job_id: str) -> bool:
    """False once the job is cancelled or requeued, even while its processes last."""
    return _ask("squeue", "-h", f"--jobs={job_id}", "-o%T").split() == ["RUNNING"]


def requeue(job_id: str) -> None:
    _ask("scontrol", "requeue", job_id)


def has_gpus(partition: str | None, cluster: str) -> bool:
    """Without a name, of the default partition, which Slurm marks with a star."""
    rows = _rows(_ask("sinfo", "-h", _on(cluster), "--all", "-o%P %G"))
    chosen = (partition or "").split(",")
    return any(
        "gpu" in gres and (name.rstrip("*") in chosen if partition else name.endswith("*"))
        for name, gres in rows
    )


def _on(cluster: str) -> str:
    """--clusters needs the accounting database, so the local cluster is not named."""
    return "--federation" if cluster == local_cluster() else f"--clusters={cluster}"


def _rows(listing: str) -> list[list[str]]:
    lines = listing.splitlines()
    return [line.split() for line in lines if line.strip() and not line.startswith("CLUSTER:")]


def _ask(*command: str) -> str:
    env = {key: value for key, value in os.environ.items() if not key.startswith(_USER_DEFAULTS)}
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, env=env, timeout=_SECONDS_TO_ANSWER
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
