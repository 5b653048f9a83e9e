"""The native engine: the arithmetic of an update in plain PyTorch, on one device or several.

Nothing in an update reads a value from the device, so on a GPU the next batch is being made and its
kernels queued while this one runs.
"""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, distributed, nn

from mlsctl.data.dictionary import EOS
from mlsctl.data.indexed import IndexedFile, Integers
from mlsctl.errors import MlsctlError, StoppedError
from mlsctl.files import temporary_folder
from mlsctl.models.attention import kernels_for_changing_shapes
from mlsctl.models.base import TranslationModel
from mlsctl.models.devices import parallel_map, repeatable_kernels, set_threads
from mlsctl.models.dropout import seeded_dropout
from mlsctl.models.packing import NO_SENTENCE, Packed
from mlsctl.models.weights import assign_weights, build_model
from mlsctl.processes import stop_requests
from mlsctl.smoothing import Loss, smoothed_loss
from mlsctl.training.batching import BatchedSplit, Indices, MicroBatch, piece_cost, shard, split
from mlsctl.training.distributed import LostProcessError, ProcessGroup, torchrun_world_size
from mlsctl.training.job import Job
from mlsctl.training.optim import Optimizer
from mlsctl.training.priors import smoothing_prior
from mlsctl.training.trainer import Totals, Trainer

log = logging.getLogger(__name__)


_SECONDS_FOR_FOLLOWERS_TO_END = 10


@dataclass(frozen=True)
class Batch:
    source: Packed
    previous: Packed
    """The end mark, then the target less its last token."""
    target: Tensor  # (tokens,)


def collate(corpus: BatchedSplit, piece: MicroBatch, device: torch.device) -> Batch:
    pairs = np.concatenate(piece)
    rows, places = _assign_rows(corpus, piece)
    source = _lay_out(corpus.source, pairs, rows, places)
    target, positions, *grid = _lay_out(corpus.target, pairs, rows, places)
    previous = np.where(positions == 0, EOS, np.roll(target, 1))
    tensors = _on_device([*source, previous, positions, *grid, target], device)
    return Batch(Packed(*tensors[:4]), Packed(*tensors[4:8]), tensors[8])


def _assign_rows(corpus: BatchedSplit, piece: MicroBatch) -> tuple[Integers, Integers]:
    """Each pair's row and its place in it. Short pairs share the rows that long ones have alone."""
    sides = corpus.source, corpus.target
    longest = np.array([[side.lengths[pairs].max() for side in sides] for pairs in piece])
    per_row = (longest.max(0) // longest).min(1)
    places = np.concatenate(
        [np.arange(len(pairs)) % count for pairs, count in zip(piece, per_row, strict=True)]
    )
    return np.cumsum(places == 0) - 1, places


def _lay_out(file: IndexedFile, pairs: Indices, rows: Integers, places: Integers) -> list[Integers]:
    """The fields of a `Packed`."""
    lengths = file.lengths[pairs].astype(np.int64)
    starts = np.cumsum(lengths) - lengths
    columns = starts - starts[places == 0][rows]
    pair = np.repeat(np.arange(len(pairs)), lengths)  # Of each token.
    positions = np.arange(len(pair)) - starts[pair]
    sentences = np.full((rows[-1] + 1, (columns + lengths).max()), NO_SENTENCE)
    slots = (rows * sentences.shape[1] + columns)[pair] + positions
    sentences.put(slots, places[pair])
    return [file.tokens[file.starts[pairs][pair] + positions], positions, slots, sentences]


def _on_device(arrays: list[Integers], device: torch.device) -> list[Tensor]:
    """One copy, which a GPU makes without the host waiting for it."""
    joined = torch.from_numpy(np.concatenate(arrays, axis=None, dtype=np.int64))
    if device.type == "cuda":
        joined = joined.pin_memory()
    joined = joined.to(device, non_blocking=device.type == "cuda")
    parts = joined.split([array.size for array in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]


class Criterion(nn.Module):
    """A model and its loss."""

    def __init__(self, model: TranslationModel, prior: Tensor, alpha: float, bf16: bool) -> None:
        super().__init__()
        self.model, self.prior, self.alpha, self.bf16 = model, prior, alpha, bf16

    def forward(self, batch: Batch) -> Loss:
        with torch.autocast(batch.target.device.type, torch.bfloat16, enabled=self.bf16):
            hidden = self.model.hidden_states(batch.source, batch.previous)
            weight, bias = self.model.output_layer()
            return smoothed_loss(hidden, weight, batch.target, self.prior, self.alpha, bias=bias)


class NativeEngine:
    def __init__(self, job: Job, team: ProcessGroup) -> None:
        settings = job.settings
        self._seed, self._team, self._device = settings.seed, team, team.device
        self.micro_batch_tokens = job.runtime.micro_batch_tokens
        torch.manual_seed(settings.seed)
        self.model = build_model(settings, *job.dataset.dictionaries(settings.vocab))
        self.model.to(self._device)
        self.optimizer = Optimizer(self.model.parameters(), settings)
        prior = smoothing_prior(job.dataset, settings).float().to(self._device)
        bf16 = job.runtime.precision == "bf16"
        self._objective = Criterion(self.model, prior, settings.alpha, bf16)
        # A CPU is as busy with one batch as with many, and fewer tokens stay in its cache.
        self._merges_freely = self._device.type == "cuda"
        # Two halves of a batch, each with half of the threads, keep more of a CPU busy.
        self._lanes = 2 if self._device.type == "cpu" and torch.get_num_threads() % 2 == 0 else 1
        self._update_tokens = settings.batch_tokens * settings.accumulate

    def update(self, corpus: BatchedSplit, batches: Sequence[Indices], updates_done: int) -> Totals:
        """One step on the mean loss a token. If the gradient is not finite, nor is the loss."""
        if not self.model.training:
            self.model.train()
        tokens = corpus.count_tokens(*batches)
        backward = partial(self._gradients, update=updates_done, tokens=tokens)
        loss, nll = self._team.sum(self._within_memory(backward, corpus, batches))
        self._team.sum_gradients(self.optimizer.parameters)
        norm = self.optimizer.gradient_norm()
        self.optimizer.step(updates_done, norm)
        return Totals(loss + 0 * norm, nll, tokens)

    @torch.no_grad()
    def measure(self, corpus: BatchedSplit) -> Totals:
        """The loss on a whole split, without dropout."""
        self.model.eval()
        loss, nll = self._team.sum(self._within_memory(self._losses, corpus, corpus.batches))
        return Totals(loss, nll, corpus.tokens)

    def optimizer_tensors(self) -> dict[str, Tensor]:
        return self.optimizer.tensors()

    def restore(
        self, weights: Mapping[str, Tensor], optimizer: Mapping[str, Tensor], updates_done: int
    ) -> None:
        assign_weights(self.model, weights)
        self.optimizer.restore(optimizer)

    def _within_memory(
        self,
        compute: Callable[[BatchedSplit, dict[int, MicroBatch]], Tensor],
        corpus: BatchedSplit,
        batches: Sequence[Indices],
    ) -> Tensor:
        """Compute on this process's share, again in smaller pieces if any runs out of memory."""
        while True:
            shares, sums = self._shares(corpus, batches), None
            try:
                with kernels_for_changing_shapes():
                    sums = compute(corpus, shares[self._team.rank])
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
            if not self._team.any(sums is None) and sums is not None:
                return sums
            self._use_smaller_pieces(corpus, [each for share in shares for each in share.values()])

    def _losses(self, corpus: BatchedSplit, pieces: dict[int, MicroBatch]) -> Tensor:
        """The smoothed and plain losses, summed."""
        sums = torch.zeros(2, device=self._device)
        for piece in pieces.values():
            sums += torch.stack(self._objective(collate(corpus, piece, self._device)))
        return sums

    def _gradients(
        self, corpus: BatchedSplit, pieces: dict[int, MicroBatch], update: int, tokens: int
    ) -> Tensor:
        """As `_losses`, and leaves these pieces' part of the update's gradients in the model."""
        self.optimizer.zero_grad()
        sums = torch.zeros(2, device=self._device)
        for index, piece in pieces.items():
            parts = list(enumerate(split(piece, self._lanes)))
            compute = partial(self._differentiate, corpus, tokens, [self._seed, update, index])
            with parallel_map(compute, parts, self._device) as results:
                finished = list(results)
            for losses, gradients in finished:
                sums += losses
                self.optimizer.add_gradients(gradients)
        return sums

    def _differentiate(
        self, corpus: BatchedSplit, tokens: int, place: list[int], part: tuple[int, MicroBatch]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Dropout's seed comes from the part's place in the run, so no random state is saved."""
        lane, piece = part
        seed = int(np.random.SeedSequence(place).generate_state(lane + 1)[lane])
        with seeded_dropout(seed, self._device):
            loss = self._objective(collate(corpus, piece, self._device))
        gradients = torch.autograd.grad(loss.smoothed / tokens, self.optimizer.parameters)
        return torch.stack(loss).detach(), gradients

    def _shares(
        self, corpus: BatchedSplit, batches: Sequence[Indices]
    ) -> list[dict[int, MicroBatch]]:
        merged = self.micro_batch_tokens or self._update_tokens * self._merges_freely
        merged *= self.model.shares_rows
        return shard(corpus, batches, self._team.size, self.micro_batch_tokens, merged)

    def _use_smaller_pieces(self, corpus: BatchedSplit, pieces: Sequence[MicroBatch]) -> None:
        divisible = (piece for piece in pieces if sum(map(len, piece)) > 1)
        half = max((piece_cost(corpus, piece) for piece in divisible), default=0) // 2
        if not half:
            raise MlsctlError("Out of memory on a single sentence pair.", "Use a smaller --preset.")
        self.micro_batch_tokens = half
        log.warning("Out of memory: computing the same updates in pieces of %d tokens.", half)


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an error type for it."""
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))


def train(job: Job) -> None:
    if job.runtime.devices == 1:
        _work(job, ProcessGroup(torch.device(job.runtime.device)))
    elif torchrun_world_size():
        with _joined(job, "env://", int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])) as team:
            _work(job, team)
    else:
        with _followers(job) as address, _joined(job, address, rank=0, local_rank=0) as team:
            _work(job, team)


def _work(job: Job, team: ProcessGroup) -> None:
    set_threads(job.runtime.threads)
    with stop_requests() as stop, repeatable_kernels(job.runtime.deterministic):
        Trainer(job, NativeEngine(job, team), team, stop).run()


@contextmanager
def _joined(job: Job, address: str, rank: int, local_rank: int) -> Iterator[ProcessGroup]:
    device = torch.device(job.runtime.device)
    if device.type == "cuda":
        device = torch.device("cuda", (device.index or 0) + local_rank)
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, address, world_size=job.runtime.devices, rank=rank)
    try:
        team = ProcessGroup(device, rank, job.runtime.devices)
        team.sum(torch.zeros(1, device=device))  # NCCL takes its memory now, while there is some.
        yield team
    finally:
        distributed.destroy_process_group()


@contextmanager
def _followers(job: Job) -> Iterator[str]:
    """Start the other processes, and yield the address where all of them meet."""
    context = multiprocessing.get_context("spawn")
    with temporary_folder(job.folder) as folder:
        address = (folder / "meeting").as_uri()
        followers = [
            context.Process(target=_follow, args=(job, address, rank), daemon=True)
            for rank in range(1, job.runtime.devices)
        ]
        for follower in followers:
            follower.start()
        try:
            yield address
        except RuntimeError as error:
            if all(_outlives(follower, seconds=1) for follower in followers):
                raise
            raise LostProcessError from error
        finally:
            for follower in followers:
                if _outlives(follower, _SECONDS_FOR_FOLLOWERS_TO_END):
                    follower.kill()


def _outlives(process: multiprocessing.process.BaseProcess, seconds: float) -> bool:
    process.join(seconds)
    return process.is_alive()


def _follow(job: Job, address: str, rank: int) -> None:
    threading.Thread(target=_end_with_leader, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable(logging.WARNING)  # The leader says the same.
    try:
        with (
            suppress(StoppedError, LostProcessError),
            _joined(job, address, rank, local_rank=rank) as team,
        ):
            _work(job, team)
    except MlsctlError as error:
        logging.getLogger(__name__).error("Process %d: %s", rank, error)


def _end_with_leader() -> None:
    if leader := multiprocessing.parent_process():
        leader.join()
        os._exit(1)
