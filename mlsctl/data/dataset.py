"""Prepared datasets: immutable versions side by side, one of them current under each name."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, fields
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mlsctl.data.cache import remove_stage
from mlsctl.data.dictionary import Dictionary, load_classes
from mlsctl.data.layout import OVERLAP_FILE, SIDES, VOCABS, DatasetPaths, Form, Pair, Side, Vocab
from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.files import (
    atomic_write,
    changed_files,
    fingerprint,
    has_hash,
    link_or_copy,
    locked,
    move_folder,
    read_json,
    remove_folder,
    remove_partials,
    write_json,
)
from mlsctl.workspace import Workspace, check_name

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from mlsctl.data.indexed import IndexedFile
    from mlsctl.data.subwords import SubwordModel
    from mlsctl.data.text import TextProcessor

log = logging.getLogger(__name__)

_RECORD, _CURRENT = "dataset.json", "current.json"
_VERSION_DIGITS = 8


@dataclass(frozen=True, kw_only=True)
class Description:
    """What `dataset.json` records."""

    name: str
    src: str
    tgt: str
    text: dict[str, dict[str, Any]]
    """The text settings of each source language, and last those of the target language."""
    pairs: dict[str, int]
    vocabulary: dict[str, Any]
    """Table 2. Empty if the token classes are unknown."""
    files: dict[str, str]
    """The SHA-256 of every file."""
    preset: str
    training: dict[str, dict[str, Any]] = field(default_factory=dict)
    recipe: str | None = None
    """The shipped recipe that it is, or extends."""
    is_sample: bool = False
    """Its files matched neither that recipe's checksums nor its counts."""
    is_synthetic: bool = False
    changed_settings: list[str] = field(default_factory=list)
    """The processing settings in which it departs from that recipe."""
    directions: dict[str, dict[str, int]] = field(default_factory=dict)
    """If multilingual: for each split, the pairs of each direction in order."""
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: list[dict[str, Any]] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    stages: list[str] = field(default_factory=list)
    base: dict[str, Any] | None = None
    """The base recipe's defaults at the time, if the text is the user's own."""
    addresses: str | None = None
    """A hash of the user's own downloads, if no SHA-256 in the recipe tells their content."""
    adapted: dict[str, str] | None = None
    """If prepared again for fine-tuning: hashes of the version that gave the `text`, and of the
    subwords and dictionaries that it was adapted `to`."""


@dataclass(frozen=True, kw_only=True)
class Dataset(Description):
    """One version of a dataset. Nothing but its record is read until it is asked for."""

    folder: Path
    sha256: str

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The folder's name is a hash of the whole record, so any edit of that is noticed."""
        known = {each.name for each in fields(cls)}
        with suppress(DamagedFileError, TypeError, AttributeError):
            record = read_json(folder / _RECORD)
            dataset = cls(folder=folder, **{key: record[key] for key in record.keys() & known})
            if _version_name(record) == folder.name and data_sha256(dataset) == dataset.sha256:
                return dataset
        raise _damaged(folder / _RECORD)

    def __repr__(self) -> str:
        pairs = ", ".join(f"{count:,} {split}" for split, count in self.pairs.items())
        return f"<Dataset {self.ref}: {self.src} to {self.tgt}, {pairs}>"

    def __hash__(self) -> int:
        return hash(self.folder)

    @property
    def version(self) -> str:
        return self.folder.name

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def src_languages(self) -> tuple[str, ...]:
        return tuple(lang for lang in self.text if lang != self.tgt)

    @property
    def lowercase(self) -> bool:
        return bool(self.text[self.tgt]["lowercase"])

    @property
    def splits(self) -> tuple[str, ...]:
        """Those that can be scored."""
        return tuple(split for split in self.pairs if self._has_references(split))

    @property
    def vocabs(self) -> tuple[Vocab, ...]:
        """An imported dataset has only one."""
        return tuple(each for each in VOCABS if self._holds(self.layout.dictionary(each, "target")))

    @property
    def layout(self) -> DatasetPaths:
        return DatasetPaths(self.folder, self.src, self.tgt)

    @property
    def overlap_counts(self) -> dict[str, dict[str, int]]:
        """For each split, how many of its `pairs` and of its `sources` training has too."""
        return self.recounted_overlap() or self.summary.get("overlap", {})

    def recounted_overlap(self) -> dict[str, dict[str, int]] | None:
        """The counts that lie beside the record, outside the version, if they are intact."""
        with suppress(DamagedFileError, KeyError, TypeError):
            stored = read_json(self.folder / OVERLAP_FILE)
            if stored["sha256"] == fingerprint([self.sha256, stored["overlap"]]):
                return stored["overlap"]
        return None

    def record_overlap(self, counts: dict[str, dict[str, int]]) -> None:
        record = {"overlap": counts, "sha256": fingerprint([self.sha256, counts])}
        write_json(self.folder / OVERLAP_FILE, record)

    def train_settings(self, preset: str) -> dict[str, Any]:
        return dict(self.training.get(preset, {}))

    def parts(self, split: str) -> dict[str, range]:
        """The lines of each direction of a multilingual split."""
        parts, start = {}, 0
        for direction, pairs in self.directions.get(split, {}).items():
            parts[direction] = range(start, start + pairs)
            start += pairs
        return parts

    def bin_folder(self, vocab: Vocab) -> Path:
        """For another program to read, so every file in it is checked."""
        self._check_vocab(vocab)
        for name in self.files:
            if name.startswith(f"{vocab}/"):
                self._checked(self.folder / name)
        return self.folder / vocab

    def dictionaries(self, vocab: Vocab) -> tuple[Dictionary, Dictionary]:
        self._check_vocab(vocab)
        paths = (self._checked(self.layout.dictionary(vocab, side)) for side in SIDES)
        source, target = map(Dictionary.load, paths)
        return source, target

    def binarized(self, split: str, vocab: Vocab) -> tuple["IndexedFile", "IndexedFile"]:
        from mlsctl.data.indexed import IndexedFile

        self._check_vocab(vocab)
        self._check_split(split)
        prefixes = [self.layout.binarized(vocab, split, side) for side in SIDES]
        for prefix, suffix in product(prefixes, (".idx", ".bin")):
            self._checked(prefix.with_name(prefix.name + suffix))
        source, target = map(IndexedFile, prefixes)
        return source, target

    def ids(self, split: str, side: Side, vocab: Vocab) -> list[list[int]]:
        """Each sentence of one side of a split that is small enough to be scored."""
        sentences = self.binarized(split, vocab)[SIDES.index(side)]
        return [sentences[line].tolist() for line in range(len(sentences))]

    def token_classes(self) -> "NDArray[np.int8]":
        """A `TokenClass` for each entry of the joint dictionary."""
        import numpy as np

        self.check_has_classes()
        return np.array(load_classes(self._checked(self.layout.classes)), np.int8)

    def check_has_classes(self) -> None:
        if not self._holds(self.layout.classes):
            raise MlsctlError(
                f"The token classes of the dataset '{self.name}' are unknown.",
                "They need a joint dictionary and the training data.",
            )

    @property
    def subwords(self) -> str:
        """The kind, as in the setting. A record leaves out its default."""
        return self.settings.get("subwords", "bpe")

    @property
    def subword_class(self) -> type["SubwordModel"]:
        from mlsctl.data.subwords import subword_class

        return subword_class(self.subwords)

    def subword_model(
        self, side: Side, lang: str | None = None, *, tokenized: bool = False
    ) -> "SubwordModel":
        """For new text in `lang`, as for `processor`, which is raw unless it is `tokenized`."""
        kind, processor = self.subword_class, self.processor(side, lang)
        path = self.folder / kind.file_name(self.layout.lang(side))
        settings = processor.settings.model_copy(update={"tokenized": tokenized})
        return kind(self._checked(path) if self._holds(path) else None, processor.lang, settings)

    def processor(
        self, side: Side, lang: str | None = None, *, split: str = "train"
    ) -> "TextProcessor":
        """`lang` picks one of several source languages; by default, the first."""
        from mlsctl.data.text import TextSettings

        languages = self.src_languages if side == "source" else (self.tgt,)
        lang = lang or languages[0]
        if lang not in languages:
            cause = f"'{lang}' is not a {side} language of the dataset '{self.name}'."
            raise MlsctlError(cause, suggest(lang, languages))
        of_tests = {} if split in ("train", "valid") else self.settings.get("test_text", {})
        return self.subword_class.processor_class(
            lang, TextSettings.parse(self.text[lang] | of_tests)
        )

    def sentences(self, split: str, side: Side, form: Form) -> Iterator[str]:
        self._check_split(split)
        path = self.layout.text(split, side, form)
        if not self._holds(path):
            raise MlsctlError(f"The dataset '{self.name}' has no {form} text for '{split}'.")
        return stored_lines(self._checked(path))

    def sentence_pairs(self, split: str, form: Form = "tokenized") -> Iterator[Pair]:
        source, target = (self.sentences(split, side, form) for side in SIDES)
        return zip(source, target, strict=True)

    def references(self, split: str, form: Form) -> list[list[str]]:
        """The target text, and any further translations that the split came with."""
        texts = [list(self.sentences(split, "target", form))]
        while self._holds(path := self.layout.reference(split, len(texts) + 1, form)):
            texts.append(list(stored_lines(self._checked(path))))
        return texts

    def paths(self) -> list[Path]:
        """Its records and its files."""
        recounted = [OVERLAP_FILE] if self.recounted_overlap() else []
        return [self.folder / name for name in (_RECORD, *recounted, *self.files)]

    def damaged_files(self) -> list[str]:
        """The files that are missing, or no longer have their recorded hash."""
        return changed_files(self.folder, self.files)

    def _checked(self, path: Path) -> Path:
        if not has_hash(path, self.files[path.relative_to(self.folder).as_posix()]):
            raise _damaged(path)
        return path

    def _check_vocab(self, vocab: Vocab) -> None:
        if vocab not in self.vocabs:
            raise MlsctlError(f"The dataset '{self.name}' came without a {vocab} vocabulary.")

    def _holds(self, path: Path) -> bool:
        return path.relative_to(self.folder).as_posix() in self.files

    def _has_references(self, split: str) -> bool:
        return split != "train" and self._holds(self.layout.text(split, "target", "plain"))

    def _check_split(self, split: str) -> None:
        if split not in self.pairs:
            cause = f"The dataset '{self.name}' has no split '{split}'."
            raise MlsctlError(cause, suggest(split, self.pairs))


def _version_name(record: dict[str, Any]) -> str:
    return fingerprint(record)[:_VERSION_DIGITS]


def _damaged(path: Path) -> DamagedFileError:
    return DamagedFileError(
        f"{path} is missing or damaged: it does not have the hash that was recorded.",
        "Run the `mlsctl prepare` or `mlsctl import` that made the dataset again, to repair it.",
    )


def stored_lines(path: Path) -> Iterator[str]:
    """The lines of a text file that mlsctl wrote."""
    try:
        with path.open(encoding="utf-8", newline="\n") as file:
            for line in file:
                yield line[:-1]
    except UnicodeDecodeError:
        raise DamagedFileError(f"{path} is damaged.", "Prepare the dataset again.") from None


def open_dataset(workspace: Workspace, ref: str | None, option: str = "--data") -> Dataset:
    """Open `NAME` (its current version), `NAME@VERSION`, or the workspace's only dataset.

    `option` is how the user would choose among several.
    """
    name, _, version = (ref or _only_name(workspace, option)).partition("@")
    home = workspace.datasets / check_name(name, "dataset")
    versions = versions_in(home)
    if not versions:
        remedy = suggest(name, dataset_names(workspace)) or "Make it with `mlsctl prepare`."
        raise MlsctlError(f"There is no dataset '{name}' in {workspace.root}.", remedy)
    if version and version not in versions:
        raise MlsctlError(f"'{name}' has no version '{version}'.", suggest(version, versions))
    return Dataset.load(home / (version or _current(home, versions)))


def dataset_names(workspace: Workspace) -> list[str]:
    return sorted(home.name for home in workspace.datasets.glob("[!.]*") if versions_in(home))


def list_datasets(workspace: Workspace, all_versions: bool = False) -> list[Dataset]:
    datasets = []
    for name in dataset_names(workspace):
        versions = versions_in(workspace.datasets / name)
        for ref in [f"{name}@{version}" for version in versions] if all_versions else [name]:
            try:
                datasets.append(open_dataset(workspace, ref))
            except MlsctlError as error:
                log.warning("The dataset '%s' is left out: %s", ref, error)
    return datasets


def versions_in(home: Path) -> list[str]:
    return sorted(path.name for path in home.glob("[!.]*") if path.is_dir())


def _current(home: Path, versions: list[str]) -> str:
    """The version that was prepared last, or if that is gone, the newest."""
    chosen = read_json(home / _CURRENT).get("version") if (home / _CURRENT).exists() else None
    if chosen in versions:
        return str(chosen)
    return max(versions, key=lambda version: (home / version).stat().st_mtime)


def _only_name(workspace: Workspace, option: str) -> str:
    names = dataset_names(workspace)
    if not names:
        raise MlsctlError(
            f"There is no dataset in {workspace.root}.",
            "Make one with `mlsctl prepare NAME`; `mlsctl recipes` lists the names.",
        )
    if len(names) > 1:
        raise MlsctlError(
            f"The workspace has several datasets: {', '.join(names)}.", f"Name one with {option}."
        )
    return names[0]


def publish(
    workspace: Workspace, description: Description, files: Mapping[str, Path], current: bool = True
) -> Dataset:
    """Store it, as the `current` version of its name or beside that. `files` says where each is."""
    record, name = _record(description), description.name
    folder = workspace.datasets / name / version_of(description)
    with _lock(workspace, name):
        remove_partials(folder.parent)
        if folder.exists() and not _is_intact(folder):
            log.warning("%s is damaged, and is made again.", folder)
            remove_folder(folder)
        if not folder.exists():
            _announce_first_version(folder)
            with atomic_write(folder) as scratch:
                for file in description.files:
                    link_or_copy(files[file], scratch / file)
                write_json(scratch / _RECORD, record)
        dataset = Dataset.load(folder)
        if current:
            _make_current(dataset)
    return dataset


def move_dataset(workspace: Workspace, dataset: Dataset) -> None:
    """Move a version here from another workspace on this disk. The current version stays so."""
    home = workspace.datasets / dataset.name
    with _lock(workspace, dataset.name):
        if dataset.version not in (versions := versions_in(home)):
            # Unless it is written down, the newest version would count as the current one.
            current = _current(home, versions) if versions else dataset.version
            write_json(home / _CURRENT, {"version": current})
            move_folder(dataset.folder, home / dataset.version)
        elif counts := dataset.recounted_overlap():
            placed = Dataset.load(home / dataset.version)
            if not placed.recounted_overlap():
                placed.record_overlap(counts)


def version_of(description: Description) -> str:
    return _version_name(_record(description))


def remove_dataset(workspace: Workspace, dataset: Dataset) -> None:
    """Delete one version, and the cached stages that no other dataset was made from."""
    home = dataset.folder.parent
    with _lock(workspace, dataset.name, wait=False):
        remove_folder(dataset.folder if len(versions_in(home)) > 1 else home)
        needed = {stage for other in list_datasets(workspace, True) for stage in other.stages}
        for stage in set(dataset.stages) - needed:
            remove_stage(workspace, stage)


def _lock(workspace: Workspace, name: str, *, wait: bool = True) -> AbstractContextManager[None]:
    return locked(workspace.lock_file("dataset", name), f"The dataset '{name}'", wait=wait)


def data_sha256(description: Description) -> str:
    """The text settings count too: with the same files, they still change scores and input."""
    from mlsctl.data.text import TextSettings  # It needs pydantic.

    settings = {
        lang: TextSettings.parse(values).model_dump(exclude_defaults=True)
        for lang, values in description.text.items()
    }
    return fingerprint([description.files, settings])


def _record(description: Description) -> dict[str, Any]:
    """A key with no value is left out, so that a new one changes no version. `recipe` never is."""
    values = asdict(description).items()
    kept = {key: value for key, value in values if value is not None or key == "recipe"}
    return {"sha256": data_sha256(description), **kept}


def _announce_first_version(folder: Path) -> None:
    """Before it is written: a study would not come back to finish a dataset that it can open."""
    if not versions_in(folder.parent):
        write_json(folder.with_name(_CURRENT), {"version": folder.name})


def _make_current(dataset: Dataset) -> None:
    path, record = dataset.folder.with_name(_CURRENT), {"version": dataset.version}
    with suppress(DamagedFileError):
        if read_json(path) == record:
            return
    write_json(path, record)


def _is_intact(folder: Path) -> bool:
    try:
        return not Dataset.load(folder).damaged_files()
    except DamagedFileError:
        return False
