"""Submitting the runs of a study that are not in the queue already, as a job array."""

import logging
import sys
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote

from mlsctl.extras import require_extra
from mlsctl.locks import locked
from mlsctl.runs.plan import Plan
from mlsctl.studies.slurm.commands import SlurmError, has_gpus, local_cluster, queued_jobs
from mlsctl.studies.slurm.following import Job, follow
from mlsctl.studies.slurm.resources import Resources
from mlsctl.studies.slurm.submission import new_submission, recorded_submissions
from mlsctl.studies.tracker import Tracker
from mlsctl.workspace import Workspace, cache_folder

log = logging.getLogger(__name__)

_LONGEST_ARRAY = 1000  # Slurm's default MaxArraySize allows this many.


@dataclass(frozen=True)
class SlurmExecutor:
    resources: Resources = field(default_factory=Resources)
    jobs: int | None = None
    """The most runs of an array at a time. By default, as many as the cluster will start."""

    def check(self, devices: Collection[str]) -> None:
        """Only the nodes can tell whether they have the devices."""
        require_extra("slurm", "Slurm")
        has_gpus(
            self.resources.chosen_partition, self._cluster()
        )  # Any question shows whether Slurm answers.

    def execute(self, plans: Sequence[Plan], reused: Sequence[Plan], tracker: Tracker) -> None:
        workspace = [*plans, *reused][0].run.workspace
        with self._sole_submitter(workspace):
            jobs = self._find_queued(workspace, plans)
            if jobs:
                log.info("Following %d job(s) that were submitted earlier.", len(jobs))
            found = {job.plan.run.name for job in jobs}
            for array in _arrays([plan for plan in plans if plan.run.name not in found]):
                jobs += self._submit(workspace, array)
        if jobs:
            follow(jobs, tracker)
            with self._sole_submitter(workspace):
                self._find_queued(workspace, [])

    @property
    def _home(self) -> Path:
        return self.resources.folder or cache_folder() / "slurm"

    def _cluster(self) -> str:
        return self.resources.chosen_clusters or local_cluster()

    def _sole_submitter(self, workspace: Workspace) -> AbstractContextManager[None]:
        return locked(workspace.lock_file("slurm", "queue"), "This workspace's queue", wait=True)

    def _find_queued(self, workspace: Workspace, plans: Sequence[Plan]) -> list[Job]:
        """The jobs that these runs have already. Submissions that are over are cleared away."""
        submissions = recorded_submissions(workspace, self._home, self._cluster())
        queue = queued_jobs({submission.name: submission.cluster for submission in submissions})
        wanted = {plan.run.name: plan for plan in plans}
        jobs = []
        for submission in submissions:
            runs = dict(enumerate(submission.runs))
            queued = [index for index in runs if (submission.name, index) in queue]
            jobs += [Job(wanted[runs[i]], submission, i) for i in queued if runs[i] in wanted]
            if not queued:
                submission.forget()
        return jobs

    def _submit(self, workspace: Workspace, plans: Sequence[Plan]) -> list[Job]:
        import submitit
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        from mlsctl.studies.slurm.job import run_job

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
        return [Job(plan, submission, index) for index, plan in enumerate(plans)]

    def _resources_for(self, plan: Plan) -> Resources:
        resources = self.resources
        is_open = not resources.names_gpus and plan.runtime.device != "cpu"
        if is_open and has_gpus(resources.chosen_partition, self._cluster()):
            return resources.model_copy(update={"gpus": plan.runtime.devices})
        return resources


def _arrays(plans: Sequence[Plan]) -> list[list[Plan]]:
    """The jobs of one array ask for the same resources."""
    alike: dict[tuple[str, int], list[Plan]] = {}
    for plan in plans:
        alike.setdefault((plan.runtime.device, plan.runtime.devices), []).append(plan)
    return [
        group[start : start + _LONGEST_ARRAY]
        for group in alike.values()
        for start in range(0, len(group), _LONGEST_ARRAY)
    ]
