"""The native engine: the arithmetic of an update in plain PyTorch, on one device or several.

Nothing in an update reads a value from the device, so on a GPU the next batch is being made and its
kernels queued while this one runs.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import EOS
from mlsctl.data.indexed import IndexedFile, Integers
from mlsctl.errors import MlsctlError
from mlsctl.models.attention import kernels_for_changing_shapes
from mlsctl.models.base import TranslationModel
from mlsctl.models.devices import (
    parallel_map,
    repeatable_kernels,
    set_threads,
    suppress_out_of_memory,
)
from mlsctl.models.dropout import seeded_dropout
from mlsctl.models.packing import NO_SENTENCE, Packed
from mlsctl.models.weights import assign_weights, build_model
from mlsctl.processes import stop_requests
from mlsctl.smoothing import Loss, smoothed_loss
from mlsctl.training.batching import (
    BatchedSplit,
    Indices,
    MicroBatch,
    Shard,
    micro_batch_cost,
    shard,
    split,
)
from mlsctl.training.distributed import ProcessGroup, launch
from mlsctl.training.optim import Optimizer
from mlsctl.training.priors import smoothing_prior
from mlsctl.training.settings import Configuration
from mlsctl.training.trainer import Totals, Trainer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    source: Packed
    prev_output_tokens: Packed
    """EOS, then the target without its last token."""
    target: Tensor  # (tokens,)


def collate(corpus: BatchedSplit, micro_batch: MicroBatch, device: torch.device) -> Batch:
    indices = np.concatenate(micro_batch)
    rows, places = _assign_rows(corpus, micro_batch)
    source = _lay_out(corpus.source, indices, rows, places)
    target, positions, *grid = _lay_out(corpus.target, indices, rows, places)
    previous = np.where(positions == 0, EOS, np.roll(target, 1))
    tensors = _on_device([*source, previous, positions, *grid, target], device)
    return Batch(Packed(*tensors[:4]), Packed(*tensors[4:8]), tensors[8])


def _assign_rows(corpus: BatchedSplit, micro_batch: MicroBatch) -> tuple[Integers, Integers]:
    """Each pair's row and its place in it. Short pairs share the rows that long ones have alone."""
    sides = corpus.source, corpus.target
    longest = np.array([[side.lengths[indices].max() for side in sides] for indices in micro_batch])
    per_row = (longest.max(0) // longest).min(1)
    places = np.concatenate(
        [
            np.arange(len(indices)) % count
            for indices, count in zip(micro_batch, per_row, strict=True)
        ]
    )
    return np.cumsum(places == 0) - 1, places


def _lay_out(
    file: IndexedFile, indices: Indices, rows: Integers, places: Integers
) -> list[Integers]:
    """The fields of a `Packed`."""
    lengths = file.lengths[indices].astype(np.int64)
    starts = np.cumsum(lengths) - lengths
    columns = starts - starts[places == 0][rows]
    pair = np.repeat(np.arange(len(indices)), lengths)  # Of each token.
    positions = np.arange(len(pair)) - starts[pair]
    sentences = np.full((rows[-1] + 1, (columns + lengths).max()), NO_SENTENCE)
    slots = (rows * sentences.shape[1] + columns)[pair] + positions
    sentences.put(slots, places[pair])
    return [file.tokens[file.starts[indices][pair] + positions], positions, slots, sentences]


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
            hidden = self.model.hidden_states(batch.source, batch.prev_output_tokens)
            weight, bias = self.model.output_layer()
            return smoothed_loss(hidden, weight, batch.target, self.prior, self.alpha, bias=bias)


class NativeEngine:
    """One rank's model, criterion and optimiser."""

    def __init__(self, config: Configuration, dataset: Dataset, group: ProcessGroup) -> None:
        settings = config.settings
        self._seed, self._group, self._device = settings.seed, group, group.device
        self.micro_batch_tokens = config.runtime.micro_batch_tokens
        torch.manual_seed(settings.seed)
        self.model = build_model(settings, *dataset.dictionaries(settings.vocab))
        self.model.to(self._device)
        self.optimizer = Optimizer(self.model.parameters(), settings)
        prior = smoothing_prior(dataset, settings).float().to(self._device)
        bf16 = config.runtime.precision == "bf16"
        self._criterion = Criterion(self.model, prior, settings.alpha, bf16)
        # A CPU is as busy with one batch as with many, and fewer tokens stay in its cache.
        self._merges_freely = self._device.type == "cuda"
        # Two halves of a batch, each with half of the threads, keep more of a CPU busy.
        self._workers = 2 if self._device.type == "cpu" and torch.get_num_threads() % 2 == 0 else 1
        self._update_tokens = settings.batch_tokens * settings.accumulate

    def update(self, corpus: BatchedSplit, batches: Sequence[Indices], updates_done: int) -> Totals:
        """One step on the mean loss a token. If the gradient is not finite, nor is the loss."""
        if not self.model.training:
            self.model.train()
        tokens = corpus.count_tokens(*batches)
        backward = partial(self._gradients, update=updates_done, tokens=tokens)
        loss, nll = self._group.all_reduce(self._within_memory(backward, corpus, batches))
        self._group.all_reduce_gradients(self.optimizer.parameters)
        norm = self.optimizer.gradient_norm()
        self.optimizer.step(updates_done, norm)
        return Totals(loss + 0 * norm, nll, tokens)

    @torch.no_grad()
    def validate(self, corpus: BatchedSplit) -> Totals:
        """The loss on a whole split, without dropout."""
        self.model.eval()
        loss, nll = self._group.all_reduce(
            self._within_memory(self._losses, corpus, corpus.batches)
        )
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
        compute: Callable[[BatchedSplit, Shard], Tensor],
        corpus: BatchedSplit,
        batches: Sequence[Indices],
    ) -> Tensor:
        """Compute this rank's shard. If any rank runs out of memory, all retry in smaller parts."""
        while True:
            shards, sums = self._shards(corpus, batches), None
            with suppress_out_of_memory(), kernels_for_changing_shapes():
                sums = compute(corpus, shards[self._group.rank])
            if not self._group.any(sums is None) and sums is not None:
                return sums
            self._halve_micro_batches(corpus, [each for own in shards for each in own.values()])

    def _losses(self, corpus: BatchedSplit, micro_batches: Shard) -> Tensor:
        """The smoothed and plain losses, summed."""
        sums = torch.zeros(2, device=self._device)
        for micro_batch in micro_batches.values():
            sums += torch.stack(self._criterion(collate(corpus, micro_batch, self._device)))
        return sums

    def _gradients(
        self, corpus: BatchedSplit, micro_batches: Shard, update: int, tokens: int
    ) -> Tensor:
        """As `_losses`, and leaves this shard's part of the update's gradients in the model."""
        self.optimizer.zero_grad()
        sums = torch.zeros(2, device=self._device)
        for index, micro_batch in micro_batches.items():
            parts = list(enumerate(split(micro_batch, self._workers)))
            compute = partial(self._backward, corpus, tokens, [self._seed, update, index])
            with parallel_map(compute, parts, self._device) as results:
                finished = list(results)
            for losses, gradients in finished:
                sums += losses
                self.optimizer.add_gradients(gradients)
        return sums

    def _backward(
        self, corpus: BatchedSplit, tokens: int, key: list[int], part: tuple[int, MicroBatch]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Dropout's seed comes from the part's place in the run, so no random state is saved."""
        worker, micro_batch = part
        seed = int(np.random.SeedSequence(key).generate_state(worker + 1)[worker])
        with seeded_dropout(seed, self._device):
            loss = self._criterion(collate(corpus, micro_batch, self._device))
        gradients = torch.autograd.grad(loss.smoothed / tokens, self.optimizer.parameters)
        return torch.stack(loss).detach(), gradients

    def _shards(self, corpus: BatchedSplit, batches: Sequence[Indices]) -> list[Shard]:
        merged = self.micro_batch_tokens or self._update_tokens * self._merges_freely
        merged *= self.model.shares_rows
        return shard(corpus, batches, self._group.world_size, self.micro_batch_tokens, merged)

    def _halve_micro_batches(
        self, corpus: BatchedSplit, micro_batches: Sequence[MicroBatch]
    ) -> None:
        divisible = (each for each in micro_batches if sum(map(len, each)) > 1)
        half = max((micro_batch_cost(corpus, each) for each in divisible), default=0) // 2
        if not half:
            raise MlsctlError("Out of memory on a single sentence pair.", "Use a smaller --preset.")
        self.micro_batch_tokens = half
        log.warning(
            "Out of memory: computing the same updates in micro-batches of %d tokens.", half
        )


def train(config: Configuration, dataset: Dataset, folder: Path) -> None:
    """Train the run in `folder`. The runtime's device, threads and precision must be settled."""
    launch(partial(_train_rank, config, dataset, folder), config.runtime, folder)


def _train_rank(config: Configuration, dataset: Dataset, folder: Path, group: ProcessGroup) -> None:
    set_threads(config.runtime.threads)
    with stop_requests() as stop, repeatable_kernels(config.runtime.deterministic):
        Trainer(config, dataset, folder, NativeEngine(config, dataset, group), group, stop).run()
