"""fairseq's learning-rate schedules and optimisers, on torch's kernels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from mlsctl.training.settings import OptimizerSettings


def learning_rate(settings: OptimizerSettings, updates_done: int) -> float:
    if settings.schedule == "fixed":
        return settings.lr
    if updates_done < settings.warmup:
        rise = (settings.lr - settings.warmup_init_lr) / settings.warmup
        return settings.warmup_init_lr + updates_done * rise
    return settings.lr * math.sqrt(settings.warmup / updates_done)


class Optimizer:
    """Adam or NAG. It calls torch's functions, since torch's classes import its whole compiler."""

    def __init__(self, parameters: Iterable[nn.Parameter], settings: OptimizerSettings) -> None:
        self.parameters: list[Tensor] = list(parameters)
        self._settings = settings
        # By kind, a tensor for each parameter. It is empty until the first step.
        self._state: dict[str, list[Any]] = {}

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def add_gradients(self, gradients: Sequence[Tensor]) -> None:
        """One for each parameter. They are kept, and may be changed."""
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            if parameter.grad is None:
                parameter.grad = gradient.contiguous()
            else:
                parameter.grad += gradient

    def gradient_norm(self) -> Tensor:
        return nn.utils.get_total_norm(self._gradients())

    @torch.no_grad()
    def step(self, updates_done: int, gradient_norm: Tensor) -> None:
        """Every parameter must have a gradient."""
        settings = self._settings
        if settings.clip_norm:
            nn.utils.clip_grads_with_norm_(self.parameters, settings.clip_norm, gradient_norm)
        lr = learning_rate(settings, updates_done)
        if settings.optimizer == "adam":
            self._adam(lr, updates_done)
        else:
            self._nag(lr)

    def tensors(self) -> dict[str, Tensor]:
        """The moments and step counts, named `INDEX.KIND`."""
        return {
            f"{index}.{kind}": tensor
            for kind, tensors in self._state.items()
            for index, tensor in enumerate(tensors)
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self._state = {
            kind: [
                tensors[f"{index}.{kind}"].to(parameter.device, copy=True)
                for index, parameter in enumerate(self.parameters)
            ]
            for kind in {name.partition(".")[2] for name in tensors}
        }

    def _gradients(self) -> list[Tensor]:
        return [each.grad for each in self.parameters if each.grad is not None]

    def _adam(self, lr: float, updates_done: int) -> None:
        settings = self._settings
        self._state = self._state or {
            "step": [each.new_zeros((), dtype=torch.float32) for each in self.parameters],
            "exp_avg": [torch.zeros_like(each) for each in self.parameters],
            "exp_avg_sq": [torch.zeros_like(each) for each in self.parameters],
        }
        adamw(
            self.parameters,
            self._gradients(),
            self._state["exp_avg"],
            self._state["exp_avg_sq"],
            max_exp_avg_sqs=[],
            state_steps=self._state["step"],
            fused=True,
            amsgrad=False,
            beta1=settings.adam_beta1,
            beta2=settings.adam_beta2,
            lr=lr,
            weight_decay=settings.weight_decay,
            # fairseq adds epsilon before the bias correction, and torch after it.
            eps=settings.adam_eps / math.sqrt(1 - settings.adam_beta2 ** (updates_done + 1)),
            maximize=False,
        )

    def _nag(self, lr: float) -> None:
        settings = self._settings
        if settings.weight_decay:  # SGD's own decay would pass through the momentum.
            for parameter in self.parameters:
                parameter.mul_(1 - lr * settings.weight_decay)
        # The first step replaces each None.
        buffers = self._state.setdefault("momentum_buffer", [None] * len(self.parameters))
        sgd(
            self.parameters,
            self._gradients(),
            buffers,
            weight_decay=0,
            momentum=settings.momentum,
            lr=lr,
            dampening=0,
            nesterov=True,
            maximize=False,
        )
