"""Attention one token at a time, with the keys and values that a search has already computed."""

import torch
from torch import Tensor
from torch.nn import functional

from mlsctl.models.attention import Attention


class SourceCache:
    """A sentence's hypotheses are its queries, so they share one copy of its keys and values."""

    def __init__(self, attention: Attention, keys: Tensor, values: Tensor, mask: Tensor) -> None:
        self._attention = attention
        self._source = [keys, values, mask]

    def attend(self, x: Tensor) -> Tensor:
        """`x` is (rows, width), with as many consecutive rows for each sentence."""
        sentences, heads, _, head_width = self._source[0].shape
        queries = self._attention.q_proj(x).view(sentences, -1, heads, head_width).transpose(1, 2)
        return self._attention(queries, *self._source).transpose(1, 2).reshape(x.shape)

    def keep(self, sentences: Tensor) -> None:
        self._source = [part.index_select(0, sentences) for part in self._source]


class TargetCache:
    """Each row's earlier tokens. Reordering the rows and making room for a step are one copy."""

    def __init__(self, attention: Attention) -> None:
        self._attention = attention
        self._projection = attention.query_key_value()
        self._past: Tensor | None = None  # (steps, keys or values, rows, width)
        self._rows: Tensor | None = None

    def attend(self, x: Tensor) -> Tensor:
        """`x` is (rows, width)."""
        projected = functional.linear(x, *self._projection).view(len(x), 3, -1).transpose(0, 1)
        heads = self._attention.heads
        queries = projected[0].view(len(x), heads, 1, -1)
        past = self._extended(projected[1:]).unflatten(-1, (heads, -1))
        return self._attention(queries, *past.permute(1, 2, 3, 0, 4), None).reshape(x.shape)

    def keep(self, rows: Tensor) -> None:
        self._rows = rows if self._rows is None else self._rows[rows]

    def _extended(self, new: Tensor) -> Tensor:
        if self._past is None:
            past = new[None].contiguous()
        elif self._rows is None:
            past = torch.cat([self._past, new[None]])
        else:
            past = new.new_empty(len(self._past) + 1, *new.shape)
            torch.index_select(self._past, 2, self._rows, out=past[:-1])
            past[-1] = new
        self._past, self._rows = past, None
        return past
