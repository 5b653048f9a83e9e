"""A study on a Slurm cluster: one job array, which a later command can find and follow again."""

import json
import logging
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from shlex import quote

from mlsctl import progress
from mlsctl.errors import DamagedFileError, MlsctlError, StoppedError, require_extra
from mlsctl.files import locked, read_json, write_json, write_text
from mlsctl.processes import stop_requests, tune_allocator
from mlsctl.studies.monitor import Advanced, Ended, Monitor, Relay
from mlsctl.studies.resources import Resources
from mlsctl.studies.trials import TrialPlan, is_done, run_trial
from mlsctl.workspace import Workspace, cache_folder

log = logging.getLogger(__name__)

_SECONDS_TO_ANSWER = 120
# These would hide jobs or partitions, change the answer's layout, or ask another cluster.
_USER_DEFAULTS = ("SQUEUE_", "SINFO_", "SCONTROL_", "SLURM_CLUSTERS")

_SECONDS_BETWEEN_EVENTS = 5

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1, 30

_LONGEST_ARRAY = 1000  # Slurm's default MaxArraySize allows this many.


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


@dataclass(frozen=True)
class Submission:
    """One job array. The workspace's `record` holds only its name, cluster and runs.

    submitit's pickles and scripts, and the logs, are full of absolute paths, so they live in a
    `folder` outside it.
    """

    name: str
    """The name of its jobs. It is chosen and recorded first, so no job is ever unaccounted for."""
    runs: tuple[str, ...]
    """In the order of the array."""
    cluster: str
    """Where it was sent. Several clusters can share a workspace."""
    record: Path
    folder: Path

    def write_event(self, index: int, event: Advanced | Ended) -> None:
        """Leave a job's latest event for whoever follows the study."""
        with suppress(OSError):
            write_text(self._event_file(index), json.dumps(asdict(event)))

    def last_event(self, index: int) -> Advanced | Ended | None:
        try:
            fields = json.loads(self._event_file(index).read_bytes())
        except (OSError, ValueError):
            return None
        return Ended(**fields) if "status" in fields else Advanced(**fields)

    def log_file(self, index: int) -> Path | None:
        pattern = f"*_{index}_0_log.out" if len(self.runs) > 1 else "*_log.out"
        return next(self.folder.glob(pattern), None)

    def clear(self) -> None:
        """For when all its jobs have left the queue. The logs stay if any did not finish."""
        self.record.unlink(missing_ok=True)
        for pickled in self.folder.glob("*.pkl"):
            pickled.unlink(missing_ok=True)
        if all(self.last_event(index) == Ended("finished") for index in range(len(self.runs))):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _event_file(self, index: int) -> Path:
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


def run_job(plan: TrialPlan, submission: Submission, index: int, max_requeues: int) -> None:
    from submitit import JobEnvironment

    _log_to_stderr()
    tune_allocator()
    # submitit would requeue from inside its signal handler, in the middle of an update.
    warning = signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]
    signal.signal(warning, lambda *_: signal.raise_signal(signal.SIGTERM))
    send = partial(submission.write_event, index)
    with progress.shown_on(Relay(send, _SECONDS_BETWEEN_EVENTS)):
        ending = run_trial(plan)
    log.info("%s: %s. %s", plan.run.name, ending.status, ending.error or "")
    if ending.status == "interrupted":
        _requeue_or_give_up(submission, index, max_requeues)
    else:
        send(ending)
    if ending.status == "failed":
        raise SystemExit(1)  # So that Slurm, and its mail, call the job failed.


def _requeue_or_give_up(submission: Submission, index: int, max_requeues: int) -> None:
    """A job that Slurm itself is ending is cancelled, or is being requeued already."""
    from submitit import JobEnvironment

    job_id = JobEnvironment().job_id
    if not is_running(job_id):
        return
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) < max_requeues:
        log.info("Requeueing job %s.", job_id)
        requeue(job_id)
    else:
        error = f"It was stopped again after {max_requeues} requeue(s), which is `max_requeues`."
        submission.write_event(index, Ended("interrupted", error))


def _log_to_stderr() -> None:
    handler, logger = logging.StreamHandler(), logging.getLogger("mlsctl")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


@dataclass(frozen=True)
class ArrayTask:
    plan: TrialPlan
    submission: Submission
    index: int

    @property
    def key(self) -> tuple[str, int]:
        return self.submission.name, self.index


def follow(jobs: Sequence[ArrayTask], monitor: Monitor) -> None:
    log.info("The jobs go on if you leave, and the same command follows them again.")
    poller, started = _Poller(jobs, monitor), time.monotonic()
    here = local_cluster()  # Asked now, so that Ctrl-C need not wait for Slurm.
    with stop_requests() as stop:
        while poller.poll():
            # A long study should not keep a cluster's controller busy.
            pause = min(max((time.monotonic() - started) / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            if stop.wait(pause):
                cancel = "; ".join(
                    f"scancel --name {name}" + ("" if cluster == here else f" --clusters {cluster}")
                    for name, cluster in poller.clusters.items()
                )
                raise StoppedError("The jobs go on without you.", f"To end them: {cancel}")


class _Poller:
    def __init__(self, jobs: Sequence[ArrayTask], monitor: Monitor) -> None:
        self._jobs, self._monitor = {job.key: job for job in jobs}, monitor
        self._missed: set[tuple[str, int]] = set()

    @property
    def clusters(self) -> dict[str, str]:
        """Where each array that has jobs left was sent."""
        return {job.submission.name: job.submission.cluster for job in self._jobs.values()}

    def poll(self) -> bool:
        """Pass on each job's latest event, and say whether any job is left."""
        try:
            queue = queued_jobs(self.clusters)
        except SlurmError as error:
            log.warning("%s Trying again.", error.cause)
            return True
        for key, job in list(self._jobs.items()):
            name, event = job.plan.run.name, job.submission.last_event(job.index)
            if key not in queue:
                self._on_exit(job, event)
            elif not queue[key].is_running:
                self._monitor.put_back(name)
            elif not isinstance(event, Ended):
                self._monitor.on_event(name, event or Advanced("Starting", None, ""))
        return bool(self._jobs)

    def _on_exit(self, job: ArrayTask, event: Advanced | Ended | None) -> None:
        if is_done(job.plan):
            ending = Ended("finished")
        elif isinstance(event, Ended):
            ending = event
        elif job.key in self._missed:
            ending = Ended("failed", _unexplained(job))
        else:  # A network file system may not show the job's last writes yet.
            self._missed.add(job.key)
            return
        del self._jobs[job.key]
        self._monitor.on_event(job.plan.run.name, ending)


def _unexplained(job: ArrayTask) -> str:
    if log_file := job.submission.log_file(job.index):
        return f"Its job was cancelled or killed. See {log_file}."
    return f"Its job left no log: it was cancelled, or its node cannot see {job.submission.folder}."


@dataclass(frozen=True)
class SlurmExecutor:
    resources: Resources = field(default_factory=Resources)
    jobs: int | None = None
    """The most runs of an array at a time. By default, as many as the cluster will start."""

    def check(self, devices: Collection[str]) -> None:
        """Only the nodes can tell whether they have the devices."""
        require_extra("slurm", "Slurm")
        # Any question shows whether Slurm answers.
        has_gpus(self.resources.chosen_partition, self._cluster())

    def execute(
        self, plans: Sequence[TrialPlan], reused: Sequence[TrialPlan], monitor: Monitor
    ) -> None:
        workspace = [*plans, *reused][0].run.workspace
        with self._sole_submitter(workspace):
            jobs = self._find_queued(workspace, plans)
            if jobs:
                log.info("Following %d job(s) that were submitted earlier.", len(jobs))
            found = {job.plan.run.name for job in jobs}
            for array in _arrays([plan for plan in plans if plan.run.name not in found]):
                jobs += self._submit(workspace, array)
        if jobs:
            follow(jobs, monitor)
            with self._sole_submitter(workspace):
                self._find_queued(workspace, [])

    @property
    def _home(self) -> Path:
        return self.resources.folder or cache_folder() / "slurm"

    def _cluster(self) -> str:
        return self.resources.chosen_clusters or local_cluster()

    def _sole_submitter(self, workspace: Workspace) -> AbstractContextManager[None]:
        return locked(workspace.lock_file("slurm", "queue"), "This workspace's queue", wait=True)

    def _find_queued(self, workspace: Workspace, plans: Sequence[TrialPlan]) -> list[ArrayTask]:
        """The jobs that these runs have already. Submissions that are over are cleared away."""
        submissions = recorded_submissions(workspace, self._home, self._cluster())
        queue = queued_jobs({submission.name: submission.cluster for submission in submissions})
        wanted = {plan.run.name: plan for plan in plans}
        jobs = []
        for submission in submissions:
            runs = dict(enumerate(submission.runs))
            queued = [index for index in runs if (submission.name, index) in queue]
            jobs += [ArrayTask(wanted[runs[i]], submission, i) for i in queued if runs[i] in wanted]
            if not queued:
                submission.clear()
        return jobs

    def _submit(self, workspace: Workspace, plans: Sequence[TrialPlan]) -> list[ArrayTask]:
        import submitit
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        resources = self._resources_for(plans[0])
        runs = [plan.run.name for plan in plans]
        submission = new_submission(workspace, self._home, runs, self._cluster())
        # The run replaces the batch script. Under srun, a pre-emption may kill it as it saves.
        executor = submitit.SlurmExecutor(submission.folder, python=f"exec {quote(sys.executable)}")
        executor.update_parameters(
            **resources.for_submitit(submitit.JobEnvironment.USR_SIG),
            use_srun=False,
            job_name=submission.name,
            array_parallelism=self.jobs or len(plans),
            stderr_to_stdout=True,
            wckey=None,
        )
        try:
            with resources.sbatch_environment(submission.name), executor.batch():
                for index, plan in enumerate(plans):
                    executor.submit(run_job, plan, submission, index, resources.max_requeues)
        except (FailedJobError, FailedSubmissionError) as error:
            self._find_queued(workspace, [])
            raise SlurmError(f"Slurm refused the jobs: {error}", "Check --resources.") from None
        log.info("Submitted %d job(s). Their logs are in %s.", len(plans), submission.folder)
        return [ArrayTask(plan, submission, index) for index, plan in enumerate(plans)]

    def _resources_for(self, plan: TrialPlan) -> Resources:
        resources = self.resources
        is_open = not resources.names_gpus and plan.runtime.device != "cpu"
        if is_open and has_gpus(resources.chosen_partition, self._cluster()):
            return resources.model_copy(update={"gpus": plan.runtime.devices})
        return resources


def _arrays(plans: Sequence[TrialPlan]) -> list[list[TrialPlan]]:
    """The jobs of one array ask for the same resources."""
    alike: dict[tuple[str, int], list[TrialPlan]] = {}
    for plan in plans:
        alike.setdefault((plan.runtime.device, plan.runtime.devices), []).append(plan)
    return [
        group[start : start + _LONGEST_ARRAY]
        for group in alike.values()
        for start in range(0, len(group), _LONGEST_ARRAY)
    ]
