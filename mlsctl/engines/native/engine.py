"""The native engine, on one device or on several."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import distributed

from mlsctl.engines.job import Job
from mlsctl.engines.loop import Loop
from mlsctl.engines.native.learner import Learner
from mlsctl.engines.signals import stop_requests
from mlsctl.engines.team import LostProcessError, Team, torchrun_size
from mlsctl.errors import MlsctlError, StoppedError
from mlsctl.files import temporary_folder
from mlsctl.models.devices import repeatable_kernels, set_up_process

_SECONDS_FOR_FOLLOWERS_TO_END = 10


def train(job: Job) -> None:
    if job.runtime.devices == 1:
        _work(job, Team(torch.device(job.runtime.device)))
    elif torchrun_size():
        with _joined(job, "env://", int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])) as team:
            _work(job, team)
    else:
        with _followers(job) as address, _joined(job, address, rank=0, local_rank=0) as team:
            _work(job, team)


def _work(job: Job, team: Team) -> None:
    set_up_process(job.runtime.threads)
    with stop_requests() as stop, repeatable_kernels(job.runtime.deterministic):
        Loop(job, Learner(job, team), team, stop).run()


@contextmanager
def _joined(job: Job, address: str, rank: int, local_rank: int) -> Iterator[Team]:
    device = torch.device(job.runtime.device)
    if device.type == "cuda":
        device = torch.device("cuda", (device.index or 0) + local_rank)
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, address, world_size=job.runtime.devices, rank=rank)
    try:
        team = Team(device, rank, job.runtime.devices)
        team.sum(torch.zeros(1, device=device))  # NCCL takes its memory now, while there is some.
        yield team
    finally:
        distributed.destroy_process_group()


@contextmanager
def _followers(job: Job) -> Iterator[str]:
    """Start the other processes, and yield the address where all of them meet."""
    context = multiprocessing.get_context("spawn")
    with temporary_folder(job.folder) as folder:
        address = (folder / "meeting").as_uri()
        followers = [
            context.Process(target=_follow, args=(job, address, rank), daemon=True)
            for rank in range(1, job.runtime.devices)
        ]
        for follower in followers:
            follower.start()
        try:
            yield address
        except RuntimeError as error:
            if all(_outlives(follower, seconds=1) for follower in followers):
                raise
            raise LostProcessError from error
        finally:
            for follower in followers:
                if _outlives(follower, _SECONDS_FOR_FOLLOWERS_TO_END):
                    follower.kill()


def _outlives(process: multiprocessing.process.BaseProcess, seconds: float) -> bool:
    process.join(seconds)
    return process.is_alive()


def _follow(job: Job, address: str, rank: int) -> None:
    threading.Thread(target=_end_with_leader, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable(logging.WARNING)  # The leader says the same.
    try:
        with (
            suppress(StoppedError, LostProcessError),
            _joined(job, address, rank, local_rank=rank) as team,
        ):
            _work(job, team)
    except MlsctlError as error:
        logging.getLogger(__name__).error("Process %d: %s", rank, error)


def _end_with_leader() -> None:
    if leader := multiprocessing.parent_process():
        leader.join()
        os._exit(1)
