"""Sharing this machine's cores, memory and GPUs among worker processes that train runs."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait

from mlsctl import progress
from mlsctl.errors import MlsctlError, StoppedError
from mlsctl.processes import (
    STOP_SIGNALS,
    available_cores,
    spawn,
    stop_requests,
    total_memory,
    tune_allocator,
)
from mlsctl.studies.monitor import Advanced, Ended, Event, Monitor, Relay, Warned
from mlsctl.studies.trials import TrialPlan, run_trial
from mlsctl.training.settings import Runtime

log = logging.getLogger(__name__)

_USABLE_MEMORY = 0.8
_BYTES_OF_A_PROCESS = 600_000_000
# Weights, gradients, two moments, and the copies made to save and to average them.
_BYTES_PER_PARAMETER = 4 * 7
# Numbers that the backward pass keeps for one token in one layer, in units of the width.
_ACTIVATIONS = 32

_SECONDS_BETWEEN_CHECKS = 0.2
_SECONDS_BETWEEN_EVENTS = 0.5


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
            return cls(available_cores(), total_memory())
        import torch

        from mlsctl.models.devices import choose_device

        devices = {choose_device(name) for name in device_names}
        kind = max((device.type for device in devices), key=lambda kind: kind != "cpu")
        gpus: list[str] = []
        if kind == "cuda" and all(device.index is None for device in devices):
            count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
            gpus = visible.split(",")[:count] if visible else [str(n) for n in range(count)]
        return cls(available_cores(), total_memory(), kind, tuple(gpus))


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


def share_machine(plans: Sequence[TrialPlan], jobs: int | None) -> Sharing:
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


def _memory_needed(plan: TrialPlan) -> int:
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


@dataclass(frozen=True)
class LocalExecutor:
    jobs: int | None = None
    """Runs at a time. By default one for each GPU, or for each core that memory allows."""

    def check(self, devices: Collection[str]) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise MlsctlError(f"'jobs' cannot be {self.jobs}.", "Give 1 or more.")
        if devices:
            Machine.here(set(devices))

    def execute(
        self, plans: Sequence[TrialPlan], reused: Sequence[TrialPlan], monitor: Monitor
    ) -> None:
        if not plans:
            return
        # Reused runs count too, or a study's threads, and so its weights, would change on resuming.
        sharing = share_machine([*plans, *reused], self.jobs)
        slots = sharing.environments()[: len(plans)]
        log.info("Running %d at a time, %s.", len(slots), sharing.description)
        with stop_requests() as stop:
            pool = _Pool(plans, monitor, stop)
            try:
                for environment in slots:
                    pool.add_worker(environment)
                while pool.is_busy:
                    pool.poll()
            finally:
                pool.close()
        if stop.is_set():
            raise StoppedError("Stopped, with every run saved.", "The same command continues.")


class _Worker:
    """A process that is sent plans, one at a time, and sends back their events."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.connection, theirs = Pipe()
        with theirs:
            self.process = spawn(_serve, theirs, environment=environment)

    def send(self, plan: TrialPlan) -> None:
        with suppress(ConnectionError):  # `receive` will tell that it died.
            self.connection.send(plan)

    def receive(self) -> Event | None:
        """None if the process has ended."""
        with suppress(EOFError, OSError):
            return self.connection.recv()
        return None

    def close(self) -> int:
        self.process.kill()
        self.process.join()
        self.connection.close()
        return self.process.exitcode or 0


class _Pool:
    """Unlike a `ProcessPoolExecutor`'s, each worker has its own GPU and fails only its own run."""

    def __init__(self, plans: Sequence[TrialPlan], monitor: Monitor, stop: threading.Event) -> None:
        self._waiting, self._monitor, self._stop = deque(plans), monitor, stop
        self._busy: dict[_Worker, TrialPlan] = {}
        self._is_stopping = False

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    def add_worker(self, environment: Mapping[str, str]) -> None:
        if self._waiting:
            self._start_next(_Worker(environment))

    def poll(self) -> None:
        """Pass on the next event of each worker that sends one soon."""
        ready = wait([worker.connection for worker in self._busy], _SECONDS_BETWEEN_CHECKS)
        # After the wait, since a signal to the whole group may be what ended a worker.
        self._stop_if_asked()
        for worker, plan in list(self._busy.items()):
            if worker.connection in ready:
                event = worker.receive() or self._death(plan, worker.close())
                self._monitor.on_event(plan.run.name, event)
                if isinstance(event, Ended):
                    self._move_on(worker, event)

    def close(self) -> None:
        for worker in self._busy:
            worker.close()

    def _stop_if_asked(self) -> None:
        if self._stop.is_set() and not self._is_stopping:
            self._is_stopping = True
            self._waiting.clear()
            log.info("Saving the runs. Ctrl-C again stops at once.")
            for worker in self._busy:
                worker.process.terminate()

    def _start_next(self, worker: _Worker) -> None:
        plan = self._busy[worker] = self._waiting.popleft()
        worker.send(plan)
        self._monitor.on_event(plan.run.name, Advanced("Starting", None, ""))

    def _move_on(self, worker: _Worker, ending: Ended) -> None:
        if ending.status == "finished" and self._waiting:
            self._start_next(worker)
            return
        # A failure may have left the process, or its GPU, in any state.
        del self._busy[worker]
        worker.close()
        self.add_worker(worker.environment)

    def _death(self, plan: TrialPlan, code: int) -> Ended:
        if self._is_stopping and -code in STOP_SIGNALS:  # It had yet to begin.
            return Ended("interrupted")
        how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
        error = f"Its process ended {how}. If memory ran out, lower --jobs."
        with suppress(MlsctlError, OSError), plan.run.lock():
            if plan.run.exists and plan.run.outcome.status == "running":
                plan.run.update_outcome(status="failed", error=error)
        return Ended("failed", error)


def _serve(connection: Connection) -> None:
    """A worker's life. It ignores Ctrl-C, which the parent passes on as SIGTERM."""
    os.dup2(2, 1)  # Standard output is for the parent's results.
    tune_allocator()

    def send(event: Event) -> None:
        with suppress(ConnectionError):
            connection.send(event)

    logger = logging.getLogger("mlsctl")
    logger.addHandler(_Warnings(send))
    logger.propagate = False
    relay = Relay(send, _SECONDS_BETWEEN_EVENTS)
    with progress.shown_on(relay), suppress(EOFError, ConnectionError):
        while True:
            send(run_trial(connection.recv()))


class _Warnings(logging.Handler):
    def __init__(self, send: Callable[[Event], None]) -> None:
        super().__init__(logging.WARNING)
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(Warned(record.getMessage()))
