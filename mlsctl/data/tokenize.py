"""The first stage: read, tokenise and clean a corpus, and settle which split each pair is in."""

import hashlib
import heapq
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache, partial
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from mlsctl import progress
from mlsctl.data.cache import Stage, run_stage
from mlsctl.data.corpora import Corpus
from mlsctl.data.layout import FORMS, SIDES, DatasetPaths, Pair
from mlsctl.data.overlap import HeldOut, nothing_unseen
from mlsctl.data.recipe import PairSelection, Processing, Recipe, stored
from mlsctl.data.sentencepiece import piece_joiner
from mlsctl.data.splits import SplitWriter, corpus_stats, keep_lines, stored_pairs
from mlsctl.data.subwords import SubwordModel
from mlsctl.data.text import TextProcessor, TextSettings
from mlsctl.data.text_checks import check_tokenization
from mlsctl.errors import MlsctlError
from mlsctl.processes import parallel_imap
from mlsctl.workspace import Workspace

_HOLDOUT_ONE_IN, _MAX_HOLDOUT = 20, 2000

LanguageSettings = tuple[str, TextSettings]

# Raise it when a reader is fixed, so that users' own files are read again.
_READERS_REVISION = 1

_CHUNK_PAIRS = 2500
_CHUNK_CHARACTERS = 2_000_000
_PAIRS_CHECKED = 1000
_LONGEST_WORD = 1000  # characters, as in Moses' clean-corpus-n.perl
# Scripts without spaces, and about how many characters stand for an English word in them.
_UNSPACED = [
    (re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+"), 1.7),  # Han
    (re.compile("[\u3040-\u30ff]+"), 3.5),  # kana
    (re.compile("[\u0e00-\u109f\u1780-\u17ff]+"), 5.5),  # Thai, Lao, Tibetan, Burmese, Khmer
]
_WORD = re.compile(r"\w\S*")
_MAY_BE_UNSPACED = re.compile("[\u0e00-\u17ff\u3040-\U0003ffff]")


class Drawn(NamedTuple):
    key: bytes
    tokenized: Pair
    raw: Pair


class HoldoutSampler:
    """Gives each source sentence a seeded hash key, and keeps the pairs with the highest.

    Equal sources get equal keys, so none is drawn twice.
    """

    def __init__(self, sizes: dict[str, int | None], seed: int) -> None:
        self._sizes = sizes
        self._salt = seed.to_bytes(8, "little")
        self._capacity = sum(size or _MAX_HOLDOUT for size in sizes.values())
        self._highest: list[Drawn] = []
        self._keys: set[bytes] = set()

    def add(self, tokenized: Pair, raw: Pair) -> None:
        key = hashlib.blake2b(tokenized[0].encode(), digest_size=8, salt=self._salt).digest()
        is_full = len(self._highest) == self._capacity
        if (is_full and key < self._highest[0].key) or key in self._keys:
            return
        self._keys.add(key)
        heapq.heappush(self._highest, Drawn(key, tokenized, raw))
        if is_full:
            self._keys.remove(heapq.heappop(self._highest).key)

    def sample(self, total: int) -> dict[str, list[Drawn]]:
        """Each split's pairs, of the `total` that were added."""
        default = max(1, min(_MAX_HOLDOUT, total // _HOLDOUT_ONE_IN, len(self._highest) // 2))
        sizes = {split: size or default for split, size in self._sizes.items()}
        wanted = sum(sizes.values())
        if wanted >= total or wanted > len(self._highest):
            raise MlsctlError(
                f"The corpus is too small to spare {wanted:,} different pairs of its {total:,} "
                f"for {' and '.join(sizes)}.",
                "Give --valid and --test, or draw fewer: --set draw.valid=N --set draw.test=N.",
            )
        ranked = iter(sorted(self._highest, reverse=True))
        return {split: list(islice(ranked, size)) for split, size in sizes.items()}


def tokenize_corpus(workspace: Workspace, recipe: Recipe, inputs: dict[str, list[Corpus]]) -> Stage:
    key = text_key(recipe, {split: [each.identity for each in inputs[split]] for split in inputs})
    revision = readers_revision(recipe)
    try:
        return run_stage(
            workspace, "text", key, lambda at: _CorpusTokenizer(at, recipe, inputs).run(), revision
        )
    finally:
        _processor.cache_clear()


def readers_revision(recipe: Recipe) -> int:
    """The downloads of a shipped recipe were always read right."""
    parts = chain.from_iterable(recipe.splits.values())
    return 0 if recipe.based_on and all(part.download for part in parts) else _READERS_REVISION


def text_key(recipe: Recipe, identities: Mapping[str, object]) -> dict[str, Any]:
    """All that the stage depends on. `identities` has those of each split's corpora."""
    return {
        "inputs": list(identities.items()),
        "read": stored(recipe.read),
        "text": [
            [lang, [stored(recipe.text_settings(lang, split)) for split in ("train", "test")]]
            for lang in recipe.language_pair
        ],
        "selection": stored(recipe, PairSelection),
        "sacremoses": version("sacremoses"),
    } | ({} if recipe.subwords == "bpe" else {"subwords": recipe.subwords})


def drop_reason(pair: Pair, selection: Processing) -> str | None:
    """Why a tokenised pair is not trained on, if it is not."""
    source, target = pair
    if not source or not target:
        return "empty"
    is_raw = selection.subwords != "bpe"
    if selection.max_words or selection.max_ratio:
        shorter, longer = sorted(map(_raw_length if is_raw else _length, pair))
        if selection.max_words and longer > selection.max_words:
            return "too_long"
        if selection.max_ratio and longer / shorter > selection.max_ratio:
            return "ratio"
    if len(source) + len(target) > _LONGEST_WORD:
        words = (_spaced_part(f"{source} {target}") if is_raw else f"{source} {target}").split()
        if max(map(len, words), default=0) > _LONGEST_WORD:
            return "long_word"
    return None


def _length(tokenized: str) -> int:
    return tokenized.count(" ") + 1


def _raw_length(text: str) -> float:
    """In words. Those of a script without spaces are estimated from its characters."""
    if not _MAY_BE_UNSPACED.search(text) or (spaced := _spaced_part(text)) == text:
        return _length(text)
    unspaced = sum(sum(map(len, script.findall(text))) / size for script, size in _UNSPACED)
    return max(1, len(_WORD.findall(spaced)) + unspaced)


def _spaced_part(text: str) -> str:
    for script, _ in _UNSPACED:
        text = script.sub(" ", text)
    return text


class _CorpusTokenizer:
    def __init__(self, folder: Path, recipe: Recipe, inputs: dict[str, list[Corpus]]) -> None:
        self._layout = DatasetPaths(folder, *recipe.language_pair)
        self._recipe, self._inputs, self._kind = recipe, inputs, recipe.subword_class
        self._valid_every = None if "valid" in inputs else recipe.valid_every
        self._pairs = dict.fromkeys(["train", "valid", "test", *inputs], 0)
        self._read: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()
        self._warnings: list[str] = []

    def run(self) -> dict[str, Any]:
        for split in self._inputs:
            if split != "train":
                self._write_scored(split, list(self._tokenized(split)))
        self._write_training()
        if self._recipe.drop_overlap and (taken := self._pairs.keys() - self._inputs.keys()):
            self._drop_repeats_of(taken)
        facts = corpus_stats(self._layout, list(self._pairs))
        return {
            "pairs": self._pairs,
            "read": dict(self._read),
            "dropped": dict(self._dropped),
            "cleaned_splits": ["train", "valid"] if self._valid_every else ["train"],
            "overlap": facts["overlap"],
            "warnings": [*dict.fromkeys(self._warnings), *facts["warnings"]],
        }

    def _write_training(self) -> None:
        given = {*self._inputs, "valid"} if self._valid_every else set(self._inputs)
        sizes = {split: size for split, size in self._recipe.draw if split not in given}
        sampler, valid = HoldoutSampler(sizes, self._recipe.seed), []
        held_out = self._held_out(self._inputs if self._recipe.drop_overlap else ())
        with (
            SplitWriter(self._layout, "train") as train,
            closing(self._tokenized("train")) as pairs,
        ):
            for number, (tokenized, raw) in enumerate(self._cleaned(pairs), 1):
                if tokenized in held_out:  # Nor may a test pair become one for validation.
                    self._dropped["overlap"] += 1
                    continue
                if self._valid_every and number % self._valid_every == 0:
                    valid.append((tokenized, raw))
                    continue
                train.write(tokenized)
                if sizes:
                    sampler.add(tokenized, raw)
        self._pairs["train"] = train.pairs
        self._check_something_is_left()
        if self._valid_every:
            self._write_scored("valid", valid)
        if sizes:
            self._hold_out(sampler.sample(train.pairs))

    def _cleaned(self, pairs: Iterable[tuple[Pair, Pair]]) -> Iterator[tuple[Pair, Pair]]:
        for tokenized, raw in pairs:
            if reason := drop_reason(tokenized, self._recipe):
                self._dropped[reason] += 1
            else:
                yield tokenized, raw

    def _hold_out(self, sample: dict[str, list[Drawn]]) -> None:
        """Write the drawn splits, and keep each of their sentences out of training."""
        for split, drawn in sample.items():
            self._write_scored(split, [(each.tokenized, each.raw) for each in drawn])
        drawn_pairs = [each.tokenized for each in chain(*sample.values())]
        sources, targets = (set(side) for side in zip(*drawn_pairs, strict=True))
        keep = bytes(
            source not in sources and target not in targets
            for source, target in stored_pairs(self._layout, "train")
        )
        if repeats := keep.count(False) - len(drawn_pairs):
            self._dropped["repeats_drawn"] = repeats
        self._keep_training(keep)

    def _drop_repeats_of(self, splits: Iterable[str]) -> None:
        """For the splits that came out of training, and so were unknown while it was written."""
        with progress.task("Looking for held-out pairs in training"):
            keep = self._held_out(splits).unseen(stored_pairs(self._layout, "train"))
        if dropped := keep.count(False):
            self._dropped["overlap"] += dropped
            self._keep_training(keep)

    def _held_out(self, splits: Iterable[str]) -> HeldOut:
        pairs = (stored_pairs(self._layout, split) for split in splits if split != "train")
        return HeldOut(chain.from_iterable(pairs))

    def _keep_training(self, keep: bytes) -> None:
        for side in SIDES:
            keep_lines(self._layout.text("train", side), self._layout.text("train", side), keep)
        self._pairs["train"] = keep.count(True)
        self._check_something_is_left()

    def _write_scored(self, split: str, pairs: Sequence[tuple[Pair, Pair]]) -> None:
        """Write a split that keeps every line, and its original text for scoring."""
        if not pairs:
            raise MlsctlError(f"There are no pairs for '{split}'.", f"Give some with --{split}.")
        source, target = (_processor(self._kind, *each) for each in self._languages(split))
        with SplitWriter(self._layout, split) as writer:
            writer.write_all(tokenized for tokenized, _ in pairs)
        with SplitWriter(self._layout, split, "plain") as writer:
            writer.write_all(
                (source.corpus_plain(raw[0]), target.corpus_plain(raw[1])) for _, raw in pairs
            )
        self._pairs[split] = len(pairs)
        self._write_more_references(split, target)

    def _write_more_references(self, split: str, target: TextProcessor) -> None:
        """As many as each of the split's corpora has."""
        found = [corpus.more_references() for corpus in self._inputs.get(split, [])]
        if len(set(map(len, found))) > 1:
            kept = 1 + min(map(len, found))
            self._warnings.append(
                f"The files of '{split}' differ in their number of references. It keeps {kept}."
            )
        for number, parts in enumerate(zip(*found, strict=False), 2):
            lines = list(islice(chain(*parts), self._pairs[split]))
            for form, convert in zip(
                FORMS, (target.corpus_plain, target.corpus_tokens), strict=True
            ):
                text = "".join(convert(line) + "\n" for line in lines)
                self._layout.reference(split, number, form).write_bytes(text.encode())

    def _tokenized(self, split: str) -> Generator[tuple[Pair, Pair], None, None]:
        """Each pair of a split's files, tokenised and as it was."""
        pairs = chain.from_iterable(self._checked(each, split) for each in self._inputs[split])
        chunks = _chunks(islice(pairs, self._recipe.limit.of(split)))
        work = partial(_tokenize_chunk, self._kind, self._languages(split))
        with progress.task(f"Tokenising {split}", self._expected(split), "pairs") as task:
            for raw, tokenized in parallel_imap(work, chunks):
                yield from zip(tokenized, raw, strict=True)
                self._read[split] += len(raw)
                task.advance(len(raw))
            for _ in pairs:  # Files of unequal length show it only at their end, past any limit.
                pass

    def _checked(self, corpus: Corpus, split: str) -> Iterator[Pair]:
        pairs = iter(corpus.pairs())
        first = list(islice(pairs, _PAIRS_CHECKED))
        joins = []
        for side, (lang, settings) in enumerate(self._languages(split)):
            lines, name = [pair[side] for pair in first], corpus.names[side]
            if join := piece_joiner(self._kind, lines, name):
                lines = list(map(join, lines))
                self._warnings.append(
                    f"{Path(name).name} is in SentencePiece's pieces, which are joined. "
                    "--set codes=FILE.model splits it again as it was."
                )
            self._warnings += check_tokenization(lines, name, lang, settings)
            joins.append(join)
        if not any(joins):
            return chain(first, pairs)
        source, target = (join or str for join in joins)
        return ((source(pair[0]), target(pair[1])) for pair in chain(first, pairs))

    def _expected(self, split: str) -> int | None:
        """A total for the progress bar, where the files are the recipe's own."""
        files = [file for corpus in self._inputs[split] for file in corpus.files]
        is_known = split == "train" and all(
            file.fetched and file.fetched.verified for file in files
        )
        return self._recipe.expected.raw or self._recipe.expected.non_empty if is_known else None

    def _languages(self, split: str) -> list[LanguageSettings]:
        recipe = self._recipe
        return [(lang, recipe.text_settings(lang, split)) for lang in recipe.language_pair]

    def _check_something_is_left(self) -> None:
        if not self._pairs["train"]:
            if self._dropped["overlap"]:
                raise nothing_unseen()
            reasons = "".join(f", {count:,} {why}" for why, count in self._dropped.items())
            raise MlsctlError(
                f"No training pairs are left ({self._read['train']:,} read{reasons}).",
                "Check the files and the cleaning settings, or give --valid and --test.",
            )


def _chunks(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    chunk, characters = [], 0
    for pair in pairs:
        chunk.append(pair)
        characters += len(pair[0]) + len(pair[1])
        if len(chunk) == _CHUNK_PAIRS or characters > _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _tokenize_chunk(
    kind: type[SubwordModel], languages: list[LanguageSettings], pairs: list[Pair]
) -> list[Pair]:
    first, second = (_processor(kind, *language).corpus_tokens for language in languages)
    return [(first(source), second(target)) for source, target in pairs]


@cache
def _processor(kind: type[SubwordModel], lang: str, settings: TextSettings) -> TextProcessor:
    """One in each process, so that it remembers the words of earlier chunks."""
    return kind.processor_class(lang, settings)
