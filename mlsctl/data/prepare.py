"""From a recipe to a dataset."""

import logging
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlsctl.data.dataset import Dataset, Description, dataset_names, open_dataset
from mlsctl.data.layout import Layout
from mlsctl.data.pipeline import provenance
from mlsctl.data.pipeline.binarizing import binarize
from mlsctl.data.pipeline.checks import check_unknown_rates
from mlsctl.data.pipeline.codes import given_codes, make_codes
from mlsctl.data.pipeline.combining import Combination, check_settings
from mlsctl.data.pipeline.inputs import find_inputs
from mlsctl.data.pipeline.tokenizing import tokenize_corpus
from mlsctl.data.publishing import publish
from mlsctl.data.recipe import Recipe, load_recipe, recipe_names
from mlsctl.data.stages import Stage
from mlsctl.errors import MlsctlError, suggest
from mlsctl.settings import Layer, load_preset
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)

Files = dict[str, Path]


def prepare(
    workspace: Workspace,
    name_or_path: str,
    *,
    source_folder: Path | None = None,
    overrides: Layer | None = None,
) -> Dataset:
    """Make the dataset that a recipe describes, and make it the current one of its name.

    `source_folder` holds the recipe's downloads. Without it, training text among the `overrides`
    stands in for the whole corpus: nothing is downloaded, and missing splits are drawn.
    """
    overrides = overrides or {}
    recipe = load_recipe(name_or_path, overrides)
    load_preset(recipe.preset)  # Or else only `train` would refuse it.
    if "train" in overrides and source_folder is None:
        recipe = _without_downloads(recipe, keep=overrides.keys())
    original = load_recipe(recipe.based_on) if recipe.based_on else None
    build = _from_datasets if recipe.combine else _from_corpus
    description, files = build(workspace, recipe, original, source_folder)
    return publish(workspace, description, files)


def _without_downloads(recipe: Recipe, keep: Container[str]) -> Recipe:
    splits = {"valid": recipe.valid, "test": recipe.test}
    downloaded = [split for split, parts in splits.items() if any(part.download for part in parts)]
    unused = [key for key in [*downloaded, "combine"] if key not in keep]
    return recipe.model_copy(update=dict.fromkeys(unused, ()))


def _from_corpus(
    workspace: Workspace, recipe: Recipe, original: Recipe | None, folder: Path | None
) -> tuple[Description, Files]:
    _check_early(recipe)
    languages = recipe.language_pair
    inputs = find_inputs(recipe, folder)
    text = tokenize_corpus(workspace, recipe, inputs)
    settings = {lang: recipe.text_settings(lang).model_dump() for lang in languages}
    description, files = _finish(workspace, recipe, text, Layout(text.folder, *languages), settings)
    counts = provenance.counts_of(description.summary, description.pairs)
    return replace(
        description,
        is_sample=bool(
            original and not provenance.is_original_corpus(recipe, original, inputs, counts)
        ),
        is_synthetic=recipe.generate is not None and not recipe.train,
        changed_settings=provenance.changed_settings(recipe, original) if original else [],
        inputs=[
            {"split": split, **identity}
            for split, corpora in inputs.items()
            for corpus in corpora
            for identity in corpus.identity
        ],
    ), files


def _check_early(recipe: Recipe) -> None:
    """Faults that should not wait for hours of downloading and tokenising."""
    languages = recipe.language_pair
    if not recipe.train and not recipe.generate:
        raise MlsctlError(f"'{recipe.name}' has no training text.", "Give it with --train PREFIX.")
    if recipe.balance:
        raise MlsctlError("The setting 'balance' applies only with --combine.")
    if others := sorted(recipe.languages.keys() - languages):
        cause = f"The setting 'languages' names '{others[0]}', which the corpus does not have."
        raise MlsctlError(cause, suggest(others[0], languages))
    given_codes(recipe, languages)


def _from_datasets(
    workspace: Workspace, recipe: Recipe, original: Recipe | None, folder: Path | None
) -> tuple[Description, Files]:
    check_settings(recipe)
    members = [_member(workspace, ref, folder) for ref in recipe.combine]
    combination = Combination(recipe, members)
    text = combination.join(workspace)
    layout = Layout(text.folder, combination.src, combination.tgt)
    description, files = _finish(workspace, recipe, text, layout, combination.text_settings())
    is_other = original and not provenance.is_original_combination(recipe, original, members)
    changed = provenance.changed_settings(recipe, original) if original else []
    return replace(
        description,
        is_sample=bool(is_other) or any(member.is_sample for member in members),
        is_synthetic=any(member.is_synthetic for member in members),
        changed_settings=changed
        + [f"{member.name}.{key}" for member in members for key in member.changed_settings],
        directions=text.facts["directions"],
        inputs=[{"dataset": member.ref, "sha256": member.sha256} for member in members],
    ), files


def _member(workspace: Workspace, ref: str, folder: Path | None) -> Dataset:
    """A dataset of the workspace, or else one made now from the shipped recipe of that name."""
    if ref in recipe_names() and ref not in dataset_names(workspace):
        log.info("Preparing %s first.", ref)
        return prepare(workspace, ref, source_folder=folder)
    return open_dataset(workspace, ref)


def _finish(
    workspace: Workspace,
    recipe: Recipe,
    text: Stage,
    layout: Layout,
    text_settings: dict[str, dict[str, Any]],
) -> tuple[Description, Files]:
    """Run the stages that follow tokenising, and describe their result."""
    _warn(text.facts["warnings"])  # Now, as they may explain why a later stage fails.
    codes = make_codes(workspace, text, layout, recipe)
    ids = binarize(workspace, text, layout, codes, recipe)
    contents = [(text, text.hashes("text/")), (codes, codes.files), (ids, ids.files)]
    summary = {
        "read": text.facts["read"],
        "dropped": text.facts["dropped"] | ids.facts["dropped"],
        "overlap": text.facts["overlap"],
        "merges": codes.facts["merges"],
        **{key: ids.facts[key] for key in ("tokens", "dictionaries", "unknown_rate")},
    }
    pairs = {split: ids.facts["pairs"][split] for split in text.facts["pairs"]}
    warnings = [
        *check_unknown_rates(summary["unknown_rate"]["shared"]),
        *provenance.count_warnings(recipe, provenance.counts_of(summary, pairs)),
    ]
    _warn(warnings)
    description = Description(
        name=recipe.name,
        src=layout.src,
        tgt=layout.tgt,
        text=text_settings,
        pairs=pairs,
        vocabulary=ids.facts["vocabulary"],
        files={name: sha256 for _, hashes in contents for name, sha256 in hashes.items()},
        preset=recipe.preset,
        training=recipe.training,
        recipe=recipe.based_on,
        settings=recipe.record(),
        summary=summary | {"warnings": [*text.facts["warnings"], *warnings]},
        stages=[stage.name for stage, _ in contents],
    )
    return description, {name: stage.folder / name for stage, hashes in contents for name in hashes}


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)
