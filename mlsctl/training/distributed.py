"""The processes that train one run together. The main rank alone writes to the run's folder."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, distributed

from mlsctl.errors import MlsctlError, StoppedError
from mlsctl.files import temporary_folder
from mlsctl.processes import spawn, tune_allocator
from mlsctl.training.settings import Runtime

log = logging.getLogger(__name__)

_SECONDS_FOR_WORKERS_TO_END = 10

Item = TypeVar("Item")


class LostProcessError(MlsctlError):
    """Another of the group's processes has ended."""

    def __init__(
        self,
        cause: str = "One of the training processes died.",
        remedy: str = "The same command continues.",
    ) -> None:
        super().__init__(cause, remedy)


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_rank(self) -> bool:
        return self.rank == 0

    def all_reduce(self, values: Tensor) -> Tensor:
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values

    def all_reduce_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Sums them, in one exchange. A process that had no pairs to compute on adds zeros."""
        if self.world_size == 1:
            return
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        total = self.all_reduce(torch.cat([gradient.flatten() for gradient in own]))
        sizes = [each.numel() for each in parameters]
        for parameter, gradient in zip(parameters, total.split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)

    def concatenate(self, items: list[Item]) -> list[Item]:
        """Those of every rank, in order. Their lists may differ in length."""
        if self.world_size == 1:
            return items
        lists: list[list[Item]] = [[] for _ in range(self.world_size)]
        distributed.all_gather_object(lists, items)
        return [item for each in lists for item in each]

    def any(self, flag: bool) -> bool:
        """Every process must call it, so it also makes them wait for one another.

        The flag stays on the host, so that nothing waits for a GPU.
        """
        if self.world_size == 1:
            return flag
        try:
            return bool(self.all_reduce(torch.tensor(float(flag))))
        except RuntimeError as error:
            raise LostProcessError from error


def torchrun_world_size() -> int | None:
    """How many processes torchrun started, if it started this one."""
    return int(os.environ["WORLD_SIZE"]) if distributed.is_torchelastic_launched() else None


def is_torchrun_worker() -> bool:
    return bool(torchrun_world_size()) and os.environ["RANK"] != "0"


def launch(train: Callable[[ProcessGroup], None], runtime: Runtime, folder: Path) -> None:
    """Call `train` here and in a worker for each further device, unless torchrun started those."""
    if runtime.devices == 1:
        train(ProcessGroup(torch.device(runtime.device)))
    elif torchrun_world_size():
        rank, local_rank = int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])
        with _process_group(runtime, None, rank, _set_device(runtime, local_rank)) as group:
            train(group)
    else:
        with (
            _spawn_workers(train, runtime, folder) as rendezvous,
            _process_group(runtime, rendezvous, 0, _set_device(runtime, 0)) as group,
        ):
            train(group)


def _set_device(runtime: Runtime, local_rank: int) -> torch.device:
    device = torch.device(runtime.device)
    if device.type == "cuda":
        device = torch.device("cuda", (device.index or 0) + local_rank)
        torch.cuda.set_device(device)
    return device


@contextmanager
def _process_group(
    runtime: Runtime, rendezvous: Path | None, rank: int, device: torch.device
) -> Iterator[ProcessGroup]:
    """Without a `rendezvous` file, torchrun's variables say where the ranks meet."""
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    # Not a file:// address: torch does not unquote one, and ends its path at a ? or #.
    store = None
    if rendezvous:
        store = distributed.FileStore(str(rendezvous), runtime.devices)  # type: ignore[attr-defined]
    distributed.init_process_group(backend, store=store, world_size=runtime.devices, rank=rank)
    try:
        group = ProcessGroup(device, rank, runtime.devices)
        # NCCL takes its memory now, while there is some.
        group.all_reduce(torch.zeros(1, device=device))
        yield group
    except StoppedError:  # All ranks stop together, and the main one needs its last exchange.
        distributed.destroy_process_group()
        raise
    except BaseException:
        # NCCL's orderly end waits for the other ranks, and they are waiting for this one.
        distributed.distributed_c10d._abort_process_group()
        raise
    distributed.destroy_process_group()


@contextmanager
def _spawn_workers(
    train: Callable[[ProcessGroup], None], runtime: Runtime, folder: Path
) -> Iterator[Path]:
    """Start the other ranks, and yield the file of their rendezvous."""
    with temporary_folder(folder) as scratch:
        rendezvous, workers = scratch / "rendezvous", {}
        try:
            for rank in range(1, runtime.devices):
                ready, theirs = Pipe(duplex=False)
                with theirs:
                    workers[ready] = spawn(_run_worker, train, runtime, rendezvous, rank, theirs)
            for ready in workers:  # The rendezvous would wait minutes for one that has died.
                try:
                    ready.recv()
                except EOFError:
                    raise LostProcessError from None
            yield rendezvous
        except RuntimeError as error:
            if all(_outlives(worker, seconds=1) for worker in workers.values()):
                raise
            raise LostProcessError from error
        finally:
            for worker in workers.values():
                if _outlives(worker, _SECONDS_FOR_WORKERS_TO_END):
                    worker.kill()


def _outlives(process: BaseProcess, seconds: float) -> bool:
    process.join(seconds)
    return process.is_alive()


def _run_worker(
    train: Callable[[ProcessGroup], None],
    runtime: Runtime,
    rendezvous: Path,
    rank: int,
    ready: Connection,
) -> None:
    tune_allocator()
    logging.disable(logging.WARNING)  # The main rank says the same.
    device = _set_device(runtime, rank)
    ready.send(None)
    try:
        with (
            suppress(StoppedError, LostProcessError),
            _process_group(runtime, rendezvous, rank, device) as group,
        ):
            train(group)
    except MlsctlError as error:
        log.error("Process %d: %s", rank, error)
