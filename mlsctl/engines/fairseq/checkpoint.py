"""Reading a fairseq checkpoint without fairseq, and without running anything that it names."""

import os
import pickle
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import torch
from torch import Tensor

from mlsctl.engines.fairseq.options import Options
from mlsctl.errors import MlsctlError
from mlsctl.files import shipped
from mlsctl.models.weights import Weights
from mlsctl.settings import Settings
from mlsctl.yaml_text import load_yaml

# Later groups win, so the model's own copy of an option is the one that counts.
_GROUPS = (
    *("common", "distributed_training", "dataset", "optimization"),
    *("optimizer", "lr_scheduler", "criterion", "task", "model"),
)


class Format(Settings):
    """See recipes/formats/fairseq.yaml."""

    records: tuple[str, ...]
    unsupported: tuple[str, ...]
    renamed: dict[str, str]
    not_weights: tuple[str, ...]
    criteria: dict[str, str]


@cache
def known_format() -> Format:
    return Format.parse(load_yaml(shipped("formats") / "fairseq.yaml"))


@dataclass(frozen=True)
class Checkpoint:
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


def read_checkpoint(path: Path) -> Checkpoint:
    state = _load(path)
    try:
        history = state.get("optimizer_history") or [{}]
        updates = history[-1].get("num_updates")
        options, weights = _options(state), _weights(state["model"])
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise _not_a_checkpoint(path) from None
    return Checkpoint(path, options, weights, updates if isinstance(updates, int) else None)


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
