"""Label smoothing with any prior, fused with the output projection. It needs only torch.

The label is (1-α)·onehot(y) + α·q for a prior q over the vocabulary. With logits z = W h + b,

    loss = logsumexp(z) - (1-α)·z[y] - α·(h·Wᵀq + b·q)

so no dense label is built, and the logits exist only a few hundred rows at a time.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mlsctl import onednn

# Enough for a CPU's matrix products to reach their rate, while the logits stay near its cache.
# Each chunk reads the whole weight and its gradient, so a wide model needs more rows.
_CPU_CHUNK_ROWS, _CPU_CHUNK_ROWS_PER_WIDTH = 512, 1.5
# A GPU needs far more to be kept busy. A chunk's float32 logits take a sixty-fourth of its memory.
_GPU_BYTES_PER_LOGIT = 256
_OTHER_CHUNK_LOGITS = 2**26
# The logits of a narrow model are mostly writing, which oneDNN does faster than MKL.
_ONEDNN_UP_TO_WIDTH = 256


def uniform_prior(size: int) -> Tensor:
    """Ordinary label smoothing: the same mass for every token."""
    return torch.full((size,), 1 / size, dtype=torch.float64)


def masked_prior(allowed: Tensor) -> Tensor:
    """Masked label smoothing: uniform over the tokens where `allowed` is true."""
    return weighted_prior([allowed], [1.0])


def weighted_prior(classes: Sequence[Tensor], betas: Sequence[float]) -> Tensor:
    """Weighted label smoothing: each class, a boolean mask, shares its beta among its tokens."""
    if min(betas) < 0 or not sum(betas) > 0:
        raise ValueError("betas must not be negative, and one must be above zero")
    prior = torch.zeros_like(classes[0], dtype=torch.float64)
    for members, beta in zip(classes, betas, strict=True):
        if beta and not members.any():
            raise ValueError("a class with no tokens cannot have a beta above zero")
        if beta:
            prior[members] += beta / sum(betas) / int(members.sum())
    return prior


class Loss(NamedTuple):
    """Sums over tokens, in nats."""

    smoothed: Tensor
    """What to call `backward` on."""
    nll: Tensor
    """Without smoothing, so comparable between priors. It has no gradient."""


def smoothed_loss(
    hidden: Tensor,
    weight: Tensor,
    target: Tensor,
    prior: Tensor,
    alpha: float,
    *,
    bias: Tensor | None = None,
    ignore_index: int | None = None,
    chunk_rows: int | None = None,
) -> Loss:
    """Project `hidden` (..., width) by `weight` (vocabulary, width) and score `target` (...).

    The matrix products use the autocast type if there is one, and else that of `hidden`. The
    softmax and all sums use at least float32.
    """
    if not 0 <= alpha < 1:
        raise ValueError("alpha must lie in [0, 1)")
    if hidden.shape[:-1] != target.shape or prior.shape != weight.shape[:1]:
        raise ValueError("expected hidden (..., width), target (...) and prior (vocabulary,)")
    hidden, target = hidden.reshape(-1, hidden.size(-1)), target.reshape(-1)
    if ignore_index is not None:
        counted = target != ignore_index
        hidden, target = hidden[counted], target[counted]
    device = hidden.device.type
    if torch.is_autocast_enabled(device):
        hidden = hidden.to(torch.get_autocast_dtype(device))
    if chunk_rows is None:
        chunk_rows = _chunk_rows(hidden, len(prior))
    with torch.autocast(device, enabled=False):
        arguments = (hidden, weight, bias, target, prior, alpha, chunk_rows)
        return Loss(*_FusedLoss.apply(*arguments, torch.is_grad_enabled()))


def _chunk_rows(hidden: Tensor, vocabulary: int) -> int:
    """Chunks of equal size, as a short last one would be slow."""
    (rows, width), device = hidden.shape, hidden.device
    if device.type == "cpu":
        most = max(_CPU_CHUNK_ROWS, int(_CPU_CHUNK_ROWS_PER_WIDTH * width))
    elif device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
        most = math.ceil(memory / _GPU_BYTES_PER_LOGIT / vocabulary)
    else:
        most = math.ceil(_OTHER_CHUNK_LOGITS / vocabulary)
    return math.ceil(rows / math.ceil(rows / most)) if rows else 1


class _FusedLoss(torch.autograd.Function):
    """Finds the gradients on the way forward, while each chunk's logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,  # (tokens, width)
        weight: Tensor,  # (vocabulary, width)
        bias: Tensor | None,  # (vocabulary,)
        target: Tensor,  # (tokens,)
        prior: Tensor,  # (vocabulary,)
        alpha: float,
        chunk_rows: int,
        needs_gradients: bool,
    ) -> tuple[Tensor, Tensor]:
        exact = torch.promote_types(hidden.dtype, torch.float32)
        weight, prior = weight.to(hidden.dtype), prior.to(hidden.device, exact)
        bias = None if bias is None else bias.to(exact)
        prior_row = prior @ weight.to(exact)  # Wᵀq
        gradients = None
        if needs_gradients:
            gradients = _Gradients(hidden, weight, bias is not None, -alpha * prior)

        products = hidden.new_empty(min(chunk_rows, len(hidden)), len(weight))
        normalizers, gold_logits = hidden.new_empty((2, len(hidden)), dtype=exact)
        for start in range(0, len(hidden), chunk_rows):
            rows = slice(start, start + chunk_rows)
            gold = target[rows, None]
            logits = _project(hidden[rows], weight, products[: len(gold)]).to(exact)
            if bias is not None:
                logits += bias
            gold_logits[rows] = logits.gather(1, gold).squeeze(1)
            normalizers[rows] = _softmax_in_place(logits)
            if gradients:
                residual = logits.scatter_add_(1, gold, logits.new_full(gold.shape, alpha - 1))
                gradients.add_chunk(rows, residual)

        prior_logits = hidden.to(exact) @ prior_row + (0 if bias is None else bias @ prior)
        nll = (normalizers - gold_logits).sum()
        smoothed = nll + alpha * (gold_logits - prior_logits).sum()
        if gradients:
            ctx.save_for_backward(*gradients.totals(-alpha * prior_row))
        ctx.mark_non_differentiable(nll)
        return smoothed, nll

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        scaled = (None if saved is None else saved * scale for saved in ctx.saved_tensors)
        return *scaled, None, None, None, None, None


def _project(hidden: Tensor, weight: Tensor, out: Tensor) -> Tensor:
    """(rows, vocabulary), which may be written in `out`."""
    is_faster = hidden.size(1) <= _ONEDNN_UP_TO_WIDTH or onednn.outpaces_mkl()
    if is_faster and onednn.supports(hidden):
        return onednn.linear(hidden, weight.contiguous())
    return torch.mm(hidden, weight.T, out=out)


def _softmax_in_place(logits: Tensor) -> Tensor:
    """Turn each row into probabilities and return its logsumexp, with one pass of `exp`."""
    largest = logits.amax(1)
    torch.softmax(logits, 1, out=logits)
    return largest - logits.amax(1).log()


class _Gradients:
    """Of the summed loss. By the logits it is softmax(z) - (1-α)·onehot(y) - α·q."""

    def __init__(self, hidden: Tensor, weight: Tensor, has_bias: bool, third: Tensor) -> None:
        """The `third` term (vocabulary,) is the same in every row, so the sums start from it."""
        self._hidden, self._weight = hidden, weight
        self._of_hidden = torch.empty_like(hidden, dtype=third.dtype)
        self._of_weight = torch.outer(third, hidden.sum(0, dtype=third.dtype))
        self._of_bias = third * len(hidden) if has_bias else None

    def add_chunk(self, rows: slice, residual: Tensor) -> None:
        """`residual` (rows, vocabulary) holds the first two terms."""
        if self._of_bias is not None:
            self._of_bias += residual.sum(0)
        residual = residual.to(self._hidden.dtype)
        self._of_hidden[rows] = onednn.fastest_linear(residual, self._weight.T)
        if residual.dtype == self._of_weight.dtype:
            self._of_weight.addmm_(residual.T, self._hidden[rows])
        else:
            self._of_weight += residual.T @ self._hidden[rows]

    def totals(self, third_row: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """`third_row` (width,) is the third term times the weight."""
        return self._of_hidden.add_(third_row), self._of_weight, self._of_bias
