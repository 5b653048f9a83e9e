"""Finding the text that a recipe names: downloaded, in a folder, the user's own or generated."""

import tarfile
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from glob import escape
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

from mlsctl.data.archives import member
from mlsctl.data.download import Download, Fetched, fetch, find_local
from mlsctl.data.layout import Pair
from mlsctl.data.readers.lines import COMPRESSION_SUFFIXES
from mlsctl.data.readers.parallel import more_references, read_pairs
from mlsctl.data.readers.source import Source
from mlsctl.data.recipe import Generate, Part, Recipe
from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import file_sha256, fingerprint

_COMPRESSIONS = ("", *COMPRESSION_SUFFIXES)
_ONE_LANGUAGE = ("", ".txt", ".sgm", ".xml")
_BOTH_LANGUAGES = ("", ".tsv", ".csv", ".jsonl", ".tmx", ".parquet", ".xml", ".zip")
_PATHS_SHOWN = 6


@dataclass(frozen=True)
class InputFile:
    source: Source
    sha256: str
    """Of the file on disk, which may be an archive that holds it."""
    member: str | None = None
    fetched: Fetched | None = None

    def record(self) -> dict[str, Any]:
        """What tells it from any other input, wherever it is kept."""
        name = self.fetched.path.name if self.fetched else Path(self.source.name).name
        return {"file": name, "member": self.member, "sha256": self.sha256}


@dataclass(frozen=True)
class Corpus:
    """One part of a split, ready to be read."""

    names: tuple[str, str]
    pairs: Callable[[], Iterable[Pair]]
    identity: list[dict[str, Any]]
    files: tuple[InputFile, ...] = ()
    more_references: Callable[[], list[list[str]]] = list


def find_inputs(
    recipe: Recipe, folder: Path | None, *, local_only: bool = False
) -> dict[str, list[Corpus]]:
    """Each split's corpora. With a `folder`, downloads are taken from it and none is made.

    With `local_only`, the parts that are in a download are left out.
    """
    if recipe.generate and not recipe.train:
        return _generated(recipe.generate, recipe.seed)
    if folder and not folder.is_dir():
        raise MlsctlError(f"--from {folder}: no such folder.")
    finder = _Finder(recipe, folder)
    splits = {
        split: [part for part in parts if not (local_only and part.download)]
        for split, parts in recipe.splits.items()
    }
    # A mistyped path should be told before hours of downloading.
    parts = sorted(
        (part for parts in splits.values() for part in parts),
        key=lambda part: part.download is not None,
    )
    found = {id(part): finder.corpus(part) for part in parts}
    return {split: [found[id(part)] for part in parts] for split, parts in splits.items()}


def has_language(prefix: str, lang: str) -> bool:
    """Whether a prefix has a file of this language's own."""
    return _existing(f"{prefix.removesuffix('.')}.{lang}", _ONE_LANGUAGE) is not None


def _generated(sizes: Generate, seed: int) -> dict[str, list[Corpus]]:
    from mlsctl.data.synthetic import generate_pairs

    return {
        split: [Corpus((split, split), pairs.copy, [{"generated": fingerprint(pairs)}])]
        for split, pairs in generate_pairs(sizes.model_dump(), seed).items()
    }


class _Finder:
    """Looks for each download once, however many parts it holds."""

    def __init__(self, recipe: Recipe, folder: Path | None) -> None:
        self._recipe, self._folder = recipe, folder
        self._src, self._tgt = recipe.language_pair
        self._fetched: dict[str, Fetched | None] = {}

    def corpus(self, part: Part) -> Corpus:
        places = self._recipe.places(part)
        if part.download:
            files = [self._downloaded(key, name) for key, name in dict.fromkeys(places)]
        else:
            (_, first), (_, second) = places
            files = [_local(path) for path in self._own_paths(first, second)]
        sources = [file.source for file in files]
        return Corpus(
            (sources[0].name, sources[-1].name),
            partial(read_pairs, sources, self._src, self._tgt, self._recipe.read),
            [file.record() for file in files],
            tuple(files),
            partial(more_references, sources, self._src, self._tgt, self._recipe.read),
        )

    def _own_paths(self, first: str, second: str) -> list[Path]:
        """Two files that are named outright, or a prefix's: one a language, or one for both."""
        if first != second:
            return [_existing(name, [""]) or _not_found(name, name) for name in (first, second)]
        prefix, _, suffix = first.rpartition(".")
        if suffix in (self._src, self._tgt) and Path(first).is_file():
            raise MlsctlError(
                f"{first} is one language's file.", f"Give the part before the language: {prefix}"
            )
        first = first if Path(first).is_dir() else first.removesuffix(".")  # As Tab leaves it.
        names = [f"{first}.{lang}" for lang in (self._src, self._tgt)]
        paths = [_existing(name, _ONE_LANGUAGE) for name in names]
        if any(paths):
            return [
                path or _not_found(name, first) for path, name in zip(paths, names, strict=True)
            ]
        return [
            _existing(first, _BOTH_LANGUAGES) or _not_found(" or ".join([*names, first]), first)
        ]

    def _downloaded(self, key: str, name: str) -> InputFile:
        downloads = self._recipe.downloads
        if key not in downloads:
            raise MlsctlError(f"The recipe has no download '{key}'.", suggest(key, downloads))
        if key not in self._fetched:
            download, folder = downloads[key], self._folder
            self._fetched[key] = find_local(download, folder) if folder else fetch(download)
        if (fetched := self._fetched[key]) is None:
            return _unpacked(downloads[key], name, self._folder or Path())
        # One mirror may serve the bare file, and another an archive around it.
        if name and _is_archive(fetched.path):
            return InputFile(member(fetched.path, name), fetched.sha256, name, fetched)
        return InputFile(Source.of_file(fetched.path), fetched.sha256, None, fetched)


def _unpacked(download: Download, name: str, folder: Path) -> InputFile:
    """A download's member, or its decompressed content, lying in `folder`."""
    packed = download.mirrors[0].file_name
    wanted = PurePosixPath((name or packed).removesuffix(".gz"))
    places = [str(wanted), wanted.name] if ".." not in wanted.parts and not wanted.root else []
    for place in places:
        if path := _existing(str(folder / place), [""]):
            return _local(path)
    raise MlsctlError(
        f"{folder} has neither {packed} nor {wanted}.",
        "Put one of them there, or leave out --from to download it.",
    )


def _local(path: Path) -> InputFile:
    return InputFile(Source.of_file(path), file_sha256(path))


def _existing(name: str, suffixes: Iterable[str]) -> Path | None:
    paths = (Path(name + suffix + packing) for suffix in suffixes for packing in _COMPRESSIONS)
    return next((path for path in paths if path.is_file()), None)


def _not_found(names: str, prefix: str) -> NoReturn:
    place = Path(prefix)
    similar = sorted(place.parent.glob(f"{escape(place.name)}.*"))[:_PATHS_SHOWN]
    if place.is_dir() and not similar:
        raise MlsctlError(
            f"{prefix} is a folder.",
            f"Add the part of its files' names that comes before .LANG, as in {place / 'train'}.",
        )
    raise MlsctlError(
        f"{names}: no such file.",
        f"There is {', '.join(map(str, similar))}. Check --src and --tgt."
        if similar
        else "Give the part of the path that comes before .LANG, or one file with both languages.",
    )


def _is_archive(path: Path) -> bool:
    suffixes = {".tar", ".tgz", ".zip"} & set(path.suffixes)
    return bool(suffixes) or zipfile.is_zipfile(path) or tarfile.is_tarfile(path)
