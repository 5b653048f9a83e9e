"""A model with its loss and optimiser: the arithmetic of one update."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from mlsctl.engines.batches import Batch, Corpus, Pairs
from mlsctl.engines.job import Job
from mlsctl.engines.learning import Totals
from mlsctl.engines.native.optimizer import Optimizer
from mlsctl.engines.prior import smoothing_prior
from mlsctl.engines.team import Team
from mlsctl.errors import MlsctlError
from mlsctl.models.base import TranslationModel
from mlsctl.models.build import build_model
from mlsctl.models.weights import assign_weights
from mlsctl.smoothing import Loss, smoothed_loss

log = logging.getLogger(__name__)


class Objective(nn.Module):
    """A model and its loss as one module, so that DDP sees the output layer being used."""

    def __init__(self, model: TranslationModel, prior: Tensor, alpha: float, bf16: bool) -> None:
        super().__init__()
        self.model, self.prior, self.alpha, self.bf16 = model, prior, alpha, bf16

    def forward(self, batch: Batch) -> Loss:
        with torch.autocast(batch.source.device.type, torch.bfloat16, enabled=self.bf16):
            hidden = self.model(batch.source, batch.previous).flatten(0, 1)
            weight, bias = self.model.output_layer()
            hidden = hidden.index_select(0, batch.positions)
            return smoothed_loss(hidden, weight, batch.target, self.prior, self.alpha, bias=bias)


class Learner:
    def __init__(self, job: Job, team: Team) -> None:
        settings = job.settings
        self._seed, self._team, self._device = settings.seed, team, team.device
        self.micro_batch_tokens = job.runtime.micro_batch_tokens
        torch.manual_seed(settings.seed)
        self.model = build_model(settings, *job.dataset.dictionaries(settings.vocab))
        self.model.to(self._device)
        self.optimizer = Optimizer(self.model.parameters(), settings)
        prior = smoothing_prior(job.dataset, settings).to(self._device)
        bf16 = job.runtime.precision == "bf16"
        self._objective = Objective(self.model, prior, settings.alpha, bf16)
        self._ddp = DistributedDataParallel(self._objective) if team.size > 1 else None

    def update(self, corpus: Corpus, batches: Sequence[Pairs], updates_done: int) -> Totals:
        """One step on the mean loss a token. A loss that is not finite leaves the weights alone."""
        self.model.train()
        sums = self._within_memory(partial(self._gradients, update=updates_done), corpus, batches)
        norm = self.optimizer.gradient_norm()
        loss, nll, size = torch.cat([self._team.sum(sums), norm[None]]).tolist()
        if not math.isfinite(loss + size):
            raise MlsctlError(
                f"The loss or its gradient stopped being a number at update {updates_done + 1}.",
                "The last good state is kept. A lower `lr`, a longer `warmup` or a `clip_norm` "
                "usually helps.",
            )
        self.optimizer.step(updates_done, norm)
        return Totals(loss, nll, corpus.count_tokens(*batches))

    @torch.no_grad()
    def measure(self, corpus: Corpus) -> Totals:
        """The loss on a whole split, without dropout."""
        self.model.eval()
        sums = self._within_memory(self._losses, corpus, corpus.batches)
        loss, nll = self._team.sum(sums).tolist()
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
        compute: Callable[[Corpus, list[Pairs]], Tensor],
        corpus: Corpus,
        batches: Sequence[Pairs],
    ) -> Tensor:
        """Compute on the batches, again in smaller pieces each time that memory runs out."""
        while True:
            try:
                return compute(corpus, self._pieces(corpus, batches))
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
            self._use_smaller_pieces(corpus, batches)

    def _losses(self, corpus: Corpus, pieces: list[Pairs]) -> Tensor:
        """The smoothed and plain losses, summed over this process's pieces."""
        sums = torch.zeros(2, device=self._device)
        for pairs in pieces[self._team.rank :: self._team.size]:
            sums += torch.stack(self._objective(corpus.collate(pairs, self._device)))
        return sums

    def _gradients(self, corpus: Corpus, pieces: list[Pairs], update: int) -> Tensor:
        """As `_losses`, and leaves the whole update's gradients in the model."""
        self.model.zero_grad()
        sums = torch.zeros(2, device=self._device)
        # DDP takes the mean over processes, and the update needs the sum.
        scale = self._team.size / corpus.count_tokens(*pieces)
        mine = range(self._team.rank, len(pieces), self._team.size)
        for index in mine:
            self._seed_dropout(update, index)
            sums += self._backward(corpus, pieces[index], scale, is_last=index == mine[-1])
        if not mine:  # More processes than pairs: DDP still waits for this one's gradients.
            self._backward(corpus, pieces[0], scale=0, is_last=True)
        return sums

    def _backward(self, corpus: Corpus, pairs: Pairs, scale: float, *, is_last: bool) -> Tensor:
        exchange: AbstractContextManager[None] = (
            self._ddp.no_sync() if self._ddp and not is_last else nullcontext()
        )
        with exchange:
            loss = (self._ddp or self._objective)(corpus.collate(pairs, self._device))
            (loss.smoothed * scale).backward()
        return torch.stack(loss).detach()

    def _pieces(self, corpus: Corpus, batches: Sequence[Pairs]) -> list[Pairs]:
        """The batches, cut to fit in memory and to give every process the same amount of work."""
        pieces = [
            part for pairs in batches for part in corpus.split(pairs, self.micro_batch_tokens)
        ]
        whole = len(pieces) - len(pieces) % self._team.size
        shared = (np.array_split(pairs, self._team.size) for pairs in pieces[whole:])
        return pieces[:whole] + [part for parts in shared for part in parts if len(part)]

    def _seed_dropout(self, update: int, piece: int) -> None:
        """No random state needs saving, and runs with neighbouring seeds share no draws."""
        seed = int(np.random.SeedSequence([self._seed, update, piece]).generate_state(1)[0])
        if self._device.type == "cpu":
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)

    def _use_smaller_pieces(self, corpus: Corpus, batches: Sequence[Pairs]) -> None:
        pieces = self._pieces(corpus, batches)
        half = max((corpus.cost(pairs) for pairs in pieces if len(pairs) > 1), default=0) // 2
        if not half:
            raise MlsctlError("Out of memory on a single sentence pair.", "Use a smaller --preset.")
        if self._ddp:  # The others may already be exchanging this update's gradients.
            raise MlsctlError(
                "Out of memory.", f"Continue with --set micro_batch_tokens={half} added."
            )
        self.micro_batch_tokens = half
        log.warning("Out of memory: computing the same updates in pieces of %d tokens.", half)


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an error type for it."""
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))
