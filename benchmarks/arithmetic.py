"""The rate at which a device multiplies matrices, and how much of that training has to do."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.timing import seconds_for
from mlsctl.data.indexed import Integers
from mlsctl.models.settings import ModelSettings

MATRIX_SIDE = {"cpu": 1024, "cuda": 8192}
_REPEATS = 8


def matrix_rate(device: torch.device, dtype: torch.dtype = torch.float32) -> float:
    """GFLOP/s on large square matrices: the best product, by the best of torch's libraries."""
    side = MATRIX_SIDE[device.type]
    left, right = torch.randn(2, side, side, device=device, dtype=dtype)
    libraries = [(left, right)]
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        libraries.append((left.to_mkldnn(), right.to_mkldnn()))
    products = [_product(*operands) for operands in libraries]
    return 2 * side**3 / min(map(seconds_for, products * _REPEATS)) / 1e9


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def training_flops(
    settings: ModelSettings, vocabulary: int, sources: Integers, targets: Integers
) -> float:
    """In a Transformer's products, forward and backward, on sentences of these lengths.

    Padding counts for nothing, and neither do the attention scores that causality hides.
    """
    source, target = sources.astype(np.float64), targets.astype(np.float64)
    width = settings.width
    feed_forward = 2 * width * settings.ffn_width
    encoder_layer = source * (4 * width**2 + feed_forward) + 2 * width * source**2
    decoder_layer = (
        target * (6 * width**2 + feed_forward)
        + source * 2 * width**2
        + 2 * width * (target * (target + 1) / 2 + target * source)
    )
    multiplications = (
        settings.encoder_layers * encoder_layer
        + settings.decoder_layers * decoder_layer
        + target * width * vocabulary
    )
    # Each comes with an addition, and is done once forward and twice backward.
    return 6 * float(multiplications.sum())


def _product(left: Tensor, right: Tensor) -> Callable[[], None]:
    def multiply() -> None:
        functional.linear(left, right)
        wait_for(left.device)

    return multiply
