"""The convolutional model's layers. Tensors are (batch, length, channels)."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

SQRT_HALF = math.sqrt(0.5)
"""Keeps the variance of a sum of two terms that of each."""

Fixed = Mapping[nn.Module, Tensor]
"""Matrices that were normalised beforehand, since they do not change during a search."""


class WeightNormalised(nn.Module):
    """A map whose weights are a direction `weight_v` and a length `weight_g` for each output."""

    def __init__(self, shape: tuple[int, ...], output_axis: int, variance: float) -> None:
        super().__init__()
        self._input_axes = [axis for axis in range(len(shape)) if axis != output_axis]
        direction = torch.randn(shape) * math.sqrt(variance)
        self.bias = nn.Parameter(torch.zeros(shape[output_axis]))
        self.weight_g = nn.Parameter(self._length(direction))
        self.weight_v = nn.Parameter(direction)

    def matrix(self) -> Tensor:
        """(outputs, inputs)."""
        return self.weight_v * (self.weight_g / self._length(self.weight_v))

    def forward(self, x: Tensor, fixed: Fixed | None = None) -> Tensor:
        return functional.linear(x, fixed[self] if fixed else self.matrix(), self.bias)

    def _length(self, direction: Tensor) -> Tensor:
        return torch.linalg.vector_norm(direction, dim=self._input_axes, keepdim=True)


class Linear(WeightNormalised):
    def __init__(self, inputs: int, outputs: int, dropout: float = 0.0) -> None:
        super().__init__((outputs, inputs), 0, (1 - dropout) / inputs)


class GatedConvolution(WeightNormalised):
    """A convolution to twice the channels, of which one half gates the other."""

    def __init__(self, inputs: int, outputs: int, kernel: int, dropout: float) -> None:
        super().__init__((kernel, inputs, 2 * outputs), 2, 4 * (1 - dropout) / (kernel * inputs))
        self.kernel = kernel

    def matrix(self) -> Tensor:
        return super().matrix().flatten(0, 1).T

    def forward(self, x: Tensor, fixed: Fixed | None = None) -> Tensor:
        """It adds no padding, so the result is `kernel - 1` positions shorter."""
        length = x.size(1) - self.kernel + 1
        windows = torch.cat([x[:, start : start + length] for start in range(self.kernel)], dim=2)
        return functional.glu(super().forward(windows, fixed))


class Source(NamedTuple):
    """The encoded source, as every decoder layer attends to it."""

    keys: Tensor  # (sentences, length, width)
    values: Tensor  # (sentences, length, width), times the root of the sentence's length.
    is_padding: Tensor  # (sentences, 1, length)


class SourceAttention(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.in_projection = Linear(channels, width)
        self.out_projection = Linear(width, channels)

    def forward(self, x: Tensor, embedded: Tensor, source: Source, fixed: Fixed | None) -> Tensor:
        queries = (self.in_projection(x, fixed) + embedded) * SQRT_HALF
        # In a search, a sentence's hypotheses become its queries, and share its keys.
        scores = queries.reshape(len(source.keys), -1, queries.size(2)) @ source.keys.mT
        context = scores.masked_fill(source.is_padding, -torch.inf).softmax(2) @ source.values
        return (self.out_projection(context.view_as(queries), fixed) + x) * SQRT_HALF
