"""A model's weights: initialising, saving, loading, averaging and hashing them."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from mlsctl.data.dictionary import Dictionary
from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.files import atomic_write, fingerprint
from mlsctl.models.base import TranslationModel
from mlsctl.models.fconv import FConv
from mlsctl.models.settings import ModelSettings
from mlsctl.models.transformer import Transformer

Weights = dict[str, Tensor]
Notes = dict[str, Any]

# All notes are under one key of the metadata, as safetensors writes several in a random order.
_NOTES = "training"
_REMEDY = "Restore it from a copy, or remove the run and make it again."

_FAMILIES: dict[str, type[Transformer | FConv]] = {"transformer": Transformer, "fconv": FConv}


def weights_of(model: nn.Module) -> Weights:
    """A tied matrix appears once, under the first of its names."""
    return {name: parameter.detach() for name, parameter in model.named_parameters()}


def assign_weights(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    for name, parameter in weights_of(model).items():
        if name not in weights or weights[name].shape != parameter.shape:
            shape = tuple(parameter.shape)
            raise MlsctlError(f"The weights do not fit the model, which needs {name} {shape}.")
        parameter.copy_(weights[name])


def save_weights(path: Path, weights: Mapping[str, Tensor], notes: Notes | None = None) -> str:
    """Return the weights' hash. The file holds it too, and one of the notes."""
    on_cpu = {name: tensor.cpu().contiguous() for name, tensor in weights.items()}
    sha256 = weights_sha256(on_cpu)
    notes = {**(notes or {}), "weights_sha256": sha256}
    metadata = {_NOTES: json.dumps(notes | {"sha256": fingerprint(notes)})}
    with atomic_write(path) as scratch:
        # Written by Python, so that a full disk is an OSError like any other.
        scratch.write_bytes(save(on_cpu, metadata))
    return sha256


def load_weights(path: Path, sha256: str | None = None) -> Weights:
    """Checked against the file's own hash, and against `sha256`, which tells another run's file.

    Files of mlsctl 0.1.0 and 0.2.0 have no hash of their own.
    """
    with _opened(path) as file:
        names, own = file.keys(), _notes(file).get("weights_sha256")
        weights = {name: file.get_tensor(name) for name in names}
    if (recorded := {own, sha256} - {None}) and recorded != {weights_sha256(weights)}:
        raise DamagedFileError(f"{path} does not hold the weights that were recorded.", _REMEDY)
    return weights


def load_notes(path: Path) -> Notes:
    """Only the file's header is read."""
    with _opened(path) as file:
        return _notes(file)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (SafetensorError, FileNotFoundError, KeyError, ValueError) as error:
        raise DamagedFileError(f"{path} is missing or damaged.", _REMEDY) from error


def _notes(file: Any) -> Notes:
    metadata = file.metadata()
    notes: Notes = json.loads(metadata[_NOTES]) if metadata else {}
    is_hashed = "sha256" in notes or "weights_sha256" in notes
    if is_hashed and notes.pop("sha256") != fingerprint(notes):
        raise ValueError("The notes do not have their hash.")
    return notes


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
        digest.update(tensor.float().cpu().numpy().ravel().astype("<f4", copy=False).data)
    return digest.hexdigest()


def build_model(settings: ModelSettings, source: Sized, target: Sized) -> TranslationModel:
    """A model on the CPU for these dictionaries, initialised from torch's global generator."""
    family = _FAMILIES[settings.arch]
    return family(settings, len(source), len(target))


def load_model(
    settings: ModelSettings,
    source: Dictionary,
    target: Dictionary,
    path: Path,
    sha256: str | None = None,
) -> TranslationModel:
    """A model on the CPU with the weights in `path`, ready to decode. They must have `sha256`."""
    weights = load_weights(path, sha256)
    model = build_model(settings, source, target)
    assign_weights(model, weights)
    return model.eval()
