"""Making the model that settings describe."""

from pathlib import Path

from mlsctl.data.dictionary import Dictionary
from mlsctl.models.base import TranslationModel
from mlsctl.models.settings import ModelSettings
from mlsctl.models.transformer import Transformer
from mlsctl.models.weights import assign_weights, load_weights


def build_model(
    settings: ModelSettings, source: Dictionary, target: Dictionary
) -> TranslationModel:
    """A model on the CPU, initialised from torch's global generator."""
    return Transformer(settings, len(source), len(target))


def load_model(
    settings: ModelSettings, source: Dictionary, target: Dictionary, path: Path
) -> TranslationModel:
    """A model on the CPU with the weights in `path`, ready to decode."""
    model = build_model(settings, source, target)
    assign_weights(model, load_weights(path))
    return model.eval()
