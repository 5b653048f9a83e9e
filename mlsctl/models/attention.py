"""Multi-head attention. Inside it, tensors are (rows, heads, length, head width)."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from mlsctl.models.dropout import Dropout

# Below this many keys, plain matrix products beat the CPU's fused kernel.
_FUSED_FROM_LENGTH = 96


class Attention(nn.Module):
    """The caller projects and lays out the inputs, which differs between training and search."""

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
