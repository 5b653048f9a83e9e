"""What makes two runs the same, what to call one, and how two differ."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlsctl.extensions import Identity
from mlsctl.files import fingerprint
from mlsctl.training.settings import TrainingSettings, Variant, format_betas, variant_label

# What varies between the runs of one table.
VARIED_IN_A_GROUP = frozenset({*Variant.model_fields, "seed"})
INIT_DIGITS = 12
"""This much of a parent run's hash is shown, and is enough to name it."""


def run_id(
    settings: TrainingSettings, data_sha256: str, ignoring: frozenset[str] = frozenset()
) -> str:
    """Defaults are left out, so that a setting added later changes no run's identity."""
    chosen = settings.model_dump(mode="json", exclude_defaults=True, exclude=set(ignoring))
    return fingerprint({"settings": chosen, "data": data_sha256})


def imported_run_id(settings: TrainingSettings, data_sha256: str, weights_sha256: str) -> str:
    """The settings do not decide an imported run's weights, so its identity includes them."""
    return fingerprint([run_id(settings, data_sha256), weights_sha256])


def group_id(settings: TrainingSettings, data_sha256: str) -> str:
    """Shared by runs that agree in all but variant, alpha, betas and seed."""
    return run_id(settings, data_sha256, ignoring=VARIED_IN_A_GROUP)


def derive_name(dataset: str, preset: str, settings: TrainingSettings, identity: str) -> str:
    """Such as `multi30k-deen-tiny-mls0.1-s1-3fa29c`. The last part tells other settings apart."""
    own, alpha = settings.functions, f"{settings.alpha:g}" if settings.alpha else ""
    parts = (
        [dataset[:30], Path(preset).stem[:12]] if own else [dataset[:60], Path(preset).stem[:30]]
    )
    if settings.init:
        parts[1] = f"from{settings.init[:6]}"
    if "smoothing" in own:
        parts += [_as_name(own["smoothing"]), alpha or "0"]
    else:
        parts.append(variant_label(settings.smoothing, settings.vocab).lower() + alpha)
    if "loss" in own:
        parts.append(_as_name(own["loss"]))
    if settings.betas:
        parts.append("_".join(f"{beta:.2g}" for beta in settings.betas))
    if settings.engine != "native":
        parts.append(settings.engine)
    return "-".join([*parts, f"s{settings.seed}", identity[:6]])


def _as_name(function: Identity) -> str:
    """Such as `rdrop.3fa2.weight3.0`."""
    options = re.sub(r"[^\w.,-]", "", function.options, flags=re.ASCII).replace(",", ".")
    name = function.name.encode()[:18].decode(errors="ignore")
    return f"{name}.{function.hash[:4]}.{options}"[:32].rstrip(".")


def differences(first: TrainingSettings, second: TrainingSettings) -> dict[str, tuple[Any, Any]]:
    ours, theirs = first.model_dump(), second.model_dump()
    return {key: (ours[key], theirs[key]) for key in ours if ours[key] != theirs[key]}


def varying_settings(runs: Sequence[TrainingSettings]) -> list[dict[str, Any]]:
    """For each, its values of the settings that are not the same in all that have them."""
    rows = [dict(vars(settings)) for settings in runs]
    seen: dict[str, list[Any]] = {}
    for settings, row in zip(runs, rows, strict=True):
        for key in settings.unused_keys:
            del row[key]
        for key, value in row.items():
            seen.setdefault(key, []).append(value)
    varying = {key for key, values in seen.items() if values.count(values[0]) < len(values)}
    return [{key: value for key, value in row.items() if key in varying} for row in rows]


def format_value(key: str, value: Any) -> str:
    """A setting's value as `--set` takes it."""
    if value is None:
        return "null"
    if key == "betas":
        return format_betas(value)
    if key == "init":
        return str(value)[:INIT_DIGITS]
    return str(value).lower() if isinstance(value, bool) else str(value)
