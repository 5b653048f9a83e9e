"""Multi-head attention, over whole sentences and one token at a time.

Inside it, tensors are (rows, heads, length, head width).
"""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from mlsctl.models.base import RowGroups
from mlsctl.models.dropout import Dropout
from mlsctl.onednn import Linear

# Below this many keys, plain matrix products beat the CPU's fused kernel.
_FUSED_FROM_LENGTH = 96

_GROWTH = 3

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", module=__name__)


class Attention(nn.Module):
    """The caller projects and lays out the inputs, which differs between training and search."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = Dropout(dropout)
        self.k_proj = Linear(width, width)
        self.v_proj = Linear(width, width)
        self.q_proj = Linear(width, width)
        self.out_proj = Linear(width, width)
        for projection in (self.k_proj, self.v_proj, self.q_proj):
            nn.init.xavier_uniform_(projection.weight, gain=2**-0.5)
        nn.init.xavier_uniform_(self.out_proj.weight)
        nn.init.zeros_(self.out_proj.bias)

    def query_key_value(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that give all three in one product."""
        return _stacked([self.q_proj, self.k_proj, self.v_proj])

    def key_value(self) -> tuple[Tensor, Tensor]:
        return _stacked([self.k_proj, self.v_proj])

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        """The values' weighted means, before `out_proj`. `mask` is added to the scores."""
        # On a CPU the fused kernel has no dropout, and torch's stand-in would not use our draws.
        suits_cpu = keys.size(2) >= _FUSED_FROM_LENGTH and not self.dropout.is_active
        if queries.device.type != "cpu" or suits_cpu:
            rate = self.dropout.rate if self.dropout.is_active else 0.0
            return functional.scaled_dot_product_attention(queries, keys, values, mask, rate)
        scores, scale = queries @ keys.mT, queries.size(-1) ** -0.5
        scores = scores * scale if mask is None else torch.add(mask, scores, alpha=scale)
        return self.dropout(scores.softmax(-1)) @ values


def kernels_for_changing_shapes() -> AbstractContextManager[object]:
    """Not cuDNN's, which torch prefers on an H100. It compiles anew for each shape of batch."""
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )


def _stacked(layers: Sequence[nn.Linear]) -> tuple[Tensor, Tensor]:
    return torch.cat([each.weight for each in layers]), torch.cat([each.bias for each in layers])


class SourceCache:
    """A sentence's hypotheses are its queries, so they share one copy of its keys and values."""

    def __init__(
        self, attention: Attention, groups: RowGroups, keys: Tensor, values: Tensor, mask: Tensor
    ) -> None:
        self._attention, self._groups = attention, groups
        self._source = [keys, values, mask]

    def attend(self, x: Tensor) -> Tensor:
        """`x` is (rows, width)."""
        grid = self._groups.spread(self._attention.q_proj(x))
        queries = grid.unflatten(2, (self._attention.heads, -1)).transpose(1, 2)
        return self._groups.collect(self._attention(queries, *self._source).transpose(1, 2))

    def reorder(self, sentences: Tensor) -> None:
        self._source = [part.index_select(0, sentences) for part in self._source]


class Backpointers:
    """Where each row's earlier tokens are in the layers' caches, which only ever grow.

    So when a search reorders its rows, these numbers move and no key or value does.
    """

    def __init__(self, heads: int) -> None:
        self._heads = heads
        self._entries: Tensor | None = None  # (rows, steps)
        self.size = 0
        self.vectors = torch.empty(0)
        """(rows x heads, steps): the same, for caches seen as one vector for each head."""

    def add_step(self, rows: int, device: torch.device) -> None:
        new = torch.arange(self.size, self.size + rows, device=device)[:, None]
        self._entries = new if self._entries is None else torch.cat([self._entries, new], dim=1)
        self.size += rows
        head = torch.arange(self._heads, device=device)[:, None]
        self.vectors = (self._entries[:, None] * self._heads + head).flatten(0, 1)

    def reorder(self, rows: Tensor) -> None:
        if self._entries is not None:
            self._entries = self._entries.index_select(0, rows)


class TargetCache:
    """The keys and values of every token that any hypothesis has read."""

    def __init__(self, attention: Attention, backpointers: Backpointers) -> None:
        self._attention, self._backpointers = attention, backpointers
        self._projection = weight, _ = attention.query_key_value()
        self._stored = weight.new_empty(2, 0, weight.size(1))  # (keys or values, entries, width)

    def attend(self, x: Tensor) -> Tensor:
        """`x` (rows, width) is the step that the backpointers were last given."""
        projected = functional.linear(x, *self._projection).view(len(x), 3, -1).transpose(0, 1)
        self._append(projected[1:])
        queries = projected[0].reshape(len(self._backpointers.vectors), -1)
        keys, values = self._stored.view(2, -1, queries.size(1))
        attend = self._attend_in_place if x.device.type == "cpu" else self._attend_to_copies
        return attend(queries, keys, values).reshape(x.shape)

    def _append(self, new: Tensor) -> None:
        end = self._backpointers.size
        start = end - new.size(1)
        if end > self._stored.size(1):
            larger = new.new_empty(2, _GROWTH * end, new.size(2))
            larger[:, :start] = self._stored[:, :start]
            self._stored = larger
        self._stored[:, start:end] = new

    def _attend_in_place(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Each is (vectors, head width). A sparse product reads only each query's ancestors."""
        chosen = self._backpointers.vectors
        pattern = torch.sparse_csr_tensor(
            torch.arange(0, chosen.numel() + 1, chosen.size(1)),
            chosen.flatten(),
            queries.new_zeros(chosen.numel()),
            (len(queries), len(keys)),
            check_invariants=False,
        )
        scale = queries.size(1) ** -0.5
        scores = torch.sparse.sampled_addmm(pattern, queries, keys.T, alpha=scale).values()
        weights = scores.view(chosen.shape).softmax(1)
        return functional.embedding_bag(chosen, values, mode="sum", per_sample_weights=weights)

    def _attend_to_copies(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """The same, with operations that every device has."""
        chosen, by_head = self._backpointers.vectors, (-1, self._attention.heads)
        parts = queries[:, None], keys[chosen], values[chosen]
        return self._attention(*(part.unflatten(0, by_head) for part in parts), None)
