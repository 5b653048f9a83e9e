"""Choosing a device, running out of its memory, and dividing a CPU's threads among batches."""

import os
import platform
import re
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from mlsctl.errors import MlsctlError
from mlsctl.processes import available_cores

_TORCH_THREADS = torch.get_num_threads()  # Before anything here changes it.

_MAX_WORKERS = 4  # With more, they would wait for Python's lock.

OUT_OF_MEMORY = re.compile(
    "out of memory|can't allocate memory|not enough memory|bad_alloc|Invalid buffer size"
    "|(CUBLAS|CUDNN)_STATUS_[A-Z_]*ALLOC(ATION)?_FAILED"
)
"""What each allocator and library says. Only CUDA's allocator has an error type for it."""

Work = TypeVar("Work")
Result = TypeVar("Result")


def present_devices() -> list[torch.device]:
    # The count includes cards that torch cannot use, as with a driver that is too old for it.
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    names = ["cpu", *(f"cuda:{index}" for index in range(cards))]
    return [torch.device(name) for name in names + ["mps"] * torch.backends.mps.is_available()]


def choose_device(name: str | None = None) -> torch.device:
    """`auto`, or no name, is the best device present."""
    present = Counter(device.type for device in present_devices())
    if name in (None, "auto"):
        name = next(kind for kind in ("cuda", "mps", "cpu") if present[kind])
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", str(name), re.ASCII):
        raise MlsctlError(f"'{name}' is not a device.", "Use cpu, cuda, cuda:N or mps.")
    device = torch.device(str(name))
    if (device.index or 0) >= present[device.type]:
        raise MlsctlError(
            f"There is no device '{name}' here.", "`mlsctl doctor` lists those that there are."
        )
    if device.type == "cuda":
        # Repeatable kernels need this, and the first product of a process fixes the workspace.
        # So it cannot wait until a run asks for them.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether it has instructions for bf16 products. Any other CPU emulates them, slowly."""
    if device.type != "cpu":
        return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    if platform.machine().lower() in ("aarch64", "arm64"):
        # Only oneDNN uses Arm's. On x86 it would also say yes to emulation by AVX-512.
        return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def settle_precision(asked: str, device: torch.device) -> str:
    """`auto` is float32 on every CPU: bf16 has not been shown to train as well there."""
    if asked != "auto":
        return asked
    return "bf16" if device.type == "cuda" and has_bf16(device) else "fp32"


@contextmanager
def suppress_out_of_memory() -> Iterator[None]:
    """If memory runs out on any device, free what the block held, for a smaller attempt."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        is_typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if not is_typed and not OUT_OF_MEMORY.search(str(error)):
            raise
        traceback.clear_frames(error.__traceback__)
        # cuBLAS and cuDNN allocate beside torch, so they cannot use what its cache holds.
        torch.cuda.empty_cache()


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return f"Apple GPU ({platform.machine()})"
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"


def default_threads() -> int:
    """torch's choice, which heeds OMP_NUM_THREADS, within the cores that this process may use."""
    return min(_TORCH_THREADS, available_cores())


def set_threads(threads: int | None = None) -> None:
    torch.set_num_threads(threads or default_threads())


@contextmanager
def repeatable_kernels(wanted: bool) -> Iterator[None]:
    """If `wanted`, an operation that has no repeatable kernel is an error."""
    if not wanted or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def max_workers(device: torch.device) -> int:
    """How many batches to compute at once.

    A step is many small operations, which threads share badly. A batch for each keeps all busy.
    """
    return min(torch.get_num_threads(), _MAX_WORKERS) if device.type == "cpu" else 1


@contextmanager
def parallel_map(
    compute: Callable[[Work], Result],
    batches: Sequence[Work],
    device: torch.device,
    cancel: Callable[[], None] = lambda: None,
) -> Iterator[Iterator[Result]]:
    """The results in order, with torch's threads divided among the batches in progress.

    A signal reaches only this thread, so where `compute` is slow, `cancel` must make it end.
    """
    threads = torch.get_num_threads()
    workers = min(max_workers(device), len(batches))
    if workers <= 1:
        yield map(compute, batches)
        return
    pool = ThreadPoolExecutor(workers, initializer=_use_threads, initargs=(threads // workers,))
    try:
        yield pool.map(compute, batches)
    finally:
        cancel()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # A thread's first call resets its count, so it has to come first.
    torch.set_num_threads(count)
