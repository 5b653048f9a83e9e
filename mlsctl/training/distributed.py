"""The processes that train one run together. The leader alone writes to the run's folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from mlsctl.errors import MlsctlError


class LostProcessError(MlsctlError):
    """Another of the team's processes has ended."""

    def __init__(
        self,
        cause: str = "One of the training processes died.",
        remedy: str = "The same command continues.",
    ) -> None:
        super().__init__(cause, remedy)


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main_rank(self) -> bool:
        return self.rank == 0

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """In one exchange. A process that had no pairs to compute on adds zeros."""
        if self.size == 1:
            return
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        total = self.sum(torch.cat([gradient.flatten() for gradient in own]))
        sizes = [each.numel() for each in parameters]
        for parameter, gradient in zip(parameters, total.split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)

    def any(self, flag: bool) -> bool:
        """Every process must call it, so it also makes them wait for one another.

        The flag stays on the host, so that nothing waits for a GPU.
        """
        if self.size == 1:
            return flag
        try:
            return bool(self.sum(torch.tensor(float(flag))))
        except RuntimeError as error:
            raise LostProcessError from error


def torchrun_world_size() -> int | None:
    """How many processes torchrun started, if it started this one."""
    return int(os.environ["WORLD_SIZE"]) if distributed.is_torchelastic_launched() else None


def is_torchrun_worker() -> bool:
    return bool(torchrun_world_size()) and os.environ["RANK"] != "0"
