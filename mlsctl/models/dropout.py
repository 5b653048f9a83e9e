"""Dropout that spends less time drawing random numbers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 2**16


class _Draws(threading.local):
    generator: torch.Generator | None = None


_draws = _Draws()


@contextmanager
def seeded_dropout(seed: int, device: torch.device) -> Iterator[None]:
    """On a CPU the draws are this thread's own, so threads cannot disturb one another's."""
    if device.type != "cpu":
        torch.manual_seed(seed)
    _draws.generator = torch.Generator().manual_seed(seed)
    try:
        yield
    finally:
        _draws.generator = None


class Dropout(nn.Module):
    """On a CPU, one 64-bit draw decides four elements, so the rate is rounded to 1/65,536."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self._dropped_levels = min(round(rate * _LEVELS), _LEVELS - 1)
        self._scale = _LEVELS / (_LEVELS - self._dropped_levels)

    @property
    def is_active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_active:
            return x
        if x.device.type != "cpu":
            return functional.dropout(x, self.rate)
        return x * self._kept(x).mul_(self._scale)

    def add(self, residual: Tensor, x: Tensor) -> Tensor:
        """`residual + self(x)`, in fewer passes."""
        if self.is_active and x.device.type == "cpu":
            return torch.addcmul(residual, x, self._kept(x), value=self._scale)
        return residual + self(x)

    def _kept(self, x: Tensor) -> Tensor:
        """Ones and zeros. torch's generator only seeds NumPy's, which is several times faster."""
        seed = int(torch.randint(2**62, (), generator=_draws.generator))
        words = np.random.SFC64(seed).random_raw((x.numel() + 3) // 4)
        draws = torch.from_numpy(words.view(np.int16))[: x.numel()].view(x.shape).float()
        return draws.ge_(self._dropped_levels - _LEVELS // 2).to(x.dtype)
