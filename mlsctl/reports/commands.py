"""The `mlsctl train` commands that make the runs that a table lacks."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from mlsctl.analysis.arms import Arm
from mlsctl.errors import MlsctlError
from mlsctl.reports.corpora import ReportedDataset
from mlsctl.runs.evaluation import Evaluation
from mlsctl.runs.finetuning import fixed_keys
from mlsctl.runs.identity import format_value
from mlsctl.runs.store import Run
from mlsctl.training.settings import TrainingSettings

SEEDS_FOR_A_VERDICT = 3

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


def commands_for_more_seeds(arms: Sequence[Arm], test_sets: Sequence[str]) -> list[str]:
    """They give an arm of one seed the seeds that the others have, and at least three."""
    seeds = {seed for arm in arms for seed in arm.seeds(test_sets)}
    unused = [seed for seed in range(1, SEEDS_FOR_A_VERDICT + 1) if seed not in seeds]
    seeds.update(unused[: max(SEEDS_FOR_A_VERDICT - len(seeds), 0)])
    found = [each for arm in arms for each in arm.evaluated]
    commands = (
        _with_seed(arm.runs[0], seed)
        for arm in arms
        if len(arm.runs) == 1
        for seed in sorted(seeds - {each.seed for each in found if each.labels == arm.labels})
    )
    return list(dict.fromkeys(filter(None, commands)))


def _with_seed(run: Run, seed: int) -> str | None:
    """What trains the same run with another seed. None if that cannot be known."""
    if run.record.imported_from is not None or not (preset := run.record.preset):
        return None
    try:
        corpus = ReportedDataset(run.record.data, run.record.data.ref, run.dataset())
    except MlsctlError:
        return None
    settings = run.settings.model_copy(update={"seed": seed})
    return train_command(corpus, corpus.preset_for(settings, preset), settings, run.any_reported())


def departures(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value != defaults.get(key)}
