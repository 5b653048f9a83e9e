"""From a checkpoint's options to our settings. What we cannot compute alike is refused by name."""

import ast
import logging
from collections.abc import Mapping
from typing import Any, NoReturn

from mlsctl.data.layout import Vocab
from mlsctl.errors import MlsctlError
from mlsctl.models.fconv import FIRST_POSITION
from mlsctl.models.settings import MAX_LAYERS, ModelSettings, format_convolutions
from mlsctl.settings import Overrides
from mlsctl.training.fairseq.checkpoint import FairseqCheckpoint, known_format
from mlsctl.training.fairseq.to_fairseq import CRITERION, Options, flag
from mlsctl.training.settings import LIMITS, TrainingSettings, check_limits

log = logging.getLogger(__name__)


def settings_of(
    checkpoint: FairseqCheckpoint, vocab: Vocab, variant: Mapping[str, Any]
) -> TrainingSettings:
    """`variant` is what the user says of the smoothing, which goes before what the file says."""
    options = checkpoint.options
    try:
        values = _model(checkpoint) | _training(options) | _variant(checkpoint, variant)
    except KeyError as error:
        raise MlsctlError(f"{checkpoint.path} does not record {flag(error.args[0])}.") from None
    except (TypeError, ValueError, SyntaxError):
        raise MlsctlError(f"The options in {checkpoint.path} cannot be understood.") from None
    fixed = {"vocab": vocab, "engine": "fairseq", "average": 1}
    settings = TrainingSettings.parse(values | fixed, str(checkpoint.path))
    try:
        check_limits((key, getattr(settings, key)) for key in ModelSettings.model_fields)
    except MlsctlError as error:
        raise MlsctlError(f"{checkpoint.path} is too large a model. {error.cause}") from None
    return settings


def _model(checkpoint: FairseqCheckpoint) -> Overrides:
    options = checkpoint.options
    arch = str(options["arch"])
    if options.get("task", "translation") != "translation":
        _refuse(checkpoint, "task")
    if not arch.startswith(("transformer", "fconv")) or arch.startswith("fconv_self_att"):
        _refuse(checkpoint, "arch")
    if used := [option for option in known_format().unsupported if options.get(option)]:
        _refuse(checkpoint, *used)
    positions = min(options.get(f"max_{side}_positions") or 1024 for side in ("source", "target"))
    common = {
        "width": _on_both_sides(checkpoint, "embed_dim"),
        "dropout": options.get("dropout", 0.1),
        "max_positions": min(positions, LIMITS["max_positions"]),  # No Transformer weight has it.
    }
    return common | (_fconv(checkpoint) if arch.startswith("fconv") else _transformer(checkpoint))


def _transformer(checkpoint: FairseqCheckpoint) -> Overrides:
    options = checkpoint.options
    is_pre_norm = _on_both_sides(checkpoint, "normalize_before")
    if options.get("activation_fn", "relu") not in ("relu", "gelu"):
        _refuse(checkpoint, "activation_fn")
    if is_pre_norm and options.get("no_decoder_final_norm"):
        _refuse(checkpoint, "no_decoder_final_norm")
    for option in ("decoder_input_dim", "decoder_output_dim"):
        if options.get(option) not in (None, options["decoder_embed_dim"]):
            _refuse(checkpoint, option)
    tie = "decoder" if options.get("share_decoder_input_output_embed") else "none"
    return {
        "encoder_layers": options["encoder_layers"],
        "decoder_layers": options["decoder_layers"],
        "ffn_width": _on_both_sides(checkpoint, "ffn_embed_dim"),
        "heads": _on_both_sides(checkpoint, "attention_heads"),
        "norm": "pre" if is_pre_norm else "post",
        "activation": options.get("activation_fn", "relu"),
        "tie": "all" if options.get("share_all_embeddings") else tie,
        "attention_dropout": options.get("attention_dropout", 0),
        "activation_dropout": options.get("activation_dropout") or options.get("relu_dropout", 0),
    }


def _fconv(checkpoint: FairseqCheckpoint) -> Overrides:
    options = checkpoint.options
    attention = _literal(options.get("decoder_attention", "True"))
    if not all(attention if isinstance(attention, list) else [attention]):
        _refuse(checkpoint, "decoder_attention")
    positions = _on_both_sides(checkpoint, "positions", "max_source_", "max_target_")
    return {
        "arch": "fconv",
        "encoder_convolutions": _convolutions(checkpoint, "encoder_layers"),
        "decoder_convolutions": _convolutions(checkpoint, "decoder_layers"),
        "output_width": options["decoder_out_embed_dim"],
        "tie": "decoder" if options.get("share_input_output_embed") else "none",
        "max_positions": positions - FIRST_POSITION,
    }


def _convolutions(checkpoint: FairseqCheckpoint, option: str) -> str:
    layers = _literal(checkpoint.options[option])
    if any(residual not in ([], [1]) for _, _, *residual in layers):
        _refuse(checkpoint, option)
    return format_convolutions((channels, kernel) for channels, kernel, *_ in layers)


def _literal(source: str) -> Any:
    """A Python literal, with `+` and `*` for lists. fairseq gives these options to `eval`."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.BinOp(left, ast.Add(), right):
                return value(left) + value(right)
            case ast.BinOp(left, ast.Mult(), ast.Constant(int(times))):
                if len(repeated := value(left)) * times <= MAX_LAYERS:
                    return repeated * times
        return ast.literal_eval(node)

    return value(ast.parse(source.strip(), mode="eval").body)


def _on_both_sides(
    checkpoint: FairseqCheckpoint, option: str, first: str = "encoder_", second: str = "decoder_"
) -> Any:
    first, second = first + option, second + option
    if checkpoint.options[first] != checkpoint.options[second]:
        _refuse(checkpoint, first, second, reason="Its models have one value for both.")
    return checkpoint.options[first]


def _refuse(checkpoint: FairseqCheckpoint, *options: str, reason: str = "") -> NoReturn:
    values = {flag(option): checkpoint.options[option] for option in options}
    listed = " and ".join(
        name if value is True else f"{name} {value}" for name, value in values.items()
    )
    raise MlsctlError(
        f"{checkpoint.path} was trained with {listed}, which mlsctl cannot reproduce.",
        f"{reason} Decode it with fairseq, and give the log to `mlsctl score --hyp`.".strip(),
    )


def _variant(checkpoint: FairseqCheckpoint, given: Mapping[str, Any]) -> Overrides:
    options = checkpoint.options
    criterion = options.get("criterion")
    recorded = options.get("mlsctl_smoothing") or known_format().criteria.get(str(criterion))
    if criterion == CRITERION and not options.get("smoothing_prior"):
        recorded = "ls"
    alpha = options.get("label_smoothing", 0)
    smoothing = given.get("smoothing") or (recorded if alpha or not recorded else "none")
    if smoothing is None:
        raise MlsctlError(
            f"{checkpoint.path} was trained with --criterion {criterion}, which does not tell "
            "how it smoothed its labels.",
            "Say so with --smoothing none, ls, wls or mls.",
        )
    betas = given.get("betas") or (_betas(options) if smoothing == "wls" else None)
    if smoothing == "wls" and not betas:
        raise MlsctlError(f"{checkpoint.path} does not record WLS's weights.", "Give --betas.")
    return {"smoothing": smoothing, "alpha": given.get("alpha") or alpha, "betas": betas}


def _betas(options: Options) -> Any:
    """As our export writes them, or as the flags of the paper's authors."""
    theirs = [options.get(option) for option in ("lp_beta", "lp_gamma", "lp_eps")]
    return options.get("mlsctl_betas") or (theirs if None not in theirs else None)


def _training(options: Options) -> Overrides:
    """How it was trained. This only describes the run, so what has no setting is passed over."""
    betas = options.get("adam_betas", [None, None])
    beta1, beta2 = _literal(betas) if isinstance(betas, str) else betas
    devices = options.get("distributed_world_size") or 1
    found = {
        "optimizer": options.get("optimizer"),
        "lr": _first(options.get("lr")),
        "schedule": options.get("lr_scheduler"),
        "warmup": options.get("warmup_updates") or None,
        "adam_beta1": beta1,
        "adam_beta2": beta2,
        "batch_tokens": options.get("max_tokens"),
        "accumulate": (_first(options.get("update_freq")) or 1) * devices,
        "epochs": options.get("max_epoch") or None,
        "max_updates": options.get("max_update") or None,
    }
    same_name = ("warmup_init_lr", "adam_eps", "momentum", "weight_decay", "clip_norm", "seed")
    found |= {key: options.get(key) for key in same_name}
    return {key: value for key, value in found.items() if value is not None and _fits(key, value)}


def _first(values: Any) -> Any:
    return values[0] if isinstance(values, list) else values


def _fits(key: str, value: Any) -> bool:
    try:
        TrainingSettings.parse({key: value})
    except MlsctlError:
        log.warning("mlsctl has no %s=%s, so the run's settings show the default.", key, value)
        return False
    return True
