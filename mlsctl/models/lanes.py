"""Computing on several batches at once on a CPU.

A step is many small operations, which threads share badly. A batch for each keeps them all busy.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

_MOST_LANES = 4  # With more, they would wait for Python's lock.

Work = TypeVar("Work")
Result = TypeVar("Result")


def most_lanes(device: torch.device) -> int:
    return min(torch.get_num_threads(), _MOST_LANES) if device.type == "cpu" else 1


@contextmanager
def side_by_side(
    compute: Callable[[Work], Result],
    batches: Sequence[Work],
    device: torch.device,
    abandon: Callable[[], None] = lambda: None,
) -> Iterator[Iterator[Result]]:
    """The results in order, with torch's threads divided among the batches in progress.

    A signal reaches only this thread, so where `compute` is slow, `abandon` must make it end.
    """
    threads = torch.get_num_threads()
    lanes = min(most_lanes(device), len(batches))
    if lanes <= 1:
        yield map(compute, batches)
        return
    pool = ThreadPoolExecutor(lanes, initializer=_use_threads, initargs=(threads // lanes,))
    try:
        yield pool.map(compute, batches)
    finally:
        abandon()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # A thread's first call resets its count, so it has to come first.
    torch.set_num_threads(count)
