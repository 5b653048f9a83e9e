"""The fairseq engine: fairseq-train makes each update, and our loop decides what follows it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from mlsctl.engines.fairseq import environment
from mlsctl.engines.fairseq.invocation import check_runtime, train_arguments
from mlsctl.engines.fairseq.learner import FairseqLearner
from mlsctl.engines.fairseq.options import as_arguments
from mlsctl.engines.fairseq.plugin import PRIOR_FILE, needs_prior_file, write_prior
from mlsctl.engines.fairseq.session import LOG_FILE, running_fairseq
from mlsctl.engines.job import Job
from mlsctl.engines.loop import Loop
from mlsctl.engines.signals import stop_requests
from mlsctl.engines.team import Team, torchrun_size
from mlsctl.engines.variants import format_betas
from mlsctl.errors import MlsctlError
from mlsctl.models.devices import set_up_process

log = logging.getLogger(__name__)


def command(job: Job) -> list[str]:
    """The job as a fairseq-train command to run by hand, after `preparation`."""
    folder, data_bin = _folder_for_hand_use(job), job.dataset.bin_folder(job.settings.vocab)
    return [
        *environment.launcher(environment.expected_python(), "train"),
        *train_arguments(job, data_bin, folder / PRIOR_FILE),
        *("--save-dir", str(folder)),
    ]


def preparation(job: Job) -> list[str] | None:
    """The command that writes the prior's file, if the job's variant needs one."""
    settings = job.settings
    if not needs_prior_file(settings):
        return None
    betas = format_betas(settings.betas) if settings.betas else None
    options = {"data": job.dataset.ref, "smoothing": settings.smoothing, "betas": betas}
    return ["mlsctl", "plugin", str(_folder_for_hand_use(job)), *as_arguments(options)]


def check(job: Job) -> None:
    """Refuse, before anything is written, a job that cannot start."""
    if torchrun_size():
        raise MlsctlError("The fairseq engine cannot run under torchrun.", "Use --devices.")
    check_runtime(job)
    environment.fairseq_versions()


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


def _folder_for_hand_use(job: Job) -> Path:
    """Outside the workspace, whose runs only mlsctl writes."""
    return Path(f"fairseq-{job.folder.name}")
