"""What runs on the cluster's node: one run, which goes back into the queue if time runs out."""

import logging
import os
import signal
from functools import partial

from submitit import JobEnvironment

from mlsctl import progress
from mlsctl.runs.plan import Plan
from mlsctl.studies.events import Ended, Relay
from mlsctl.studies.slurm import commands
from mlsctl.studies.slurm.submission import Submission
from mlsctl.studies.stages import carry_out

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_NEWS = 5


def run_job(plan: Plan, submission: Submission, index: int, max_requeues: int) -> None:
    _log_to_stderr()
    # submitit would requeue from inside its signal handler, in the middle of an update.
    warning = signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]
    signal.signal(warning, lambda *_: signal.raise_signal(signal.SIGTERM))
    tell = partial(submission.tell, index)
    with progress.shown_on(Relay(tell, _SECONDS_BETWEEN_NEWS)):
        ending = carry_out(plan)
    log.info("%s: %s. %s", plan.run.name, ending.status, ending.error or "")
    if ending.status == "interrupted":
        _requeue_or_give_up(submission, index, max_requeues)
    else:
        tell(ending)
    if ending.status == "failed":
        raise SystemExit(1)  # So that Slurm, and its mail, call the job failed.


def _requeue_or_give_up(submission: Submission, index: int, max_requeues: int) -> None:
    """A job that Slurm itself is ending is cancelled, or is being requeued already."""
    job_id = JobEnvironment().job_id
    if not commands.is_running(job_id):
        return
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) < max_requeues:
        log.info("Requeueing job %s.", job_id)
        commands.requeue(job_id)
    else:
        error = f"It was stopped again after {max_requeues} requeue(s), which is `max_requeues`."
        submission.tell(index, Ended("interrupted", error))


def _log_to_stderr() -> None:
    handler, logger = logging.StreamHandler(), logging.getLogger("mlsctl")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
