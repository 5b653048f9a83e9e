"""A pool of worker processes, each of which trains one run after another."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import IO, cast

from mlsctl.engines.signals import STOP_SIGNALS, stop_requests
from mlsctl.errors import MlsctlError, StoppedError
from mlsctl.runs.plan import Plan
from mlsctl.studies.events import Advanced, Ended, Event
from mlsctl.studies.local.machine import Machine, share_machine
from mlsctl.studies.tracker import Tracker

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_CHECKS = 0.2

_Inbox = SimpleQueue[tuple["_Worker", Event | None]]


@dataclass(frozen=True)
class LocalExecutor:
    jobs: int | None = None
    """Runs at a time. By default one for each GPU, or for each core that memory allows."""

    def check(self, devices: Collection[str]) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise MlsctlError(f"'jobs' cannot be {self.jobs}.", "Give 1 or more.")
        if devices:
            Machine.here(set(devices))

    def execute(self, plans: Sequence[Plan], reused: Sequence[Plan], tracker: Tracker) -> None:
        if not plans:
            return
        # Reused runs count too, or a study's threads, and so its weights, would change on resuming.
        sharing = share_machine([*plans, *reused], self.jobs)
        slots = sharing.environments()[: len(plans)]
        log.info("Running %d at a time, %s.", len(slots), sharing.description)
        with stop_requests() as stop:
            pool = _Pool(plans, tracker, stop)
            try:
                for environment in slots:
                    pool.add_worker(environment)
                while pool.is_busy:
                    pool.attend()
            finally:
                pool.close()
        if stop.is_set():
            raise StoppedError("Stopped, with every run saved.", "The same command continues.")


class _Worker:
    """This end of a worker process. Its events go to `inbox`, and None when it has ended."""

    def __init__(self, environment: Mapping[str, str], inbox: _Inbox) -> None:
        self.environment = environment
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mlsctl.studies.local.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment},
        )
        self._orders = cast(IO[bytes], self.process.stdin)
        threading.Thread(target=self._listen, args=(inbox,), daemon=True).start()

    def give(self, plan: Plan) -> None:
        with suppress(BrokenPipeError):  # Its death is on the way to the inbox.
            pickle.dump(pickle.dumps(plan), self._orders)
            self._orders.flush()

    def close(self) -> int:
        self.process.kill()
        with suppress(BrokenPipeError):
            self._orders.close()
        return self.process.wait()

    def _listen(self, inbox: _Inbox) -> None:
        events = cast(IO[bytes], self.process.stdout)
        with events, suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put((self, pickle.load(events)))
        inbox.put((self, None))


class _Pool:
    def __init__(self, plans: Sequence[Plan], tracker: Tracker, stop: threading.Event) -> None:
        self._waiting, self._tracker, self._stop = deque(plans), tracker, stop
        self._busy: dict[_Worker, Plan] = {}
        self._inbox: _Inbox = SimpleQueue()
        self._is_stopping = False

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    def add_worker(self, environment: Mapping[str, str]) -> None:
        if self._waiting:
            self._give_next(_Worker(environment, self._inbox))

    def attend(self) -> None:
        """Deal with the next event, if one comes soon."""
        try:
            worker, event = self._inbox.get(timeout=_SECONDS_BETWEEN_CHECKS)
        except Empty:
            return
        finally:  # After the wait, since a signal to the whole group may be what ended a worker.
            self._heed_stop()
        if plan := self._busy.get(worker):
            event = event or self._death(plan, worker.close())
            self._tracker.hear(plan.run.name, event)
            if isinstance(event, Ended):
                self._move_on(worker, event)

    def close(self) -> None:
        for worker in self._busy:
            worker.close()

    def _heed_stop(self) -> None:
        if self._stop.is_set() and not self._is_stopping:
            self._is_stopping = True
            self._waiting.clear()
            log.info("Saving the runs. Ctrl-C again stops at once.")
            for worker in self._busy:
                worker.process.terminate()

    def _give_next(self, worker: _Worker) -> None:
        plan = self._busy[worker] = self._waiting.popleft()
        worker.give(plan)
        self._tracker.hear(plan.run.name, Advanced("Starting", None, ""))

    def _move_on(self, worker: _Worker, ending: Ended) -> None:
        if ending.status == "finished" and self._waiting:
            self._give_next(worker)
            return
        # A failure may have left the process, or its GPU, in any state.
        del self._busy[worker]
        worker.close()
        self.add_worker(worker.environment)

    def _death(self, plan: Plan, code: int) -> Ended:
        if self._is_stopping and -code in STOP_SIGNALS:  # It had yet to begin.
            return Ended("interrupted")
        how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
        error = f"Its process ended {how}. If memory ran out, lower --jobs."
        with suppress(MlsctlError, OSError), plan.run.held():
            if plan.run.exists and plan.run.outcome.status == "running":
                plan.run.update_outcome(status="failed", error=error)
        return Ended("failed", error)
