"""The output layer, arranged once for the many products of few rows that decoding makes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

Projection = Callable[[Tensor], Tensor]
"""From hidden states (rows, width) to logits (rows, vocabulary)."""

_USUAL_ROWS = 256


def projection(weight: Tensor, bias: Tensor | None) -> Projection:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if is_x86 and weight.device.type == "cpu" and weight.dtype == torch.float32:
        with suppress(AttributeError, RuntimeError):
            return _packed(weight, bias)
    return partial(functional.linear, weight=weight, bias=bias)


def _packed(weight: Tensor, bias: Tensor | None) -> Projection:
    """In oneDNN's layout, where torch's own product would rearrange the weight at every step.

    These are the operators that `torch.compile` uses. torch does not promise to keep them.
    """
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)

    def project(hidden: Tensor) -> Tensor:
        logits: Tensor = torch.ops.mkldnn._linear_pointwise(hidden, packed, bias, "none", [], "")
        return logits

    project(weight[:1])  # So that it fails now, if at all.
    return project
