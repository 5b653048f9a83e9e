"""Deciding which run a command means, before anything is written."""

import logging
import math
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from mlsctl.data.dataset import Dataset
from mlsctl.data.languages import choose_bleu_tokenizer
from mlsctl.data.layout import Vocab
from mlsctl.data.recipe import load_recipe
from mlsctl.errors import MlsctlError
from mlsctl.extensions import Function, MissingCodeError, is_reference
from mlsctl.runs.code import stored_code, with_stored_code
from mlsctl.runs.finetuning import ParentRun
from mlsctl.runs.identity import derive_name, differences, format_value, run_id
from mlsctl.runs.store import Run, list_runs
from mlsctl.settings import load_preset
from mlsctl.training.settings import CODE_SETTINGS, Configuration, TrainingSettings, configure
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
    parent: ParentRun | None = None
    """The run that it fine-tunes."""
    from_scratch: bool = False
    """Do not start from the last state of another run."""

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
    parent: ParentRun | None = None,
) -> Plan:
    """Resolve the settings and find their run. `existing` spares a caller with many a listing.

    To fine-tune, give the `parent` run that `init` names, and a dataset that is adapted to it.
    """
    overrides = overrides or {}
    if parent:
        resolve = partial(parent.configure, preset, dataset=dataset)
        preset = preset or parent.record.preset or ""
    else:
        if not preset:
            preset = dataset.preset
            remedy = f"Read it first. To agree, add --preset {shlex.quote(preset)}."
            _refuse_code(load_preset(preset), f"The preset of {dataset.name}", remedy)
        resolve = partial(_configure, dataset, preset, workspace=workspace)
    try:
        chosen = resolve(overrides)
    except MissingCodeError as error:
        chosen = _resumed_without_file(workspace, dataset, resolve, overrides, name, error)
    if chosen.settings.init and not parent:
        raise MlsctlError("A preset or recipe cannot set 'init'.", "Give it with --init.")
    _check_fit(chosen.settings, dataset)
    # A named run keeps the length that it was made with.
    named = Run(workspace, check_name(name, "run")) if name is not None else None
    is_made = named and named.exists and named.record.id == run_id(chosen.settings, dataset.sha256)
    settings, notice = _fit_length(chosen, dataset, bool(is_made))
    identity = run_id(settings, dataset.sha256)
    if name is None:
        runs = list_runs(workspace) if existing is None else existing
        same = [run for run in runs if run.record.id == identity]
        same.sort(key=lambda run: run.status != "finished")
        name = same[0].name if same else derive_name(dataset.name, preset, settings, identity)
    run = Run(workspace, check_name(name, "run"))
    settings.check_decoding(chosen.decoding)
    plan = Plan(
        settings,
        chosen.runtime,
        chosen.decoding,
        code=chosen.code,
        run=run,
        dataset=dataset,
        preset=preset,
        parent=parent,
    )
    check_name_is_free(plan)
    if run.status != "finished":
        check_can_score(dataset)
    if notice:
        level, message = notice
        if existing is None:
            log.log(level, "%s", message)
        else:
            _log_once(dataset, level, message)
    return plan


def check_can_score(dataset: Dataset) -> None:
    """A missing MeCab or jieba must not show only after the training."""
    dataset.processor("target").words("")
    choose_bleu_tokenizer(dataset.tgt, dataset.text[dataset.tgt].get("bleu_tokenizer"))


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


def configure_run(dataset: Dataset, preset: str, overrides: Mapping[str, Any]) -> Configuration:
    """What a new run would have, its epochs included."""
    chosen = _configure(dataset, preset, overrides)
    return replace(chosen, settings=_fit_length(chosen, dataset, is_made=False)[0])


def _resumed_without_file(
    workspace: Workspace,
    dataset: Dataset,
    resolve: Callable[[Mapping[str, Any]], Configuration],
    overrides: Mapping[str, Any],
    name: str | None,
    missing: MissingCodeError,
) -> Configuration:
    """If one unfinished run has these settings and functions of these names, its copies serve."""
    wanted = {key: overrides[key] for key in CODE_SETTINGS if is_reference(overrides.get(key))}
    found = []
    for run in list_runs(workspace):
        if run.from_bundle or name not in (None, run.name):
            continue
        with suppress(MlsctlError):
            copies = {
                key: replace(function, options={})
                for key, function in stored_code(run).items()
                if _is_gone(wanted.get(key), function.name)
            }
            chosen = resolve({**overrides, **copies})
            fitted = chosen.settings, _fit_length(chosen, dataset, is_made=False)[0]
            if run.record.id in {run_id(each, dataset.sha256) for each in fitted}:
                found.append((run, chosen))
    if len(found) == 1 and found[0][0].status != "finished":
        log.warning("%s Continuing %s with its own copy.", missing.cause, found[0][0].name)
        return found[0][1]
    kept = {str(own) for run, _ in found for own in run.settings.functions.values()}
    remedy = f"To use a run's copy, give {' or '.join(sorted(kept))} in its place."
    raise MissingCodeError(missing.cause, remedy if kept else missing.remedy)


def _is_gone(reference: str | None, name: str) -> bool:
    if reference and reference.endswith(f":{name}"):
        try:
            Function.find(reference)
        except MissingCodeError:
            return True
    return False


def _configure(
    dataset: Dataset, preset: str, overrides: Mapping[str, Any], workspace: Workspace | None = None
) -> Configuration:
    """Of the recipe's `training`, only what departs from the shipped recipe is the user's.

    With a `workspace`, a function that is given by its identity is found among the runs' copies.
    """
    recorded = dataset.train_settings(preset)
    _refuse_code(recorded, f"The recipe of {dataset.name}", "Give it with --loss or --smoothing.")
    if workspace:
        overrides = with_stored_code(workspace, overrides)
    original = (
        load_recipe(dataset.recipe).train_settings(preset) if recorded and dataset.recipe else {}
    )
    shipped = {key: value for key, value in recorded.items() if original.get(key) == value}
    own = {key: value for key, value in recorded.items() if key not in shipped}
    chosen = configure(preset, own, overrides, shipped=shipped)
    if workspace and (unresolved := chosen.settings.functions.keys() - chosen.code.keys()):
        key = min(unresolved)
        raise MlsctlError(
            f"A preset or recipe names a run's copy as '{key}'.", f"Give it with --{key}."
        )
    return chosen


def _refuse_code(settings: Mapping[str, Any], origin: str, remedy: str) -> None:
    """A dataset may have come in a bundle, and training on it is no agreement to run code."""
    for key in CODE_SETTINGS:
        if is_reference(settings.get(key)):
            raise MlsctlError(f"{origin} names code as '{key}'.", remedy)


def _fit_length(
    chosen: Configuration, dataset: Dataset, is_made: bool
) -> tuple[TrainingSettings, tuple[int, str] | None]:
    """The settings, with enough epochs if those are open, and what to log of their length."""
    settings = chosen.settings
    can_lengthen = "epochs" not in chosen.given and not is_made
    least = _LEAST_WARMUPS * settings.warmup if settings.schedule != "fixed" else 0
    wanted = (settings.max_updates or least) if can_lengthen else 0
    # A pair takes at least one token of a batch, so a large corpus need not be read.
    fewest = math.ceil(dataset.pairs["train"] / (settings.batch_tokens * settings.accumulate))
    if _updates(settings, fewest) >= max(least, wanted):
        return settings, None
    per_epoch, notice = _updates_per_epoch(settings, dataset), None
    if (updates := _updates(settings, per_epoch)) < wanted:
        epochs = math.ceil(wanted / per_epoch)
        aim = (
            f"to reach {wanted:,} updates"
            if settings.max_updates
            else f"{epochs * per_epoch:,} updates, to last twice the warm-up of {settings.warmup:,}"
        )
        notice = (
            logging.INFO,
            (
                f"Training on {dataset.name} for {epochs:,} epochs ({aim}). The default of "
                f"{settings.epochs} would make only {updates:,} updates."
            ),
        )
        settings = settings.model_copy(update={"epochs": epochs})
    if (updates := _updates(settings, per_epoch)) >= least:
        return settings, notice
    epochs = math.ceil(least / per_epoch)
    longer = [f"--epochs {epochs}"] if settings.epochs < epochs and not can_lengthen else []
    if (settings.max_updates or least) < least:
        longer.append(f"--set max_updates={least}")
    return settings, (
        logging.WARNING,
        f"Training on {dataset.name} ends after {updates:,} update(s), "
        f"{'inside' if updates <= settings.warmup else 'less than twice'} its warm-up of "
        f"{settings.warmup:,}, so the model will be undertrained. Give {' '.join(longer)}"
        f"{' and another --name' if is_made else ''}, or lower `warmup`.",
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
        raise MlsctlError(
            f"The dataset {dataset.name} has no training pairs.", "Name one with --data."
        )
    # The common class is never empty: it holds the special tokens.
    target, _, source = settings.betas or (0, 0, 0)
    for token_class, beta in (("target", target), ("source", source)):
        if beta and not dataset.vocabulary.get(token_class):
            raise MlsctlError(
                f"'betas' gives weight to {token_class}-only tokens, and {dataset.name} has none.",
                "Make that weight 0.",
            )
