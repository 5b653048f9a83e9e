"""Reading and writing fairseq's checkpoints without fairseq, and without running their code."""

import io
import os
import pickle
import re
import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import torch
from torch import Tensor

from mlsctl.data.dictionary import Dictionary
from mlsctl.errors import MlsctlError
from mlsctl.files import shipped
from mlsctl.models.base import TranslationModel
from mlsctl.models.weights import Weights, build_model, weights_of
from mlsctl.settings import Settings, load_yaml
from mlsctl.training.fairseq.to_fairseq import Options, model_options, training_options
from mlsctl.training.settings import TrainingSettings

# Later groups win, so the model's own copy of an option is the one that counts.
_GROUPS = (
    *("common", "distributed_training", "dataset", "optimization"),
    *("optimizer", "lr_scheduler", "criterion", "task", "model"),
)

# Without these markers fairseq takes the weights for those of its earliest versions.
_VERSIONS = {
    "transformer": {"encoder.version": 3.0, "decoder.version": 3.0},
    "fconv": {"decoder.version": 2.0},
}
_ROW_FOR_EACH_TOKEN = (
    ("encoder.embed_tokens.",),
    ("decoder.embed_tokens.", "decoder.output_projection.", "decoder.fc3."),
)


class CheckpointFormat(Settings):
    """See recipes/formats/fairseq.yaml."""

    records: tuple[str, ...]
    unsupported: tuple[str, ...]
    renamed: dict[str, str]
    not_weights: tuple[str, ...]
    criteria: dict[str, str]


@cache
def known_format() -> CheckpointFormat:
    return CheckpointFormat.parse(load_yaml(shipped("formats") / "fairseq.yaml"))


@dataclass(frozen=True)
class FairseqCheckpoint:
    path: Path
    options: Options
    """Flat, whether the file has `args` or the groups of `cfg`."""
    weights: Weights
    """In float32, under today's names. A tied matrix is there under each of them."""
    updates: int | None

    @property
    def data_bin(self) -> PurePath | None:
        """As fairseq-train was given it. Of several, the first has the dictionaries."""
        data = self.options.get("data")
        return PurePath(data.split(os.pathsep)[0]) if data and isinstance(data, str) else None

    def dictionary_folders(self) -> list[Path]:
        """Where its own dictionaries may be, the surest place first.

        A relative path is not tried from the current folder, whose `data-bin` may be any other.
        """
        home = self.path.absolute().parent
        if self.data_bin is None:
            return [home]
        # fairseq-train was started where `--save-dir` leads from.
        saved = PurePath(str(self.options.get("save_dir") or "")).parts
        started = (
            [home.parents[len(saved) - 1]]
            if saved and home.parts[1:][-len(saved) :] == saved
            else []
        )
        return [home, *(start / self.data_bin for start in (*started, home))]


def read_checkpoint(path: Path) -> FairseqCheckpoint:
    state = _load(path)
    try:
        history = state.get("optimizer_history") or [{}]
        updates = history[-1].get("num_updates")
        options, weights = _options(state), _weights(state["model"])
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise _not_a_checkpoint(path) from None
    return FairseqCheckpoint(path, options, weights, updates if isinstance(updates, int) else None)


class _Record:
    """Stands in for every allowed class and function."""

    def __init__(self, *_: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _load(path: Path) -> Any:
    if not path.is_file():
        raise MlsctlError(f"{path}: no such file.", "Give a checkpoint that fairseq-train wrote.")
    allowed: list[Any] = [(_Record, name) for name in known_format().records]
    allowed.append((lambda *_: {}, "collections.defaultdict"))
    with path.open("rb") as file, torch.serialization.safe_globals(allowed):
        try:
            with warnings.catch_warnings(action="ignore"):
                return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            if named := re.search(r"GLOBAL (\S+)", str(error)):
                raise MlsctlError(
                    f"{path} asks to load {named[1]}, which could run code, so it was not read.",
                    "If you trust it, load it with fairseq and save only 'model' and 'args' or "
                    "'cfg', as plain values.",
                ) from None
            raise _not_a_checkpoint(path) from None
        except Exception:  # torch has no one type for a file that is cut short, or is not its own.
            raise _not_a_checkpoint(path) from None


def _not_a_checkpoint(path: Path) -> MlsctlError:
    return MlsctlError(
        f"{path} is damaged, or is not a fairseq checkpoint.",
        "Give a file that fairseq-train wrote, such as checkpoint_best.pt.",
    )


def _options(state: Mapping[str, Any]) -> Options:
    if state.get("args") is not None:
        return dict(_plain(state["args"]))
    groups, options = _plain(state["cfg"]), {}
    for group in _GROUPS:
        values = _flattened(groups.get(group) or {})
        if name := values.pop("_name", None):
            options["arch" if group == "model" else group] = name
        options |= {key: value for key, value in values.items() if not _is_reference(value)}
    return options


def _plain(value: Any) -> Any:
    """What a Namespace holds, or one of the omegaconf containers that some versions saved."""
    if isinstance(value, _Record):
        fields = value.state if isinstance(value.state, dict) else {"_val": None}
        return _plain(next((fields[key] for key in ("_content", "_val") if key in fields), fields))
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Options:
    """`encoder: {layers: 6}` is the option `encoder_layers`."""
    flat: Options = {}
    for key, value in values.items():
        is_group = isinstance(value, dict)
        flat |= _flattened(value, f"{prefix}{key}_") if is_group else {prefix + key: value}
    return flat


def _is_reference(value: Any) -> bool:
    """Such as `${optimization.lr}`, which only repeats another option."""
    return isinstance(value, str) and value.startswith("${")


def _weights(tensors: Mapping[str, Tensor]) -> Weights:
    form, weights = known_format(), {}
    for name, tensor in tensors.items():
        if any(re.search(pattern, name) for pattern in form.not_weights):
            continue
        for pattern, replacement in form.renamed.items():
            name = re.sub(pattern, replacement, name)
        if fused := re.fullmatch(r"(.*_attn)\.in_proj_(weight|bias)", name):
            for letter, part in zip("qkv", tensor.chunk(3), strict=True):
                weights[f"{fused[1]}.{letter}_proj.{fused[2]}"] = part.float()
        else:
            weights[name] = tensor.float()
    return weights


def with_ids_of(
    checkpoint: FairseqCheckpoint, own: Sequence[Dictionary], wanted: Sequence[Dictionary]
) -> FairseqCheckpoint:
    """The same model for dictionaries (source, target) that have its `own` in another order."""
    weights = dict(checkpoint.weights)
    for layers, old, new in zip(_ROW_FOR_EACH_TOKEN, own, wanted, strict=True):
        if old != new:
            rows = torch.tensor([old.index(symbol) for symbol in new.symbols])
            for name, tensor in checkpoint.weights.items():
                if name.startswith(layers) and tensor.shape[:1] == rows.shape:
                    weights[name] = tensor[rows]
    return replace(checkpoint, weights=weights)


def check_dictionaries(
    checkpoint: FairseqCheckpoint, source: Dictionary, target: Dictionary
) -> None:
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
    checkpoint: FairseqCheckpoint,
    settings: TrainingSettings,
    source: Dictionary,
    target: Dictionary,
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
