"""Following jobs until they leave the queue. They do not depend on being followed."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from mlsctl.engines.signals import stop_requests
from mlsctl.errors import StoppedError
from mlsctl.runs.plan import Plan
from mlsctl.studies.events import Advanced, Ended
from mlsctl.studies.slurm.commands import SlurmError, local_cluster, queued_jobs
from mlsctl.studies.slurm.submission import Submission
from mlsctl.studies.stages import is_done
from mlsctl.studies.tracker import Tracker

log = logging.getLogger(__name__)

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1, 30


@dataclass(frozen=True)
class Job:
    plan: Plan
    submission: Submission
    index: int

    @property
    def key(self) -> tuple[str, int]:
        return self.submission.name, self.index


def follow(jobs: Sequence[Job], tracker: Tracker) -> None:
    log.info("The jobs go on if you leave, and the same command follows them again.")
    follower, started = _Follower(jobs, tracker), time.monotonic()
    here = local_cluster()  # Asked now, so that Ctrl-C need not wait for Slurm.
    with stop_requests() as stop:
        while follower.poll():
            # A long study should not keep a cluster's controller busy.
            pause = min(max((time.monotonic() - started) / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            if stop.wait(pause):
                cancel = "; ".join(
                    f"scancel --name {name}" + ("" if cluster == here else f" --clusters {cluster}")
                    for name, cluster in follower.clusters.items()
                )
                raise StoppedError("The jobs go on without you.", f"To end them: {cancel}")


class _Follower:
    def __init__(self, jobs: Sequence[Job], tracker: Tracker) -> None:
        self._jobs, self._tracker = {job.key: job for job in jobs}, tracker
        self._missed: set[tuple[str, int]] = set()

    @property
    def clusters(self) -> dict[str, str]:
        """Where each array that has jobs left was sent."""
        return {job.submission.name: job.submission.cluster for job in self._jobs.values()}

    def poll(self) -> bool:
        """Pass on each job's news, and say whether any job is left."""
        try:
            queue = queued_jobs(self.clusters)
        except SlurmError as error:
            log.warning("%s Trying again.", error.cause)
            return True
        for key, job in list(self._jobs.items()):
            name, news = job.plan.run.name, job.submission.news(job.index)
            if key not in queue:
                self._see_out(job, news)
            elif not queue[key].is_running:
                self._tracker.put_back(name)
            elif not isinstance(news, Ended):
                self._tracker.hear(name, news or Advanced("Starting", None, ""))
        return bool(self._jobs)

    def _see_out(self, job: Job, news: Advanced | Ended | None) -> None:
        if is_done(job.plan):
            ending = Ended("finished")
        elif isinstance(news, Ended):
            ending = news
        elif job.key in self._missed:
            ending = Ended("failed", _unexplained(job))
        else:  # A network file system may not show the job's last writes yet.
            self._missed.add(job.key)
            return
        del self._jobs[job.key]
        self._tracker.hear(job.plan.run.name, ending)


def _unexplained(job: Job) -> str:
    if log_file := job.submission.log_file(job.index):
        return f"Its job was cancelled or killed. See {log_file}."
    return f"Its job left no log: it was cancelled, or its node cannot see {job.submission.folder}."
