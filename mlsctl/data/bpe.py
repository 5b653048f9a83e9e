"""Byte-pair encoding as subword-nmt does it: learning merges, splitting words and joining them."""

import heapq
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from mlsctl.data.dictionary import SPECIALS, Dictionary, is_vocabulary_padding
from mlsctl.data.layout import SIDES
from mlsctl.data.readers.lines import read_lines
from mlsctl.data.subwords import SubwordModel
from mlsctl.data.text import TextProcessor
from mlsctl.errors import MlsctlError

MARKER = "@@"
"""Ends every subword but the last of its word."""

_HEADER = "#version: 0.2"
_OLD_HEADER = "#version: 0.1"
_FAST_BPE_MERGE = re.compile(r"([^ ]+ [^ ]+) [0-9]+")
_CACHE_WORDS = 50_000
_MAX_FOREIGN, _FEW_TAGS = 0.02, 10
"""With the right codes, only tags and placeholders are made by no merge."""

_END_OF_WORD = "</w>"
_MIN_COUNT = 2
_INVERTED = bytes(max(254 - byte, 0) for byte in range(256))


class MosesBpe(SubwordModel):
    """Moses' tokeniser, then subword-nmt. Its file is one of codes: the merges, in order."""

    name = "BPE"
    processor_class = TextProcessor

    @cached_property
    def _bpe(self) -> Any:
        from subword_nmt.apply_bpe import BPE

        return BPE(io.StringIO(_read_codes(self.file)), separator=MARKER) if self.file else None

    def split_word(self, word: str) -> list[str]:
        if self._bpe and len(self._bpe.cache) > _CACHE_WORDS:
            self._bpe.cache.clear()
        *subwords, last = self._bpe.segment_tokens([word]) if self._bpe else [word]
        if last.endswith(MARKER) or last in SPECIALS or is_vocabulary_padding(last):
            # Text that looks like a marker or a reserved symbol stays text if it is cut in two.
            return [*subwords, last[:-1] + MARKER, last[-1]]
        return [*subwords, last]

    @staticmethod
    def join(subwords: Sequence[str]) -> str:
        parts = (each[: -len(MARKER)] if each.endswith(MARKER) else f"{each} " for each in subwords)
        return "".join(parts).rstrip(" ")

    @staticmethod
    def is_split(line: str) -> bool:
        return f"{MARKER} " in line

    @staticmethod
    def learn(word_counts: Mapping[str, int], size: int) -> bytes | None:
        merges = [" ".join(pair) for pair in learn_merges(word_counts, size)]
        return "".join(f"{line}\n" for line in [_HEADER, *merges]).encode() if merges else None

    @staticmethod
    def read(path: Path) -> bytes:
        return _read_codes(path).encode()

    @staticmethod
    def size(content: bytes) -> int:
        return content.count(b"\n") - 1

    @staticmethod
    def file_name(lang: str) -> str:
        return f"codes.{lang}"

    @staticmethod
    def check_dictionaries(
        dictionaries: Sequence[Dictionary], files: Sequence[Path | None]
    ) -> None:
        """Text that is split otherwise than in training becomes unknown or unfamiliar tokens."""
        for side, dictionary, codes in zip(SIDES, dictionaries, files, strict=True):
            tokens = dictionary.tokens
            if codes:
                is_joint = dictionaries[0] == dictionaries[1]
                made = _merged_subwords(filter(None, files if is_joint else [codes]))
                stems = {token.removesuffix(MARKER) for token in tokens}
                foreign = sum(len(stem) > 1 for stem in stems.difference(made))
                if foreign > max(len(stems) * _MAX_FOREIGN, _FEW_TAGS):
                    raise MlsctlError(
                        f"{foreign:,} tokens of the {side} dictionary cannot come from {codes}.",
                        "Give the --codes that it was made with: the source's, then the target's.",
                    )
                # The last merges are rare, so a dictionary with a count threshold may lack them.
                if 1 in dictionary.counts:
                    _check_last_merges(codes, stems)
            # A vocabulary of whole words may have a stray token that looks like a subword.
            elif sum(token.endswith(MARKER) for token in tokens) > len(tokens) / 100:
                raise MlsctlError(
                    f"The {side} dictionary has BPE subwords (ending in {MARKER}), and there are "
                    "no codes to split text into them.",
                    "Give --data-bin with --codes FILE, twice if each language has its own.",
                )


def _check_last_merges(codes: Path, stems: set[str]) -> None:
    made = _merged_subwords([codes])
    last = made[len(made) - len(made) // 10 :]
    if len(last) >= 100 and len(stems.intersection(last)) < len(last) / 100:
        raise MlsctlError(
            f"{codes} has more merges than the dictionary was made with: its last tenth makes "
            "tokens that are not there.",
            "Give the --codes that it was made with, cut to the merges that were applied.",
        )


def _merged_subwords(codes: Iterable[Path]) -> list[str]:
    """What the merges in these files make, wherever in a word, in the order that they first do."""
    merges = (line for path in codes for line in _read_codes(path).split("\n")[1:-1])
    return list(
        dict.fromkeys(merge.replace(" ", "").removesuffix(_END_OF_WORD) for merge in merges)
    )


def _read_codes(path: Path) -> str:
    """The text of a file of codes, checked, as subword-nmt would write it."""
    lines = [line.strip(" ") for line in read_lines(path)]
    while lines and not lines[-1]:
        lines.pop()
    has_header = bool(lines) and lines[0] in (_HEADER, _OLD_HEADER)
    header, merges = (lines[0], lines[1:]) if has_header else (_OLD_HEADER, lines)
    remedy = "Give a file that `subword-nmt learn-bpe` or fastBPE wrote."
    if not merges:
        raise MlsctlError(f"{path} holds no BPE merges.", remedy)
    if not has_header and _FAST_BPE_MERGE.fullmatch(merges[0]):
        # fastBPE has no header, and joins the end of a word to its last letter as version 0.2 does.
        header = _HEADER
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


def learn_merges(word_counts: Mapping[str, int], most: int) -> list[tuple[str, str]]:
    """Fewer than `most` if no pair is left that occurs twice."""
    return list(islice(_MergeLearner(word_counts).merges(), most))


class _MergeLearner:
    """Each subword is one character here, so a word is a string and a merge is `str.replace`."""

    def __init__(self, word_counts: Mapping[str, int]) -> None:
        self._subwords: dict[str, str] = {}
        self._ranks: dict[str, bytes] = {}
        self._frequencies = list(word_counts.values())
        self._words = self._spell(list(word_counts))
        self._counts: dict[str, int] = defaultdict(int)
        self._places: dict[str, list[int]] = defaultdict(list)  # words that have or had each pair
        for place, word in enumerate(self._words):
            for first, second in pairwise(word):
                self._counts[first + second] += self._frequencies[place]
                self._places[first + second].append(place)
        self._queue: list[tuple[int, bytes, bytes, str]] = []
        for pair in list(self._counts):
            self._enqueue(pair)

    def merges(self) -> Iterator[tuple[str, str]]:
        """The most frequent pair each time; of equals, the last in code-point order."""
        while self._queue:
            queued_count, _, _, pair = heapq.heappop(self._queue)
            if self._counts[pair] == -queued_count:
                yield self._subwords[pair[0]], self._subwords[pair[1]]
                self._merge(pair)
            else:  # Counts only fall, so an entry can wait until it reaches the front.
                self._enqueue(pair)

    def _spell(self, words: list[str]) -> list[str]:
        inner = {ord(each): self._new_symbol(each) for each in set("".join(words))}
        final = {each: self._new_symbol(each + _END_OF_WORD) for each in {w[-1] for w in words}}
        return [word[:-1].translate(inner) + final[word[-1]] for word in words]

    def _new_symbol(self, subword: str) -> str:
        symbol = chr(len(self._subwords))
        self._subwords[symbol] = subword
        # Ranks sort in the opposite order to subwords, as the heap gives the least first.
        self._ranks[symbol] = subword.encode().translate(_INVERTED) + b"\xff"
        return symbol

    def _enqueue(self, pair: str) -> None:
        if (count := self._counts[pair]) >= _MIN_COUNT:
            heapq.heappush(self._queue, (-count, self._ranks[pair[0]], self._ranks[pair[1]], pair))
        else:
            del self._counts[pair], self._places[pair]

    def _merge(self, pair: str) -> None:
        first, second = pair[0], pair[1]
        merged = self._new_symbol(self._subwords[first] + self._subwords[second])
        gained: dict[str, list[int]] = defaultdict(list)
        for place in self._places.pop(pair):
            if pair not in self._words[place]:
                continue
            word = self._words[place] = self._words[place].replace(pair, merged)
            at = word.find(merged)
            while at >= 0:
                if at > 0:
                    gained[word[at - 1 : at + 1]].append(place)
                if word[at + 1 : at + 2] not in ("", merged):
                    gained[word[at : at + 2]].append(place)
                at = word.find(merged, at + 1)
        for new, places in gained.items():
            # Each new pair takes the place of the one that spanned the same boundary.
            old = new[0].replace(merged, second) + new[1].replace(merged, first)
            count = sum(map(self._frequencies.__getitem__, places))
            self._counts[old] -= count
            self._counts[new], self._places[new] = count, places
            self._enqueue(new)
        del self._counts[pair]
