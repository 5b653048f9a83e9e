"""Making the model that settings describe."""

from collections.abc import Sized
from pathlib import Path

from mlsctl.data.dictionary import Dictionary
from mlsctl.models.base import TranslationModel
from mlsctl.models.fconv import FConv
from mlsctl.models.settings import ModelSettings
from mlsctl.models.transformer import Transformer
from mlsctl.models.weights import assign_weights, load_weights


def build_model(settings: ModelSettings, source: Sized, target: Sized) -> TranslationModel:
    """A model on the CPU for these dictionaries, initialised from torch's global generator."""
    family = FConv if settings.arch == "fconv" else Transformer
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
