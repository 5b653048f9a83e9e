"""The fairseq engine: fairseq-train makes each update, and our loop decides what follows it."""

import json
import logging
import os
import re
import selectors
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

from mlsctl.data.dataset import Dataset
from mlsctl.errors import MlsctlError
from mlsctl.files import temporary_folder
from mlsctl.models.base import TranslationModel
from mlsctl.models.devices import OUT_OF_MEMORY, set_threads
from mlsctl.models.weights import Weights, assign_weights, build_model, weights_of
from mlsctl.processes import stop_requests
from mlsctl.training.batching import BatchedSplit, Indices
from mlsctl.training.distributed import ProcessGroup, torchrun_world_size
from mlsctl.training.fairseq import install
from mlsctl.training.fairseq.to_fairseq import (
    PRIOR_FILE,
    as_arguments,
    check_runtime,
    needs_prior_file,
    process_arguments,
    train_arguments,
    write_prior,
)
from mlsctl.training.priors import smoothing_prior
from mlsctl.training.settings import Configuration, format_betas
from mlsctl.training.trainer import Totals, Trainer

log = logging.getLogger(__name__)

LOG_FILE = "fairseq.log"

_SCRIPT = install.PLUGIN / "lockstep.py"
_SECONDS_TO_END = 5
_COMPLAINT = re.compile(r"^(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception|: error):.*)", re.MULTILINE)
_REMEDIES = {
    OUT_OF_MEMORY.pattern: "Halve 'batch_tokens' and double 'accumulate'.",
    "FloatingPointError": "The last good state is kept. A lower `lr`, a longer `warmup` or a "
    "`clip_norm` usually helps.",
}


@dataclass(frozen=True)
class _Process:
    handle: subprocess.Popen[bytes]
    orders: IO[bytes]
    replies: IO[bytes]


class Session:
    """fairseq's processes, one for each device. They end when `stack` does."""

    def __init__(
        self, config: Configuration, dataset: Dataset, folder: Path, scratch: Path, stack: ExitStack
    ) -> None:
        self.scratch = scratch
        """A private folder for tensors on their way to or from fairseq."""
        self._config, self._dataset, self._folder = config, dataset, folder
        self._log = folder / LOG_FILE
        self._log_start = self._log.stat().st_size if self._log.exists() else 0
        self._processes = [
            stack.enter_context(self._started(rank)) for rank in range(config.runtime.devices)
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
        config, folder = self._config, self._folder
        command = [str(install.find_python()), str(_SCRIPT)]
        arguments = process_arguments(config, self._dataset, folder, rank, self.scratch)
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(config.runtime.threads))
        our_replies, their_replies = _pipe()
        their_orders, our_orders = _pipe()
        with our_replies, our_orders:
            with their_replies, their_orders, self._log.open("ab") as output:
                handle = subprocess.Popen(
                    [*command, str(their_replies.fileno()), *arguments],
                    cwd=folder,
                    env=install.child_variables() | threads,
                    stdin=their_orders,
                    stdout=output,
                    stderr=output,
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
            remedies.append(install.repair())
        return MlsctlError(
            f"fairseq failed: {complaint}.", " ".join([*remedies, f"Its log is {self._log}"])
        )


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb", buffering=0)


class FairseqEngine:
    micro_batch_tokens: int | None = None

    def __init__(self, config: Configuration, dataset: Dataset, session: Session) -> None:
        self._session = session
        self._model = build_model(config.settings, *dataset.dictionaries(config.settings.vocab))
        self._model.eval()
        self._is_model_stale = True
        device = torch.device(config.runtime.device)
        if session.reply()["device"] != device.type:
            raise MlsctlError(
                "The torch in fairseq's environment cannot use this GPU.",
                f"Add --device cpu, or give it a CUDA build. {install.repair()}",
            )
        if config.settings.valid_metric == "bleu":  # Otherwise our copy never computes.
            self._model.to(device)

    @property
    def model(self) -> TranslationModel:
        """Our copy of fairseq's model, brought up to date."""
        if self._is_model_stale:
            assign_weights(self._model, self._fetch("give_weights"))
            self._is_model_stale = False
        return self._model

    def update(self, corpus: BatchedSplit, batches: Sequence[Indices], updates_done: int) -> Totals:
        """fairseq makes its own batches. Ours say where epochs end, so the two must agree."""
        self._is_model_stale = True
        totals = _totals(self._session.order("update"))
        if totals.tokens != (expected := corpus.count_tokens(*batches)):
            raise MlsctlError(
                f"This fairseq makes other batches than 0.12 does: update {updates_done + 1} had "
                f"{totals.tokens} tokens, not {expected}.",
                install.repair(),
            )
        return totals

    def validate(self, corpus: BatchedSplit) -> Totals:
        return _totals(self._session.order("validate"))

    def optimizer_tensors(self) -> Weights:
        return self._fetch("give_optimizer")

    def restore(
        self, weights: Mapping[str, Tensor], optimizer: Mapping[str, Tensor], updates_done: int
    ) -> None:
        assign_weights(self._model, weights)
        self._is_model_stale = False
        path = self._session.scratch / "state.pt"
        torch.save({"weights": weights_of(self._model), "optimizer": dict(optimizer)}, path)
        self._session.order("restore", path=str(path), updates=updates_done)
        path.unlink()

    def _fetch(self, order: str) -> Weights:
        path = self._session.scratch / "tensors.pt"
        self._session.order(order, path=str(path))
        tensors = torch.load(path, weights_only=True)
        path.unlink()
        return tensors


def _totals(sums: Mapping[str, Any]) -> Totals:
    return Totals(sums["loss"], sums["nll_loss"], round(sums["ntokens"]))


def command(config: Configuration, dataset: Dataset, name: str) -> list[str]:
    """The run `name` as a fairseq-train command to run by hand, after `preparation`."""
    folder, data_bin = _folder_for_hand_use(name), dataset.bin_folder(config.settings.vocab)
    return [
        *install.launcher(install.expected_python(), "train"),
        *train_arguments(config, dataset, data_bin, folder / PRIOR_FILE),
        *("--save-dir", str(folder)),
    ]


def preparation(config: Configuration, dataset: Dataset, name: str) -> list[str] | None:
    """The command that writes the prior's file, if the run's variant needs one."""
    settings = config.settings
    if not needs_prior_file(settings):
        return None
    betas = format_betas(settings.betas) if settings.betas else None
    options = {"data": dataset.ref, "smoothing": settings.smoothing, "betas": betas}
    sets = [] if settings.vocab == "shared" else ["--set", f"vocab={settings.vocab}"]
    if own := config.code.get("smoothing"):
        options["smoothing"] = f"{own.path}:{own.name}"
        sets += own.option_arguments
    return ["mlsctl", "plugin", str(_folder_for_hand_use(name)), *as_arguments(options), *sets]


def check(config: Configuration) -> None:
    """Refuse, before anything is written, a run that cannot start."""
    if torchrun_world_size():
        raise MlsctlError("The fairseq engine cannot run under torchrun.", "Use --devices.")
    check_runtime(config)
    install.fairseq_versions()


def train(config: Configuration, dataset: Dataset, folder: Path) -> None:
    check(config)
    set_threads(config.runtime.threads)
    log.info("Starting fairseq. Its log is %s", folder / LOG_FILE)
    with stop_requests() as stop, started(config, dataset, folder) as engine:
        group = ProcessGroup(torch.device(config.runtime.device))
        Trainer(config, dataset, folder, engine, group, stop).run()


@contextmanager
def started(config: Configuration, dataset: Dataset, folder: Path) -> Iterator[FairseqEngine]:
    """fairseq, with the run's data and a new model, waiting before its first update.

    Its processes end with the block, and by themselves if mlsctl is killed.
    """
    if needs_prior_file(config.settings):
        prior = smoothing_prior(dataset, config.settings, folder)
        write_prior(folder / PRIOR_FILE, dataset, config.settings, prior)
    with temporary_folder(folder) as scratch, ExitStack() as stack:
        yield FairseqEngine(config, dataset, Session(config, dataset, folder, scratch, stack))


def _folder_for_hand_use(name: str) -> Path:
    """Outside the workspace, whose runs only mlsctl writes."""
    return Path(f"fairseq-{name}")
