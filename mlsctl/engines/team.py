"""The processes that train one run together. The leader alone writes to the run's folder."""

import os
from dataclasses import dataclass

import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def any(self, flag: bool) -> bool:
        """Every process must call it, so it also makes them wait for one another."""
        if self.size == 1:
            return flag
        return bool(self.sum(torch.tensor(float(flag), device=self.device)))


def torchrun_size() -> int | None:
    """How many processes torchrun started, if it started this one."""
    return int(os.environ["WORLD_SIZE"]) if distributed.is_torchelastic_launched() else None


def is_torchrun_follower() -> bool:
    return bool(torchrun_size()) and os.environ["RANK"] != "0"
