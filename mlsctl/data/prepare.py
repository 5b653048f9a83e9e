"""From a recipe to a dataset."""

import json
import logging
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mlsctl import progress
from mlsctl.data.binarize import binarize, check_unknown_rates, given_models, learn_subwords
from mlsctl.data.cache import Stage, cached_stage, is_outdated, run_stage
from mlsctl.data.combine import Combination, check_settings
from mlsctl.data.corpora import find_inputs
from mlsctl.data.dataset import (
    Dataset,
    Description,
    dataset_names,
    open_dataset,
    publish,
    version_of,
    versions_in,
)
from mlsctl.data.languages import choose_bleu_tokenizer
from mlsctl.data.layout import DatasetPaths, Pair
from mlsctl.data.overlap import count_overlap
from mlsctl.data.recipe import Recipe, SubwordSettings, load_recipe, recipe_names, stored
from mlsctl.data.splits import stored_pairs
from mlsctl.data.testsets import store_optional_tests
from mlsctl.data.text import TextProcessor
from mlsctl.data.tokenize import readers_revision, tokenize_corpus
from mlsctl.data.versions import (
    VersionMatcher,
    addresses,
    changed_settings,
    count_warnings,
    counts_of,
    is_sample,
    is_sample_combination,
)
from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import fingerprint
from mlsctl.settings import Overrides, load_preset, merge
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)

Files = dict[str, Path]


def prepare(
    workspace: Workspace,
    name_or_path: str,
    *,
    source_folder: Path | None = None,
    overrides: Overrides | None = None,
    current: bool = True,
) -> Dataset:
    """Make the dataset that a recipe describes, by default as the `current` one of its name.

    `source_folder` holds the recipe's downloads. Without it, training text among the `overrides`
    stands in for the whole corpus: nothing is downloaded, and missing splits are drawn.
    A dataset that exists keeps the defaults that it was made with, until its recipe changes.
    """
    load = partial(_load, workspace, name_or_path, overrides or {}, source_folder)
    recipe = load(None)
    load_preset(recipe.preset)  # Or else only `train` would refuse it.
    versions, unreadable = _versions(workspace, recipe.name)
    older = [each for each in versions if (each.base or {}) != recipe.base]
    if recipe.base and (kept := _first_match(workspace, older, load)):
        _say_what_is_kept(kept, recipe)
        recipe = load(kept.base or {})
    elif recipe.base and unreadable:
        # A damaged record no longer tells its defaults, but the version's name confirms a guess.
        for base in {fingerprint(b): b for b in [{}, *(v.base or {} for v in older)]}.values():
            description, files = _build(workspace, load(base), source_folder)
            if version_of(description) in unreadable:
                return _publish(workspace, description, files, current)
    return _publish(workspace, *_build(workspace, recipe, source_folder), current)


def prepared_from(
    workspace: Workspace, name_or_path: str, overrides: Overrides | None = None
) -> Dataset | None:
    """The version that `prepare` would give, if it exists. Nothing is downloaded or written.

    Local files are hashed as they are now. A download is taken to be the copy that was used.
    """
    load = partial(_load, workspace, name_or_path, overrides or {}, None)
    recipe = load(None)
    versions, _ = _versions(workspace, recipe.name)
    older_first = sorted(versions, key=lambda each: (each.base or {}) == recipe.base)
    found = _first_match(workspace, older_first, load)
    # Only a file that holds both languages can have been misread.
    has_table = found and len(found.inputs) < 2 * sum(map(len, recipe.splits.values()))
    if found and has_table and is_outdated(workspace, found.stages[0], readers_revision(recipe)):
        return None
    return found


def find_variation(workspace: Workspace, dataset: Dataset, changes: Overrides) -> Dataset | Recipe:
    """The dataset's text under other processing settings: that version, or else its recipe."""
    recipe = _changed_recipe(dataset, changes)
    for each in () if "codes" in changes else _versions(workspace, dataset.name)[0]:
        kept = ("inputs", "preset", "training")
        is_alike = all(getattr(each, key) == getattr(dataset, key) for key in kept)
        if is_alike and fingerprint(each.settings) == fingerprint(recipe.record()):
            return each
    if not (dataset.stages and _changes_only_subwords(changes)):
        _shipped_recipe_of(workspace, dataset)
    return recipe


def prepare_variation(
    workspace: Workspace, dataset: Dataset, changes: Overrides, source_folder: Path | None = None
) -> Dataset:
    """Make the version that `find_variation` describes. The current one stays current."""
    text = cached_stage(workspace, dataset.stages[0]) if dataset.stages else None
    if text and _changes_only_subwords(changes):
        recipe = _changed_recipe(dataset, changes)
        recipe._base = dataset.base or {}
        layout = DatasetPaths(text.folder, dataset.src, dataset.tgt)
        made, files = _finish(workspace, recipe, text, layout, dataset.text)
        kept = ("is_sample", "is_synthetic", "directions", "inputs", "addresses")
        of_members = [key for key in dataset.changed_settings if "." in key]
        made = replace(
            made,
            changed_settings=made.changed_settings + of_members,
            **{key: getattr(dataset, key) for key in kept},
        )
        return _publish(workspace, made, files, current=False)
    name, overrides = _shipped_recipe_of(workspace, dataset), merge(_as_prepared(dataset), changes)
    return prepare(workspace, name, source_folder=source_folder, overrides=overrides, current=False)


def _as_prepared(dataset: Dataset) -> Overrides:
    kept = {"name": dataset.name, "preset": dataset.preset, "training": dataset.training}
    return dataset.settings | kept


def _changed_recipe(dataset: Dataset, changes: Overrides) -> Recipe:
    """It names no files: a dataset records none of their paths."""
    if not dataset.summary:  # It was imported.
        raise _needs_raw_text(dataset)
    if dataset.settings.get("codes") and "codes" not in changes:
        raise MlsctlError(
            f"{dataset.ref} was made with given subword codes, and records only their names.",
            "Give `codes` in the arm's `prepare` too, or `codes: null` to learn new ones.",
        )
    origin = {"src": dataset.src, "tgt": dataset.tgt, "based_on": dataset.recipe, "codes": None}
    return Recipe.parse_layers([_as_prepared(dataset), origin, changes])


def _changes_only_subwords(changes: Overrides) -> bool:
    """Then the tokenised text, which the workspace keeps, is all that it takes."""
    return changes.keys() <= SubwordSettings.model_fields.keys() - {"subwords"}


def _shipped_recipe_of(workspace: Workspace, dataset: Dataset) -> str:
    """The one whose files the dataset was made from."""
    same = dataset.recipe and prepared_from(workspace, dataset.recipe, _as_prepared(dataset))
    if dataset.recipe and same and same.sha256 == dataset.sha256:
        return dataset.recipe
    raise _needs_raw_text(dataset)


def _needs_raw_text(dataset: Dataset) -> MlsctlError:
    return MlsctlError(
        f"That takes the raw text of {dataset.ref}, and the workspace does not record its place.",
        "Describe the corpus in a recipe's file, and give that file as the study's `data`.",
    )


def _load(
    workspace: Workspace,
    name_or_path: str,
    overrides: Overrides,
    folder: Path | None,
    base: Overrides | None,
) -> Recipe:
    recipe = load_recipe(name_or_path, overrides, base)
    if "train" in overrides and folder is None:
        return _without_downloads(recipe, keep=overrides.keys())
    if recipe.combine and "subwords" not in recipe.model_fields_set:
        with suppress(MlsctlError):  # A dataset that is missing is a shipped one, or is refused.
            kinds = {open_dataset(workspace, ref).subwords for ref in recipe.combine}
            if kinds == {"sentencepiece"}:
                return recipe.model_copy(update={"subwords": "sentencepiece"})
    return recipe


def _versions(workspace: Workspace, name: str) -> tuple[list[Dataset], list[str]]:
    """The current one first, then samples last; and the versions whose record is damaged."""
    versions, unreadable, current = [], [], None
    for version in versions_in(workspace.datasets / name):
        try:
            versions.append(Dataset.load(workspace.datasets / name / version))
        except MlsctlError:
            unreadable.append(version)
    with suppress(MlsctlError):
        current = open_dataset(workspace, name)
    return sorted(versions, key=lambda each: (each != current, each.is_sample)), unreadable


def _first_match(
    workspace: Workspace, versions: list[Dataset], load: Callable[[Overrides | None], Recipe]
) -> Dataset | None:
    matcher = VersionMatcher(workspace, load(None).original)
    return next((each for each in versions if matcher.gives(load(each.base or {}), each)), None)


def _say_what_is_kept(dataset: Dataset, today: Recipe) -> None:
    kept, settings = dataset.settings, today.all_settings()
    if keys := [key for key in settings if today.record().get(key) != kept.get(key)]:
        log.warning(
            "%s keeps the settings that it was made with. For today's defaults, add %s.",
            dataset.ref,
            " ".join(f"--set {key}={json.dumps(settings[key])}" for key in keys),
        )


def _build(workspace: Workspace, recipe: Recipe, folder: Path | None) -> tuple[Description, Files]:
    build = _from_datasets if recipe.combine else _from_corpus
    return build(workspace, recipe, folder)


def _without_downloads(recipe: Recipe, keep: Container[str]) -> Recipe:
    splits = {"valid": recipe.valid, "test": recipe.test}
    downloaded = [split for split, parts in splits.items() if any(part.download for part in parts)]
    unused = [key for key in [*downloaded, "combine"] if key not in keep]
    return recipe.model_copy(update=dict.fromkeys(unused, ()))


def _from_corpus(
    workspace: Workspace, recipe: Recipe, folder: Path | None
) -> tuple[Description, Files]:
    _check_early(recipe)
    languages = recipe.language_pair
    inputs = find_inputs(recipe, folder)
    store_optional_tests(workspace, recipe, folder)
    text = tokenize_corpus(workspace, recipe, inputs)
    settings = {lang: stored(recipe.text_settings(lang)) for lang in languages}
    description, files = _finish(
        workspace, recipe, text, DatasetPaths(text.folder, *languages), settings
    )
    counts = counts_of(description.summary, description.pairs)
    return replace(
        description,
        is_sample=is_sample(recipe, inputs, counts),
        is_synthetic=recipe.generate is not None and not recipe.train,
        addresses=addresses(recipe, recipe.original),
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
    if recipe.subwords != "bpe":
        if recipe.moses_settings:
            raise MlsctlError(
                f"The setting '{recipe.moses_settings[0]}' is for Moses' tokeniser, which "
                "SentencePiece does without.",
                "Leave it out, or add --set subwords=bpe.",
            )
        TextProcessor(languages[1]).tokenize("")  # Scoring will need it, and it may need an extra.
    given_models(recipe, languages)
    choose_bleu_tokenizer(languages[1], recipe.text_settings(languages[1]).bleu_tokenizer)


def _from_datasets(
    workspace: Workspace, recipe: Recipe, folder: Path | None
) -> tuple[Description, Files]:
    check_settings(recipe)
    members = [_member(workspace, ref, folder) for ref in recipe.combine]
    combination = Combination(recipe, members)
    text = combination.join(workspace)
    layout = DatasetPaths(text.folder, combination.src, combination.tgt)
    description, files = _finish(workspace, recipe, text, layout, combination.text_settings())
    return replace(
        description,
        is_sample=is_sample_combination(recipe, members),
        is_synthetic=any(member.is_synthetic for member in members),
        changed_settings=description.changed_settings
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
    layout: DatasetPaths,
    text_settings: dict[str, dict[str, Any]],
) -> tuple[Description, Files]:
    """Run the stages that follow tokenising, and describe their result."""
    _warn(text.facts["warnings"])  # Now, as they may explain why a later stage fails.
    models = learn_subwords(workspace, text, layout, recipe)
    ids = binarize(workspace, text, layout, models, recipe)
    contents = [(text, text.hashes("text/")), (models, models.files), (ids, ids.files)]
    overlap = text.facts["overlap"]
    if recipe.base or recipe.drop_overlap:  # For other datasets, see `_publish`.
        counted = _count_overlap(workspace, text, ids, layout)
        overlap = counted.facts
        contents.append((counted, {}))
    summary = {
        "read": text.facts["read"],
        "dropped": text.facts["dropped"] | ids.facts["dropped"],
        "overlap": overlap,
        "merges": models.facts["merges"],
        **{key: ids.facts[key] for key in ("tokens", "dictionaries", "unknown_rate")},
    }
    pairs = {split: ids.facts["pairs"][split] for split in text.facts["pairs"]}
    warnings = [
        *check_unknown_rates(summary["unknown_rate"]["shared"]),
        *count_warnings(recipe, counts_of(summary, pairs)),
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
        changed_settings=changed_settings(recipe, summary),
        settings=recipe.record(),
        summary=summary | {"warnings": [*text.facts["warnings"], *warnings]},
        stages=[stage.name for stage, _ in contents],
        base=recipe.base or None,
    )
    return description, {name: stage.folder / name for stage, hashes in contents for name in hashes}


def _count_overlap(workspace: Workspace, text: Stage, ids: Stage, layout: DatasetPaths) -> Stage:
    """In the text as the last stage's cleaning left it, and however a sentence is written."""

    def pairs(split: str) -> Iterator[Pair]:
        cleaned = replace(layout, folder=ids.folder)
        return stored_pairs(cleaned if cleaned.text(split, "source").exists() else layout, split)

    def count(_: Path) -> dict[str, Any]:
        return count_overlap(pairs, text.facts["pairs"])

    return run_stage(workspace, "overlap", text.hashes("text/") | ids.hashes("text/"), count)


def _publish(
    workspace: Workspace, description: Description, files: Files, current: bool
) -> Dataset:
    """A published corpus's version holds a count of identical tokens. The full one lies beside."""
    dataset = publish(workspace, description, files, current)
    if (
        not any(stage.startswith("overlap-") for stage in dataset.stages)
        and not dataset.recounted_overlap()
    ):
        with progress.task("Looking for held-out pairs in training"):
            counts = count_overlap(partial(stored_pairs, dataset.layout), dataset.splits)
        if counts != dataset.overlap_counts:
            dataset.record_overlap(counts)
    return dataset


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)
