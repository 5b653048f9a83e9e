"""Fine-tuning: the parent run that `init` names, and the settings and data that follow from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlsctl.data.dataset import Dataset, open_dataset
from mlsctl.errors import MlsctlError
from mlsctl.models.settings import ModelSettings
from mlsctl.runs.code import with_stored_code
from mlsctl.runs.identity import INIT_DIGITS, format_value
from mlsctl.runs.records import InitRecord
from mlsctl.runs.store import Run, find_run, list_runs, run_names
from mlsctl.settings import load_preset, preset_names, take_text
from mlsctl.training.settings import CODE_SETTINGS, Configuration, TrainingSettings, configure
from mlsctl.workspace import Workspace

_HASH = re.compile(f"[0-9a-f]{{{INIT_DIGITS},64}}")
_LR_DIVISOR = 10
_MOST_ADAM_LR = 5e-4
"""A checkpoint of an optimiser that we lack is recorded as Adam's, with the other one's rate."""
# With no warm-up, nothing lengthens training on a small corpus.
_DEFAULTS = {
    "schedule": "fixed",
    "epochs": 10,
    "max_updates": None,
    "patience": None,
    "select": "best",
    "average": 1,
}


@dataclass(frozen=True)
class ParentRun:
    """The run whose final weights another starts from. A fine-tuned run keeps all of this."""

    record: InitRecord
    sha256: str
    weights_file: Path
    holder: Run
    """The parent run, or one that was fine-tuned from it. Its dataset has the model's subwords."""

    @classmethod
    def of(cls, run: Run) -> "ParentRun":
        if not (sha256 := run.outcome.weights_sha256):
            raise MlsctlError(
                f"{run.name} ({run.status}) has no final weights to start from.",
                "Finish it with the command that started it.",
            )
        own = run.record
        record = InitRecord(run.name, own.preset, own.settings, own.data.ref, own.data.sha256)
        return cls(record, sha256, run.model_file, run)

    @classmethod
    def kept_in(cls, run: Run) -> "ParentRun | None":
        if run.record.init and run.settings.init:
            return cls(run.record.init, run.settings.init, run.init_file, run)
        return None

    @property
    def settings(self) -> TrainingSettings:
        return TrainingSettings.parse(self.record.settings, self.holder.name)

    def own_dataset(self) -> Dataset:
        return open_dataset(self.holder.workspace, self.record.data)

    def find_adapted(self, dataset: Dataset) -> Dataset | None:
        """The version of `dataset` that this model reads. `adapt` makes it if there is none."""
        from mlsctl.data.adaptation import find_adapted  # It needs NumPy.

        return find_adapted(self.holder.workspace, dataset, self.holder.dataset())

    def adapt(self, dataset: Dataset, workspace: Workspace | None = None) -> Dataset:
        from mlsctl.data.adaptation import adapt

        return adapt(workspace or self.holder.workspace, dataset, self.holder.dataset())

    def configure(
        self, preset: str | None, overrides: Mapping[str, Any], dataset: Dataset | None
    ) -> Configuration:
        """The settings for fine-tuning it on `dataset`, which is None if not yet prepared."""
        parent, given = self.settings, dict(overrides)
        inherited = parent.model_dump(exclude={"engine", "seed", "init"})
        is_reduced = bool(parent.init)
        if preset in preset_names() and preset != self.record.preset:
            self._check_same_model(load_preset(preset), f"the preset {preset}")
            inherited, is_reduced = inherited | load_preset(preset), False
        elif preset and preset not in preset_names():
            given = load_preset(preset) | given
        self._check_same_model(given, "the command")
        optimizer, lr = inherited["optimizer"], float(inherited["lr"])
        if given.get("optimizer") not in (None, optimizer) and given.get("lr") is None:
            cause = f"The learning rate of {self.record.name} is one for {optimizer}."
            raise MlsctlError(cause, "With another optimiser, give `lr` too.")
        if not is_reduced:
            lr = min(lr / _LR_DIVISOR, _MOST_ADAM_LR if optimizer == "adam" else lr)
        defaults = inherited | _DEFAULTS | {"lr": float(f"{lr:.6g}")}
        if not dataset or dataset.sha256 != self.record.data_sha256:
            # Large updates would leave a small corpus with only a few of them.
            defaults["accumulate"] = 1
        if given.get("warmup"):
            defaults["schedule"] = "inverse_sqrt"
        if given.get("smoothing") not in (None, parent.smoothing):
            del defaults["betas"]
            if not parent.alpha:
                del defaults["alpha"]
        # As if the user had named them, so that a run's copy of the code is looked for.
        code = {key: defaults.pop(key) for key in CODE_SETTINGS if key in parent.functions}
        given = with_stored_code(self.holder.workspace, code | given | {"init": self.sha256})
        return configure(None, given, shipped=defaults)

    def _check_same_model(self, values: Mapping[str, Any], origin: str) -> None:
        for key in fixed_keys(parent := self.settings):
            own, asked = (format_value(key, x) for x in (getattr(parent, key), values.get(key)))
            if values.get(key) is not None and asked != own:
                raise MlsctlError(
                    f"'{key}' is {own} in the parent run, {self.record.name}, and {origin} asks "
                    f"for {asked}.",
                    "Fine-tuning keeps the model and its vocabulary. Leave that out.",
                )


def fixed_keys(settings: ModelSettings) -> list[str]:
    """The settings that the weights were made for. A Transformer has no weights for positions."""
    free = {"dropout", "attention_dropout", "activation_dropout"}
    if settings.arch == "transformer":
        free.add("max_positions")
    return ["vocab", *(key for key in ModelSettings.model_fields if key not in free)]


def find_parent_run(
    workspace: Workspace,
    overrides: Mapping[str, Any],
    data: str | None = None,
    existing: Sequence[Run] | None = None,
) -> ParentRun | None:
    """What `init` names, by a run's name or by its weights' hash.

    If that run is gone, one that was fine-tuned from it serves: by choice, one on the dataset
    called `data`.
    """
    if (name := take_text(dict(overrides), "init")) is None:
        return None
    present = run_names(workspace)
    if name in present:
        return ParentRun.of(Run(workspace, name))
    runs = list_runs(workspace) if existing is None else existing
    kept = list(filter(None, map(ParentRun.kept_in, runs)))
    kept.sort(key=lambda each: each.holder.record.data.name != data)
    found = [each for each in kept if each.record.name == name]
    if not found and _HASH.fullmatch(name):
        finished = [ParentRun.of(run) for run in runs if run.outcome.weights_sha256]
        found = [each for each in (*finished, *kept) if each.sha256.startswith(name)]
    if not found and name:
        gone = (each for each in kept if each.record.name not in present)
        found = [each for each in gone if each.record.name.startswith(name)]
        if found:  # The start of a name must still be that of one run only.
            rivals = (run for run in runs if run.name.startswith(name))
            found += [ParentRun.of(run) for run in rivals if run.outcome.weights_sha256]
    if len(choices := {each.sha256: each.record.name for each in found}) > 1:
        listed = (f"{format_value('init', sha256)} ({run})" for sha256, run in choices.items())
        raise MlsctlError(f"'{name}' stands for several runs.", f"Give {' or '.join(listed)}.")
    return found[0] if found else ParentRun.of(find_run(workspace, name))
