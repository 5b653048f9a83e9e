"""Sharing this machine's cores, memory and GPUs among runs."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from mlsctl.data.pipeline.workers import available_cores
from mlsctl.engines.settings import Runtime
from mlsctl.runs.plan import Plan

_USABLE_MEMORY = 0.8
_BYTES_OF_A_PROCESS = 600_000_000
# Weights, gradients, two moments, and the copies made to save and to average them.
_BYTES_PER_PARAMETER = 4 * 7
# Numbers that the backward pass keeps for one token in one layer, in units of the width.
_ACTIVATIONS = 32
_CONTROL_GROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_bytes: int
    device: str = "cpu"
    gpus: tuple[str, ...] = ()
    """CUDA cards to share out, as CUDA_VISIBLE_DEVICES names them."""

    @classmethod
    def here(cls, device_names: set[str]) -> "Machine":
        """As runs that ask for these devices find it."""
        if device_names == {"cpu"}:
            return cls(_cores(), _memory_bytes())
        import torch

        from mlsctl.models.devices import choose_device

        devices = {choose_device(name) for name in device_names}
        kind = max((device.type for device in devices), key=lambda kind: kind != "cpu")
        gpus: list[str] = []
        if kind == "cuda" and all(device.index is None for device in devices):
            count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
            gpus = visible.split(",")[:count] if visible else [str(n) for n in range(count)]
        return cls(_cores(), _memory_bytes(), kind, tuple(gpus))


@dataclass(frozen=True)
class Sharing:
    device: str
    jobs: int
    threads: int
    """For each run, over all its processes."""
    gpu_groups: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        if self.device == "cpu":
            return f"each on {self.threads} CPU thread{'s' if self.threads > 1 else ''}"
        return f"on GPU {' / '.join(self.gpu_groups)}" if self.gpu_groups else f"on {self.device}"

    def environments(self) -> list[dict[str, str]]:
        """For each worker, the variables that confine it to its share.

        These set only the defaults, so a resumed run keeps the threads that it began with.
        """
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self.threads))
        cards = [{"CUDA_VISIBLE_DEVICES": group} for group in self.gpu_groups] or [{}]
        return [threads | cards[job % len(cards)] for job in range(self.jobs)]


def share_machine(plans: Sequence[Plan], jobs: int | None) -> Sharing:
    machine = Machine.here({plan.runtime.device for plan in plans})
    memory = max(map(_memory_needed, plans))
    return share(machine, [plan.runtime for plan in plans], memory, jobs)


def share(machine: Machine, runs: Sequence[Runtime], memory: int, jobs: int | None) -> Sharing:
    """Divide a machine among runs whose processes each need up to `memory` bytes."""
    devices = max(run.devices for run in runs)
    starts = range(0, len(machine.gpus) - devices + 1, devices)
    groups = [",".join(machine.gpus[start : start + devices]) for start in starts]
    if jobs is None and machine.device == "cpu":
        by_cores = machine.cores // max(run.devices * (run.threads or 1) for run in runs)
        jobs = min(by_cores, int(_USABLE_MEMORY * machine.memory_bytes) // (memory * devices))
    jobs = min(max(len(groups) if jobs is None else jobs, 1), len(runs))
    threads = min(max(machine.cores // jobs, 1), _thread_limit() or machine.cores)
    if all(run.threads for run in runs):
        threads = max(run.devices * (run.threads or 1) for run in runs)
    return Sharing(machine.device, jobs, threads, tuple(groups[:jobs]))


def _memory_needed(plan: Plan) -> int:
    """Roughly the peak of one training process on a CPU."""
    settings = plan.settings
    layers = settings.encoder_layers + settings.decoder_layers
    words = sum(plan.dataset.vocabulary.get(kind, 0) for kind in ("source", "common", "target"))
    parameters = settings.width * (
        3 * words + layers * (6 * settings.width + 2 * settings.ffn_width)
    )
    activations = 4 * _ACTIVATIONS * settings.width * layers * settings.batch_tokens
    return _BYTES_OF_A_PROCESS + _BYTES_PER_PARAMETER * parameters + activations


def _thread_limit() -> int | None:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else None


def _cores() -> int:
    allowed, quota = available_cores(), _container_limit("cpu.max")
    return min(allowed, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else allowed


def _memory_bytes() -> int:
    """All of it, not what is free just now: the same machine must be shared the same way."""
    return min([psutil.virtual_memory().total, *_container_limit("memory.max")])


def _container_limit(name: str) -> list[int]:
    try:
        return [int(word) for word in (_CONTROL_GROUP / name).read_text().split()]
    except (OSError, ValueError):  # No limit is written as "max".
        return []
