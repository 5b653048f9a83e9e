"""From tokenised text to ids: the stage that learns subwords, and the one that applies them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlsctl import progress
from mlsctl.data.cache import Stage, run_stage
from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import (
    BYTE_PIECES,
    EOS,
    SPECIALS,
    UNK,
    Dictionary,
    TokenClass,
    classify,
    describe_classes,
    save_classes,
)
from mlsctl.data.indexed import Integers, write_indexed
from mlsctl.data.layout import FORMS, SIDES, VOCABS, DatasetPaths, Side, Vocab
from mlsctl.data.recipe import Recipe, SubwordSettings, added_settings
from mlsctl.data.splits import blocks_of_lines, is_large, keep_lines, read_word_counts
from mlsctl.data.subwords import SubwordModel, content_keys
from mlsctl.errors import MlsctlError
from mlsctl.processes import parallel_map
from mlsctl.workspace import Workspace

MAX_UNKNOWN_PERCENT = 5
"""Of the training text. More is worth a warning."""

_NUMBER = np.dtype("<u4")
_BLOCK_SENTENCES = 50_000
_CACHE_BYTES = 20_000_000


def given_models(recipe: Recipe, languages: Sequence[str]) -> list[bytes]:
    """The content of each side's existing subword model, if the recipe names any."""
    files = recipe.codes
    if files is None:
        return []
    if not isinstance(files, dict):
        files = {lang: Path(str(files).replace("{lang}", lang)) for lang in languages}
    if missing := [lang for lang in languages if lang not in files]:
        raise MlsctlError(f"The setting 'codes' names no file for {missing[0]}.")
    return [recipe.subword_class.read(files[lang]) for lang in languages]


def learn_subwords(
    workspace: Workspace, text: Stage, layout: DatasetPaths, recipe: Recipe
) -> Stage:
    """Each language's subword model, unless it is given. `layout` is that of the stage `text`."""
    languages, kind = [layout.src, layout.tgt], recipe.subword_class
    given = given_models(recipe, languages)

    def build(folder: Path) -> dict[str, Any]:
        contents = given or ([] if recipe.keeps_words else _learn(layout, recipe))
        for lang, content in zip(languages, contents, strict=False):
            (folder / kind.file_name(lang)).write_bytes(content)
        sizes = list(map(kind.size, contents)) or [0, 0]
        return {"merges": dict(zip(SIDES, sizes, strict=True))}

    added = added_settings(recipe, SubwordSettings)
    learned_from = [text.hashes("words."), recipe.merges, recipe.joint_bpe, *added]
    key = content_keys(given) or learned_from
    return run_stage(workspace, "codes", [languages, key], build)


def _learn(layout: DatasetPaths, recipe: Recipe) -> list[bytes]:
    learn = partial(_learn_on, layout, recipe.subword_class, recipe.merges)
    with progress.task(f"Learning {recipe.subword_class.name}"):
        if recipe.joint_bpe:
            return [learn(SIDES)] * 2
        return parallel_map(learn, [(side,) for side in SIDES], large=is_large(layout))


def _learn_on(
    layout: DatasetPaths, kind: type[SubwordModel], size: int, sides: Sequence[Side]
) -> bytes:
    counts: Counter[str] = Counter()
    for side in sides:
        counts.update(read_word_counts(layout.word_counts(side)))
    if content := kind.learn(counts, size):
        return content
    raise MlsctlError(
        f"The {' and '.join(map(layout.lang, sides))} training text is too small for {kind.name}: "
        "no pair of characters occurs twice, so there is nothing to merge.",
        "Give more text, or keep words whole with --merges 0.",
    )


def binarize(
    workspace: Workspace, text: Stage, layout: DatasetPaths, models: Stage, recipe: Recipe
) -> Stage:
    """The dictionaries, and every split as ids in each. `layout` is that of the stage `text`."""

    def build(folder: Path) -> dict[str, Any]:
        with TemporaryDirectory(dir=folder) as scratch:
            splits, kind = list(text.facts["pairs"]), recipe.subword_class
            sides = _segment(layout, splits, kind, models.folder, Path(scratch))
            binarizer = _Binarizer(replace(layout, folder=folder), sides, recipe)
            for split in text.facts["cleaned_splits"]:
                binarizer.clean(split, layout)
            return binarizer.run()

    filters = [recipe.min_count, recipe.max_subwords, recipe.max_subword_ratio]
    key = [layout.src, text.hashes("text/"), text.facts["cleaned_splits"], models.files, filters]
    return run_stage(workspace, "ids", [*key, *added_settings(recipe, SubwordSettings)], build)


def binarize_like(layout: DatasetPaths, splits: list[str], original: Dataset) -> dict[str, Any]:
    """Add the ids in the dictionaries of `original`. The text and subword models are in place."""
    with TemporaryDirectory(dir=layout.folder) as scratch:
        sides = _segment(layout, splits, original.subword_class, layout.folder, Path(scratch))
        return _Binarizer(layout, sides, SubwordSettings()).run_like(original)


def check_unknown_rates(rates: Mapping[str, Mapping[str, float]]) -> list[str]:
    """A warning if the dictionary leaves out much of the training text of either side."""
    worst = max(splits["train"] for splits in rates.values())
    if worst <= MAX_UNKNOWN_PERCENT:
        return []
    return [
        f"{worst:.0f}% of one side's training text is unknown: the count threshold suits a larger "
        "corpus. Use fewer --merges, or --set min_count=1."
    ]


@dataclass(frozen=True)
class _Segmented:
    """One side of a corpus: a file of numbers for each split, and the subword of each number."""

    subwords: list[str]
    files: dict[str, Path]
    lengths: dict[str, Integers]
    """Of each sentence, with its EOS."""
    vocabulary: list[str]
    """As `SubwordModel.vocabulary`."""

    def blocks(self, split: str, keep: NDArray[np.bool_]) -> Iterator[Integers]:
        """The numbers of the sentences to `keep`."""
        with self.files[split].open("rb") as file:
            for start in range(0, len(keep), _BLOCK_SENTENCES):
                block = slice(start, start + _BLOCK_SENTENCES)
                lengths = self.lengths[split][block]
                numbers = np.fromfile(file, _NUMBER, int(lengths.sum()))
                yield numbers if keep[block].all() else numbers[np.repeat(keep[block], lengths)]

    def occurrences(self, split: str, keep: NDArray[np.bool_]) -> Integers:
        counts = np.zeros(len(self.subwords), np.int64)
        for numbers in self.blocks(split, keep):
            counts += np.bincount(numbers, minlength=len(counts))
        return counts


def _segment(
    text: DatasetPaths, splits: list[str], kind: type[SubwordModel], models: Path, scratch: Path
) -> dict[Side, _Segmented]:
    jobs = []
    for side in SIDES:
        lang = text.lang(side)
        file = models / kind.file_name(lang)
        model = kind(file if file.exists() else None, lang)
        jobs.append(({split: text.text(split, side) for split in splits}, model, scratch))
    with progress.task(f"Applying {kind.name}"):
        return dict(
            zip(SIDES, parallel_map(_segment_side, jobs, large=is_large(text)), strict=True)
        )


def _segment_side(job: tuple[dict[str, Path], SubwordModel, Path]) -> _Segmented:
    """Given each split's text, the model, and a folder to write the numbers in."""
    texts, model, folder = job
    words = _WordNumbers(model)
    files = {split: folder / text.name for split, text in texts.items()}
    lengths = {split: _segment_file(texts[split], files[split], words) for split in texts}
    return _Segmented(list(words.numbers), files, lengths, model.vocabulary)


class _WordNumbers(dict[bytes, bytes]):
    """Each distinct word is segmented once, and is from then on the bytes of its numbers."""

    def __init__(self, model: SubwordModel) -> None:
        self._model = model
        self.numbers = {special: number for number, special in enumerate(SPECIALS)}
        self._forget()

    def _forget(self) -> None:
        self.clear()
        self.update({b"": b"", b"\n": self._packed([SPECIALS[EOS]])})
        self._room = _CACHE_BYTES

    def __missing__(self, word: bytes) -> bytes:
        if self._room < 0:  # In a script without spaces, nearly every word is new.
            self._forget()
        self._room -= len(word)
        self[word] = packed = self._packed(self._model.split_word(word.decode()))
        return packed

    def _packed(self, subwords: Sequence[str]) -> bytes:
        numbers = (self.numbers.setdefault(subword, len(self.numbers)) for subword in subwords)
        return b"".join(number.to_bytes(_NUMBER.itemsize, "little") for number in numbers)


def _segment_file(text: Path, destination: Path, words: _WordNumbers) -> Integers:
    lengths = []
    with destination.open("wb") as file:
        for block in blocks_of_lines(text):
            packed = b"".join(map(words.__getitem__, block.replace(b"\n", b" \n ").split(b" ")))
            file.write(packed)
            ends = np.flatnonzero(np.frombuffer(packed, _NUMBER) == EOS)
            lengths.append(np.diff(ends, prepend=-1).astype(np.int32))
    return np.concatenate(lengths)


def _widened_classes(
    original: Dataset, joint: Dictionary, counts: dict[Side, Counter[str]]
) -> list[TokenClass]:
    """A token belongs to a side if it did for the original text, or the new text has it there."""
    source, target = (set(+counts[side]) for side in SIDES)
    if original.layout.classes.name in original.files:
        for symbol, kind in zip(joint.symbols, original.token_classes(), strict=True):
            if kind != TokenClass.TARGET:
                source.add(symbol)
            if kind != TokenClass.SOURCE:
                target.add(symbol)
    return classify(joint, source, target)


class _Binarizer:
    def __init__(
        self, layout: DatasetPaths, sides: dict[Side, _Segmented], settings: SubwordSettings
    ) -> None:
        self._layout, self._sides, self._settings = layout, sides, settings
        self._keep: dict[str, NDArray[np.bool_]] = {
            split: np.ones(len(lengths), bool) for split, lengths in sides["source"].lengths.items()
        }
        self._dropped: Counter[str] = Counter()

    def clean(self, split: str, text: DatasetPaths) -> None:
        """Drop the pairs that are too long or too unequal in subwords, from the text as well."""
        most, ratio = self._settings.max_subwords, self._settings.max_subword_ratio
        if not most and not ratio:
            return
        lengths = [side.lengths[split] - 1 for side in self._sides.values()]
        longer, shorter, keep = np.maximum(*lengths), np.minimum(*lengths), self._keep[split]
        too_long = longer > (most or np.inf)
        keep &= ~too_long & (longer / shorter <= (ratio or np.inf))
        if not keep.any():
            raise MlsctlError(f"'max_subwords' and 'max_subword_ratio' leave nothing of '{split}'.")
        self._dropped["too_many_subwords"] += int(too_long.sum())
        self._dropped["subword_ratio"] += int((~keep & ~too_long).sum())
        for place in [(split, side, form) for side in SIDES for form in FORMS]:
            if text.text(*place).exists():
                keep_lines(text.text(*place), self._layout.text(*place), keep.tobytes())

    def run(self) -> dict[str, Any]:
        counts = {side: self._training_counts(side) for side in SIDES}
        least, both = self._settings.min_count, counts["source"] + counts["target"]
        always = {side: self._always_listed(side) for side in SIDES}
        joint = Dictionary.from_counts(both, least, always["source"] | always["target"])
        separate = {
            side: Dictionary.from_counts(counts[side], least, always[side]) for side in SIDES
        }
        self._check_not_empty(separate)
        unseen = (always["source"] | always["target"]) - both.keys()
        classes = self._classes(joint, counts, always, unseen)
        save_classes(self._layout.classes, classes)
        dictionaries = {"shared": dict.fromkeys(SIDES, joint), "separate": separate}
        with progress.task("Binarising"):
            unknown = {
                vocab: {side: self._write(vocab, side, dictionaries[vocab][side]) for side in SIDES}
                for vocab in VOCABS
            }
        occurrences = {side: [counts[side][each] for each in joint.symbols] for side in SIDES}
        return {
            "pairs": {split: int(keep.sum()) for split, keep in self._keep.items()},
            "dropped": dict(+self._dropped),
            "tokens": {side: counts[side].total() for side in SIDES},
            "dictionaries": {"joint": len(joint), **{side: len(separate[side]) for side in SIDES}},
            "unknown_rate": unknown,
            "vocabulary": describe_classes(joint, classes, occurrences, unseen),
        }

    def run_like(self, original: Dataset) -> dict[str, Any]:
        counts = {side: self._training_counts(side) for side in SIDES}
        unknown, sizes, vocabulary = {}, dict[str, int](), {}
        for vocab in original.vocabs:
            given = dict(zip(SIDES, original.dictionaries(vocab), strict=True))
            unknown[vocab] = {side: self._write(vocab, side, given[side]) for side in SIDES}
            if vocab == "separate":
                sizes |= {side: len(given[side]) for side in SIDES}
                continue
            joint = given["target"]
            sizes["joint"] = len(joint)
            classes = _widened_classes(original, joint, counts)
            save_classes(self._layout.classes, classes)
            occurrences = {side: [counts[side][each] for each in joint.symbols] for side in SIDES}
            vocabulary = describe_classes(joint, classes, occurrences)
        return {
            "tokens": {side: counts[side].total() for side in SIDES},
            "merges": original.summary.get("merges", {}),
            "dictionaries": sizes,
            "unknown_rate": unknown,
            "vocabulary": vocabulary,
        }

    def _always_listed(self, side: Side) -> set[str]:
        """A count threshold asks for rare pieces to be unknown, but it spares the bytes."""
        pieces = set(self._sides[side].vocabulary)
        return pieces if self._settings.min_count == 1 else pieces.intersection(BYTE_PIECES)

    def _classes(
        self,
        joint: Dictionary,
        counts: dict[Side, Counter[str]],
        always: dict[Side, set[str]],
        unseen: set[str],
    ) -> list[TokenClass]:
        """By the training text. An unseen piece is masked only if no target text can have it."""
        least = self._settings.min_count
        source, target = (
            {each for each, n in counts[side].items() if n >= least} for side in SIDES
        )
        # Bytes stand where <unk> would, so they are common tokens, as it is.
        common = always["target"].intersection(BYTE_PIECES)
        return classify(joint, source | common | (unseen - always["target"]), target | common)

    def _training_counts(self, side: Side) -> Counter[str]:
        segmented = self._sides[side]
        occurrences = segmented.occurrences("train", self._keep["train"]).tolist()
        counts = list(zip(segmented.subwords, occurrences, strict=True))[len(SPECIALS) :]
        return Counter(dict(counts))

    def _check_not_empty(self, dictionaries: dict[Side, Dictionary]) -> None:
        for side, dictionary in dictionaries.items():
            if not any(dictionary.counts):
                raise MlsctlError(
                    f"No {side} subword occurs {self._settings.min_count} times in training.",
                    "Give more text, or lower the threshold: --set min_count=1.",
                )

    def _write(self, vocab: Vocab, side: Side, dictionary: Dictionary) -> dict[str, float]:
        """Write one side's files, and return the percentage of unknown subwords in each split."""
        segmented, unknown = self._sides[side], {}
        dictionary.save(self._layout.dictionary(vocab, side))
        ids = np.array([dictionary.index(subword) for subword in segmented.subwords], np.uint32)
        for split, keep in self._keep.items():
            blocks = (ids[numbers] for numbers in segmented.blocks(split, keep))
            prefix = self._layout.binarized(vocab, split, side)
            write_indexed(prefix, blocks, segmented.lengths[split][keep], len(dictionary))
            occurrences = segmented.occurrences(split, keep)
            unknown[split] = float(
                100 * occurrences[ids == UNK].sum() / max(occurrences[ids != EOS].sum(), 1)
            )
        return unknown
