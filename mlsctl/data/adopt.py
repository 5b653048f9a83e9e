"""A dataset around an existing fairseq data-bin, for models that were trained elsewhere."""

import logging
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlsctl.data.bpe import MARKER, Segmenter, join_subwords, read_codes
from mlsctl.data.classes import classify, describe_classes, save_classes
from mlsctl.data.dataset import Dataset, Description, stored_lines
from mlsctl.data.dictionary import Dictionary
from mlsctl.data.indexed import IndexedFile, write_indexed
from mlsctl.data.layout import SIDES, SPLITS, Layout, Side, Vocab
from mlsctl.data.pipeline.checks import check_tokenization
from mlsctl.data.pipeline.inputs import Corpus, find_inputs
from mlsctl.data.pipeline.splits import SplitWriter
from mlsctl.data.processing import stored
from mlsctl.data.publishing import publish
from mlsctl.data.recipe import Recipe
from mlsctl.data.stages import run_stage
from mlsctl.data.text import TextProcessor, TextSettings
from mlsctl.errors import MlsctlError
from mlsctl.files import file_sha256, write_text
from mlsctl.workspace import Workspace, check_name

log = logging.getLogger(__name__)

_BLOCK_TOKENS = 1 << 22
_MOST_DIFFERING = 0.2
"""Versions of a tokeniser disagree on a few sentences. Other settings or ids change far more."""


def adopt_data_bin(
    workspace: Workspace,
    name: str,
    data_bin: Path,
    src: str,
    tgt: str,
    *,
    codes: tuple[Path, Path] | None = None,
    text: TextSettings | None = None,
    references: Mapping[str, str | Path] | None = None,
    preset: str = "base",
    check: Callable[[Layout], None] | None = None,
) -> Dataset:
    """Copy a data-bin into the workspace. It has only the vocabulary that it came with.

    `text` says how raw text is tokenised for it. `references` gives the true text of splits, each
    as a prefix of two files, and only those splits can be scored: ids cannot give references back.
    The token classes are known if it has a joint dictionary and its training split.
    `check` sees the files before they become a dataset, and may refuse them.
    """
    check_name(name, "dataset")
    text = text or TextSettings()
    adoption = _Adoption(
        Layout(data_bin, src, tgt),
        [read_codes(path) for path in codes or ()],
        text,
        _find_references(src, tgt, references or {}),
    )
    stage = run_stage(workspace, "adopted", adoption.identity(), adoption.build)
    if check:
        check(Layout(stage.folder, src, tgt))
    description = Description(
        name=name,
        src=src,
        tgt=tgt,
        text={lang: stored(text) for lang in (src, tgt)},
        files=stage.files,
        preset=preset,
        stages=[stage.name],
        **stage.facts,
    )
    return publish(workspace, description, {file: stage.folder / file for file in stage.files})


def _find_references(src: str, tgt: str, prefixes: Mapping[str, str | Path]) -> dict[str, Corpus]:
    usual = {split: prefixes[split] for split in prefixes if split in ("valid", "test")}
    further = {split: prefixes[split] for split in prefixes if split not in usual}
    recipe = Recipe.parse({"name": "", "src": src, "tgt": tgt, **usual, "more_tests": further})
    return {split: corpus for split, (corpus,) in find_inputs(recipe, None).items()}


@dataclass(frozen=True)
class _Adoption:
    origin: Layout
    codes: list[str]
    text: TextSettings
    references: dict[str, Corpus]

    def identity(self) -> list[Any]:
        paths = [self._dictionary(side) for side in SIDES]
        paths += [
            path for split in self._splits() for side in SIDES for path in self._ids(split, side)
        ]
        references = {split: corpus.identity for split, corpus in self.references.items()}
        files = [[path.name, file_sha256(path)] for path in paths]
        return [files, self.codes, stored(self.text), references]

    def build(self, folder: Path) -> dict[str, Any]:
        layout = replace(self.origin, folder=folder)
        dictionaries = {side: Dictionary.load(self._dictionary(side)) for side in SIDES}
        vocab: Vocab = "shared" if dictionaries["source"] == dictionaries["target"] else "separate"
        for side in SIDES:
            dictionaries[side].save(layout.dictionary(vocab, side))
        for side, codes in zip(SIDES, self.codes, strict=False):
            write_text(layout.codes(side), codes)
        pairs = {split: self._copy(layout, vocab, split, dictionaries) for split in self._splits()}
        for split, corpus in self.references.items():
            pairs[split] = self._write_text(layout, split, corpus, pairs.get(split))
            for side in SIDES:
                self._encode(layout, vocab, split, side, dictionaries[side])
        has_classes = vocab == "shared" and "train" in pairs
        vocabulary = _write_classes(layout, dictionaries["target"]) if has_classes else {}
        return {"pairs": pairs, "vocabulary": vocabulary}

    def _dictionary(self, side: Side) -> Path:
        path = self.origin.folder / f"dict.{self.origin.lang(side)}.txt"
        if not path.is_file():
            raise MlsctlError(f"{path}: no such file.", "Give the folder of fairseq-preprocess.")
        return path

    def _splits(self) -> list[str]:
        splits = dict.fromkeys([*SPLITS, *self.references])
        return [split for split in splits if all(self._ids(split, side) for side in SIDES)]

    def _ids(self, split: str, side: Side) -> list[Path]:
        """The `.bin` and `.idx` files. Like fairseq, accept those of the opposite direction."""
        origin = self.origin
        for pair in (f"{origin.src}-{origin.tgt}", f"{origin.tgt}-{origin.src}"):
            paths = [
                origin.folder / f"{split}.{pair}.{origin.lang(side)}.{end}"
                for end in ("bin", "idx")
            ]
            if all(path.is_file() for path in paths):
                return paths
        return []

    def _copy(
        self, layout: Layout, vocab: Vocab, split: str, dictionaries: dict[Side, Dictionary]
    ) -> int:
        sizes = set()
        for side in SIDES:
            paths = self._ids(split, side)
            ids = IndexedFile(paths[0].with_suffix(""))
            if ids.tokens.min(initial=0) < 0 or ids.tokens.max(initial=0) >= len(
                dictionaries[side]
            ):
                raise MlsctlError(f"{paths[0]} was not made with {self._dictionary(side)}.")
            sizes.add(len(ids))
            for path in paths:
                shutil.copyfile(path, f"{layout.binarised(vocab, split, side)}{path.suffix}")
        if len(sizes) > 1:
            raise MlsctlError(f"The two sides of '{split}' in {self.origin.folder} differ in size.")
        return sizes.pop()

    def _write_text(self, layout: Layout, split: str, corpus: Corpus, expected: int | None) -> int:
        pairs = list(corpus.pairs())
        if not pairs or expected not in (None, len(pairs)):
            raise MlsctlError(
                f"{corpus.names[1]} has {len(pairs):,} sentences"
                + (
                    f", but '{split}' in {self.origin.folder} has {expected:,}."
                    if expected
                    else "."
                ),
                "Give the text that the split was made from.",
            )
        tokenized, plain = [], []
        for side, name, lines in zip(SIDES, corpus.names, zip(*pairs, strict=True), strict=True):
            processor = TextProcessor(layout.lang(side), self.text)
            for warning in check_tokenization(lines, name, processor.lang, self.text):
                log.warning("%s", warning)
            if self.text.tokenized and any(f"{MARKER} " in line for line in lines):
                lines = tuple(join_subwords(line.split()) for line in lines)
            tokenized.append(map(processor.corpus_tokens, lines))
            plain.append(map(processor.corpus_plain, lines))
        with SplitWriter(layout, split) as tokens, SplitWriter(layout, split, "plain") as originals:
            tokens.write_all(zip(tokenized[0], tokenized[1], strict=True))
            originals.write_all(zip(plain[0], plain[1], strict=True))
        return len(pairs)

    def _encode(
        self, layout: Layout, vocab: Vocab, split: str, side: Side, dictionary: Dictionary
    ) -> None:
        """Binarise a split that the data-bin lacks. One that it has is a check on the settings."""
        segmenter = Segmenter(layout.codes(side) if self.codes else None)
        lines = stored_lines(layout.text(split, side))
        sentences = [np.array(dictionary.encode(segmenter.segment(line))) for line in lines]
        prefix = layout.binarised(vocab, split, side)
        if split not in self._splits():
            lengths = np.array([len(sentence) for sentence in sentences])
            write_indexed(prefix, sentences, lengths, len(dictionary))
        elif self.codes:
            given = IndexedFile(prefix)
            count = sum(not np.array_equal(given[at], ids) for at, ids in enumerate(sentences))
            finding = (
                f"{count:,} of the {len(sentences):,} {side} sentences of '{split}' are binarised "
                f"otherwise in {self.origin.folder}."
            )
            if count > _MOST_DIFFERING * len(sentences):
                raise MlsctlError(
                    finding,
                    "Give the text, dictionaries, --codes and text settings (such as --lowercase "
                    "or --tokenized) that it was made with.",
                )
            if count:
                log.warning("%s", finding)


def _write_classes(layout: Layout, joint: Dictionary) -> dict[str, Any]:
    """A token belongs to a side if it occurs there in training."""
    occurrences = {}
    for side in SIDES:
        tokens = IndexedFile(layout.binarised("shared", "train", side)).tokens
        counts = np.zeros(len(joint), np.int64)
        for start in range(0, len(tokens), _BLOCK_TOKENS):
            counts += np.bincount(tokens[start : start + _BLOCK_TOKENS], minlength=len(joint))
        occurrences[side] = counts.tolist()
    source, target = (set(joint.decode(np.flatnonzero(occurrences[side]))) for side in SIDES)
    classes = classify(joint, source, target)
    save_classes(layout.classes, classes)
    return describe_classes(joint, classes, occurrences)
