"""The second stage: each language's BPE codes, learned or given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mlsctl import progress
from mlsctl.data.bpe import CODES_HEADER, read_codes
from mlsctl.data.layout import SIDES, Layout, Side
from mlsctl.data.pipeline.merges import learn_merges
from mlsctl.data.pipeline.survey import is_large, read_word_counts
from mlsctl.data.pipeline.workers import map_all
from mlsctl.data.processing import Subwords, added_settings
from mlsctl.data.stages import Stage, run_stage
from mlsctl.errors import MlsctlError
from mlsctl.files import write_text
from mlsctl.workspace import Workspace


def given_codes(settings: Subwords, languages: Sequence[str]) -> list[str]:
    """The text of each side's existing codes, if the settings name any."""
    codes = settings.codes
    if codes is None:
        return []
    if not isinstance(codes, dict):
        codes = {lang: Path(str(codes).replace("{lang}", lang)) for lang in languages}
    if missing := [lang for lang in languages if lang not in codes]:
        raise MlsctlError(f"The setting 'codes' names no file for {missing[0]}.")
    return [read_codes(codes[lang]) for lang in languages]


def make_codes(workspace: Workspace, text: Stage, layout: Layout, settings: Subwords) -> Stage:
    """`layout` is that of the stage `text`."""
    languages = [layout.src, layout.tgt]
    given = given_codes(settings, languages)

    def build(folder: Path) -> dict[str, Any]:
        codes = given or (_learn(layout, settings) if settings.merges else [])
        for side, content in zip(SIDES, codes, strict=False):
            write_text(replace(layout, folder=folder).codes(side), content)
        counts = [content.count("\n") - 1 for content in codes] or [0, 0]
        return {"merges": dict(zip(SIDES, counts, strict=True))}

    added = added_settings(settings, Subwords)
    key: object = given or [text.hashes("words."), settings.merges, settings.joint_bpe, *added]
    return run_stage(workspace, "codes", [languages, key], build)


def _learn(layout: Layout, settings: Subwords) -> list[str]:
    learn = partial(_learn_on, layout, settings.merges)
    with progress.task("Learning BPE"):
        if settings.joint_bpe:
            return [learn(SIDES)] * 2
        return map_all(learn, [(side,) for side in SIDES], large=is_large(layout))


def _learn_on(layout: Layout, most: int, sides: Sequence[Side]) -> str:
    counts: Counter[str] = Counter()
    for side in sides:
        counts.update(read_word_counts(layout.word_counts(side)))
    merges = learn_merges(counts, most)
    if not merges:
        raise MlsctlError(
            f"The {' and '.join(map(layout.lang, sides))} training text is too small for BPE: "
            "no pair of characters occurs twice, so there is nothing to merge.",
            "Give more text, or keep words whole with --merges 0.",
        )
    return "".join(f"{line}\n" for line in [CODES_HEADER, *map(" ".join, merges)])
