"""A model with its loss and optimiser: the arithmetic of one update.

Nothing here reads a value from the device, so on a GPU the next batch is being made and its
kernels queued while this one runs.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from mlsctl.engines.batches import Corpus, Pairs
from mlsctl.engines.job import Job
from mlsctl.engines.learning import Totals
from mlsctl.engines.native.collation import Batch, collate
from mlsctl.engines.native.optimizer import Optimizer
from mlsctl.engines.native.pieces import Piece, deal, piece_cost, share_out
from mlsctl.engines.prior import smoothing_prior
from mlsctl.engines.team import Team
from mlsctl.errors import MlsctlError
from mlsctl.models.attention import kernels_for_changing_shapes
from mlsctl.models.base import TranslationModel
from mlsctl.models.build import build_model
from mlsctl.models.dropout import seeded_dropout
from mlsctl.models.lanes import side_by_side
from mlsctl.models.weights import assign_weights
from mlsctl.smoothing import Loss, smoothed_loss

log = logging.getLogger(__name__)


class Objective(nn.Module):
    """A model and its loss."""

    def __init__(self, model: TranslationModel, prior: Tensor, alpha: float, bf16: bool) -> None:
        super().__init__()
        self.model, self.prior, self.alpha, self.bf16 = model, prior, alpha, bf16

    def forward(self, batch: Batch) -> Loss:
        with torch.autocast(batch.target.device.type, torch.bfloat16, enabled=self.bf16):
            hidden = self.model.hidden_states(batch.source, batch.previous)
            weight, bias = self.model.output_layer()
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
        prior = smoothing_prior(job.dataset, settings).float().to(self._device)
        bf16 = job.runtime.precision == "bf16"
        self._objective = Objective(self.model, prior, settings.alpha, bf16)
        # A CPU is as busy with one batch as with many, and fewer tokens stay in its cache.
        self._merges_freely = self._device.type == "cuda"
        # Two halves of a batch, each with half of the threads, keep more of a CPU busy.
        self._lanes = 2 if self._device.type == "cpu" and torch.get_num_threads() % 2 == 0 else 1
        self._update_tokens = settings.batch_tokens * settings.accumulate

    def update(self, corpus: Corpus, batches: Sequence[Pairs], updates_done: int) -> Totals:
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
    def measure(self, corpus: Corpus) -> Totals:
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
        compute: Callable[[Corpus, dict[int, Piece]], Tensor],
        corpus: Corpus,
        batches: Sequence[Pairs],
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

    def _losses(self, corpus: Corpus, pieces: dict[int, Piece]) -> Tensor:
        """The smoothed and plain losses, summed."""
        sums = torch.zeros(2, device=self._device)
        for piece in pieces.values():
            sums += torch.stack(self._objective(collate(corpus, piece, self._device)))
        return sums

    def _gradients(
        self, corpus: Corpus, pieces: dict[int, Piece], update: int, tokens: int
    ) -> Tensor:
        """As `_losses`, and leaves these pieces' part of the update's gradients in the model."""
        self.optimizer.forget_gradients()
        sums = torch.zeros(2, device=self._device)
        for index, piece in pieces.items():
            parts = list(enumerate(deal(piece, self._lanes)))
            compute = partial(self._differentiate, corpus, tokens, [self._seed, update, index])
            with side_by_side(compute, parts, self._device) as results:
                finished = list(results)
            for losses, gradients in finished:
                sums += losses
                self.optimizer.add_gradients(gradients)
        return sums

    def _differentiate(
        self, corpus: Corpus, tokens: int, place: list[int], part: tuple[int, Piece]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Dropout's seed comes from the part's place in the run, so no random state is saved."""
        lane, piece = part
        seed = int(np.random.SeedSequence(place).generate_state(lane + 1)[lane])
        with seeded_dropout(seed, self._device):
            loss = self._objective(collate(corpus, piece, self._device))
        gradients = torch.autograd.grad(loss.smoothed / tokens, self.optimizer.parameters)
        return torch.stack(loss).detach(), gradients

    def _shares(self, corpus: Corpus, batches: Sequence[Pairs]) -> list[dict[int, Piece]]:
        merged = self.micro_batch_tokens or self._update_tokens * self._merges_freely
        merged *= self.model.shares_rows
        return share_out(corpus, batches, self._team.size, self.micro_batch_tokens, merged)

    def _use_smaller_pieces(self, corpus: Corpus, pieces: Sequence[Piece]) -> None:
        divisible = (piece for piece in pieces if sum(map(len, piece)) > 1)
        half = max((piece_cost(corpus, piece) for piece in divisible), default=0) // 2
        if not half:
            raise MlsctlError("Out of memory on a single sentence pair.", "Use a smaller --preset.")
        self.micro_batch_tokens = half
        log.warning("Out of memory: computing the same updates in pieces of %d tokens.", half)


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an error type for it."""
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))
