"""The native engine: the arithmetic of an update in plain PyTorch, on one device or several.

Nothing in an update reads a value from the device, so on a GPU the next batch is being made and its
kernels queued while this one runs.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import SupportsFloat

import numpy as np
import torch
from torch import Tensor

from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import EOS
from mlsctl.data.indexed import IndexedFile, Integers
from mlsctl.errors import MlsctlError
from mlsctl.models.attention import kernels_for_changing_shapes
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
from mlsctl.training.batching import (
    BatchedSplit,
    Indices,
    MicroBatch,
    Shard,
    load_split,
    micro_batch_cost,
    shard,
    split,
)
from mlsctl.training.distributed import ProcessGroup, launch
from mlsctl.training.losses import Backward, Batch, Criterion, Logged, OwnLoss, seed_libraries
from mlsctl.training.optim import Optimizer
from mlsctl.training.priors import smoothing_prior
from mlsctl.training.settings import Configuration
from mlsctl.training.trainer import Totals, Trainer

log = logging.getLogger(__name__)

_PAIRS_TO_CHECK = 16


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


class NativeEngine:
    """One rank's model, criterion and optimiser."""

    def __init__(
        self,
        config: Configuration,
        dataset: Dataset,
        group: ProcessGroup,
        prior: Tensor | None = None,
    ) -> None:
        """`prior` is needed if it is a user's own."""
        settings = config.settings
        self._seed, self._group, self._device = settings.seed, group, group.device
        self.micro_batch_tokens = config.runtime.micro_batch_tokens
        torch.manual_seed(settings.seed)
        self.model = build_model(settings, *dataset.dictionaries(settings.vocab))
        self.model.to(self._device)
        self.optimizer = Optimizer(self.model.parameters(), settings)
        prior = (smoothing_prior(dataset, settings) if prior is None else prior).to(self._device)
        bf16 = config.runtime.precision == "bf16"
        self._criterion = Criterion(self.model, prior, settings.alpha, bf16)
        self._own_loss = None
        if settings.loss:
            seed_libraries(settings.seed)  # Its file may draw numbers as it is imported.
            self._own_loss = OwnLoss(config.code["loss"], self._criterion)
        self._logged: Logged = []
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
        logged: Sequence[tuple[str, SupportsFloat, int]] = self._logged
        if self._own_loss and self._group.world_size > 1:  # Ranks may log different names.
            logged = self._group.concatenate([(name, float(x), n) for name, x, n in logged])
        return Totals(loss + 0 * norm, nll, tokens, logged)

    def check_own_loss(self, corpus: BatchedSplit) -> None:
        """Try it on a few pairs. Too little memory is for training to deal with."""
        if self._own_loss:
            indices = corpus.batches[len(corpus.batches) // 2][:_PAIRS_TO_CHECK]
            with suppress_out_of_memory(), seeded_dropout(self._seed, self._device):
                self._own_loss.check(collate(corpus, [indices], self._device))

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
        self._logged = []
        sums = torch.zeros(2, device=self._device)
        for index, micro_batch in micro_batches.items():
            parts = list(enumerate(split(micro_batch, self._workers)))
            compute = partial(self._backward, corpus, tokens, update, index)
            if self._own_loss:  # Threads would race for its state and the global generators.
                finished = list(map(compute, parts))
            else:
                with parallel_map(compute, parts, self._device) as results:
                    finished = list(results)
            for losses, gradients, logged in finished:
                sums += losses
                self._logged += logged
                self.optimizer.add_gradients(gradients)
        return sums

    def _backward(
        self,
        corpus: BatchedSplit,
        tokens: int,
        update: int,
        index: int,
        part: tuple[int, MicroBatch],
    ) -> Backward:
        """Dropout's seed comes from the part's place in the run, so no random state is saved."""
        worker, micro_batch = part
        key = np.random.SeedSequence([self._seed, update, index])
        seed = int(key.generate_state(worker + 1)[worker])
        batch = collate(corpus, micro_batch, self._device)
        if self._own_loss:
            seed_libraries(seed + 1)
        with seeded_dropout(seed, self._device):
            if self._own_loss:
                return self._own_loss.backward(batch, update, tokens)
            loss = self._criterion(batch)
        gradients = torch.autograd.grad(loss.smoothed / tokens, self.optimizer.parameters)
        return Backward(torch.stack(loss).detach(), gradients, [])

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


def check(config: Configuration, dataset: Dataset, prior: Tensor | None) -> None:
    """Refuse, before anything is written, a user's loss that cannot train."""
    if config.settings.loss:
        group = ProcessGroup(torch.device(config.runtime.device))
        engine = NativeEngine(config, dataset, group, prior)
        engine.check_own_loss(load_split(dataset, "train", config.settings))


def train(config: Configuration, dataset: Dataset, folder: Path) -> None:
    """Train the run in `folder`. The runtime's device, threads and precision must be settled."""
    launch(partial(_train_rank, config, dataset, folder), config.runtime, folder)


def _train_rank(config: Configuration, dataset: Dataset, folder: Path, group: ProcessGroup) -> None:
    set_threads(config.runtime.threads)
    with stop_requests() as stop, repeatable_kernels(config.runtime.deterministic):
        prior = smoothing_prior(dataset, config.settings, folder)
        engine = NativeEngine(config, dataset, group, prior)
        Trainer(config, dataset, folder, engine, group, stop).run()
