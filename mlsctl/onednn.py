"""The private oneDNN operators behind `torch.compile`, which torch does not promise to keep.

On an x86 CPU they compute the output layer faster than torch's public ones, which use MKL. On AMD's
CPUs with AVX-512, which MKL leaves unused, they compute the other layers too.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_USUAL_ROWS = 256


def supports(tensor: Tensor) -> bool:
    """Whether `linear` can take it."""
    is_x86 = tensor.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    is_float32 = tensor.dtype == torch.float32
    return is_x86 and is_float32 and hasattr(torch.ops.mkldnn, "_linear_pointwise")


@cache
def outpaces_mkl() -> bool:
    """By the CPU's features and never by a timing, so that a run repeats bit for bit."""
    features: Mapping[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(features.get("avx512_f") and features.get("sse4a"))  # Only AMD has SSE4a.


def linear(hidden: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(hidden, weight, bias, "none", [], "")
    return product


def fastest_linear(hidden: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, gradients included, by whichever library is faster on this CPU."""
    if outpaces_mkl() and supports(hidden) and not torch.is_autocast_enabled("cpu"):
        product: Tensor = _Linear.apply(hidden, weight, bias)
        return product
    return functional.linear(hidden, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return fastest_linear(input, self.weight, self.bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(hidden, weight)
        return linear(hidden, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        hidden, weight = ctx.saved_tensors
        rows = gradient.flatten(0, -2)
        # oneDNN would first copy both factors of the weight's gradient, so MKL keeps that one.
        of_weight = rows.T @ hidden.flatten(0, -2)
        return (
            linear(gradient, weight.T),
            of_weight,
            rows.sum(0) if ctx.needs_input_grad[2] else None,
        )


def prepacked_linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """A fixed linear layer. Where it can, it puts the weight in oneDNN's layout once and for all.

    torch's own product would rearrange the weight at every call.
    """
    if supports(weight):
        with suppress(AttributeError, RuntimeError):
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
            linear(weight[:1], packed, bias)  # So that it fails now, if at all.
            return partial(linear, weight=packed, bias=bias)
    return partial(functional.linear, weight=weight, bias=bias)
