"""The running fairseq-train processes of one run: starting them, ordering them, ending them."""

import json
import os
import re
import selectors
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from mlsctl.engines.fairseq import environment
from mlsctl.engines.fairseq.invocation import process_arguments
from mlsctl.engines.job import Job
from mlsctl.errors import MlsctlError
from mlsctl.files import temporary_folder

LOG_FILE = "fairseq.log"

_SCRIPT = environment.PLUGIN / "lockstep.py"
_SECONDS_TO_END = 5
_COMPLAINT = re.compile(r"^(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception|: error):.*)", re.MULTILINE)
_REMEDIES = {
    "out of memory|can't allocate memory": "Halve 'batch_tokens' and double 'accumulate'.",
    "FloatingPointError": "The last good state is kept. A lower `lr`, a longer `warmup` or a "
    "`clip_norm` usually helps.",
}


@dataclass(frozen=True)
class _Process:
    handle: subprocess.Popen[bytes]
    orders: IO[bytes]
    replies: IO[bytes]


class Session:
    def __init__(self, job: Job, scratch: Path, stack: ExitStack) -> None:
        self.scratch = scratch
        """A private folder for tensors on their way to or from fairseq."""
        self._job, self._log = job, job.folder / LOG_FILE
        self._log_start = self._log.stat().st_size if self._log.exists() else 0
        self._processes = [
            stack.enter_context(self._started(rank)) for rank in range(job.runtime.devices)
        ]

    def order(self, order: str, **details: Any) -> dict[str, Any]:
        """Have every process do something, and return the first one's reply."""
        line = json.dumps({"order": order, **details}).encode() + b"\n"
        for process in self._processes:
            with suppress(BrokenPipeError):  # Its missing reply will tell of that.
                process.orders.write(line)
        return self.reply()

    def reply(self) -> dict[str, Any]:
        """All are watched at once, since the others would wait for ever on one that has died."""
        lines = {}
        with selectors.DefaultSelector() as waiting:
            for rank, process in enumerate(self._processes):
                waiting.register(process.replies, selectors.EVENT_READ, rank)
            while waiting.get_map():
                for ready, _ in waiting.select():
                    process = self._processes[ready.data]
                    waiting.unregister(process.replies)
                    lines[ready.data] = process.replies.readline()
                    if not lines[ready.data]:
                        raise self._failure(process)
        return json.loads(lines[0])

    @contextmanager
    def _started(self, rank: int) -> Iterator[_Process]:
        job = self._job
        command = [str(environment.find_python()), str(_SCRIPT)]
        arguments = process_arguments(job, rank, self.scratch)
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(job.runtime.threads))
        our_replies, their_replies = _pipe()
        their_orders, our_orders = _pipe()
        with our_replies, our_orders:
            with their_replies, their_orders, self._log.open("ab") as log:
                handle = subprocess.Popen(
                    [*command, str(their_replies.fileno()), *arguments],
                    cwd=job.folder,
                    env=environment.child_variables() | threads,
                    stdin=their_orders,
                    stdout=log,
                    stderr=log,
                    pass_fds=[their_replies.fileno()],
                    start_new_session=True,  # Ctrl-C is for mlsctl alone.
                )
            try:
                yield _Process(handle, our_orders, our_replies)
            finally:
                handle.kill()  # It holds nothing that is not saved or given up.
                handle.wait()

    def _failure(self, process: _Process) -> MlsctlError:
        with suppress(subprocess.TimeoutExpired):
            process.handle.wait(_SECONDS_TO_END)
        output = self._log.read_bytes()[self._log_start :].decode(errors="replace")
        complaints = _COMPLAINT.findall(output)
        if not complaints:
            cause = f"fairseq ended unexpectedly, with status {process.handle.returncode}."
            return MlsctlError(cause, f"The same command continues. Its log is {self._log}")
        complaint = complaints[-1].strip().rstrip(".")
        remedies = [text for sign, text in _REMEDIES.items() if re.search(sign, complaint)]
        if complaint.startswith(("ModuleNotFoundError", "ImportError")):
            remedies.append(environment.repair())
        return MlsctlError(
            f"fairseq failed: {complaint}.", " ".join([*remedies, f"Its log is {self._log}"])
        )


@contextmanager
def running_fairseq(job: Job) -> Iterator[Session]:
    """Its processes end with the block, and by themselves if mlsctl is killed."""
    with temporary_folder(job.folder) as scratch, ExitStack() as stack:
        yield Session(job, scratch, stack)


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb", buffering=0)
