"""Test sets that are added to a workspace, and belong to no dataset.

Each is stored once, as it was given, in `testsets/NAME/SRC-TGT`. A dataset reads it through its
own tokeniser and subwords, in memory, so no dataset or run changes.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mlsctl import progress
from mlsctl.data.dataset import Dataset, dataset_names, open_dataset, stored_lines
from mlsctl.data.layout import SIDES, Form, Side, Vocab
from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.files import (
    atomic_write,
    fingerprint,
    has_hash,
    hash_files,
    locked,
    read_json,
    remove_folder,
    write_json,
)
from mlsctl.workspace import Workspace

if TYPE_CHECKING:
    from mlsctl.data.corpora import Corpus
    from mlsctl.data.recipe import Recipe
    from mlsctl.data.text import TextProcessor

log = logging.getLogger(__name__)

READING_SETTINGS = ("read", "tokenized", "languages")
"""The settings of a recipe that say how a test set's files are to be read."""

_RECORD = "testset.json"


@dataclass(frozen=True)
class AddedSet:
    """One direction of a test set."""

    name: str
    src: str
    tgt: str
    texts: tuple[tuple[str, ...], ...]
    """The sources, and then each reference."""
    tokenized: tuple[bool, bool]
    """Whether the source and the target came tokenised."""

    @classmethod
    def load(cls, workspace: Workspace, name: str, src: str, tgt: str) -> Self:
        """Refused unless it is what was stored."""
        folder = _folder(workspace, name, src, tgt)
        with suppress(DamagedFileError, KeyError, TypeError, ValueError):
            record = read_json(folder / _RECORD)
            paths = [folder / _file_name(number) for number in range(len(record["files"]))]
            if all(has_hash(path, record["files"][path.name]) for path in paths):
                texts = tuple(tuple(stored_lines(path)) for path in paths)
                found = cls(name, src, tgt, texts, tuple(record["tokenized"]))
                if found.sha256 == record["sha256"]:
                    return found
        raise DamagedFileError(
            f"The test set {folder} is missing or damaged.",
            f"Give it again, with `mlsctl evaluate RUN --test {name}=PREFIX`. "
            "If it is a recipe's, delete the folder, and it is fetched again.",
        )

    @property
    def sha256(self) -> str:
        return fingerprint([self.src, self.tgt, self.texts, self.tokenized])

    def store(self, workspace: Workspace) -> None:
        """The same text again changes nothing, or repairs a damaged copy. Another is refused."""
        folder = _folder(workspace, self.name, self.src, self.tgt)
        what = f"The test set '{self.name}'"
        with locked(workspace.lock_file("testset", self.name), what, wait=True):
            with suppress(DamagedFileError):
                if read_json(folder / _RECORD).get("sha256", self.sha256) != self.sha256:
                    raise _name_is_taken(self.name, f"in {folder}")
                self.load(workspace, self.name, self.src, self.tgt)
                return
            with atomic_write(folder) as scratch:
                scratch.mkdir()
                for number, lines in enumerate(self.texts):
                    text = "".join(f"{line}\n" for line in lines)
                    (scratch / _file_name(number)).write_bytes(text.encode())
                record = {"sha256": self.sha256, "tokenized": self.tokenized}
                write_json(scratch / _RECORD, record | {"files": hash_files(scratch)})
                if folder.exists():
                    remove_folder(folder)

    def files(self, workspace: Workspace) -> list[Path]:
        folder = _folder(workspace, self.name, self.src, self.tgt)
        return [folder / name for name in (_RECORD, *map(_file_name, range(len(self.texts))))]


@dataclass(frozen=True, kw_only=True, repr=False)
class ExtendedDataset(Dataset):
    """A dataset with one added test set as a further split. Its identity is the dataset's."""

    added: tuple[AddedSet, ...]
    """One for each of the dataset's source languages that the test set has."""

    def __hash__(self) -> int:
        return hash(self.folder)

    @classmethod
    def of(cls, dataset: Dataset, added: Sequence[AddedSet]) -> Self:
        name = added[0].name
        sizes = {f"{each.src}-{each.tgt}": len(each.texts[0]) for each in added}
        values = {each.name: getattr(dataset, each.name) for each in fields(Dataset)}
        values["pairs"] = dataset.pairs | {name: sum(sizes.values())}
        if len(dataset.src_languages) > 1:
            values["directions"] = dataset.directions | {name: sizes}
        return cls(**values, added=tuple(added))

    def processor(
        self, side: Side, lang: str | None = None, *, split: str = "train"
    ) -> "TextProcessor":
        if split != self._name:
            return super().processor(side, lang, split=split)
        added = next((each for each in self.added if each.src == lang), self.added[0])
        return self._processor(added, side)

    def sentences(self, split: str, side: Side, form: Form) -> Iterator[str]:
        if split != self._name:
            return super().sentences(split, side, form)
        return iter(_processed(self, SIDES.index(side), form))

    def references(self, split: str, form: Form) -> list[list[str]]:
        if split != self._name:
            return super().references(split, form)
        count = min(len(each.texts) for each in self.added)
        return [list(_processed(self, number, form)) for number in range(1, count)]

    def ids(self, split: str, side: Side, vocab: Vocab) -> list[list[int]]:
        if split != self._name:
            return super().ids(split, side, vocab)
        dictionary, model = self.dictionaries(vocab)[SIDES.index(side)], self.subword_model(side)
        lines = self.sentences(split, side, "tokenized")
        return [list(dictionary.encode(model.split(line))) for line in lines]

    @cache  # noqa: B019 (the seeds of a study share one pass over the training text)
    def overlap(self) -> int | None:
        """How many of the added pairs are in the training text. None if it has no such text."""
        from mlsctl.data.overlap import count_overlap

        if not self._holds(self.layout.text("train", "source")):
            return None
        with progress.task(f"Looking for the pairs of {self._name} in training"):
            return count_overlap(self.sentence_pairs, [self._name])[self._name]["pairs"]

    @property
    def _name(self) -> str:
        return self.added[0].name

    def _has_references(self, split: str) -> bool:
        return split == self._name or super()._has_references(split)

    def _processor(self, added: AddedSet, side: Side) -> "TextProcessor":
        """With the dataset's settings for test sets, but tokenising unless this one came so."""
        lang, index = (added.src, 0) if side == "source" else (added.tgt, 1)
        settings = super().processor(side, lang, split="test").settings
        settings = settings.model_copy(update={"tokenized": added.tokenized[index]})
        return self.subword_class.processor_class(lang, settings)


@cache
def _processed(dataset: ExtendedDataset, number: int, form: Form) -> tuple[str, ...]:
    """The sources, which are number 0, or one reference."""
    from mlsctl.data.sentencepiece import piece_joiner

    lines: list[str] = []
    for added in dataset.added:
        processor = dataset._processor(added, "target" if number else "source")
        convert = processor.corpus_plain if form == "plain" else processor.corpus_tokens
        join = piece_joiner(
            dataset.subword_class, added.texts[number], f"The test set '{added.name}'"
        )
        lines += map(convert, map(join or str, added.texts[number]))
    return tuple(lines)


def with_test_set(
    workspace: Workspace, dataset: Dataset, name: str, source_folder: Path | None = None
) -> Dataset:
    """The dataset, with `name` among its splits: its own, the workspace's, or a shipped recipe's.

    A recipe's is stored when it is first asked for, from `source_folder` or else downloaded. So is
    the test set of another dataset, under that dataset's name.
    """
    if name in dataset.splits:
        return dataset
    tgt, stored = dataset.tgt, stored_directions(workspace)
    missing = [src for src in dataset.src_languages if f"{src}-{tgt}" not in stored.get(name, [])]
    offered = _offered(dataset, missing) if missing else {}
    for recipe in offered.get(name, []):
        _read_optional(recipe, name, source_folder).store(workspace)
        missing.remove(recipe.language_pair[0])
    if name not in stored and name not in offered and name in dataset_names(workspace):
        other = open_dataset(workspace, name)
        if other.src in missing and other.tgt == tgt:
            _test_set_of(other).store(workspace)
            missing.remove(other.src)
    if languages := [src for src in dataset.src_languages if src not in missing]:
        added = [AddedSet.load(workspace, name, src, tgt) for src in languages]
        extended = ExtendedDataset.of(dataset, added)
        if dataset.adapted and name == dataset.name:
            _check_is_own_test_set(extended)
        return extended
    if name in stored:
        raise MlsctlError(
            f"The test set '{name}' is {' and '.join(stored[name])}, and {dataset.name} is "
            f"{dataset.src}-{tgt}.",
            f"Give its files in these languages: `mlsctl evaluate RUN --test {name}=PREFIX`.",
        )
    choices = suggest(name, dict.fromkeys([*dataset.splits, *stored, *offered]))
    raise MlsctlError(
        f"{dataset.name} has no references for '{name}'.",
        f"{choices} `mlsctl evaluate RUN --test NAME=PREFIX` adds a test set.".strip(),
    )


def _test_set_of(dataset: Dataset) -> AddedSet:
    """As it was given, for each run to tokenise in its own way."""
    _check_name(dataset.name)
    has_tokens = dataset.subwords == "bpe"
    source, target = (
        has_tokens and bool(dataset.processor(side, split="test").settings.tokenized)
        for side in SIDES
    )
    sources = dataset.sentences("test", "source", "tokenized" if source else "plain")
    texts = sources, *dataset.references("test", "tokenized" if target else "plain")
    name, languages = dataset.name, (dataset.src, dataset.tgt)
    return AddedSet(name, *languages, tuple(map(tuple, texts)), (source, target))


def _check_is_own_test_set(dataset: ExtendedDataset) -> None:
    """The name keeps its first text, and a dataset that is prepared again may train on that."""
    from mlsctl.data.overlap import normalized

    added, own = (dataset.sentences(split, "source", "plain") for split in (dataset.name, "test"))
    if list(map(normalized, added)) != list(map(normalized, own)):
        prefix = dataset.layout.text("test", "source", "plain").with_suffix("")
        raise MlsctlError(
            f"The workspace's test set '{dataset.name}' is not the test set of {dataset.ref}.",
            f"Give that one another name: `mlsctl evaluate RUN --test NAME={prefix}`.",
        )


def _check_name(name: str) -> None:
    from mlsctl.data.recipe import check_test_name

    try:
        check_test_name(name)
    except ValueError as error:
        remedy = f"Give --test NAME=PREFIX, and {error}."
        raise MlsctlError(f"A test set cannot be called '{name}'.", remedy) from None


def add_test_set(
    workspace: Workspace,
    dataset: Dataset,
    name: str,
    prefix: str | Path,
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Store the text of `prefix`, in the dataset's languages, under `name`.

    `prefix` is what `prepare --test` takes, and `settings` are among `READING_SETTINGS`.
    """
    from mlsctl.data.corpora import find_inputs, has_language
    from mlsctl.data.recipe import Recipe

    _check_name(name)
    languages = dataset.src_languages
    given = [src for src in languages if has_language(str(prefix), src)]
    found, faults = [], {}
    # One file does not show by its name which of a model's source languages it has.
    for src in given or languages:
        described = {"name": name, "src": src, "tgt": dataset.tgt, "test": str(prefix)}
        recipe = Recipe.parse({**(settings or {}), **described})
        if any(each.model_fields_set - {"tokenized"} for each in recipe.languages.values()):
            raise MlsctlError("Of 'languages', a test set takes only 'tokenized'.")
        try:
            found.append(_read(recipe, name, find_inputs(recipe, None)["test"]))
        except MlsctlError as error:
            faults[src] = error
    if faults and (given or not found):
        raise next(iter(faults.values()))
    for src, fault in faults.items():
        log.warning("The test set '%s' is read without %s. %s", name, src, fault.cause)
    if len(found) > 1 and found[0].texts[0] == found[1].texts[0]:
        raise MlsctlError(
            f"{prefix} does not say whether its source is {found[0].src} or {found[1].src}.",
            "Give it as PREFIX.LANG files, or name its columns in a header.",
        )
    if name in dataset.splits:
        _check_is_own_split(dataset, found)
    for added in found:
        added.store(workspace)


def store_optional_tests(workspace: Workspace, recipe: "Recipe", folder: Path | None) -> None:
    """Those of a recipe that could not be found later: in `folder`, or in no shipped recipe."""
    if not recipe.optional_tests:
        return
    pair = {"src": recipe.src, "tgt": recipe.tgt}
    if original := recipe.original:
        original = original.model_copy(update=pair)
    stored = stored_directions(workspace)
    for name in recipe.optional_tests:
        if not original or _origin(original, name) != _origin(recipe, name):
            _read_optional(recipe, name, folder).store(workspace)
        elif folder and f"{recipe.src}-{recipe.tgt}" not in stored.get(name, []):
            with suppress(MlsctlError):  # Whoever asks for it is told what is wrong.
                _read_optional(original, name, folder).store(workspace)


def stored_directions(workspace: Workspace) -> dict[str, list[str]]:
    """The name of each added test set, with its directions, such as `de-en`."""
    found: dict[str, list[str]] = {}
    for folder in sorted(workspace.testsets.glob("[!.]*/[!.]*")):
        found.setdefault(folder.parent.name, []).append(folder.name)
    return found


def _offered(dataset: Dataset, languages: Sequence[str]) -> dict[str, list["Recipe"]]:
    """By a test set's name, a shipped recipe that has it for each of these source languages."""
    from mlsctl.data.recipe import list_recipes

    found: dict[str, list[Recipe]] = {}
    recipes = sorted(list_recipes(), key=lambda each: each.name == dataset.recipe)  # Its own last.
    for src in languages:
        fitting = [recipe for recipe in recipes if (recipe.src, recipe.tgt) == (src, dataset.tgt)]
        last = {name: each for each in fitting for name in each.optional_tests}
        for name, recipe in last.items():
            found.setdefault(name, []).append(recipe)
    return found


def _alone(recipe: "Recipe", name: str) -> "Recipe":
    """The recipe with an optional test set as its only split."""
    others: dict[str, Any] = {"train": (), "valid": (), "more_tests": {}, "generate": None}
    return recipe.model_copy(update=others | {"test": recipe.optional_tests.get(name, ())})


def _origin(recipe: "Recipe", name: str) -> object:
    alone = _alone(recipe, name)
    return alone.test, alone.used_downloads


def _read_optional(recipe: "Recipe", name: str, folder: Path | None) -> AddedSet:
    from mlsctl.data.corpora import find_inputs

    corpora = find_inputs(_alone(recipe, name), folder)["test"]
    for fetched in (file.fetched for corpus in corpora for file in corpus.files):
        if fetched and fetched.mirror.checksums and not fetched.verified:
            raise MlsctlError(
                f"{fetched.path} cannot be the test set '{name}': its checksum is another.",
                "Leave out --from to download it, or give your own text as --test NAME=PREFIX.",
            )
    return _read(recipe, name, corpora)


def _read(recipe: "Recipe", name: str, corpora: Sequence["Corpus"]) -> AddedSet:
    from mlsctl.data.text import TextSettings
    from mlsctl.data.text_checks import check_tokenization

    pairs = [pair for corpus in corpora for pair in corpus.pairs()]
    if not any(source and target for source, target in pairs):
        raise MlsctlError(f"{corpora[0].names[0]} has no sentence pairs.")
    more = zip(*(corpus.more_references() for corpus in corpora), strict=False)
    texts = (*zip(*pairs, strict=True), *(tuple(chain(*parts)) for parts in more))
    source, target = (recipe.text_settings(lang, "test").tokenized for lang in recipe.language_pair)
    sides = zip(texts, corpora[0].names, recipe.language_pair, (source, target), strict=False)
    for lines, file, lang, tokenized in sides:
        if not tokenized:
            for warning in check_tokenization(lines, file, lang, TextSettings(tokenized=tokenized)):
                log.warning("%s", warning)
    return AddedSet(name, *recipe.language_pair, texts, (bool(source), bool(target)))


def _check_is_own_split(dataset: Dataset, added: Sequence[AddedSet]) -> None:
    name = added[0].name
    own, given = (
        [list(each.sentences(name, "source", "plain")), *each.references(name, "plain")]
        for each in (dataset, ExtendedDataset.of(dataset, added))
    )
    if own != given:
        raise _name_is_taken(name, f"in the dataset {dataset.ref}")


def _name_is_taken(name: str, place: str) -> MlsctlError:
    return MlsctlError(
        f"The name '{name}' belongs to a test set with other text, {place}.",
        f"Give this one another name, or use that one with --split {name}.",
    )


def _folder(workspace: Workspace, name: str, src: str, tgt: str) -> Path:
    return workspace.testsets / Path(name).name / Path(f"{src}-{tgt}").name


def _file_name(number: int) -> str:
    return f"reference{number}.txt" if number else "source.txt"
