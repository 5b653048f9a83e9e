"""Projection and loss in a process of their own: `loss.py SIDE TOKENS VOCABULARY WIDTH`."""

import importlib
import re
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.workers.serving import serve

ALPHA = 0.1
Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


def mlsctl_loss(vocabulary: int) -> Loss:
    from mlsctl.models.devices import set_threads
    from mlsctl.processes import tune_allocator
    from mlsctl.smoothing import masked_prior, smoothed_loss

    set_threads()
    tune_allocator()
    prior = masked_prior(torch.arange(vocabulary) % 3 > 0).float()
    return lambda hidden, weight, gold: smoothed_loss(hidden, weight, gold, prior, ALPHA).smoothed


def fairseq_loss(_: int) -> Loss:
    """Its own label smoothing, which has less to do than a masked prior would give it."""
    importlib.import_module("launch")
    from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
    from fairseq.utils import log_softmax

    def loss(hidden: Tensor, weight: Tensor, gold: Tensor) -> Tensor:
        logits = torch.nn.functional.linear(hidden, weight)
        return label_smoothed_nll_loss(log_softmax(logits, -1), gold, ALPHA, ignore_index=1)[0]

    return loss


class Problem:
    def __init__(self, loss: Loss, tokens: int, vocabulary: int, width: int) -> None:
        torch.manual_seed(1)
        self._loss, self._gold = loss, torch.randint(vocabulary, (tokens,))
        self._hidden = torch.randn(tokens, width, requires_grad=True)
        self._weight = torch.randn(vocabulary, width).mul_(width**-0.5).requires_grad_()

    def step(self) -> float:
        """Seconds for the loss and both its gradients."""
        self._hidden.grad = self._weight.grad = None
        started = time.perf_counter()
        self._loss(self._hidden, self._weight, self._gold).backward()
        return time.perf_counter() - started

    def megabytes(self) -> float:
        """How far the first step raises the peak of resident memory, its gradients included."""
        before = _status_megabytes("VmRSS")
        self.step()
        return _status_megabytes("VmHWM") - before

    @torch.no_grad()
    def products(self) -> float:
        """Seconds for the three products alone, into memory that is there already."""
        logits, of_hidden, of_weight = self._outputs
        started = time.perf_counter()
        torch.mm(self._hidden, self._weight.T, out=logits)
        torch.mm(logits, self._weight, out=of_hidden)
        torch.mm(logits.T, self._hidden, out=of_weight)
        return time.perf_counter() - started

    @cached_property
    def _outputs(self) -> tuple[Tensor, ...]:
        logits = torch.zeros(len(self._hidden), len(self._weight))
        return logits, torch.zeros_like(self._hidden), torch.zeros_like(self._weight)


def _status_megabytes(key: str) -> float:
    [kibibytes] = re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def main() -> None:
    tokens, vocabulary, width = map(int, sys.argv[2:])
    loss = {"mlsctl": mlsctl_loss, "fairseq": fairseq_loss}[sys.argv[1]](vocabulary)
    problem = Problem(loss, tokens, vocabulary, width)
    serve(step=problem.step, megabytes=problem.megabytes, products=problem.products)


if __name__ == "__main__":
    main()
