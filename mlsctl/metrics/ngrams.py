"""Counting the n-grams that a translation shares with its references, for many lines at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


class Symbols(NamedTuple):
    """The characters or words of several texts of equally many lines, as numbers."""

    ids: Counts
    """Line after line, and text after text."""
    lengths: Counts
    """(texts, lines)"""

    @classmethod
    def of_characters(cls, texts: Sequence[Sequence[str]]) -> "Symbols":
        encoded = "".join(chain.from_iterable(texts)).encode("utf-32-le", "surrogatepass")
        return cls(np.frombuffer(encoded, dtype="<u4").astype(np.int64), _lengths(texts))

    @classmethod
    def of_words(cls, texts: Sequence[Sequence[Sequence[str]]]) -> "Symbols":
        numbers: dict[str, int] = defaultdict(count().__next__)
        words = chain.from_iterable(chain.from_iterable(texts))
        return cls(np.fromiter(map(numbers.__getitem__, words), np.int64), _lengths(texts))

    def totals(self, orders: int) -> Counts:
        """How many n-grams each line has: (texts, lines, orders)."""
        return np.maximum(self.lengths[..., None] - np.arange(orders), 0)

    def matches(self, orders: int, *, pooled: bool = False) -> Counts:
        """The first text's n-grams that each other text has too: (texts - 1, lines, orders).

        If `pooled`, the others are one text that has each n-gram as often as any of them does.
        """
        texts, lines = self.lengths.shape
        matches = np.zeros((1 if pooled else texts - 1, lines, orders), dtype=np.int64)
        for order, (line_of, counts) in enumerate(self._ngrams(orders)):
            others = counts[1:].max(axis=0, keepdims=True) if pooled else counts[1:]
            for text, clipped in enumerate(np.minimum(counts[0], others)):
                matches[text, :, order] = np.bincount(line_of, clipped, lines)
        return matches

    def _ngrams(self, orders: int) -> Iterator[tuple[Counts, Counts]]:
        """For each order, the line of each distinct n-gram, and its counts (texts, n-grams).

        An n-gram's number comes from its prefix's and its last symbol. The empty prefix has the
        number of its line, so lines share nothing.
        """
        texts, lines = self.lengths.shape
        lengths, base = self.lengths.ravel(), self.ids.max(initial=0) + 1
        text, prefix = np.divmod(np.repeat(np.arange(texts * lines), lengths), lines)
        place, end = np.arange(len(self.ids)), np.repeat(lengths.cumsum(), lengths)
        line_of = np.arange(lines)
        for _ in range(orders):
            keys, prefix = np.unique(prefix * base + self.ids[place], return_inverse=True)
            line_of, size = line_of[keys // base], len(keys)
            counts = np.bincount(text * size + prefix, minlength=texts * size).reshape(texts, size)
            yield line_of, counts
            # Only what matches can be the start of a longer match.
            is_shared = (counts[0] > 0) & counts[1:].any(axis=0)
            kept = np.flatnonzero(is_shared[prefix] & (place + 1 < end))
            text, prefix, place, end = text[kept], prefix[kept], place[kept] + 1, end[kept]


def _lengths(texts: Sequence[Sequence[Sequence[str]]]) -> Counts:
    return np.array([list(map(len, text)) for text in texts], dtype=np.int64)
