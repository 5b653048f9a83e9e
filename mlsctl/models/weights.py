"""Weights as named tensors: saving, loading, averaging and hashing them."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.files import written_aside

Weights = dict[str, Tensor]


def weights_of(model: nn.Module) -> Weights:
    """A tied matrix appears once, under the first of its names."""
    return {name: parameter.detach() for name, parameter in model.named_parameters()}


def assign_weights(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    for name, parameter in weights_of(model).items():
        if name not in weights or weights[name].shape != parameter.shape:
            shape = tuple(parameter.shape)
            raise MlsctlError(f"The weights do not fit the model, which needs {name} {shape}.")
        parameter.copy_(weights[name])


def save_weights(
    path: Path, weights: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    on_cpu = {name: tensor.cpu().contiguous() for name, tensor in weights.items()}
    with written_aside(path) as scratch:
        # Written by Python, so that a full disk is an OSError like any other.
        scratch.write_bytes(save(on_cpu, metadata))


def load_weights(path: Path) -> Weights:
    return load_with_metadata(path)[0]


def load_with_metadata(path: Path) -> tuple[Weights, dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except (SafetensorError, FileNotFoundError) as error:
        raise DamagedFileError(f"{path} is missing or damaged.") from error


def average_weights(checkpoints: Sequence[Mapping[str, Tensor]]) -> Weights:
    return {
        name: torch.stack([weights[name].float() for weights in checkpoints]).mean(0)
        for name in checkpoints[0]
    }


def weights_sha256(weights: Mapping[str, Tensor]) -> str:
    """A hash of the names, shapes and float32 values, however a file lays them out."""
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.float().cpu().numpy().astype("<f4").tobytes())
    return digest.hexdigest()
