"""Word edit distance with a whole column of the table in two integers (Myers 1999; Hyyrö 2001).

Neighbouring cells differ by at most 1, so a column is the bits where it rises and those where
it falls, and one word of the hypothesis costs a dozen operations whatever the reference's length.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

Column = tuple[int, int]
Edit = Literal["C", "S", "I", "D"]
"""Correct, substituted, inserted (only in the hypothesis) or deleted (only in the reference)."""


def match_masks(hypothesis: Iterable[str], reference: Sequence[str]) -> list[int]:
    """For each word of the hypothesis, a bit for each place where the reference has it."""
    places: dict[str, int] = {}
    for place, word in enumerate(reference):
        places[word] = places.get(word, 0) | 1 << place
    return [places.get(word, 0) for word in hypothesis]


class EditTable:
    """The distances between every prefix of a hypothesis and every prefix of its reference."""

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
