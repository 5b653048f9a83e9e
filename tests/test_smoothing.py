import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from mlsctl.smoothing import masked_prior, smoothed_loss, uniform_prior, weighted_prior

TOKENS = torch.arange(10)
COMMON, TARGET, SOURCE = TOKENS < 5, (TOKENS >= 5) & (TOKENS < 8), TOKENS >= 8


@pytest.mark.parametrize(
    ("gold", "nll", "ls", "mls", "wls"),
    [
        (5, 2.423041, 2.435541, 2.460541, 2.425541),
        (4, 2.673041, 2.660541, 2.685541, 2.650541),
        (9, 1.423041, 1.535541, 1.560541, 1.525541),  # Outside the support of MLS's prior.
    ],
)
def test_the_papers_equations(gold, nll, ls, mls, wls):
    priors = {
        ls: uniform_prior(10),
        mls: masked_prior(COMMON | TARGET),
        wls: weighted_prior([TARGET, COMMON, SOURCE], [0.4, 0.4, 0.2]),
    }
    logits = (TOKENS / 4)[None]
    for expected, prior in priors.items():
        loss = smoothed_loss(logits, torch.eye(10), torch.tensor([gold]), prior, 0.1)
        assert (loss.smoothed.item(), loss.nll.item()) == pytest.approx((expected, nll), abs=1e-6)


def dense_loss(hidden, weight, target, prior, alpha, bias):
    labels = (1 - alpha) * functional.one_hot(target, len(prior)).double() + alpha * prior
    return -(labels * functional.linear(hidden, weight, bias).log_softmax(-1)).sum()


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float64, 1e-11), (torch.float32, 1e-5), (torch.float16, 5e-3), (torch.bfloat16, 4e-2)],
)
@given(
    seed=st.integers(0, 10_000),
    rows=st.integers(1, 40),
    size=st.integers(2, 50),
    chunk_rows=st.integers(1, 50),
    alpha=st.floats(0, 0.9),
    has_bias=st.booleans(),
)
def test_loss_and_gradients_equal_the_dense_form(
    dtype, tolerance, seed, rows, size, chunk_rows, alpha, has_bias
):
    torch.manual_seed(seed)
    shapes = [(rows, 8), (size, 8), (size,)][: 2 + has_bias]
    ours = [(torch.randn(shape) / 2).to(dtype).requires_grad_() for shape in shapes]
    exact = [tensor.detach().double().requires_grad_() for tensor in ours]
    target = torch.randint(size, (rows,))
    prior = masked_prior((torch.rand(size) < 0.5) | (torch.arange(size) == 0))

    bias, exact_bias = (ours[2], exact[2]) if has_bias else (None, None)
    loss = smoothed_loss(*ours[:2], target, prior, alpha, bias=bias, chunk_rows=chunk_rows)
    expected = dense_loss(*exact[:2], target, prior, alpha, exact_bias)
    (loss.smoothed / 3).backward()
    (expected / 3).backward()

    assert loss.smoothed.item() == pytest.approx(expected.item(), rel=tolerance, abs=tolerance)
    for tensor, truth in zip(ours, exact, strict=True):
        assert tensor.grad.dtype == dtype
        torch.testing.assert_close(tensor.grad.double(), truth.grad, rtol=tolerance, atol=tolerance)


def test_a_uniform_prior_is_torchs_label_smoothing_with_padding_ignored():
    torch.manual_seed(0)
    hidden, weight, target = torch.randn(3, 5, 8), torch.randn(11, 8), torch.randint(4, (3, 5))
    ours = smoothed_loss(hidden, weight, target, uniform_prior(11), 0.2, ignore_index=1)
    theirs = functional.cross_entropy(
        (hidden @ weight.T).mT, target, ignore_index=1, label_smoothing=0.2, reduction="sum"
    )
    torch.testing.assert_close(ours.smoothed, theirs)


def test_autocast_keeps_float32_sums_and_gradients():
    torch.manual_seed(0)
    hidden, weight = (torch.randn(9, 8, requires_grad=True) for _ in range(2))
    arguments = hidden, weight, torch.arange(9), uniform_prior(9), 0.1
    with torch.autocast("cpu", torch.bfloat16):
        loss = smoothed_loss(*arguments).smoothed
    loss.backward()
    assert loss.dtype == weight.grad.dtype == hidden.grad.dtype == torch.float32
    assert loss.item() == pytest.approx(smoothed_loss(*arguments).smoothed.item(), rel=0.02)


def test_a_hopeless_gold_token_has_a_finite_loss():
    logits = torch.tensor([[1000.0, -1000.0]])
    assert smoothed_loss(logits, torch.eye(2), torch.tensor([1]), uniform_prior(2), 0).nll == 2000


@pytest.mark.parametrize("betas", [(0, 0), (-1, 2), (1, 1)])
def test_impossible_priors_are_refused(betas):
    with pytest.raises(ValueError, match="beta"):
        weighted_prior([COMMON, TOKENS < 0], betas)


def test_the_module_needs_only_torch():
    code = "import sys, mlsctl.smoothing; print(*(m for m in sys.modules if 'mlsctl.' in m))"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sorted(imported) == ["mlsctl.onednn", "mlsctl.smoothing"]
