"""Splitting words into subwords with subword-nmt's or fastBPE's codes, and joining them again."""

import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mlsctl.data.dictionary import SPECIALS, is_filler
from mlsctl.data.reading import read_lines
from mlsctl.errors import MlsctlError

MARKER = "@@"
"""Ends every subword but the last of its word."""

CODES_HEADER = "#version: 0.2"
_OLD_HEADER = "#version: 0.1"
_FAST_BPE_MERGE = re.compile(r"([^ ]+ [^ ]+) [0-9]+")
_MOST_REMEMBERED = 50_000


def join_subwords(subwords: Sequence[str]) -> str:
    pieces = (each[: -len(MARKER)] if each.endswith(MARKER) else f"{each} " for each in subwords)
    return "".join(pieces).rstrip(" ")


class Segmenter:
    """Applies one file of codes. With none, words stay whole."""

    def __init__(self, codes: Path | None) -> None:
        from subword_nmt.apply_bpe import BPE

        self._bpe = BPE(io.StringIO(read_codes(codes)), separator=MARKER) if codes else None

    def segment(self, tokenized: str) -> list[str]:
        return [subword for word in tokenized.split() for subword in self.segment_word(word)]

    def segment_word(self, word: str) -> list[str]:
        if self._bpe and len(self._bpe.cache) > _MOST_REMEMBERED:
            self._bpe.cache.clear()
        *subwords, last = self._bpe.segment_tokens([word]) if self._bpe else [word]
        if last.endswith(MARKER) or last in SPECIALS or is_filler(last):
            # Text that looks like a marker or a reserved symbol stays text if it is cut in two.
            return [*subwords, last[:-1] + MARKER, last[-1]]
        return [*subwords, last]


def merged_subwords(codes: Iterable[Path]) -> set[str]:
    """What the merges in these files make, wherever in a word."""
    merges = (line for path in codes for line in read_codes(path).split("\n")[1:-1])
    return {merge.replace(" ", "").removesuffix("</w>") for merge in merges}


def read_codes(path: Path) -> str:
    """The text of a file of codes, checked, as subword-nmt would write it."""
    lines = [line.strip(" ") for line in read_lines(path)]
    while lines and not lines[-1]:
        lines.pop()
    has_header = bool(lines) and lines[0] in (CODES_HEADER, _OLD_HEADER)
    header, merges = (lines[0], lines[1:]) if has_header else (_OLD_HEADER, lines)
    remedy = "Give a file that `subword-nmt learn-bpe` or fastBPE wrote."
    if not merges:
        raise MlsctlError(f"{path} holds no BPE merges.", remedy)
    if not has_header and _FAST_BPE_MERGE.fullmatch(merges[0]):
        # fastBPE has no header, and joins the end of a word to its last letter as version 0.2 does.
        header = CODES_HEADER
        for at, merge in enumerate(merges):
            if not (match := _FAST_BPE_MERGE.fullmatch(merge)):
                raise MlsctlError(
                    f"{path}, line {at + 1}: expected two subwords and a count.", remedy
                )
            merges[at] = match[1]
    for number, merge in enumerate(merges, 1 + has_header):
        if merge.count(" ") != 1 or (number == 1 and merge.startswith("#version:")):
            raise MlsctlError(f"{path}, line {number}: expected two subwords.", remedy)
    return "".join(f"{line}\n" for line in (header, *merges))
