"""A dataset against its recipe: how it departs from it, and whether preparing would give it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mlsctl.data.binarize import given_models
from mlsctl.data.cache import stage_name
from mlsctl.data.combine import Combination, check_settings
from mlsctl.data.corpora import Corpus, InputFile, find_inputs
from mlsctl.data.dataset import Dataset, open_dataset
from mlsctl.data.download import Download
from mlsctl.data.layout import SPLITS
from mlsctl.data.readers.lines import COMPRESSION_SUFFIXES
from mlsctl.data.recipe import Part, Processing, Recipe
from mlsctl.data.subwords import content_keys
from mlsctl.data.tokenize import text_key
from mlsctl.errors import MlsctlError
from mlsctl.files import fingerprint
from mlsctl.workspace import Workspace

CorpusIdentity = list[dict[str, Any]]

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


def changed_settings(recipe: Recipe, summary: dict[str, Any]) -> list[str]:
    """Against its shipped recipe. Dropping the overlap is a change only where there was some."""
    if not (original := recipe.original):
        return []
    ours, theirs = recipe.all_settings(), original.all_settings()
    idle = [] if summary["dropped"].get("overlap") else ["drop_overlap"]
    return [key for key in ours if ours[key] != theirs[key] and key not in idle]


def setting_differences(first: Dataset, second: Dataset) -> dict[str, tuple[Any, Any]]:
    """Both values of each setting in which two preparations of the same files differ."""

    def flat(values: dict[str, Any], group: str = "") -> Iterator[tuple[str, Any]]:
        for key, value in values.items():
            is_group = isinstance(value, dict)
            yield from flat(value, f"{group}{key}.") if is_group else [(group + key, value)]

    if not first.inputs or (first.inputs, first.src) != (second.inputs, second.src):
        return {}
    defaults = Processing().all_settings()  # A record leaves some of them out.
    one, other = (dict(flat(defaults | each.settings)) for each in (first, second))
    pairs = {key: (one.get(key), other.get(key)) for key in one | other}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def addresses(recipe: Recipe, original: Recipe | None) -> str | None:
    """What tells a user's downloads from others of the same name, where no SHA-256 does."""
    own = {
        key: [mirror.model_dump(exclude_none=True) for mirror in download.mirrors]
        for key, download in recipe.used_downloads.items()
        if not (original and original.downloads.get(key) == download)
        and not all(mirror.sha256 for mirror in download.mirrors)
    }
    return fingerprint(own) if own else None


def is_sample(recipe: Recipe, inputs: dict[str, list[Corpus]], counts: dict[str, int]) -> bool:
    """Whether it is based on a shipped recipe, and has neither its checksums nor its counts."""
    if not (original := recipe.original):
        return False
    if (recipe.src, recipe.tgt, recipe.limit) != (original.src, original.tgt, original.limit):
        return True
    same_parts = all(recipe.splits.get(split) == original.splits.get(split) for split in SPLITS)
    files = [file for split in SPLITS for corpus in inputs.get(split, []) for file in corpus.files]
    if same_parts and all(_has_known_checksum(file, original) for file in files):
        return False
    expected = {key: count for key, count in original.expected if count}
    matches = {key for key, count in expected.items() if counts[key] == count}
    return not (matches - {"valid", "test"} and matches >= expected.keys() & {"valid", "test"})


def is_sample_combination(recipe: Recipe, members: Sequence[Dataset]) -> bool:
    """Whether it has a sample in it, or other members or limits than its shipped recipe."""
    if any(member.is_sample for member in members):
        return True
    original, names = recipe.original, sorted(str(member.recipe) for member in members)
    return bool(original and (names, recipe.limit) != (sorted(original.combine), original.limit))


def _has_known_checksum(file: InputFile, original: Recipe) -> bool:
    seen = {file.sha256}
    if file.fetched and file.fetched.verified:
        seen.update(file.fetched.mirror.checksums.values())
    mirrors = [mirror for download in original.downloads.values() for mirror in download.mirrors]
    return any(seen & set(mirror.checksums.values()) for mirror in mirrors)


class VersionMatcher:
    """Compares the versions of one dataset with its recipe, hashing each local file once."""

    def __init__(self, workspace: Workspace, original: Recipe | None) -> None:
        self._workspace, self._original = workspace, original
        self._local: dict[str, dict[str, list[CorpusIdentity]]] = {}

    def gives(self, recipe: Recipe, dataset: Dataset) -> bool:
        ours = [recipe.record(), recipe.preset, recipe.training, recipe.based_on]
        theirs = [dataset.settings, dataset.preset, dataset.training, dataset.recipe]
        if fingerprint(ours) != fingerprint(theirs):
            return False
        try:
            given = content_keys(given_models(recipe, [dataset.src, dataset.tgt]))
            same_models = stage_name("codes", [[dataset.src, dataset.tgt], given]) in dataset.stages
            has_text = self._has_members if recipe.combine else self._has_corpus
            return (same_models or not given) and has_text(recipe, dataset)
        except (MlsctlError, OSError):  # Preparing it will say what is wrong.
            return False

    def _has_members(self, recipe: Recipe, dataset: Dataset) -> bool:
        check_settings(recipe)
        members = [open_dataset(self._workspace, ref) for ref in recipe.combine]
        same_refs = [each.get("dataset") for each in dataset.inputs] == [m.ref for m in members]
        return same_refs and stage_name("text", Combination(recipe, members).key) in dataset.stages

    def _has_corpus(self, recipe: Recipe, dataset: Dataset) -> bool:
        """The first stage's name covers the inputs' hashes, and how they were read."""
        if dataset.addresses not in (None, addresses(recipe, self._original)):
            return False
        local = self._local_identities(recipe)
        if not recipe.train:
            return stage_name("text", text_key(recipe, local)) in dataset.stages
        recorded, inputs = iter(dataset.inputs), dict[str, list[CorpusIdentity]]()
        for split, parts in recipe.splits.items():
            own = iter(local.get(split, []))
            for part in parts:
                if part.download:
                    identity = self._downloaded(recipe, part, recorded)
                else:
                    identity = next(own)
                    for _ in identity:
                        next(recorded, None)
                inputs.setdefault(split, []).append(identity)
        return stage_name("text", text_key(recipe, inputs)) in dataset.stages

    def _local_identities(self, recipe: Recipe) -> dict[str, list[CorpusIdentity]]:
        """Those of the parts that need no download."""
        key = recipe.model_dump_json(include={"train", "valid", "test", "generate", "seed"})
        if key not in self._local:
            self._local[key] = {
                split: [corpus.identity for corpus in corpora]
                for split, corpora in find_inputs(recipe, None, local_only=True).items()
            }
        return self._local[key]

    def _downloaded(
        self, recipe: Recipe, part: Part, recorded: Iterator[dict[str, Any]]
    ) -> CorpusIdentity:
        """The next recorded inputs, as far as they can be this part's files."""
        identity = []
        for key, member in dict.fromkeys(recipe.places(part)):
            file, download = next(recorded, {}), recipe.downloads.get(key)
            is_shipped = self._original and self._original.downloads.get(key) == download
            if download and _may_be(file, download, member, any_content=bool(is_shipped)):
                identity.append({name: file[name] for name in ("file", "member", "sha256")})
        return identity


def _may_be(file: dict[str, Any], download: Download, member: str, any_content: bool) -> bool:
    """With `any_content`, a copy from `--from` counts although its checksum is another."""
    for mirror in download.mirrors:
        is_named = file.get("file") == mirror.file_name and file.get("member") in (member, None)
        if is_named and (any_content or mirror.checksums.get("sha256") in (None, file["sha256"])):
            return True
    unpacked = Path((member or download.mirrors[0].file_name).removesuffix(".gz")).name
    names = {unpacked + suffix for suffix in ("", *COMPRESSION_SUFFIXES)}
    return file.get("file") in names - {mirror.file_name for mirror in download.mirrors}
