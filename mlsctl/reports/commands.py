"""The `mlsctl train` command that makes a run with given settings."""

import shlex
from collections.abc import Mapping
from typing import Any

from mlsctl.reports.corpora import ReportedDataset
from mlsctl.runs.evaluation import Evaluation
from mlsctl.runs.finetuning import fixed_keys
from mlsctl.runs.identity import format_value
from mlsctl.training.settings import TrainingSettings

_FLAGS = ("init", "smoothing", "alpha", "betas", "vocab", "loss", "seed", "epochs", "engine")


def train_command(
    corpus: ReportedDataset, preset: str, settings: TrainingSettings, evaluation: Evaluation | None
) -> str:
    """It names what departs from the preset, and decodes as `evaluation` did."""
    defaults = corpus.defaults(preset)
    values: dict[str, Any] = {"smoothing": settings.smoothing, "alpha": settings.alpha}
    if settings.init:  # Its defaults are the parent run's, so all that may differ is named.
        values |= settings.model_dump(exclude={*fixed_keys(settings), *settings.unused_keys})
    else:
        values |= departures(settings.model_dump(), defaults.settings.model_dump())
    if evaluation:
        record = evaluation.record
        # Release 0.2.0 also recorded a length limit that nobody set.
        changed = departures(record["decoding"], defaults.decoding.model_dump()).items()
        values |= {k: v for k, v in changed if "max_len" not in k or k in record["decoding_label"]}
    # Without --epochs, the length depends on the other settings.
    unsaid = corpus.resolve(preset, settings.model_dump(exclude={"epochs"}))
    if unsaid.settings.epochs != settings.epochs:
        values["epochs"] = settings.epochs
    if settings.smoothing == "none":
        del values["alpha"]
    words = ["mlsctl", "train", "--data", corpus.title]
    if not settings.init and (not corpus.dataset or preset != corpus.dataset.preset):
        words += ["--preset", preset]
    for key in _FLAGS:
        if values.get(key) is not None:
            words += [f"--{key}", format_value(key, values.pop(key))]
    for key, value in values.items():
        words += ["--set", f"{key}={format_value(key, value)}"]
    return shlex.join(words)


def departures(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value != defaults.get(key)}
