"""The first stage of a multilingual dataset: the tokenised text of several datasets, joined."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from mlsctl import progress
from mlsctl.data.cache import Stage, run_stage
from mlsctl.data.dataset import Dataset
from mlsctl.data.layout import FORMS, SPLITS, DatasetPaths, Form, Pair
from mlsctl.data.overlap import HeldOut, nothing_unseen
from mlsctl.data.recipe import (
    PairSelection,
    Processing,
    Recipe,
    SubwordSettings,
    added_settings,
    stored,
)
from mlsctl.data.splits import SplitWriter, corpus_stats
from mlsctl.data.text import TextProcessor, TextSettings
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace

_APPLICABLE = {
    "lowercase",
    "balance",
    "seed",
    "limit",
    "drop_overlap",
    *SubwordSettings.model_fields,
}


class Combination:
    """Datasets with one target language. If any is lower-cased, all are."""

    def __init__(self, recipe: Recipe, members: Sequence[Dataset]) -> None:
        _check_members(recipe, members)
        languages = list(dict.fromkeys(member.src for member in members))
        self._recipe = recipe
        self._members = sorted(members, key=lambda member: languages.index(member.src))
        self._lowercase = recipe.lowercase or any(member.lowercase for member in members)
        self.src, self.tgt = recipe.src or "+".join(languages), members[0].tgt

    def text_settings(self) -> dict[str, dict[str, Any]]:
        """Each language's settings are those of the first dataset that has it."""
        settings: dict[str, dict[str, Any]] = {}
        for member in self._members:
            settings.setdefault(member.src, member.text[member.src])
        settings[self.tgt] = self._members[0].text[self.tgt]
        return {lang: each | {"lowercase": self._lowercase} for lang, each in settings.items()}

    @property
    def key(self) -> list[Any]:
        """All that the joined text depends on."""
        recipe = self._recipe
        choice = [self._lowercase, recipe.balance, recipe.seed, stored(recipe.limit)]
        members = [member.sha256 for member in self._members]
        kind = [] if recipe.subwords == "bpe" else [recipe.subwords]
        return [self.src, members, choice, *added_settings(recipe, PairSelection), *kind]

    def join(self, workspace: Workspace) -> Stage:
        return run_stage(workspace, "text", self.key, self._build)

    def _build(self, folder: Path) -> dict[str, Any]:
        layout = DatasetPaths(folder, self.src, self.tgt)
        with progress.task("Joining the datasets"):
            directions = {split: self._write(layout, split) for split in SPLITS}
        pairs = {split: directions[split].total() for split in SPLITS}
        read = {split: sum(self._size(each, split) for each in self._members) for split in SPLITS}
        unseen_pairs = sum(flags.count(True) for flags in self._unseen.values())
        dropped = Counter(
            overlap=read["train"] - unseen_pairs, balance=unseen_pairs - pairs["train"]
        )
        return {
            "pairs": pairs,
            "read": read,
            "dropped": dict(+dropped),
            "cleaned_splits": ["train"],
            "directions": directions if len(directions["train"]) > 1 else {},
            **corpus_stats(layout, SPLITS),
        }

    def _write(self, layout: DatasetPaths, split: str) -> Counter[str]:
        forms: Sequence[Form] = ["tokenized"] if split == "train" else FORMS
        for form in forms:
            directions: Counter[str] = Counter()
            with SplitWriter(layout, split, form) as writer:
                for member in self._members:
                    before = writer.pairs
                    writer.write_all(self._pairs(member, split, form))
                    directions[f"{member.src}-{member.tgt}"] += writer.pairs - before
        return directions

    def _pairs(self, member: Dataset, split: str, form: Form) -> Iterator[Pair]:
        pairs: Iterator[Pair] = islice(
            member.sentence_pairs(split, form), self._size(member, split)
        )
        if split == "train":
            pairs = compress(pairs, self._unseen[member])
        if split == "train" and self._recipe.balance:
            pairs = compress(pairs, self._balanced(member))
        first, second = (self._processor(member, lang) for lang in (member.src, member.tgt))
        if form == "tokenized" and member.subword_class is not self._recipe.subword_class:
            pairs = ((first.tokenize(source), second.tokenize(target)) for source, target in pairs)
        elif form == "tokenized" and self._lowercase:
            pairs = ((first.lower(source), second.lower(target)) for source, target in pairs)
        elif form == "plain":
            pairs = (
                (first.corpus_plain(source), second.corpus_plain(target))
                for source, target in pairs
            )
        return pairs

    def _processor(self, member: Dataset, lang: str) -> TextProcessor:
        """Moses', for the text of a SentencePiece dataset that joins others, and for its case."""
        values = member.text[lang] | {"lowercase": self._lowercase, "tokenized": False}
        return TextProcessor(lang, TextSettings.parse(values))

    @cached_property
    def _unseen(self) -> dict[Dataset, bytes]:
        """For each dataset, a flag on each training pair that no dataset holds out."""
        if not self._recipe.drop_overlap:
            return {each: b"\1" * self._size(each, "train") for each in self._members}
        held_out = HeldOut(
            pair
            for each in self._members
            for split in each.splits
            for pair in each.sentence_pairs(split)
        )
        flags = {}
        for each in self._members:
            flags[each] = held_out.unseen(
                islice(each.sentence_pairs("train"), self._size(each, "train"))
            )
            if not any(flags[each]):
                raise nothing_unseen(f" of '{each.name}'")
        return flags

    def _balanced(self, member: Dataset) -> bytes:
        """A flag for each training pair: as many are set as the smallest dataset has pairs."""
        smallest = min(flags.count(True) for flags in self._unseen.values())
        keep = np.zeros(self._unseen[member].count(True), bool)
        keep[:smallest] = True
        # Unlike NumPy's newer generators, this one gives the same draws in every release.
        np.random.RandomState(self._recipe.seed).shuffle(keep)
        return keep.tobytes()

    def _size(self, member: Dataset, split: str) -> int:
        return min(member.pairs[split], self._recipe.limit.of(split) or member.pairs[split])


def check_settings(recipe: Recipe) -> None:
    """Refuse settings that would have no effect, as the text is tokenised and split already."""
    for key, field in Processing.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if key not in {*_APPLICABLE, *recipe.base} and getattr(recipe, key) != default:
            raise MlsctlError(
                f"The setting '{key}' does not apply to a combination of datasets.",
                f"Give it when you prepare each of them: {', '.join(recipe.combine)}.",
            )
    if recipe.splits:
        raise MlsctlError("Give either datasets to combine or files to read, not both.")


def _check_members(recipe: Recipe, members: Sequence[Dataset]) -> None:
    if len({member.sha256 for member in members}) < max(len(members), 2):
        raise MlsctlError("A combination needs two or more datasets, all different.")
    tgt = recipe.tgt or members[0].tgt
    if recipe.src and recipe.src.lower() == tgt.lower():
        raise MlsctlError(f"'src' and 'tgt' are both '{tgt}'.", "Leave out --src.")
    for member in members:
        if member.tgt != tgt:
            raise MlsctlError(
                f"'{member.name}' translates into {member.tgt}, not {tgt}.",
                "Only datasets with the same target language can be combined.",
            )
        if len(member.src_languages) > 1 or not member.summary:
            raise MlsctlError(
                f"'{member.name}' is multilingual or imported, and cannot be combined.",
                "Name datasets that `mlsctl prepare` made from one language pair.",
            )
        if recipe.subwords != "bpe" and member.subword_class is not recipe.subword_class:
            raise MlsctlError(
                f"'{member.name}' is tokenised, so SentencePiece cannot give its text back.",
                "Prepare it with --set subwords=sentencepiece, or leave that out here.",
            )
        if member.text[tgt]["escape"] != members[0].text[tgt]["escape"]:
            raise MlsctlError(
                f"'{member.name}' and '{members[0].name}' differ in the setting 'escape'.",
                "Prepare them alike, so that their target text is written in one way.",
            )
