"""A folder that fairseq-preprocess wrote, and the dataset that is made of it."""

import logging
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from mlsctl.data.bpe import MosesBpe
from mlsctl.data.cache import run_stage
from mlsctl.data.corpora import Corpus, find_inputs
from mlsctl.data.dataset import Dataset, Description, publish, stored_lines
from mlsctl.data.dictionary import UNK, Dictionary, classify, describe_classes, save_classes
from mlsctl.data.indexed import IndexedFile, write_indexed
from mlsctl.data.layout import SIDES, SPLITS, DatasetPaths, Side, Vocab
from mlsctl.data.recipe import Recipe, stored
from mlsctl.data.sentencepiece import SPACE, SentencePiece, has_pieces
from mlsctl.data.splits import SplitWriter
from mlsctl.data.subwords import SubwordModel, content_keys, subword_class
from mlsctl.data.text import TextSettings
from mlsctl.data.text_checks import check_tokenization
from mlsctl.errors import MlsctlError
from mlsctl.files import file_sha256
from mlsctl.workspace import Workspace, check_name

log = logging.getLogger(__name__)

_BLOCK_TOKENS = 1 << 22
_MAX_DIFFERING = 0.2
"""Versions of a tokeniser disagree on a few sentences. Other settings or ids change far more."""
_MAX_UNKNOWN_SUBWORDS, _MAX_UNKNOWN_WORDS = 0.03, 0.25
"""The right model leaves only unseen characters unknown. Without one, every unseen word is."""
_MAX_CUT_WORDS, _FEW_WORDS = 0.1, 10
"""The right model cuts a word of a joint dictionary only if it is rare in its own language."""
_SAMPLED_SENTENCES = 300
_GIVE_SETTINGS = (
    "Give the text, dictionaries, --codes (the source's, then the target's) and text settings "
    "(such as --tokenized) that it was made with."
)
_LETTERS = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class DataBin:
    folder: Path
    src: str = ""
    tgt: str = ""
    codes: Sequence[Path] = ()
    """One file for both languages, or the source's and the target's."""
    text: TextSettings | None = None
    """How raw text is tokenised for it. What is left unset, its dictionaries may tell."""
    references: Mapping[str, str | Path] = field(default_factory=dict)
    """For each split that is to be scored, the prefix of its two text files."""

    def with_languages(self, src: str | None = None, tgt: str | None = None) -> Self:
        """Fill in a language that is not given: from these, or else from the files' names."""
        if not self.folder.is_dir():
            raise MlsctlError(
                f"{self.folder}: no such folder.", "Give fairseq-preprocess's output."
            )
        src, tgt = self.src or src, self.tgt or tgt
        dictionaries = self.folder.glob("dict.*.txt")
        languages = [path.stem.removeprefix("dict.") for path in dictionaries]
        pairs = [
            (source, target)
            for source in languages
            for target in languages
            if source != target and src in (None, source) and tgt in (None, target)
        ]
        if len(pairs) > 1:
            directions = {path.name.split(".")[1] for path in self.folder.glob("*.*.idx")}
            pairs = [pair for pair in pairs if "-".join(pair) in directions]
        if len(pairs) != 1:
            raise MlsctlError(
                f"{self.folder} has no dict.{src or 'SRC'}.txt and dict.{tgt or 'TGT'}.txt of one "
                f"clear direction. Its dictionaries: {', '.join(sorted(languages)) or 'none'}.",
                "Give fairseq-preprocess's output, and name the languages with --src and --tgt.",
            )
        return replace(self, src=pairs[0][0], tgt=pairs[0][1])

    def dictionaries(self) -> tuple[Dictionary, Dictionary]:
        source, target = (self.folder / f"dict.{lang}.txt" for lang in (self.src, self.tgt))
        return Dictionary.load(source), Dictionary.load(target)

    @property
    def vocab(self) -> Vocab:
        return _vocab_of(*self.dictionaries())

    @property
    def subword_class(self) -> type[SubwordModel]:
        return subword_class(self._subwords)

    @cached_property
    def _has_pieces(self) -> bool:
        paths = (self.folder / f"dict.{lang}.txt" for lang in (self.src, self.tgt))
        return any(has_pieces(Dictionary.load(path)) for path in paths if path.is_file())

    @cached_property
    def _subwords(self) -> str:
        """Its dictionaries tell the kind of subwords."""
        if not self._has_pieces:
            return "bpe"
        return "sentencepiece" if self.subword_files() else "pieces"

    def adopt(
        self, workspace: Workspace, check: Callable[[DatasetPaths], None] | None = None
    ) -> Dataset:
        """Copy it into the workspace, where models of the same data-bin share one dataset.

        That has only the vocabulary that it came with, and only splits with `references` can be
        scored: ids cannot give references back. The token classes are known if there is a joint
        dictionary and a training split. For a model, give `check`: it sees the files first and may
        refuse them, and they must fit the subword models.
        """
        src, tgt = self.src, self.tgt
        name = check_name(f"imported-{src}{tgt}", "dataset")
        copier = _Copier(
            DatasetPaths(self.folder, src, tgt),
            self.subword_class,
            [self.subword_class.read(path) for path in self.subword_files() or ()],
            self.text or TextSettings(),
            _find_references(src, tgt, self.references),
        )
        stage = run_stage(workspace, "adopted", copier.identity(), copier.build)
        if check:
            layout = DatasetPaths(stage.folder, src, tgt)
            copier.check_subwords(layout)
            check(layout)
        description = Description(
            name=name,
            src=src,
            tgt=tgt,
            text={src: stored(copier.text("source")), tgt: stored(copier.text("target"))},
            files=stage.files,
            preset="base",
            settings={"subwords": self._subwords} if self._has_pieces else {},
            stages=[stage.name],
            **stage.facts,
        )
        return publish(workspace, description, {file: stage.folder / file for file in stage.files})

    def subword_files(self) -> tuple[Path, Path] | None:
        """Those of `codes`, or else those in the folder."""
        if len(self.codes) > 2:
            raise MlsctlError(
                "--codes is given more than twice.", "Give the source's, then the target's."
            )
        suffixes = [Path(path.name.removesuffix(".model")).suffix for path in self.codes]
        if suffixes == [f".{self.tgt}", f".{self.src}"]:
            raise MlsctlError(
                f"By their names, the codes are for {self.tgt} to {self.src}, and the data is "
                f"{self.src} to {self.tgt}.",
                "Give the source's --codes first, then the target's.",
            )
        if self.codes:
            return self.codes[0], self.codes[-1]
        # As our export names them, and as fairseq's published models do.
        kind: type[SubwordModel] = MosesBpe
        joint = ["bpecodes", "code"]
        if self._has_pieces:
            kind = SentencePiece
            joint = ["sentencepiece.bpe.model", "sentence.bpe.model", "spm.model"]
        exported = tuple(map(kind.file_name, (self.src, self.tgt)))
        for names in (exported, *((name, name) for name in joint)):
            source, target = (self.folder / name for name in names)
            if source.is_file() and target.is_file():
                return source, target
        return None


def _vocab_of(source: Dictionary, target: Dictionary) -> Vocab:
    return "shared" if source == target else "separate"


def _find_references(src: str, tgt: str, prefixes: Mapping[str, str | Path]) -> dict[str, Corpus]:
    usual = {split: prefixes[split] for split in prefixes if split in ("valid", "test")}
    further = {split: prefixes[split] for split in prefixes if split not in usual}
    recipe = Recipe.parse({"name": "", "src": src, "tgt": tgt, **usual, "more_tests": further})
    return {split: corpus for split, (corpus,) in find_inputs(recipe, None).items()}


def _text_settings(given: TextSettings, dictionary: Dictionary, path: Path) -> TextSettings:
    """`given`, and for what that leaves unset, what the tokens show of how text was prepared."""
    tokens = [token for token in dictionary.symbols if not token.startswith("<")]  # Not tags.
    words = _LETTERS.findall(" ".join(tokens))
    capitalized = sum(map(str.istitle, words))
    if given.lowercase and capitalized > len(tokens) / 100:
        raise MlsctlError(
            f"{path} has {capitalized:,} tokens with capitals, so its text was not lower-cased.",
            "Leave --lowercase out. A side whose dictionary has no capitals is lower-cased anyway.",
        )
    is_cased_script = sum(map(str.islower, words)) > len(tokens) / 10
    shown = {}
    if is_cased_script and not capitalized:
        shown["lowercase"] = True
    if "@-@" in dictionary:
        shown["aggressive_hyphens"] = True
    if any('"' in token or "'" in token for token in tokens) and not {"quot", "apos"} & set(words):
        shown["escape"] = False
    return given.model_copy(update=shown | given.model_dump(exclude_unset=True))


@dataclass(frozen=True)
class _Copier:
    origin: DatasetPaths
    kind: type[SubwordModel]
    models: list[bytes]
    given_text: TextSettings
    references: dict[str, Corpus]

    @cached_property
    def dictionaries(self) -> dict[Side, Dictionary]:
        return {side: Dictionary.load(self._dictionary(side)) for side in SIDES}

    @cached_property
    def vocab(self) -> Vocab:
        return _vocab_of(*self.dictionaries.values())

    def text(self, side: Side) -> TextSettings:
        return _text_settings(self.given_text, self.dictionaries[side], self._dictionary(side))

    def identity(self) -> list[Any]:
        paths = [self._dictionary(side) for side in SIDES]
        paths += [
            path for split in self._splits() for side in SIDES for path in self._ids(split, side)
        ]
        references = {split: corpus.identity for split, corpus in self.references.items()}
        files = [[path.name, file_sha256(path)] for path in paths]
        source, target = (stored(self.text(side)) for side in SIDES)
        text = source if source == target else [source, target]
        kind = [] if self.kind is MosesBpe else [self.kind.name]
        return [files, content_keys(self.models), text, references, *kind]

    def build(self, folder: Path) -> dict[str, Any]:
        layout, dictionaries = replace(self.origin, folder=folder), self.dictionaries
        for side in SIDES:
            dictionaries[side].save(layout.dictionary(self.vocab, side))
        for side, content in zip(SIDES, self.models, strict=False):
            (folder / self.kind.file_name(layout.lang(side))).write_bytes(content)
        pairs = {split: self._copy(layout, split) for split in self._splits()}
        for split, corpus in self.references.items():
            pairs[split] = self._write_text(layout, split, corpus, pairs.get(split))
            for side in SIDES:
                self._encode(layout, split, side)
        has_classes = self.vocab == "shared" and "train" in pairs
        vocabulary = _write_classes(layout, dictionaries["target"]) if has_classes else {}
        return {"pairs": pairs, "vocabulary": vocabulary}

    def check_subwords(self, layout: DatasetPaths) -> None:
        """Refuse subword models and text settings under which text gets other ids than it did."""
        own = self._splits()
        # Training text may have been split at random, and has no unknown tokens.
        sampled = [split for split in own if split != "train"] or own
        for side in SIDES:
            ids = {
                split: IndexedFile(layout.binarized(self.vocab, split, side))
                for split in (*sampled, *self.references)
            }
            model = self._model(layout, side)
            for split in sampled:
                self._check_split_again(model, ids[split], split, side)
            usual = max((_unknown_share(ids[split]) for split in sampled), default=0)
            most = 2 * usual + (_MAX_UNKNOWN_SUBWORDS if self.models else _MAX_UNKNOWN_WORDS)
            for split, corpus in self.references.items():
                name = corpus.names[SIDES.index(side)]
                lines = islice(stored_lines(layout.text(split, side)), _SAMPLED_SENTENCES)
                self._check_whole_words(model, " ".join(lines).split(), name, side)
                if (share := _unknown_share(ids[split])) > most:
                    raise MlsctlError(
                        f"{share:.0%} of the tokens of {name} are not in {self._dictionary(side)}.",
                        f"{_GIVE_SETTINGS} If they are right, import it with text that is more "
                        "like its training text, then `mlsctl evaluate --test` this one.",
                    )

    def _check_whole_words(
        self, model: SubwordModel, words: Sequence[str], name: str, side: Side
    ) -> None:
        """The other side's model makes tokens that a joint dictionary has, but too short ones."""
        start = SPACE if self.kind is SentencePiece else ""
        whole = [word for word in words if start + word in self.dictionaries[side]]
        count = sum(len(model.split_word(word)) > 1 for word in whole)
        if count > max(_MAX_CUT_WORDS * len(words), _FEW_WORDS):
            raise MlsctlError(
                f"The {side} codes cut {count / len(words):.0%} of the words of {name}, although "
                f"{self._dictionary(side)} has them whole.",
                _GIVE_SETTINGS,
            )

    def _check_split_again(
        self, model: SubwordModel, ids: IndexedFile, split: str, side: Side
    ) -> None:
        """Joined into words and split by the right model, subwords come back the same."""
        places = range(0, len(ids), max(len(ids) // _SAMPLED_SENTENCES, 1))
        known = [ids[at][:-1] for at in places if UNK not in ids[at]]
        sentences = list(map(self.dictionaries[side].decode, known))
        count = sum(model.split(model.join(subwords)) != subwords for subwords in sentences)
        if count > _MAX_DIFFERING * len(sentences):
            raise MlsctlError(
                f"Of {len(sentences):,} {side} sentences of '{split}' in {self.origin.folder}, "
                f"{count:,} are split into other subwords than these codes make.",
                "Give the dictionaries and --codes that it was made with: the source's codes, "
                "then the target's.",
            )

    def _model(self, layout: DatasetPaths, side: Side) -> SubwordModel:
        lang = layout.lang(side)
        file = layout.folder / self.kind.file_name(lang) if self.models else None
        return self.kind(file, lang, self.text(side))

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

    def _copy(self, layout: DatasetPaths, split: str) -> int:
        sizes = set()
        for side in SIDES:
            paths = self._ids(split, side)
            ids = IndexedFile(paths[0].with_suffix(""))
            size = len(self.dictionaries[side])
            if ids.tokens.min(initial=0) < 0 or ids.tokens.max(initial=0) >= size:
                raise MlsctlError(f"{paths[0]} was not made with {self._dictionary(side)}.")
            sizes.add(len(ids))
            for path in paths:
                shutil.copyfile(path, f"{layout.binarized(self.vocab, split, side)}{path.suffix}")
        if len(sizes) > 1:
            raise MlsctlError(f"The two sides of '{split}' in {self.origin.folder} differ in size.")
        return sizes.pop()

    def _write_text(
        self, layout: DatasetPaths, split: str, corpus: Corpus, expected: int | None
    ) -> int:
        pairs = list(corpus.pairs())
        if not pairs or expected not in (None, len(pairs)):
            but = f", but '{split}' in {self.origin.folder} has {expected:,}" if expected else ""
            raise MlsctlError(
                f"{corpus.names[1]} has {len(pairs):,} sentences{but}.",
                "Give the text that the split was made from.",
            )
        tokenized, plain = [], []
        for side, name, lines in zip(SIDES, corpus.names, zip(*pairs, strict=True), strict=True):
            processor = self._model(layout, side).processor
            for warning in check_tokenization(lines, name, processor.lang, processor.settings):
                log.warning("%s", warning)
            may_be_split = processor.settings.tokenized or self.kind is SentencePiece
            if may_be_split and any(map(self.kind.is_split, lines)):
                lines = tuple(self.kind.join(line.split()) for line in lines)
            tokenized.append(map(processor.corpus_tokens, lines))
            plain.append(map(processor.corpus_plain, lines))
        with SplitWriter(layout, split) as tokens, SplitWriter(layout, split, "plain") as originals:
            tokens.write_all(zip(tokenized[0], tokenized[1], strict=True))
            originals.write_all(zip(plain[0], plain[1], strict=True))
        return len(pairs)

    def _encode(self, layout: DatasetPaths, split: str, side: Side) -> None:
        """Binarise a split that the data-bin lacks. One that it has is a check on the settings."""
        model, dictionary = self._model(layout, side), self.dictionaries[side]
        lines = stored_lines(layout.text(split, side))
        sentences = [np.array(dictionary.encode(model.split(line))) for line in lines]
        prefix = layout.binarized(self.vocab, split, side)
        if split not in self._splits():
            lengths = np.array([len(sentence) for sentence in sentences])
            write_indexed(prefix, sentences, lengths, len(dictionary))
        else:
            given = IndexedFile(prefix)
            count = sum(not np.array_equal(given[at], ids) for at, ids in enumerate(sentences))
            finding = (
                f"{count:,} of the {len(sentences):,} {side} sentences of '{split}' are binarised "
                f"otherwise in {self.origin.folder}."
            )
            if count > _MAX_DIFFERING * len(sentences):
                raise MlsctlError(finding, _GIVE_SETTINGS)
            if count:
                log.warning("%s", finding)


def _unknown_share(ids: IndexedFile) -> float:
    tokens = ids.tokens[:_BLOCK_TOKENS]
    return float(np.count_nonzero(tokens == UNK)) / max(len(tokens), 1)


def _write_classes(layout: DatasetPaths, joint: Dictionary) -> dict[str, Any]:
    """A token belongs to a side if it occurs there in training."""
    occurrences = {}
    for side in SIDES:
        tokens = IndexedFile(layout.binarized("shared", "train", side)).tokens
        counts = np.zeros(len(joint), np.int64)
        for start in range(0, len(tokens), _BLOCK_TOKENS):
            counts += np.bincount(tokens[start : start + _BLOCK_TOKENS], minlength=len(joint))
        occurrences[side] = counts.tolist()
    source, target = (set(joint.decode(np.flatnonzero(occurrences[side]))) for side in SIDES)
    classes = classify(joint, source, target)
    save_classes(layout.classes, classes)
    return describe_classes(joint, classes, occurrences)
