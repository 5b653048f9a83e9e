"""Deciding which run a command means, before anything is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlsctl.data.dataset import Dataset
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.engines.settings import Runtime, TrainingSettings
from mlsctl.errors import MlsctlError
from mlsctl.runs.configuration import configure
from mlsctl.runs.identity import derive_name, differences, format_value, run_id
from mlsctl.runs.store import Run, list_runs
from mlsctl.workspace import Workspace, check_name


@dataclass(frozen=True)
class Plan:
    run: Run
    """It may not exist yet."""
    dataset: Dataset
    preset: str
    settings: TrainingSettings
    runtime: Runtime
    decoding: DecodingSettings
    from_scratch: bool = False
    """Do not start from the last state of a run of fewer epochs."""

    @property
    def id(self) -> str:
        return run_id(self.settings, self.dataset.sha256)

    def other_decoding(self) -> str | None:
        """The decoding of the run's scores, if not the planned one. A finished run keeps them."""
        reported = self.run.any_reported()
        label = reported.record["decoding_label"] if reported else None
        return None if label == self.decoding.label else label


def plan_run(
    workspace: Workspace,
    dataset: Dataset,
    overrides: Mapping[str, Any] | None = None,
    *,
    preset: str | None = None,
    name: str | None = None,
    existing: Sequence[Run] | None = None,
) -> Plan:
    """Resolve the settings and find their run. `existing` spares a caller with many a listing."""
    preset = preset or dataset.preset
    chosen = configure(preset, dataset.train_settings(preset), overrides or {})
    _check_fit(chosen.settings, dataset)
    identity = run_id(chosen.settings, dataset.sha256)
    if name is None:
        runs = list_runs(workspace) if existing is None else existing
        same = [run for run in runs if run.record.id == identity]
        same.sort(key=lambda run: run.status != "finished")
        name = (
            same[0].name if same else derive_name(dataset.name, preset, chosen.settings, identity)
        )
    run = Run(workspace, check_name(name, "run"))
    plan = Plan(run, dataset, preset, chosen.settings, chosen.runtime, chosen.decoding)
    check_name_is_free(plan)
    return plan


def check_name_is_free(plan: Plan) -> None:
    """Refuse a name that a run with other settings or data has."""
    run = plan.run
    if not run.exists or run.record.id == plan.id:
        return
    changes = [
        f"{key} is {format_value(key, old)} there and {format_value(key, new)} here"
        for key, (old, new) in differences(run.settings, plan.settings).items()
    ]
    if run.record.data.sha256 != plan.dataset.sha256:
        changes.append(f"the data is {run.record.data.ref} there and {plan.dataset.ref} here")
    raise MlsctlError(
        f"The name {run.name} belongs to another run: {'; '.join(changes) or 'an imported one'}.",
        "Choose another --name, or remove that run.",
    )


def _check_fit(settings: TrainingSettings, dataset: Dataset) -> None:
    if not dataset.pairs.get("train"):
        raise MlsctlError(f"The dataset {dataset.name} has no training pairs.")
    # The common class is never empty: it holds the special tokens.
    target, _, source = settings.betas or (0, 0, 0)
    for token_class, beta in (("target", target), ("source", source)):
        if beta and not dataset.vocabulary.get(token_class):
            raise MlsctlError(
                f"'betas' gives weight to {token_class}-only tokens, and {dataset.name} has none.",
                "Make that weight 0.",
            )
