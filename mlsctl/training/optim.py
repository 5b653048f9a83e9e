"""torch's optimisers, set up to take fairseq's steps."""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from mlsctl.training.settings import OptimizerSettings


def learning_rate(settings: OptimizerSettings, updates_done: int) -> float:
    if settings.schedule == "fixed":
        return settings.lr
    if updates_done < settings.warmup:
        rise = (settings.lr - settings.warmup_init_lr) / settings.warmup
        return settings.warmup_init_lr + updates_done * rise
    return settings.lr * math.sqrt(settings.warmup / updates_done)


class Optimizer:
    def __init__(self, parameters: Iterable[nn.Parameter], settings: OptimizerSettings) -> None:
        self.parameters, self._settings = list(parameters), settings
        self._inner: torch.optim.Optimizer
        if settings.optimizer == "adam":
            self._inner = torch.optim.AdamW(
                self.parameters,
                betas=(settings.adam_beta1, settings.adam_beta2),
                weight_decay=settings.weight_decay,
                fused=True,
            )
        else:
            self._inner = torch.optim.SGD(
                self.parameters, momentum=settings.momentum, nesterov=True
            )

    def zero_grad(self) -> None:
        self._inner.zero_grad()

    def add_gradients(self, gradients: Sequence[Tensor]) -> None:
        """One for each parameter. They are kept, and may be changed."""
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            if parameter.grad is None:
                parameter.grad = gradient.contiguous()
            else:
                parameter.grad += gradient

    def gradient_norm(self) -> Tensor:
        return nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])

    @torch.no_grad()
    def step(self, updates_done: int, gradient_norm: Tensor) -> None:
        settings, group = self._settings, self._inner.param_groups[0]
        if settings.clip_norm:
            nn.utils.clip_grads_with_norm_(self.parameters, settings.clip_norm, gradient_norm)
        group["lr"] = learning_rate(settings, updates_done)
        if settings.optimizer == "adam":
            # fairseq adds epsilon before the bias correction, and torch after it.
            correction = math.sqrt(1 - settings.adam_beta2 ** (updates_done + 1))
            group["eps"] = settings.adam_eps / correction
        elif settings.weight_decay:  # SGD's own decay would pass through the momentum.
            for parameter in self.parameters:
                parameter.mul_(1 - group["lr"] * settings.weight_decay)
        self._inner.step()

    def tensors(self) -> dict[str, Tensor]:
        """The moments and step counts, named `INDEX.KIND`."""
        return {
            f"{index}.{kind}": tensor
            for index, state in self._inner.state_dict()["state"].items()
            for kind, tensor in state.items()
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            index, kind = name.split(".")
            state.setdefault(int(index), {})[kind] = tensor.clone()
        self._inner.load_state_dict(self._inner.state_dict() | {"state": state})
