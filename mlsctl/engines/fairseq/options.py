"""Our settings as fairseq's options, named as in its checkpoints."""

from typing import Any

from mlsctl.engines.settings import OptimizerSettings, TrainingSettings
from mlsctl.models.fconv import FIRST_POSITION
from mlsctl.models.settings import ModelSettings, parse_convolutions

Options = dict[str, Any]

CRITERION = "prior_smoothed_cross_entropy"
"""The plug-in's."""


def model_options(settings: ModelSettings) -> Options:
    is_fconv = settings.arch == "fconv"
    positions = settings.max_positions + (FIRST_POSITION if is_fconv else 0)
    return {
        "arch": settings.arch,
        **_on_both_sides(embed_dim=settings.width),
        **(_fconv_options(settings) if is_fconv else _transformer_options(settings)),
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
