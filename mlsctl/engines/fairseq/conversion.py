"""Weights on their way between our models and fairseq's checkpoints."""

import io
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from mlsctl.data.dictionary import Dictionary
from mlsctl.engines.fairseq.checkpoint import Checkpoint
from mlsctl.engines.fairseq.options import model_options, training_options
from mlsctl.engines.settings import TrainingSettings
from mlsctl.errors import MlsctlError
from mlsctl.models.base import TranslationModel
from mlsctl.models.build import build_model
from mlsctl.models.weights import Weights, weights_of

# Without these markers fairseq takes the weights for those of its earliest versions.
_VERSIONS = {
    "transformer": {"encoder.version": 3.0, "decoder.version": 3.0},
    "fconv": {"decoder.version": 2.0},
}
_ROW_FOR_EACH_TOKEN = (
    ("encoder.embed_tokens.",),
    ("decoder.embed_tokens.", "decoder.output_projection.", "decoder.fc3."),
)


def with_ids_of(
    checkpoint: Checkpoint, own: Sequence[Dictionary], wanted: Sequence[Dictionary]
) -> Checkpoint:
    """The same model for dictionaries (source, target) that have its `own` in another order."""
    weights = dict(checkpoint.weights)
    for layers, old, new in zip(_ROW_FOR_EACH_TOKEN, own, wanted, strict=True):
        if old != new:
            rows = torch.tensor([old.index(symbol) for symbol in new.symbols])
            for name, tensor in checkpoint.weights.items():
                if name.startswith(layers) and tensor.shape[:1] == rows.shape:
                    weights[name] = tensor[rows]
    return replace(checkpoint, weights=weights)


def check_dictionaries(checkpoint: Checkpoint, source: Dictionary, target: Dictionary) -> None:
    for stack, side, dictionary in (("encoder", "source", source), ("decoder", "target", target)):
        table = checkpoint.weights.get(f"{stack}.embed_tokens.weight")
        if table is not None and len(table) != len(dictionary):
            raise MlsctlError(
                f"{checkpoint.path} has a {side} vocabulary of {len(table):,}, and the {side} "
                f"dictionary has {len(dictionary):,} entries.",
                "Give the data that it was trained on, with the languages the right way round.",
            )
    if checkpoint.options.get("share_all_embeddings") and source != target:
        raise MlsctlError(
            f"{checkpoint.path} has a joint vocabulary, and the two dictionaries differ.",
            "Give the data that it was trained on.",
        )


def weights_from(
    checkpoint: Checkpoint, settings: TrainingSettings, source: Dictionary, target: Dictionary
) -> Weights:
    """The checkpoint's weights, if they are exactly those of the model that `settings` describe."""
    with torch.device("meta"):
        model = build_model(settings, source, target)
    if unknown := sorted(checkpoint.weights.keys() - model.state_dict().keys()):
        raise MlsctlError(
            f"{checkpoint.path} has weights that mlsctl's {settings.arch} lacks, such as "
            f"{unknown[0]}."
        )
    needed = weights_of(model)
    for name, parameter in needed.items():
        found = checkpoint.weights.get(name)
        if found is None or found.shape != parameter.shape:
            raise MlsctlError(
                f"{checkpoint.path} should have {name} of shape {tuple(parameter.shape)}, and has "
                f"{'none' if found is None else tuple(found.shape)}."
            )
        if not found.isfinite().all():
            raise MlsctlError(f"{checkpoint.path} has values in {name} that are not numbers.")
    return {name: checkpoint.weights[name].clone() for name in needed}


def write_checkpoint(
    path: Path, model: TranslationModel, settings: TrainingSettings, languages: tuple[str, str]
) -> None:
    """It names fairseq's own criterion whatever the variant, so that it loads with no plug-in."""
    tensors = dict(model.state_dict())
    tensors |= {name: torch.tensor([number]) for name, number in _VERSIONS[settings.arch].items()}
    options = {
        "task": "translation",
        "data": ".",
        "source_lang": languages[0],
        "target_lang": languages[1],
        **model_options(settings),
        "criterion": "label_smoothed_cross_entropy",
        **training_options(settings),
        "mlsctl_smoothing": settings.smoothing,
        "mlsctl_betas": list(settings.betas) if settings.betas else None,
    }
    state = {
        "args": Namespace(**{key: value for key, value in options.items() if value is not None}),
        "model": tensors,
        "optimizer_history": [{"lr_scheduler_state": {}}],
        "extra_state": {},
    }
    contents = io.BytesIO()  # Written by Python, so that a full disk is an OSError like any other.
    torch.save(state, contents)
    path.write_bytes(contents.getbuffer())
