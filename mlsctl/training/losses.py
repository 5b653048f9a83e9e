"""What training minimises: the built-in smoothed loss, or a user's function of a `Step`."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mlsctl.errors import MlsctlError
from mlsctl.extensions import Function
from mlsctl.models.base import TranslationModel
from mlsctl.models.devices import suppress_out_of_memory
from mlsctl.models.packing import Packed
from mlsctl.smoothing import Loss, smoothed_loss
from mlsctl.training.history import BUILT_IN_SERIES

Logged = list[tuple[str, Tensor, int]]
"""Each call of `Step.log`: its name, its value, and the target tokens of its batch."""


@dataclass(frozen=True)
class Batch:
    source: Packed
    prev_output_tokens: Packed
    """EOS, then the target without its last token."""
    target: Tensor  # (tokens,)


class Backward(NamedTuple):
    """What a batch adds to an update."""

    losses: Tensor
    """The loss and the NLL, summed over tokens."""
    gradients: Sequence[Tensor]
    logged: Logged


class Criterion(nn.Module):
    """A model and the built-in loss."""

    def __init__(self, model: TranslationModel, prior: Tensor, alpha: float, bf16: bool) -> None:
        super().__init__()
        self.model, self.prior, self.alpha, self.bf16 = model, prior, alpha, bf16

    def forward(self, batch: Batch) -> Loss:
        with self._autocast():
            hidden = self.model.hidden_states(batch.source, batch.prev_output_tokens)
            weight, bias = self.model.output_layer()
            return smoothed_loss(hidden, weight, batch.target, self.prior, self.alpha, bias=bias)

    def logits(self, batch: Batch) -> Tensor:
        with self._autocast():
            hidden = self.model.hidden_states(batch.source, batch.prev_output_tokens)
            return functional.linear(hidden, *self.model.output_layer()).float()

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.prior.device.type, torch.bfloat16, enabled=self.bf16)


class Step:
    """What a user's loss is given: a batch, without padding."""

    def __init__(self, criterion: Criterion, batch: Batch, update: int) -> None:
        self.model = criterion.model
        self.target = batch.target  # (tokens,)
        self.update = update
        """How many updates came before this one."""
        self._criterion, self._batch = criterion, batch
        self._nll: Tensor | None = None
        self._logged: Logged = []

    def logits(self) -> Tensor:
        """(tokens, vocabulary) in float32. Each call is a pass with its own dropout."""
        logits = self._criterion.logits(self._batch)
        if self._nll is None:  # Now, since the caller may change them in place.
            self._nll = functional.cross_entropy(logits.detach(), self.target, reduction="sum")
        return logits

    def smoothed(self, logits: Tensor) -> Tensor:
        """The built-in loss of these logits, with the run's prior and α, summed over tokens."""
        prior, alpha = self._criterion.prior, self._criterion.alpha
        if logits.shape != (expected := (len(self.target), len(prior))):
            raise MlsctlError(f"smoothed() takes the shape {expected}, not {tuple(logits.shape)}.")
        log_probs = logits.float().log_softmax(-1)
        nll = functional.nll_loss(log_probs, self.target, reduction="sum")
        if not alpha:
            return nll
        # A token that is masked with -inf, and that the prior leaves out, must add 0 and not NaN.
        return (1 - alpha) * nll - alpha * (log_probs.where(prior > 0, 0) @ prior).sum()

    def log(self, name: str, value: Tensor | float) -> None:
        """Add a curve: the mean of `value`, with batches weighted by their target tokens."""
        if not isinstance(name, str) or not name.isprintable() or name in ("", *BUILT_IN_SERIES):
            raise MlsctlError(f"log() cannot use the name {name!r}.", "Choose another.")
        mean = torch.as_tensor(value).detach().float().mean()
        self._logged.append((name, mean, len(self.target)))


class OwnLoss:
    """A user's function, in place of the built-in loss of training."""

    def __init__(self, function: Function, criterion: Criterion) -> None:
        self._function, self._compute, self._criterion = function, function.load(), criterion
        self._parameters = list(criterion.model.parameters())

    def backward(self, batch: Batch, update: int, tokens: int) -> Backward:
        """A parameter that the loss leaves unused has a gradient of zero."""
        step = Step(self._criterion, batch, update)
        loss, gradients = self._differentiate(step, tokens)
        if (nll := step._nll) is None:
            with torch.no_grad():
                nll = self._criterion(batch).nll
        filled = [
            torch.zeros_like(parameter) if gradient is None else gradient
            for parameter, gradient in zip(self._parameters, gradients, strict=True)
        ]
        return Backward(torch.stack([loss.detach().to(nll), nll]), filled, step._logged)

    def check(self, batch: Batch) -> None:
        """What `backward` leaves unchecked, so as not to wait for the device."""
        loss, gradients = self._differentiate(Step(self._criterion, batch, 0), len(batch.target))
        if not loss.isfinite():
            raise self._refusal(f"is {loss.item()} on its first batch.".replace("nan", "NaN"))
        if not all(each is None or each.isfinite().all() for each in gradients):
            raise self._refusal("has a gradient that is NaN or infinite on its first batch.")

    def _differentiate(self, step: Step, tokens: int) -> tuple[Tensor, Sequence[Tensor | None]]:
        has_fitted = False
        gradients: Sequence[Tensor | None] = ()
        with self._function.reporting_errors(), suppress_out_of_memory():
            loss = self._compute(step)
            if isinstance(loss, Tensor) and not loss.dim() and loss.requires_grad:
                gradients = torch.autograd.grad(loss / tokens, self._parameters, allow_unused=True)
            has_fitted = True
        if not has_fitted:  # It is no mistake in the user's code: the engine tries smaller parts.
            raise torch.OutOfMemoryError
        remedy = "Return one number as a tensor: the sum over tokens."
        if not isinstance(loss, Tensor):
            raise self._refusal(f"returned {type(loss).__name__}.", remedy)
        if loss.dim():
            raise self._refusal(f"returned the shape {tuple(loss.shape)}.", remedy)
        if all(gradient is None for gradient in gradients):
            remedy = "Compute it from step.logits(), without .item(), .detach() or torch.tensor()."
            raise self._refusal("has no gradient, so it would train nothing.", remedy)
        return loss, gradients

    def _refusal(
        self, fault: str, remedy: str = "Look for a log, root or quotient of 0."
    ) -> MlsctlError:
        return MlsctlError(f"The loss {self._function} {fault}", remedy)


def seed_libraries(seed: int) -> None:
    """The global generators, from which a user's code draws."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
