"""Our settings and smoothing prior as the options and files that fairseq-train takes."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mlsctl.data.dataset import Dataset
from mlsctl.errors import MlsctlError
from mlsctl.extensions import Function
from mlsctl.files import write_text
from mlsctl.models.fconv import FIRST_POSITION
from mlsctl.models.settings import ModelSettings, parse_convolutions
from mlsctl.training.fairseq.install import LAUNCHER, PLUGIN
from mlsctl.training.priors import own_prior, smoothing_prior
from mlsctl.training.settings import Configuration, OptimizerSettings, TrainingSettings, Variant

Options = dict[str, Any]

CRITERION = "prior_smoothed_cross_entropy"
"""The plug-in's."""

PRIOR_FILE = "prior.txt"


def model_options(settings: ModelSettings) -> Options:
    families = {"transformer": (_transformer_options, 0), "fconv": (_fconv_options, FIRST_POSITION)}
    own_options, first_position = families[settings.arch]
    positions = settings.max_positions + first_position
    return {
        "arch": settings.arch,
        **_on_both_sides(embed_dim=settings.width),
        **own_options(settings),
        "dropout": settings.dropout,
        "max_source_positions": positions,
        "max_target_positions": positions,
    }


def training_options(settings: TrainingSettings, devices: int = 1) -> Options:
    return {
        "label_smoothing": settings.alpha,
        **_optimizer_options(settings),
        "max_tokens": settings.batch_tokens,
        "update_freq": [settings.accumulate // devices],
        "max_epoch": settings.epochs,
        "max_update": settings.max_updates,
        "seed": settings.seed,
    }


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def as_arguments(options: Options) -> list[str]:
    """An option that is off or unset is left out."""
    arguments = []
    for option, value in options.items():
        if value is True:
            arguments.append(flag(option))
        elif isinstance(value, list):
            arguments += [flag(option), ",".join(map(str, value))]
        elif value is not False and value is not None:
            arguments += [flag(option), str(value)]
    return arguments


def _transformer_options(settings: ModelSettings) -> Options:
    return {
        "encoder_layers": settings.encoder_layers,
        "decoder_layers": settings.decoder_layers,
        **_on_both_sides(
            ffn_embed_dim=settings.ffn_width,
            attention_heads=settings.heads,
            normalize_before=settings.norm == "pre",
        ),
        "activation_fn": settings.activation,
        "share_all_embeddings": settings.tie == "all",
        "share_decoder_input_output_embed": settings.tie != "none",
        "attention_dropout": settings.attention_dropout,
        "activation_dropout": settings.activation_dropout,
    }


def _fconv_options(settings: ModelSettings) -> Options:
    return {
        "encoder_layers": str(parse_convolutions(settings.encoder_convolutions)),
        "decoder_layers": str(parse_convolutions(settings.decoder_convolutions)),
        "decoder_out_embed_dim": settings.output_width,
        "share_input_output_embed": settings.tie == "decoder",
    }


def _optimizer_options(settings: OptimizerSettings) -> Options:
    options: Options = {"optimizer": settings.optimizer}
    if settings.optimizer == "adam":
        options["adam_betas"] = f"({settings.adam_beta1},{settings.adam_beta2})"
        options["adam_eps"] = settings.adam_eps
    else:
        options["momentum"] = settings.momentum
    options |= {"lr": [settings.lr], "lr_scheduler": settings.schedule}
    if settings.schedule == "inverse_sqrt":
        options |= {"warmup_updates": settings.warmup, "warmup_init_lr": settings.warmup_init_lr}
    return options | {"weight_decay": settings.weight_decay, "clip_norm": settings.clip_norm}


def _on_both_sides(**options: Any) -> Options:
    return {
        f"{side}_{option}": value
        for option, value in options.items()
        for side in ("encoder", "decoder")
    }


def needs_prior_file(variant: Variant) -> bool:
    """Without one the plug-in's prior is uniform."""
    return variant.smoothing not in ("none", "ls")


def write_prior(path: Path, dataset: Dataset, variant: Variant, prior: Tensor) -> None:
    """A line for each entry of the target dictionary. Nine digits give a float32 back exactly."""
    _, target = dataset.dictionaries(variant.vocab)
    entries = zip(target.symbols, prior.tolist(), strict=True)
    write_text(path, "".join(f"{symbol} {probability:.9g}\n" for symbol, probability in entries))


def write_plugin(folder: Path, dataset: Dataset, variant: Variant, own: Function | None) -> Options:
    """Put the plug-in and the prior in `folder`, and return the options that use them."""
    prior = own_prior(own, dataset, variant.vocab) if own else smoothing_prior(dataset, variant)
    write_prior(folder / PRIOR_FILE, dataset, variant, prior)
    for name in ("__init__.py", "criterion.py", LAUNCHER.name):
        write_text(folder / PLUGIN.name / name, (PLUGIN / name).read_text(encoding="utf-8"))
    return {
        "user_dir": folder / PLUGIN.name,
        "criterion": CRITERION,
        "smoothing_prior": folder / PRIOR_FILE,
        "label_smoothing": variant.alpha,
    }


def train_arguments(
    config: Configuration, dataset: Dataset, data_bin: Path, prior: Path
) -> list[str]:
    check_runtime(config)
    settings, runtime = config.settings, config.runtime
    options = {
        "source_lang": dataset.src,
        "target_lang": dataset.tgt,
        **model_options(settings),
        "user_dir": PLUGIN,
        "criterion": CRITERION,
        "smoothing_prior": prior if needs_prior_file(settings) else None,
        **training_options(settings, runtime.devices),
        "max_tokens_valid": max(settings.batch_tokens, settings.max_positions),
        "skip_invalid_size_inputs_valid_test": True,
        "cpu": runtime.device == "cpu",
        "autocast_bf16": runtime.precision == "bf16",
        "distributed_world_size": runtime.devices,
        "num_workers": 0,
        "log_format": "simple",
    }
    return [str(data_bin), *as_arguments(options)]


def process_arguments(
    config: Configuration, dataset: Dataset, folder: Path, rank: int, scratch: Path
) -> list[str]:
    """For a process that mlsctl starts, in the run's folder. Its log shows no workspace path."""
    data_bin = dataset.bin_folder(config.settings.vocab).resolve()
    relative = Path(os.path.relpath(data_bin, folder.resolve()))
    device = torch.device(config.runtime.device)
    options = {"save_dir": scratch, "device_id": (device.index or 0) + rank}
    if config.runtime.devices > 1:
        options |= {
            "distributed_init_method": (scratch / "rendezvous").as_uri(),
            "distributed_backend": "nccl" if device.type == "cuda" else "gloo",
            "distributed_rank": rank,
            "distributed_no_spawn": True,
            "ddp_backend": "legacy_ddp",
        }
    return train_arguments(config, dataset, relative, Path(PRIOR_FILE)) + as_arguments(options)


def check_runtime(config: Configuration) -> None:
    accumulate, devices = config.settings.accumulate, config.runtime.devices
    if config.runtime.device == "mps":
        raise MlsctlError("fairseq cannot use Apple's GPU.", "Add --device cpu.")
    if accumulate % devices:
        raise MlsctlError(
            f"fairseq gives each device whole batches, and an update here has {accumulate} "
            f"('accumulate') for {devices} devices.",
            "Make 'accumulate' a multiple of --devices, or use the native engine.",
        )
    if config.runtime.deterministic and config.runtime.device != "cpu":
        raise MlsctlError(
            "fairseq cannot keep to repeatable kernels, as 'deterministic' asks.",
            "Use the native engine.",
        )
    if config.runtime.micro_batch_tokens:
        raise MlsctlError(
            "fairseq cannot cut a batch into micro-batches, as 'micro_batch_tokens' asks.",
            "Lower 'batch_tokens' and raise 'accumulate', or use the native engine.",
        )
