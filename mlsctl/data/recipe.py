"""Recipes: where a corpus comes from and how it is processed, as YAML."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from mlsctl.data.download import Download, unquotable
from mlsctl.data.readers.source import ReadOptions
from mlsctl.data.subwords import SubwordModel, subword_class
from mlsctl.data.text import TextSettings
from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import shipped, shipped_names
from mlsctl.settings import Overrides, Settings, is_yaml_file, listed, load_yaml
from mlsctl.workspace import check_name

Ratio = Annotated[float, Field(ge=1)]

# Stored format: what versions and stage keys hold even at its default. Never add a setting.
_ALWAYS_STORED = frozenset(
    """tokenized lowercase lowercase_first normalize_punctuation remove_non_printing
    straighten_apostrophes fold_cedillas aggressive_hyphens split_final_stop escape
    max_words max_ratio valid_every draw seed limit balance train valid test
    merges joint_bpe codes min_count max_subwords max_subword_ratio languages test_text
    format encoding decode_entities check_ids columns header delimiter quoting""".split()  # noqa: SIM905
)

_MAX_ANCESTORS = 10
# What own training text takes from the base recipe even under a shipped recipe's processing.
_SAFEGUARDS = ("drop_overlap",)


def stored(settings: Settings, group: type[Settings] | None = None) -> dict[str, Any]:
    """Settings, or one `group` of them, as a dataset's version and its stage keys hash them.

    A setting is left out while at its default, so adding one prepares no dataset anew.
    """
    values = settings.model_dump(mode="json")
    return {
        name: stored(value) if isinstance(value, Settings) else values[name]
        for name, field in (group or type(settings)).model_fields.items()
        for value in [getattr(settings, name)]
        if name in _ALWAYS_STORED or value != field.get_default(call_default_factory=True)
    }


def added_settings(settings: Settings, group: type[Settings]) -> list[tuple[str, Any]]:
    """The rest of `stored`, for a stage key that lists the settings that are always stored."""
    return sorted(item for item in stored(settings, group).items() if item[0] not in _ALWAYS_STORED)


class Draw(Settings):
    """Pairs to hold out of training for a split that has no files."""

    valid: PositiveInt | None = None
    """Validation pairs. By default 5% of the corpus, and at most 2,000."""
    test: PositiveInt | None = None
    """Test pairs, with the same default."""


class Limit(Settings):
    """Use only the first pairs of a split; in a combination, of each dataset's."""

    train: PositiveInt | None = None
    """Training pairs to read."""
    valid: PositiveInt | None = None
    """Validation pairs to read."""
    test: PositiveInt | None = None
    """Pairs to read of each test set."""

    def of(self, split: str) -> int | None:
        return {"train": self.train, "valid": self.valid}.get(split, self.test)


class PairSelection(Settings):
    """Which pairs are kept, and in which split."""

    max_words: PositiveInt | None = None
    """Drop training pairs with more tokens than this on a side."""
    max_ratio: Ratio | None = None
    """Drop training pairs with one side over this many times as long as the other."""
    valid_every: Annotated[int, Field(ge=2)] | None = None
    """With no validation files, every Nth training pair is held out for validation."""
    draw: Draw = Draw()
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    """For drawing, balancing and generating pairs."""
    limit: Limit = Limit()
    balance: bool = False
    """In a combination, cut every dataset's training pairs to the size of the smallest."""
    drop_overlap: bool = False
    """Drop training pairs that are in a validation or test set, whatever their case, spacing and
    punctuation. It is on for your own training text, and off for published corpora."""


class SubwordSettings(Settings):
    """How words are split, and which of the pieces enter the dictionaries."""

    subwords: Literal["bpe", "sentencepiece"] = "bpe"
    """`bpe` is Moses' tokeniser and subword-nmt. `sentencepiece` is reversible, and is the default
    for your own raw text."""
    merges: Annotated[NonNegativeInt, Field(le=500_000)] = 8000
    """BPE merges per language, or the most SentencePiece pieces beyond characters and bytes. With
    0, BPE keeps whole words and SentencePiece gives characters."""
    joint_bpe: bool = False
    """Learn one subword model on both languages together."""
    codes: Path | dict[str, Path] | None = None
    """Use these subword-nmt codes, or this SentencePiece `.model`, and learn none: one file, a
    pattern with {lang}, or a file for each language."""
    min_count: PositiveInt = 1
    """Subwords that occur less often in training are unknown."""
    max_subwords: PositiveInt | None = None
    """Like `max_words`, counted in subwords."""
    max_subword_ratio: Ratio | None = None
    """Like `max_ratio`, counted in subwords."""


class Processing(SubwordSettings, PairSelection, TextSettings):
    """Everything that is done to a corpus."""

    languages: dict[str, TextSettings] = Field(default_factory=dict)
    """Text settings that hold for one language only."""
    test_text: TextSettings = TextSettings()
    """Text settings that hold for test sets only."""

    @property
    def subword_class(self) -> type[SubwordModel]:
        return subword_class(self.subwords)

    @property
    def keeps_words(self) -> bool:
        return self.subwords == "bpe" and not self.merges

    @property
    def moses_settings(self) -> list[str]:
        """Those given that mean nothing without Moses' tokeniser."""
        layers = [self, self.test_text, *self.languages.values()]
        keys = ("aggressive_hyphens", "split_final_stop", "escape")
        default = TextSettings()
        return [
            key
            for key in keys
            if any(getattr(each, key) != getattr(default, key) for each in layers)
        ]

    def text_settings(self, lang: str, split: str = "train") -> TextSettings:
        layers = [self.languages.get(lang), None if split in ("train", "valid") else self.test_text]
        values = stored(self, TextSettings)
        for layer in filter(None, layers):
            values |= layer.model_dump(exclude_unset=True)
        return TextSettings(**values)

    def record(self) -> dict[str, Any]:
        """As a dataset stores them, with files known by their names alone."""
        codes = self.codes if isinstance(self.codes, dict) else {"all": self.codes}
        return stored(self, Processing) | {
            "codes": {lang: path.name for lang, path in codes.items() if path} or None,
            "test_text": self.test_text.model_dump(exclude_unset=True),
            "languages": {
                lang: settings.model_dump(exclude_unset=True)
                for lang, settings in self.languages.items()
            },
        }

    def all_settings(self) -> dict[str, Any]:
        """The record, and the settings that it leaves out."""
        return self.model_dump(mode="json", include=set(Processing.model_fields)) | self.record()


def _language(code: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_+-]{0,39}", code):
        raise ValueError("it should be a language code, such as de or pt-BR")
    return code


def check_test_name(name: str) -> str:
    """In a table, `all` is the test sets joined."""
    is_reserved = name.lower() in ("train", "valid", "test", "all")
    if not re.fullmatch(r"\w[\w-]{0,49}", name) or is_reserved:
        raise ValueError("name it with letters, digits, _ and -, and not train, valid, test or all")
    return name


class Part(Settings):
    """One corpus within a split. Names may hold {lang}, {src}, {tgt} and {role} (src or ref)."""

    download: str | None = None
    """The key, under `downloads`, of the file that holds it. Without one, `files` are local."""
    files: str | dict[str, str] | None = None
    """Members of that archive, or local paths: one pattern, or a name for each language."""

    @model_validator(mode="before")
    @classmethod
    def _from_prefix(cls, value: Any) -> Any:
        return {"files": str(value)} if isinstance(value, str | Path) else value

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not self.download and not self.files:
            raise ValueError("it should name a download or files")
        return self


Language = Annotated[str, AfterValidator(_language)]
Parts = Annotated[tuple[Part, ...], BeforeValidator(listed)]
NamedParts = dict[Annotated[str, AfterValidator(check_test_name)], Parts]


class Generate(Settings):
    """The sizes of a synthetic corpus."""

    train: PositiveInt
    """Training pairs."""
    valid: PositiveInt
    """Validation pairs."""
    test: PositiveInt
    """Test pairs."""


class Expected(Settings):
    """The expected counts of pairs. A mismatch is reported."""

    raw: PositiveInt | None = None
    """In the training files."""
    non_empty: PositiveInt | None = None
    """In the training files, with text on both sides."""
    train: PositiveInt | None = None
    """Kept for training."""
    valid: PositiveInt | None = None
    """Kept for validation."""
    test: PositiveInt | None = None
    """In the test set."""


class Recipe(Processing):
    """A corpus and its processing."""

    name: str
    """The dataset's name. By default, that of the recipe's file."""
    based_on: str | None = None
    """The shipped recipe that this is or extends. It is filled in on loading."""
    description: str = ""
    """One line, for `mlsctl recipes`."""
    source: str = ""
    """Who made the corpus."""
    terms: str = ""
    """On what terms the corpus may be used."""
    unconfirmed: str = ""
    """What in the recipe has not been checked against the real hosts and files."""
    src: Language | None = None
    """The source language's code."""
    tgt: Language | None = None
    """The target language's code."""
    downloads: Annotated[dict[str, Download], BeforeValidator(unquotable)] = Field(
        default_factory=dict
    )
    """The files to fetch, each under a key that parts refer to."""
    train: Parts = ()
    """The training text: a part, or a list of parts to join. A bare PREFIX is a local part."""
    valid: Parts = ()
    """The validation text. Without it, pairs are taken out of training."""
    test: Parts = ()
    """The test set that reports use. Without it, pairs are taken out of training."""
    more_tests: NamedParts = Field(default_factory=dict)
    """Further test sets, by name."""
    optional_tests: NamedParts = Field(default_factory=dict)
    """Test sets that are no part of the dataset, and are scored only when `--split` names them."""
    read: ReadOptions = ReadOptions()
    generate: Generate | None = None
    """Generate a synthetic corpus instead of reading files."""
    combine: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """Concatenate these datasets, which share a target language, instead of reading files."""
    expected: Annotated[Expected, BeforeValidator(lambda value: value or {})] = Expected()
    preset: str = "small"
    """The preset that `train` uses unless it is given another."""
    training: dict[str, Overrides] = Field(default_factory=dict)
    """For each preset, the training settings that differ on this corpus."""
    _base: Overrides = PrivateAttr(default_factory=dict)

    @property
    def base(self) -> Overrides:
        """The defaults that the base recipe gave it, whether or not they were overridden."""
        return self._base

    @property
    def original(self) -> "Recipe | None":
        """The shipped recipe that it is based on."""
        return load_recipe(self.based_on) if self.based_on else None

    @property
    def splits(self) -> dict[str, tuple[Part, ...]]:
        """The splits that have files."""
        splits = {"train": self.train, "valid": self.valid, "test": self.test, **self.more_tests}
        return {split: parts for split, parts in splits.items() if parts}

    @property
    def language_pair(self) -> tuple[str, str]:
        if not self.src or not self.tgt:
            raise MlsctlError(
                f"The languages of '{self.name}' are not given.", "Add --src LANG --tgt LANG."
            )
        if self.src.lower() == self.tgt.lower():
            raise MlsctlError(
                f"'src' and 'tgt' are both '{self.src}'.",
                f"Tell them apart, as in {self.src}-old and {self.src}-new.",
            )
        return self.src, self.tgt

    @property
    def used_downloads(self) -> dict[str, Download]:
        """Those that its parts name. It may inherit more."""
        parts = [part for parts in self.splits.values() for part in parts]
        keys = {self.spelled(part.download, lang) for part in parts for lang in self.language_pair}
        return {key: download for key, download in self.downloads.items() if key in keys}

    def spelled(self, pattern: str | dict[str, str] | None, lang: str) -> str:
        """A name from one of its parts, filled in for one language."""
        if isinstance(pattern, dict):
            if lang not in pattern:
                raise MlsctlError(f"'files' names {', '.join(pattern)}, but nothing for {lang}.")
            pattern = pattern[lang]
        src, tgt = self.language_pair
        values = {"lang": lang, "src": src, "tgt": tgt, "role": "src" if lang == src else "ref"}
        return re.sub(r"\{(lang|src|tgt|role)\}", lambda field: values[field[1]], pattern or "")

    def places(self, part: Part) -> list[tuple[str, str]]:
        """For each language, a part's download and its file's name."""
        return [
            (self.spelled(part.download, lang), self.spelled(part.files, lang))
            for lang in self.language_pair
        ]

    def train_settings(self, preset: str) -> Overrides:
        return dict(self.training.get(preset, {}))


def recipe_names() -> list[str]:
    return shipped_names("data")


def list_recipes() -> list[Recipe]:
    return [load_recipe(name) for name in recipe_names()]


def load_recipe(
    name_or_path: str, overrides: Overrides | None = None, base: Overrides | None = None
) -> Recipe:
    """A shipped recipe, one in a YAML file, or under a new name one made of `overrides` alone.

    A user's own text gets its defaults from the base recipe, or from an earlier one, `base`.
    """
    overrides = overrides or {}
    path, origin = _recipe_file(name_or_path, Path()), ""
    if path is None:
        layers, based_on = [{"name": check_name(name_or_path, "dataset")}], None
        if not {"train", "combine", "generate"} & overrides.keys():
            raise _unknown(name_or_path, "For your own text, add --src, --tgt and --train.")
    else:
        layers, based_on = _with_ancestors(path, depth=0)
        origin = "" if overrides else str(path)
    given = [*layers, overrides, {"based_on": based_on}]
    recipe = Recipe.parse_layers(given, origin)
    check_name(recipe.name, "dataset")
    is_as_shipped = name_or_path == based_on and not overrides
    if not is_as_shipped and _has_own_text(recipe):
        if base is None:
            base = load_yaml(shipped("data") / "common" / "base.yaml")
            base = (
                {key: base[key] for key in _SAFEGUARDS} if based_on or not _is_raw(recipe) else base
            )
        recipe = Recipe.parse_layers([base, *given], origin)
        recipe._base = base
    return recipe


def _is_raw(recipe: Recipe) -> bool:
    """Whether it reads text that neither is tokenised nor has settings made for subword-nmt."""
    if recipe.combine:
        return False
    if recipe.subwords == "sentencepiece":
        return True
    codes = recipe.codes.values() if isinstance(recipe.codes, dict) else [recipe.codes]
    return not (
        any(each.tokenized for each in [recipe, recipe.test_text, *recipe.languages.values()])
        or any(path and path.suffix != ".model" for path in codes)
        or recipe.moses_settings
        or recipe.keeps_words
    )


def _has_own_text(recipe: Recipe) -> bool:
    """Whether it trains on anything but the corpus of a shipped recipe."""
    original = recipe.original
    return not original or (recipe.train, recipe.combine) != (original.train, original.combine)


def _recipe_file(name_or_path: str, folder: Path) -> Path | None:
    if is_yaml_file(name_or_path):
        return _within(folder, name_or_path)
    return shipped("data") / f"{name_or_path}.yaml" if name_or_path in recipe_names() else None


def _with_ancestors(path: Path, depth: int) -> tuple[list[Overrides], str | None]:
    """A file's settings after those that it extends, and the nearest shipped recipe among them."""
    if depth > _MAX_ANCESTORS:
        raise MlsctlError(f"{path}: recipes extend one another in a circle, or too deeply.")
    layer = with_paths_in(load_yaml(path), path.parent)
    inherited: list[Overrides] = []
    based_on = None
    if parent := layer.pop("extends", None):
        parent_path = _recipe_file(str(parent), path.parent)
        if parent_path is None:
            raise _unknown(str(parent), f"{path} extends it.")
        inherited, based_on = _with_ancestors(parent_path, depth + 1)
    is_shipped = path.parent.resolve() == shipped("data").resolve()
    return [*inherited, {"name": path.stem}, layer], path.stem if is_shipped else based_on


def with_paths_in(layer: Overrides, folder: Path) -> Overrides:
    """Make a file's local paths relative to its own folder."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        if isinstance(value, dict) and not value.get("download"):
            return {key: anchor(item) for key, item in value.items()}
        return str(_within(folder, value)) if isinstance(value, str) else value

    places = layer.keys() & {"train", "valid", "test", "more_tests", "optional_tests", "codes"}
    return layer | {key: anchor(layer[key]) for key in places}


def _within(folder: Path, name: str) -> Path:
    # Path.expanduser would raise on a name such as ~old.tsv, which is no user's home.
    return folder / os.path.expanduser(name)  # noqa: PTH111


def _unknown(name: str, hint: str) -> MlsctlError:
    return MlsctlError(f"There is no recipe '{name}'.", f"{suggest(name, recipe_names())} {hint}")
