"""This process and its workers: stop signals, cores and memory, and the allocator."""

import ctypes
import gc
import mmap
import multiprocessing
import os
import pickle
import platform
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, islice
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import FrameType, ModuleType
from typing import TypeVar

from mlsctl.errors import MlsctlError, StoppedError

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)
]

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

# Up to this many jobs of a stream are done before a pool would have paid for itself.
_FEW_JOBS = 4

_CONTAINER_MEMORY_FILE = Path("/sys/fs/cgroup/memory.max")

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX, _MADV_HUGEPAGE = -1, -4, -8, 14
_HUGE_PAGED_BYTES = 2**33
_OVERCOMMIT_FILE, _NEVER_OVERCOMMIT = Path("/proc/sys/vm/overcommit_memory"), "2"


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that a signal sets. Ctrl-C pressed again stops at once."""
    requested = threading.Event()

    def request(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    with _handling(STOP_SIGNALS, request):
        yield requested


@contextmanager
def interruptible() -> Iterator[None]:
    """Let a scheduler's signals end work as Ctrl-C does, so that it tidies up.

    Work that has something to save takes them over, with `stop_requests`.
    """
    owner = os.getpid()

    def interrupt(number: int, _: FrameType | None) -> None:
        if os.getpid() != owner:  # A forked worker has nothing to tidy.
            os._exit(128 + number)
        if not isinstance(sys.exception(), KeyboardInterrupt | StoppedError):  # Not yet stopping.
            raise KeyboardInterrupt

    with _handling([number for number in STOP_SIGNALS if number != signal.SIGINT], interrupt):
        yield


@contextmanager
def _handling(
    numbers: list[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def available_cores() -> int:
    """Those that this process may use: a cluster or a container allows fewer than there are."""
    import joblib

    return int(joblib.cpu_count())


def total_memory() -> int:
    """In bytes, within a container's limit. Not what is free, which changes from day to day."""
    import psutil

    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # No limit is written as "max".
        return min(total, int(_CONTAINER_MEMORY_FILE.read_text()))
    return total


def exit_with_parent() -> None:
    """End this `multiprocessing` child as soon as its parent ends, however that happens.

    It also ignores Ctrl-C from here on, which is for the parent to act on.
    """

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def spawn(
    target: Callable[..., object], *arguments: object, environment: Mapping[str, str] | None = None
) -> BaseProcess:
    """Call `target` in a new interpreter, with more environment variables. It ends with this one.

    The calling script is not run again there, so it needs no `if __name__ == "__main__"`.
    """
    call = _Pickled((target, arguments))
    process = multiprocessing.get_context("spawn").Process(target=_call, args=(call,))
    with _starting_children(environment or {}):
        process.start()
    return process


class _Pickled:
    """Arrives in a child as bytes, so that it is watching its parent before it imports torch."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(ForkingPickler.dumps(self._value)),)


def _call(call: bytes) -> None:
    exit_with_parent()
    target, arguments = pickle.loads(call)
    target(*arguments)


@contextmanager
def _starting_children(environment: Mapping[str, str]) -> Iterator[None]:
    """`multiprocessing` takes a child's environment and main script from this process's own."""
    # Without a safe path, a `tokenize.py` in the current folder would be taken for Python's.
    added = {"PYTHONSAFEPATH": "1", **environment}
    script, before = sys.modules["__main__"], dict(os.environ)
    sys.modules["__main__"] = ModuleType("__main__")
    os.environ.update(added)
    try:
        yield
    finally:
        sys.modules["__main__"] = script
        for name in added:
            del os.environ[name]
        os.environ.update(before)


def parallel_imap(
    work: Callable[[_Job], _Result], jobs: Iterable[_Job]
) -> Iterator[tuple[_Job, _Result]]:
    """Each job with its result, in order, with only a few in memory at a time."""
    jobs, cores = iter(jobs), available_cores()
    first = list(islice(jobs, _FEW_JOBS + 1))
    if cores == 1 or len(first) <= _FEW_JOBS:
        yield from ((job, work(job)) for job in chain(first, jobs))
        return
    running: deque[tuple[_Job, Future[_Result]]] = deque()
    with _pool(cores) as pool:
        for job in chain(first, jobs):
            running.append((job, pool.submit(work, job)))
            if len(running) > 2 * cores:
                oldest, future = running.popleft()
                yield oldest, future.result()
        yield from ((job, future.result()) for job, future in running)


def parallel_map(
    work: Callable[[_Job], _Result], jobs: Sequence[_Job], *, large: bool
) -> list[_Result]:
    """A few long jobs, in parallel if they are `large`."""
    workers = min(available_cores(), len(jobs))
    if workers <= 1 or not large:
        return [work(job) for job in jobs]
    with _pool(workers) as pool:
        return list(pool.map(work, jobs))


@contextmanager
def _pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    # Forked workers start at once, and do not run the calling script a second time.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, context, _start_pool_worker)
    try:
        yield pool
        pool.shutdown()
    except BrokenProcessPool:
        raise MlsctlError(
            "A worker process was killed, most likely for lack of memory.",
            "Free some, or use fewer cores, then run the same command again.",
        ) from None
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()  # Shutting down would wait for its job.
        pool.shutdown(cancel_futures=True)


def _start_pool_worker() -> None:
    # The parent's garbage may own threads that a fork lacks, and freeing it would wait for them.
    gc.freeze()
    exit_with_parent()


@cache
def tune_allocator() -> None:
    """By default every large tensor gets fresh, small pages, which are slow to touch.

    This holds for the rest of the process, so only mlsctl's own commands and workers call it.
    """
    import psutil

    if platform.libc_ver()[0] != "glibc":
        return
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
    import psutil

    limits = (psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA))
    if any(limit != psutil.RLIM_INFINITY for limit in limits):
        return False
    try:
        return _OVERCOMMIT_FILE.read_text().strip() != _NEVER_OVERCOMMIT
    except OSError:
        return False
