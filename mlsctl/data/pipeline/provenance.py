"""Whether a dataset is the corpus that its shipped recipe describes, or only a sample."""

from collections.abc import Sequence
from typing import Any

from mlsctl.data.dataset import Dataset
from mlsctl.data.layout import SPLITS
from mlsctl.data.pipeline.inputs import Corpus, InputFile
from mlsctl.data.recipe import Recipe
from mlsctl.files import fingerprint

_COUNTED = {
    "raw": "pairs in the training files",
    "non_empty": "pairs with text on both sides",
    "train": "training pairs",
    "valid": "validation pairs",
    "test": "test pairs",
}


def counts_of(summary: dict[str, Any], pairs: dict[str, int]) -> dict[str, int]:
    """What a recipe's `expected` is compared with."""
    raw = summary["read"]["train"]
    return {**pairs, "raw": raw, "non_empty": raw - summary["dropped"].get("empty", 0)}


def count_warnings(recipe: Recipe, counts: dict[str, int]) -> list[str]:
    differences = [
        f"{counts[key]:,} {_COUNTED[key]} (expected {expected:,})"
        for key, expected in recipe.expected
        if expected not in (None, counts[key])
    ]
    return (
        [f"The counts differ from the recipe's: {'; '.join(differences)}."] if differences else []
    )


def changed_settings(recipe: Recipe, original: Recipe, summary: dict[str, Any]) -> list[str]:
    """Dropping the overlap is a change only where there was some."""
    ours, theirs = recipe.all_settings(), original.all_settings()
    idle = [] if summary["dropped"].get("overlap") else ["drop_overlap"]
    return [key for key in ours if ours[key] != theirs[key] and key not in idle]


def addresses(recipe: Recipe, original: Recipe | None) -> str | None:
    """What tells a user's downloads from others of the same name, where no SHA-256 does."""
    own = {
        key: [mirror.model_dump(exclude_none=True) for mirror in download.mirrors]
        for key, download in recipe.used_downloads.items()
        if not (original and original.downloads.get(key) == download)
        and not all(mirror.sha256 for mirror in download.mirrors)
    }
    return fingerprint(own) if own else None


def is_original_corpus(
    recipe: Recipe, original: Recipe, inputs: dict[str, list[Corpus]], counts: dict[str, int]
) -> bool:
    if (recipe.src, recipe.tgt, recipe.limit) != (original.src, original.tgt, original.limit):
        return False
    same_parts = all(recipe.splits.get(split) == original.splits.get(split) for split in SPLITS)
    files = [file for split in SPLITS for corpus in inputs.get(split, []) for file in corpus.files]
    if same_parts and all(_has_known_checksum(file, original) for file in files):
        return True
    expected = {key: count for key, count in original.expected if count}
    matches = {key for key, count in expected.items() if counts[key] == count}
    return bool(matches - {"valid", "test"}) and matches >= expected.keys() & {"valid", "test"}


def is_original_combination(recipe: Recipe, original: Recipe, members: Sequence[Dataset]) -> bool:
    same_members = sorted(str(member.recipe) for member in members) == sorted(original.combine)
    return same_members and recipe.limit == original.limit


def _has_known_checksum(file: InputFile, original: Recipe) -> bool:
    seen = {file.sha256}
    if file.fetched and file.fetched.verified:
        seen.update(file.fetched.mirror.checksums.values())
    mirrors = [mirror for download in original.downloads.values() for mirror in download.mirrors]
    return any(seen & set(mirror.checksums.values()) for mirror in mirrors)
