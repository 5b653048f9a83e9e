"""Multi-head attention. Inside it, tensors are (batch, heads, length, head width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlsctl.models.dropout import Dropout

# Below this many keys, plain matrix products beat the CPU's fused kernel.
_FUSED_FROM_LENGTH = 96


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = Dropout(dropout)
        self.k_proj = nn.Linear(width, width)
        self.v_proj = nn.Linear(width, width)
        self.q_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)
        for projection in (self.k_proj, self.v_proj, self.q_proj):
            nn.init.xavier_uniform_(projection.weight, gain=2**-0.5)
        nn.init.xavier_uniform_(self.out_proj.weight)
        nn.init.zeros_(self.out_proj.bias)

    def queries(self, x: Tensor) -> Tensor:
        return self._split_heads(self.q_proj(x))

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self._split_heads(self.k_proj(x)), self._split_heads(self.v_proj(x))

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        """`x` is (batch, length, width). `mask` is added to the scores."""
        queries = self.queries(x)
        if x.device.type == "cpu" and keys.size(2) < _FUSED_FROM_LENGTH:
            scores = (queries @ keys.mT).mul_(queries.size(-1) ** -0.5)
            if mask is not None:
                scores += mask
            context = self.dropout(scores.softmax(-1)) @ values
        else:
            rate = self.dropout.rate if self.dropout.is_active else 0.0
            context = functional.scaled_dot_product_attention(queries, keys, values, mask, rate)
        return self.out_proj(context.transpose(1, 2).flatten(2))

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def padding_mask(is_padding: Tensor, dtype: torch.dtype) -> Tensor:
    """(batch, keys) to (batch, 1, 1, keys)."""
    mask = torch.zeros_like(is_padding, dtype=dtype).masked_fill_(is_padding, -torch.inf)
    return mask[:, None, None]


def causal_mask(x: Tensor) -> Tensor:
    """(length, length). It also hides padding, which only ever follows the real tokens."""
    return x.new_full((x.size(1), x.size(1)), -torch.inf).triu_(1)
