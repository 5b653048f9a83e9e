"""The `mlsctl train` commands that fill a column's gaps, with its own settings."""

import shlex
from collections.abc import Iterable
from typing import Any

from mlsctl.errors import MlsctlError
from mlsctl.papers.variants import Condition, Group, System, departures
from mlsctl.runs.identity import format_value, run_id
from mlsctl.training.settings import TrainingSettings

_FLAGS = ("smoothing", "alpha", "betas", "vocab", "seed", "epochs", "engine")


def can_train(group: Group, system: System) -> bool:
    """False, for instance, of a separate vocabulary in a group that ties all embeddings."""
    return _settings(group, system, group.settings.seed) is not None


def train_commands(condition: Condition, system: System, seeds: Iterable[int]) -> list[str]:
    """One for each seed, unless that run is finished or running."""
    group = condition.group
    if group.is_imported:
        return []
    wanted = filter(None, (_settings(group, system, seed) for seed in seeds))
    return [
        _command(condition, settings)
        for settings in wanted
        if run_id(settings, group.corpus.record.sha256) not in group.selection.done
    ]


def _settings(group: Group, system: System, seed: int) -> TrainingSettings | None:
    vocabulary = group.corpus.record.vocabulary
    target, _, source = system.betas or (0, 0, 0)
    if (target and not vocabulary.get("target")) or (source and not vocabulary.get("source")):
        return None
    try:
        return TrainingSettings.parse(group.shared_settings | system._asdict() | {"seed": seed})
    except MlsctlError:
        return None


def _command(condition: Condition, settings: TrainingSettings) -> str:
    group, defaults = condition.group, condition.group.defaults
    values: dict[str, Any] = {"smoothing": settings.smoothing, "alpha": settings.alpha}
    values |= departures(settings.model_dump(), defaults.settings.model_dump())
    for record in (each.evaluation.record for each in condition.observations[:1]):
        # Release 0.2.0 also recorded a length limit that nobody set.
        changed = departures(record["decoding"], defaults.decoding.model_dump()).items()
        values |= {k: v for k, v in changed if "max_len" not in k or k in record["decoding_label"]}
    # Without --epochs, the length depends on the other settings.
    unsaid = group.corpus.resolve(group.preset, settings.model_dump(exclude={"epochs"}))
    if unsaid.settings.epochs != settings.epochs:
        values["epochs"] = settings.epochs
    if settings.smoothing == "none":
        del values["alpha"]
    words = ["mlsctl", "train", "--data", group.corpus.title]
    if not group.corpus.dataset or group.preset != group.corpus.dataset.preset:
        words += ["--preset", group.preset]
    for key in _FLAGS:
        if values.get(key) is not None:
            words += [f"--{key}", format_value(key, values.pop(key))]
    for key, value in values.items():
        words += ["--set", f"{key}={format_value(key, value)}"]
    return shlex.join(words)
