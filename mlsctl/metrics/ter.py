"""Which tokens of a translation are right, by the alignment of TER (Snover et al. 2006).

Phrases are shifted, greedily, for as long as that lowers the edit distance. The limits and the
order of preference are tercom's.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import Literal, NamedTuple, TypeVar

Column = tuple[int, int]
Edit = Literal["C", "S", "I", "D"]
"""Correct, substituted, inserted (only in the hypothesis) or deleted (only in the reference)."""

MAX_PHRASE = 10
MAX_SHIFT_DISTANCE = 50
# Ours, for one sentence. Text made of a few words over and over has millions of candidates.
MAX_CANDIDATES = 10_000

T = TypeVar("T")


def match_masks(hypothesis: Iterable[str], reference: Sequence[str]) -> list[int]:
    """For each word of the hypothesis, a bit for each place where the reference has it."""
    places: dict[str, int] = {}
    for place, word in enumerate(reference):
        places[word] = places.get(word, 0) | 1 << place
    return [places.get(word, 0) for word in hypothesis]


class EditTable:
    """The distances between every prefix of a hypothesis and every prefix of its reference.

    Neighbouring cells differ by at most 1, so a column is the bits where it rises and those where
    it falls, and a word of the hypothesis costs a dozen operations whatever the reference's length.
    """

    def __init__(self, masks: Sequence[int], reference_length: int) -> None:
        self.masks = masks
        self._height = reference_length
        self._all = (1 << reference_length) - 1
        self._columns = [(self._all, 0)]
        self._columns += self._continue(self._columns[0], masks)
        self.distance = self._cell(len(masks), reference_length)

    def distance_with(self, start: int, replacement: Sequence[int]) -> int:
        """The distance if as many words from `start` on were replaced by these."""
        end = start + len(replacement)
        column = self._continue(self._columns[start], replacement)[-1]
        if column == self._columns[end]:
            return self.distance
        rises, falls = [column, *self._continue(column, self.masks[end:])][-1]
        return len(self.masks) + rises.bit_count() - falls.bit_count()

    def edits(self) -> list[Edit]:
        """A cheapest path. Ties go to the diagonal, then to an insertion, as in tercom."""
        path: list[Edit] = []
        words, places, cost = len(self.masks), self._height, self.distance
        while words and places:
            matches = self.masks[words - 1] >> (places - 1) & 1
            if matches or self._cell(words - 1, places - 1) < cost:
                path.append("C" if matches else "S")
                words, places = words - 1, places - 1
            elif self._cell(words - 1, places) < cost:
                path.append("I")
                words -= 1
            else:
                path.append("D")
                places -= 1
            cost -= not matches
        for _ in range(words + places):
            path.append("I" if words else "D")
        return path[::-1]

    def _cell(self, words: int, places: int) -> int:
        rises, falls = self._columns[words]
        above = (1 << places) - 1
        return words + (rises & above).bit_count() - (falls & above).bit_count()

    def _continue(self, column: Column, masks: Iterable[int]) -> list[Column]:
        (rises, falls), every, columns = column, self._all, []
        for mask in masks:
            level = (((mask & rises) + rises) ^ rises) | mask | falls  # Equal to the diagonal.
            grew = (falls | ~(level | rises)) << 1 | 1
            rises = ((rises & level) << 1 | ~(level | grew)) & every
            falls = grew & level & every
            columns.append((rises, falls))
        return columns


class _Shift(NamedTuple):
    """The words from `start` to `middle` trade places with those from `middle` to `end`."""

    start: int
    middle: int
    end: int

    def window(self, items: Sequence[T]) -> list[T]:
        return [*items[self.middle : self.end], *items[self.start : self.middle]]

    def applied(self, items: Sequence[T]) -> list[T]:
        return [*items[: self.start], *self.window(items), *items[self.end :]]

    @property
    def most_gain(self) -> int:
        """At best, it saves deleting the shorter part and inserting it elsewhere."""
        return 2 * min(self.middle - self.start, self.end - self.middle)


def label_tokens(hypothesis: Sequence[str], reference: Sequence[str]) -> list[Edit]:
    """A label for each token: C is right, even if shifted; D follows a missing word."""
    table = EditTable(match_masks(hypothesis, reference), len(reference))
    origins = list(range(len(hypothesis)))
    shared = (Counter(hypothesis) & Counter(reference)).total()
    least = max(len(hypothesis), len(reference)) - shared  # No order of the words does better.
    allowance = MAX_CANDIDATES
    while table.distance > least:
        candidates = list(islice(_candidates(table), allowance))
        allowance -= len(candidates)
        if not (shift := _best_shift(table, candidates, table.distance - least)):
            break
        table = EditTable(shift.applied(table.masks), len(reference))
        origins = shift.applied(origins)
    labels = dict(zip(origins, _token_labels(table.edits()), strict=True))
    return [labels[place] for place in range(len(hypothesis))]


def _token_labels(edits: list[Edit]) -> Iterator[Edit]:
    for before, edit in zip(["C", *edits], edits, strict=False):
        if edit != "D":
            yield "D" if before == "D" else edit


def _best_shift(
    table: EditTable, candidates: list[tuple[int, _Shift]], possible_gain: int
) -> _Shift | None:
    """The shift that lowers the distance most. Ties go to the longest phrase, then the first."""
    best, best_gain = None, 0
    by_preference = sorted(candidates, key=lambda candidate: -candidate[0])
    for shift in dict.fromkeys(shift for _, shift in by_preference):
        if min(shift.most_gain, possible_gain) > best_gain:
            gain = table.distance - table.distance_with(shift.start, shift.window(table.masks))
            if gain > best_gain:
                best, best_gain = shift, gain
    return best


def _candidates(table: EditTable) -> Iterator[tuple[int, _Shift]]:
    """Each phrase's length, and a move to where the reference has it, if both hold an error."""
    edits = table.edits()
    wrong_words = _bits([edit != "C" for edit in edits if edit != "D"])
    wrong_places = _bits([edit != "C" for edit in edits if edit != "I"])
    words_so_far = zip(edits, accumulate(edit != "D" for edit in edits), strict=True)
    # gaps[p]: how many hypothesis words the alignment uses for the first p reference words.
    gaps = [0, *(words for edit, words in words_so_far if edit != "I")]
    for start, place, length in _shared_phrases(table.masks):
        span, end, aligned = (1 << length) - 1, start + length, gaps[place + 1] - 1
        if not (wrong_words >> start & span and wrong_places >> place & span):
            continue
        if start <= aligned < end or abs(aligned - start) > MAX_SHIFT_DISTANCE:
            continue
        for gap in gaps[place : place + length + 1]:
            if gap < start:
                yield length, _Shift(gap, start, end)
            elif gap > end:
                yield length, _Shift(start, end, gap)
            elif start < gap <= len(table.masks) - length:  # Inside itself: move on that far.
                yield length, _Shift(start, end, gap + length)


def _shared_phrases(masks: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Start in the hypothesis, place in the reference and length of each phrase in both."""
    for start, places in enumerate(masks):
        length = 1
        while places:
            remaining = places
            while remaining:
                yield start, (remaining & -remaining).bit_length() - 1, length
                remaining &= remaining - 1
            if length == MAX_PHRASE or start + length == len(masks):
                break
            places &= masks[start + length] >> length
            length += 1


def _bits(flags: Sequence[bool]) -> int:
    return sum(1 << place for place, flag in enumerate(flags) if flag)
