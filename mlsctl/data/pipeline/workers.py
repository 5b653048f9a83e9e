"""Work on every available core, in processes that end when their parent does."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, TypeVar

from mlsctl.errors import MlsctlError

Job = TypeVar("Job")
Result = TypeVar("Result")

# Up to this many jobs of a stream are done before a pool would have paid for itself.
_FEW_JOBS = 4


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
