"""The last stage: the source, target and joint dictionaries, and every split as ids in each."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlsctl import progress
from mlsctl.data.cache import Stage, run_stage
from mlsctl.data.dictionary import (
    EOS,
    SPECIALS,
    UNK,
    Dictionary,
    classify,
    describe_classes,
    save_classes,
)
from mlsctl.data.indexed import write_indexed
from mlsctl.data.layout import FORMS, SIDES, VOCABS, DatasetPaths, Side, Vocab
from mlsctl.data.recipe import SubwordSettings, added_settings
from mlsctl.data.splits import is_large, keep_lines
from mlsctl.data.subwords import Segmented, segment_side
from mlsctl.errors import MlsctlError
from mlsctl.processes import map_all
from mlsctl.workspace import Workspace


def binarize(
    workspace: Workspace, text: Stage, layout: DatasetPaths, codes: Stage, settings: SubwordSettings
) -> Stage:
    """`layout` is that of the stage `text`."""

    def build(folder: Path) -> dict[str, Any]:
        with TemporaryDirectory(dir=folder) as scratch:
            sides = _segment(layout, list(text.facts["pairs"]), codes, Path(scratch))
            binarizer = _Binarizer(replace(layout, folder=folder), sides, settings)
            for split in text.facts["cleaned_splits"]:
                binarizer.clean(split, layout)
            return binarizer.run()

    filters = [settings.min_count, settings.max_subwords, settings.max_subword_ratio]
    key = [layout.src, text.hashes("text/"), text.facts["cleaned_splits"], codes.files, filters]
    return run_stage(workspace, "ids", [*key, *added_settings(settings, SubwordSettings)], build)


def _segment(
    text: DatasetPaths, splits: list[str], codes: Stage, scratch: Path
) -> dict[Side, Segmented]:
    jobs = [
        (
            {split: text.text(split, side) for split in splits},
            replace(text, folder=codes.folder).codes(side) if codes.files else None,
            scratch,
        )
        for side in SIDES
    ]
    with progress.task("Applying BPE"):
        return dict(zip(SIDES, map_all(segment_side, jobs, large=is_large(text)), strict=True))


class _Binarizer:
    def __init__(
        self, layout: DatasetPaths, sides: dict[Side, Segmented], settings: SubwordSettings
    ) -> None:
        self._layout, self._sides, self._settings = layout, sides, settings
        self._keep: dict[str, NDArray[np.bool_]] = {
            split: np.ones(len(lengths), bool) for split, lengths in sides["source"].lengths.items()
        }
        self._dropped: Counter[str] = Counter()

    def clean(self, split: str, text: DatasetPaths) -> None:
        """Drop the pairs that BPE made too long or too unequal, from the split's text as well."""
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
        least = self._settings.min_count
        joint = Dictionary.from_counts(counts["source"] + counts["target"], least)
        separate = {side: Dictionary.from_counts(counts[side], least) for side in SIDES}
        self._check_not_empty(separate)
        classes = classify(joint, separate["source"], separate["target"])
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
            "vocabulary": describe_classes(joint, classes, occurrences),
        }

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
