"""Deciding which run a command means, before anything is written."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from mlsctl.data.dataset import Dataset
from mlsctl.data.layout import Vocab
from mlsctl.errors import MlsctlError
from mlsctl.runs.identity import derive_name, differences, format_value, run_id
from mlsctl.runs.store import Run, list_runs
from mlsctl.training.settings import Configuration, TrainingSettings, configure
from mlsctl.workspace import Workspace, check_name

log = logging.getLogger(__name__)

_LEAST_WARMUPS = 2
"""Training should last this many times as long as its warm-up."""


@dataclass(frozen=True, kw_only=True)
class Plan(Configuration):
    """A configuration, with the data and the run that it is for."""

    run: Run
    """It may not exist yet."""
    dataset: Dataset
    preset: str
    from_scratch: bool = False
    """Do not start from the last state of a run of fewer epochs."""

    @property
    def id(self) -> str:
        return run_id(self.settings, self.dataset.sha256)

    @property
    def updates(self) -> int:
        """How many it makes, unless `patience` stops it sooner."""
        return _updates(self.settings, _updates_per_epoch(self.settings, self.dataset))

    def other_decoding(self) -> str | None:
        """The decoding of the run's scores, if not the planned one. A finished run keeps them."""
        reported = self.run.any_reported()
        if reported is None or reported.has_output_of(self.decoding):
            return None
        return reported.decoding.label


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
    # A named run keeps the length that it was made with.
    named = Run(workspace, check_name(name, "run")) if name is not None else None
    is_made = named and named.exists and named.record.id == run_id(chosen.settings, dataset.sha256)
    settings, notice = _fit_length(chosen.settings, dataset, chosen.is_length_given, bool(is_made))
    identity = run_id(settings, dataset.sha256)
    if name is None:
        runs = list_runs(workspace) if existing is None else existing
        same = [run for run in runs if run.record.id == identity]
        same.sort(key=lambda run: run.status != "finished")
        name = same[0].name if same else derive_name(dataset.name, preset, settings, identity)
    run = Run(workspace, check_name(name, "run"))
    plan = Plan(settings, chosen.runtime, chosen.decoding, run=run, dataset=dataset, preset=preset)
    check_name_is_free(plan)
    if notice:
        level = logging.WARNING if settings == chosen.settings else logging.INFO
        if existing is None:
            log.log(level, "%s", notice)
        else:
            _log_once(dataset, level, notice)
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


def with_default_length(chosen: Configuration, dataset: Dataset) -> Configuration:
    """With the epochs that a new run of these settings would have."""
    settings, _ = _fit_length(chosen.settings, dataset, chosen.is_length_given, is_made=False)
    return replace(chosen, settings=settings)


def _fit_length(
    settings: TrainingSettings, dataset: Dataset, is_given: bool, is_made: bool
) -> tuple[TrainingSettings, str | None]:
    """The settings, with enough epochs if their length is open, and what to say of a short one."""
    wanted = _LEAST_WARMUPS * settings.warmup
    # A pair takes at least one token of a batch, so a large corpus need not be read.
    fewest = math.ceil(dataset.pairs["train"] / (settings.batch_tokens * settings.accumulate))
    if settings.schedule == "fixed" or _updates(settings, fewest) >= wanted:
        return settings, None
    per_epoch = _updates_per_epoch(settings, dataset)
    if (updates := _updates(settings, per_epoch)) >= wanted:
        return settings, None
    epochs = math.ceil(wanted / per_epoch)
    if not is_given and not is_made:
        return settings.model_copy(update={"epochs": epochs}), (
            f"Training on {dataset.name} for {epochs:,} epochs ({epochs * per_epoch:,} updates), "
            f"to last twice the warm-up of {settings.warmup:,}. The default of {settings.epochs} "
            f"would make only {updates:,} updates."
        )
    longer = [f"--epochs {epochs}"] if settings.epochs < epochs else []
    if (settings.max_updates or wanted) < wanted:
        longer.append(f"--set max_updates={wanted}")
    return settings, (
        f"Training on {dataset.name} ends after {updates:,} update(s), "
        f"{'inside' if updates <= settings.warmup else 'less than twice'} its warm-up of "
        f"{settings.warmup:,}, so the model will be undertrained. Give {' '.join(longer)}"
        f"{' and another --name' if is_made else ''}, or lower `warmup`."
    )


def _updates(settings: TrainingSettings, per_epoch: int) -> int:
    updates = settings.epochs * per_epoch
    return min(updates, settings.max_updates or updates)


def _updates_per_epoch(settings: TrainingSettings, dataset: Dataset) -> int:
    longest = settings.longest_sentence
    if not (batches := _count_batches(dataset, settings.vocab, settings.batch_tokens, longest)):
        raise MlsctlError(
            f"No train pair is within {longest} subwords.",
            "Raise `max_positions` or `batch_tokens`.",
        )
    return math.ceil(batches / settings.accumulate)


@cache
def _count_batches(dataset: Dataset, vocab: Vocab, batch_tokens: int, longest: int) -> int:
    """The seed only orders pairs of equal lengths, so it does not change the count."""
    from mlsctl.training.batching import BatchedSplit

    return len(
        BatchedSplit(*dataset.binarized("train", vocab), batch_tokens, longest, seed=1).batches
    )


@cache
def _log_once(_: Dataset, level: int, message: str) -> None:
    """The many runs of a study share one length."""
    log.log(level, "%s", message)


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
