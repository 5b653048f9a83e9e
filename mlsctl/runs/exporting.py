"""Writing a run's model for another toolkit, with what is needed to feed it text."""

import shutil
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from mlsctl import __version__
from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import EOS, SPECIALS, Dictionary
from mlsctl.data.layout import SIDES
from mlsctl.errors import MlsctlError, require_extra
from mlsctl.files import atomic_write, write_json
from mlsctl.models.settings import ModelSettings
from mlsctl.models.weights import weights_of, weights_sha256
from mlsctl.runs.evaluation import FINAL
from mlsctl.runs.store import Run
from mlsctl.runs.translator import load_checkpoint
from mlsctl.training.fairseq.checkpoint import write_checkpoint

Toolkit = Literal["fairseq", "ctranslate2"]

FAIRSEQ_FILE = "model.pt"
DESCRIPTION_FILE = "mlsctl.json"


def check_convertible(settings: ModelSettings) -> None:
    if settings.arch != "transformer":
        raise MlsctlError(f"CTranslate2 has no {settings.arch} model.", "Use --to fairseq.")
    require_extra("ctranslate2", "This export")


@torch.no_grad()
def write_ctranslate2(
    folder: Path, model: Any, settings: ModelSettings, source: Dictionary, target: Dictionary
) -> None:
    from ctranslate2 import specs

    spec = specs.TransformerSpec.from_config(
        (settings.encoder_layers, settings.decoder_layers),
        settings.heads,
        pre_norm=settings.norm == "pre",
        activation=specs.Activation[settings.activation.upper()],
    )
    _fill_stack(spec.encoder, spec.encoder.embeddings[0], model.encoder)
    _fill_stack(spec.decoder, spec.decoder.embeddings, model.decoder)
    spec.decoder.projection.weight = model.decoder.output_projection.weight.detach().numpy()
    spec.register_source_vocabulary(source.symbols)
    spec.register_target_vocabulary(target.symbols)
    spec.config.add_source_eos = True
    spec.config.decoder_start_token = SPECIALS[EOS]
    spec.validate()
    spec.optimize(quantization=None)  # Stores a tied matrix once.
    spec.save(str(folder))


def _fill_stack(spec: Any, embeddings: Any, stack: Any) -> None:
    embeddings.weight = stack.embed_tokens.weight.detach().numpy()
    spec.position_encodings.encodings = stack.positions.numpy()
    if isinstance(stack.layer_norm, nn.LayerNorm):
        _fill_norm(spec, stack.layer_norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        own = layer.self_attn
        _fill_linear(layer_spec.self_attention.linear[0], own.q_proj, own.k_proj, own.v_proj)
        _fill_linear(layer_spec.self_attention.linear[1], own.out_proj)
        _fill_norm(layer_spec.self_attention, layer.self_attn_layer_norm)
        if hasattr(layer, "encoder_attn"):
            _fill_source_attention(layer_spec.attention, layer)
        _fill_linear(layer_spec.ffn.linear_0, layer.fc1)
        _fill_linear(layer_spec.ffn.linear_1, layer.fc2)
        _fill_norm(layer_spec.ffn, layer.final_layer_norm)


def _fill_source_attention(spec: Any, layer: Any) -> None:
    attention = layer.encoder_attn
    _fill_linear(spec.linear[0], attention.q_proj)
    _fill_linear(spec.linear[1], attention.k_proj, attention.v_proj)
    _fill_linear(spec.linear[2], attention.out_proj)
    _fill_norm(spec, layer.encoder_attn_layer_norm)


def _fill_linear(spec: Any, *layers: nn.Linear) -> None:
    """Layers that read the same input are stacked into one."""
    spec.weight = torch.cat([layer.weight for layer in layers]).numpy()
    spec.bias = torch.cat([layer.bias for layer in layers]).numpy()


def _fill_norm(block: Any, norm: nn.LayerNorm) -> None:
    block.layer_norm.gamma, block.layer_norm.beta = (
        norm.weight.detach().numpy(),
        norm.bias.detach().numpy(),
    )


def export_run(run: Run, toolkit: Toolkit, folder: Path, checkpoint: str = FINAL) -> dict[str, Any]:
    """Make `folder`, which must be new or empty, and return what its `mlsctl.json` says."""
    settings, dataset = run.settings, run.dataset()
    if toolkit == "ctranslate2":
        check_convertible(settings)
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir()) or folder == Path.cwd()):
        raise MlsctlError(f"{folder} is in use.", "Name a new folder with --output.")
    model, *dictionaries = load_checkpoint(run, dataset, checkpoint)
    description = {
        "name": run.name,
        "label": run.record.label,
        "toolkit": toolkit,
        "checkpoint": checkpoint,
        "weights_sha256": weights_sha256(weights_of(model)),
        "src": dataset.src,
        "tgt": dataset.tgt,
        "text": dataset.text,
        "subwords": dataset.subwords,
        "mlsctl": __version__,
    }
    with atomic_write(folder) as scratch:
        scratch.mkdir()
        if toolkit == "fairseq":
            write_checkpoint(scratch / FAIRSEQ_FILE, model, settings, (dataset.src, dataset.tgt))
        else:
            write_ctranslate2(scratch, model, settings, *dictionaries)
        for side, dictionary in zip(SIDES, dictionaries, strict=True):
            dictionary.save(scratch / f"dict.{dataset.layout.lang(side)}.txt")
        _copy_subword_models(dataset, scratch)
        write_json(scratch / DESCRIPTION_FILE, description)
    return description


def _copy_subword_models(dataset: Dataset, folder: Path) -> None:
    for side in SIDES:
        if file := dataset.subword_model(side).file:
            shutil.copyfile(file, folder / file.name)
