"""The settings that turn a corpus into a dataset."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from mlsctl.data.text import TextSettings
from mlsctl.settings import Settings

Ratio = Annotated[float, Field(ge=1)]

# Stored format: what versions and stage keys hold even at its default. Never add a setting.
_ALWAYS_STORED = frozenset(
    """tokenized lowercase lowercase_first normalize_punctuation remove_non_printing
    straighten_apostrophes fold_cedillas aggressive_hyphens split_final_stop escape
    max_words max_ratio valid_every draw seed limit balance train valid test
    merges joint_bpe codes min_count max_subwords max_subword_ratio languages test_text
    format encoding decode_entities check_ids columns header delimiter quoting""".split()  # noqa: SIM905
)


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
    """Pairs to take out of training for a split that has no files."""

    valid: PositiveInt | None = None
    """Validation pairs. By default a twentieth of the corpus, and at most 2,000."""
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


class Selection(Settings):
    """Which pairs are kept, and in which split."""

    max_words: PositiveInt | None = None
    """Drop training pairs with more tokens than this on a side."""
    max_ratio: Ratio | None = None
    """Drop training pairs with one side over this many times as long as the other."""
    valid_every: Annotated[int, Field(ge=2)] | None = None
    """With no validation files, every so-manyth training pair is one for validation."""
    draw: Draw = Draw()
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    """For drawing, balancing and generating pairs."""
    limit: Limit = Limit()
    balance: bool = False
    """In a combination, cut every dataset's training pairs to the size of the smallest."""
    drop_overlap: bool = False
    """Drop training pairs that are in a validation or test set, whatever their case, spacing and
    punctuation. It is on for your own training text, and off for published corpora."""


class Subwords(Settings):
    """How words are split, and which of the pieces enter the dictionaries."""

    merges: Annotated[NonNegativeInt, Field(le=500_000)] = 8000
    """BPE merges to learn for each language. With 0, words stay whole."""
    joint_bpe: bool = False
    """Learn one set of merges on both languages together."""
    codes: Path | dict[str, Path] | None = None
    """Use these subword-nmt codes and learn none: one file, a pattern with {lang}, or a file for
    each language."""
    min_count: PositiveInt = 1
    """Subwords that occur less often in training are unknown."""
    max_subwords: PositiveInt | None = None
    """Like `max_words`, counted after BPE."""
    max_subword_ratio: Ratio | None = None
    """Like `max_ratio`, counted after BPE."""


class Processing(Subwords, Selection, TextSettings):
    """Everything that is done to a corpus."""

    languages: dict[str, TextSettings] = Field(default_factory=dict)
    """Text settings that hold for one language only."""
    test_text: TextSettings = TextSettings()
    """Text settings that hold for test sets only."""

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
