"""Dropout that spends less time drawing random numbers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 2**16


class Dropout(nn.Module):
    """On a CPU, one 64-bit draw decides four elements, so the rate is rounded to 1/65,536."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    @property
    def is_active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_active:
            return x
        if x.device.type != "cpu":
            return functional.dropout(x, self.rate)
        dropped_levels = min(round(self.rate * _LEVELS), _LEVELS - 1)
        words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape).float()
        kept = draws.ge_(dropped_levels - _LEVELS // 2).to(x.dtype)
        return x * kept.mul_(_LEVELS / (_LEVELS - dropped_levels))
