"""Sentences without their padding.

Most of a Transformer treats each token alone, so it is given the real tokens only. Attention needs
a grid, rows by length. A row may hold several sentences, which a mask keeps apart, so that batches
of unlike lengths can be computed together.
"""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from mlsctl.data.dictionary import PAD

NO_SENTENCE = -1


@dataclass(frozen=True)
class Packed:
    tokens: Tensor  # (tokens,)
    positions: Tensor  # (tokens,): from 0 in each sentence.
    slots: Tensor  # (tokens,): where each is in the flattened grid.
    sentences: Tensor  # (rows, length): which of its row's sentences a slot is in, or NO_SENTENCE.

    @classmethod
    def of_padded(cls, tokens: Tensor) -> Self:
        """`tokens` (sentences, length) is padded on the right."""
        is_real = tokens != PAD
        slots = is_real.flatten().nonzero()[:, 0]
        sentences = torch.where(is_real, 0, NO_SENTENCE)
        return cls(tokens.flatten()[slots], slots % tokens.size(1), slots, sentences)

    def padded(self, values: Tensor, padding_value: float = 0) -> Tensor:
        """(tokens, ...) to (rows, length, ...)."""
        grid = values.new_full((self.sentences.numel(), *values.shape[1:]), padding_value)
        return grid.index_copy(0, self.slots, values).unflatten(0, self.sentences.shape)

    def mask(self, keys: "Packed", dtype: torch.dtype, *, causal: bool = False) -> Tensor:
        """(rows, 1, length, keys' length): -inf where a token may not attend, and else 0."""
        # An empty slot attends as its row's first sentence does, since a softmax needs some key.
        hidden = self.sentences.clamp(min=0)[:, None, :, None] != keys.sentences[:, None, None]
        if causal:
            hidden |= hidden.new_ones(hidden.shape[2:]).triu_(1)
        return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)


class AttentionLayout:
    """Moves packed tokens into attention's layout and back, each way in a single copy."""

    def __init__(self, packed: Packed, heads: int) -> None:
        rows, length = packed.sentences.shape
        self._shape = rows, heads, length
        head = torch.arange(heads, device=packed.slots.device)
        row, column = packed.slots // length, packed.slots % length
        self._slots = (row[:, None] * heads + head) * length + column[:, None]  # (tokens, heads)
        self._is_real = (packed.sentences != NO_SENTENCE)[:, None].expand(self._shape).flatten()
        self._orders: dict[int, tuple[Tensor, Tensor]] = {}

    def spread(self, x: Tensor, parts: int) -> tuple[Tensor, ...]:
        """(tokens, parts x width) to as many of (rows, heads, length, head width).

        Empty slots repeat a real one. Their keys must be masked, and `collect` drops their queries,
        so no gradient reaches them.
        """
        to_grid, to_tokens = self._order(parts)
        grid = _Reorder.apply(x.view(len(to_tokens), -1), to_grid, to_tokens, None)
        if parts == 1:  # `unbind` would copy the gradient.
            return (grid.view(*self._shape, -1),)
        return grid.view(parts, *self._shape, -1).unbind()

    def collect(self, grid: Tensor) -> Tensor:
        """(rows, heads, length, head width) to (tokens, width)."""
        to_grid, to_tokens = self._order(1)
        x = _Reorder.apply(grid.reshape(len(to_grid), -1), to_tokens, to_grid, self._is_real)
        return x.view(len(self._slots), -1)

    def _order(self, parts: int) -> tuple[Tensor, Tensor]:
        """For each vector in the grid its place among the tokens' vectors, and the reverse."""
        if parts not in self._orders:
            size, device = len(self._is_real), self._slots.device
            offsets = torch.arange(0, parts * size, size, device=device)
            to_tokens = (self._slots[:, None] + offsets[:, None]).flatten()
            places = torch.arange(len(to_tokens), device=device)
            to_grid = places.new_zeros(parts * size).scatter_(0, to_tokens, places)
            self._orders[parts] = to_grid, to_tokens
        return self._orders[parts]


class _Reorder(torch.autograd.Function):
    """`index_select` whose gradient is one too, where torch's own would be a slow scatter."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, order: Tensor, inverse: Tensor, used: Tensor | None) -> Tensor:
        ctx.save_for_backward(inverse, used)
        return x.index_select(0, order)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        inverse, used = ctx.saved_tensors
        gradient = gradient.index_select(0, inverse)
        if used is not None:
            gradient *= used.to(gradient.dtype)[:, None]
        return gradient, None, None, None
