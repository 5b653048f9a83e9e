"""The private oneDNN operators behind `torch.compile`, which torch does not promise to keep.

On an x86 CPU they compute the output layer faster than torch's public ones.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

_USUAL_ROWS = 256


def supports(tensor: Tensor) -> bool:
    """Whether `linear` can take it."""
    is_x86 = tensor.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    is_float32 = tensor.dtype == torch.float32
    return is_x86 and is_float32 and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def linear(hidden: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(hidden, weight, bias, "none", [], "")
    return product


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
