"""Signals that stop work safely, and worker processes that end with their parent."""

import ctypes
import gc
import mmap
import multiprocessing
import os
import platform
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

from mlsctl.errors import MlsctlError, StoppedError

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)
]

Job = TypeVar("Job")
Result = TypeVar("Result")

# Up to this many jobs of a stream are done before a pool would have paid for itself.
_FEW_JOBS = 4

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
    """Those that this process may use, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_stream(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[Job, Result]]:
    """Each job with its result, in order, with only a few in memory at a time."""
    jobs, cores = iter(jobs), available_cores()
    first = list(islice(jobs, _FEW_JOBS + 1))
    if cores == 1 or len(first) <= _FEW_JOBS:
        yield from ((job, work(job)) for job in chain(first, jobs))
        return
    running: deque[tuple[Job, Future[Result]]] = deque()
    with _pool(cores) as pool:
        for job in chain(first, jobs):
            running.append((job, pool.submit(work, job)))
            if len(running) > 2 * cores:
                oldest, future = running.popleft()
                yield oldest, future.result()
        yield from ((job, future.result()) for job, future in running)


def map_all(work: Callable[[Job], Result], jobs: Sequence[Job], *, large: bool) -> list[Result]:
    """A few long jobs, side by side if they are `large`."""
    workers = min(available_cores(), len(jobs))
    if workers <= 1 or not large:
        return [work(job) for job in jobs]
    with _pool(workers) as pool:
        return list(pool.map(work, jobs))


@contextmanager
def _pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    # Forked workers start at once, and do not run the calling script a second time.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    watched, held = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _tie_to_parent, (watched, held))
    try:
        yield pool
        pool.shutdown()
    except BrokenProcessPool:
        raise MlsctlError(
            "A worker process was killed, most likely for lack of memory.",
            "Free some, or use fewer cores, then run the same command again.",
        ) from None
    finally:
        held.close()
        pool.shutdown(cancel_futures=True)
        watched.close()


def _tie_to_parent(watched: Any, held: Any) -> None:
    """End this worker when the parent's end of the pipe closes, as it does however that ends."""

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            watched.recv()
        os._exit(1)

    # The parent's garbage may own threads that a fork lacks, and freeing it would wait for them.
    gc.freeze()
    held.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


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
