"""Choosing a device, and setting the process up to compute on it."""

import ctypes
import mmap
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil
import torch

from mlsctl.errors import MlsctlError

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX, _MADV_HUGEPAGE = -1, -4, -8, 14
_HUGE_PAGED_BYTES = 2**33
_OVERCOMMIT_FILE, _NEVER_OVERCOMMIT = Path("/proc/sys/vm/overcommit_memory"), "2"
_TORCH_THREADS = torch.get_num_threads()  # Before anything here changes it.


def choose_device(name: str | None = None) -> torch.device:
    """`auto`, or no name, is the best device present."""
    present = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    if name in (None, "auto"):
        return torch.device(next(kind for kind, count in present.items() if count))
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", str(name), re.ASCII):
        raise MlsctlError(f"'{name}' is not a device.", "Use cpu, cuda, cuda:N or mps.")
    device = torch.device(str(name))
    if (device.index or 0) >= present[device.type]:
        raise MlsctlError(
            f"There is no device '{name}' here.", "`mlsctl doctor` lists those that there are."
        )
    return device


def has_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return f"Apple GPU ({platform.machine()})"
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"


def default_threads() -> int:
    """torch's choice, which heeds OMP_NUM_THREADS, within the cores that this process may use."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return min(_TORCH_THREADS, len(allowed)) if allowed else _TORCH_THREADS


def set_up_process(threads: int | None = None) -> None:
    torch.set_num_threads(threads or default_threads())
    if platform.libc_ver()[0] == "glibc":
        _reuse_memory()


@contextmanager
def repeatable_kernels(wanted: bool) -> Iterator[None]:
    """If `wanted`, an operation that has no repeatable kernel is an error."""
    if not wanted or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@cache
def _reuse_memory() -> None:
    """By default every large tensor gets fresh, small pages, which are slow to touch."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_ARENA_MAX, 1)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    if not _are_addresses_free():
        return
    # The heap grows by this much and keeps it, in huge pages. Until used, it is only addresses.
    size = ctypes.c_size_t(min(_HUGE_PAGED_BYTES, psutil.virtual_memory().total // 2))
    libc.malloc.restype = ctypes.c_void_p
    if address := libc.malloc(size):
        libc.madvise(ctypes.c_void_p(address - address % mmap.PAGESIZE), size, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(address))


def _are_addresses_free() -> bool:
    """Clusters often count memory that was asked for and never used, by process or by machine."""
    limits = (psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA))
    if any(limit != psutil.RLIM_INFINITY for limit in limits):
        return False
    try:
        return _OVERCOMMIT_FILE.read_text().strip() != _NEVER_OVERCOMMIT
    except OSError:
        return False
