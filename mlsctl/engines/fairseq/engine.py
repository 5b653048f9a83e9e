"""The fairseq engine: fairseq-train makes each update, and our loop decides what follows it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mlsctl.engines.fairseq import environment
from mlsctl.engines.fairseq.invocation import train_arguments
from mlsctl.engines.fairseq.learner import FairseqLearner
from mlsctl.engines.fairseq.plugin import PRIOR_FILE, needs_prior_file, write_prior
from mlsctl.engines.fairseq.session import LOG_FILE, running_fairseq
from mlsctl.engines.job import Job
from mlsctl.engines.native.engine import torchrun_size
from mlsctl.engines.native.loop import Loop
from mlsctl.engines.native.team import Team
from mlsctl.engines.signals import stop_requests
from mlsctl.errors import MlsctlError
from mlsctl.models.devices import set_up_process

log = logging.getLogger(__name__)


def command(job: Job) -> list[str]:
    """The fairseq-train command of a job. It needs no environment, and writes nothing."""
    return [*environment.launcher(environment.expected_python(), "train"), *train_arguments(job)]


def check(job: Job) -> None:
    """Refuse, before anything is written, a job that cannot start."""
    if torchrun_size():
        raise MlsctlError("The fairseq engine cannot run under torchrun.", "Use --devices.")
    environment.find_python()
    train_arguments(job)


def train(job: Job) -> None:
    check(job)
    set_up_process(job.runtime.threads)
    log.info("Starting fairseq. Its log is %s", job.folder / LOG_FILE)
    with stop_requests() as stop, started(job) as learner:
        Loop(job, learner, Team(torch.device(job.runtime.device)), stop).run()


@contextmanager
def started(job: Job) -> Iterator[FairseqLearner]:
    """fairseq, with the job's data and a new model, waiting before its first update."""
    if needs_prior_file(job.settings):
        write_prior(job.folder / PRIOR_FILE, job.dataset, job.settings)
    with running_fairseq(job) as session:
        yield FairseqLearner(job, session)
