import pytest
import torch

from mlsctl.training.optim import Optimizer, learning_rate
from mlsctl.training.settings import OptimizerSettings


def test_schedule():
    rates = [learning_rate(OptimizerSettings(), done) for done in (0, 500, 1000, 4000)]
    assert rates == pytest.approx([1e-7, (7e-4 + 1e-7) / 2, 7e-4, 3.5e-4])


def stepped(settings, start, gradients):
    weight = torch.nn.Parameter(start.clone())
    optimizer = Optimizer([weight], settings)
    for done, gradient in enumerate(gradients):
        weight.grad = gradient.clone()
        optimizer.step(done, optimizer.gradient_norm())
    return weight.detach()


def test_adam_adds_epsilon_before_the_bias_correction():
    torch.manual_seed(0)
    settings = OptimizerSettings(lr=0.1, warmup=2, adam_eps=0.5, weight_decay=0.1)
    start, *gradients = torch.randn(7, 5, dtype=torch.float64)
    weight, mean, square = start, 0, 0
    for step, gradient in enumerate(gradients, start=1):
        lr = learning_rate(settings, step - 1)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.98 * square + 0.02 * gradient**2
        size = lr * (1 - 0.98**step) ** 0.5 / (1 - 0.9**step)
        weight = weight * (1 - lr * 0.1) - size * mean / (square.sqrt() + 0.5)
    torch.testing.assert_close(stepped(settings, start, gradients), weight)


@pytest.mark.parametrize("kind", ["adam", "nag"])
def test_a_restored_optimizer_takes_the_same_steps(kind):
    torch.manual_seed(0)
    settings = OptimizerSettings(optimizer=kind, lr=0.1, warmup=2)
    start, *gradients = torch.randn(5, 5)
    weight, saved = torch.nn.Parameter(start.clone()), {}
    for done, gradient in enumerate(gradients):
        optimizer = Optimizer([weight], settings)
        optimizer.restore(saved)
        weight.grad = gradient.clone()
        optimizer.step(done, optimizer.gradient_norm())
        saved = optimizer.tensors()
    assert torch.equal(weight, stepped(settings, start, gradients))


def test_nag_with_clipping():
    torch.manual_seed(0)
    settings = OptimizerSettings(
        optimizer="nag", lr=0.5, schedule="fixed", clip_norm=0.1, weight_decay=0.01
    )
    start, *gradients = torch.randn(7, 5, dtype=torch.float64)
    weight, velocity = start, 0
    for gradient in gradients:
        clipped = gradient * 0.1 / (gradient.norm() + 1e-6)
        weight = weight * (1 - 0.5 * 0.01) + 0.99**2 * velocity - 1.99 * 0.5 * clipped
        velocity = 0.99 * velocity - 0.5 * clipped
    torch.testing.assert_close(stepped(settings, start, gradients), weight)
