"""Learning BPE from word counts. The merges are subword-nmt's, found with a heap for its scan.

Each subword is one character here, so that a word is a string and a merge is `str.replace`.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise

_END_OF_WORD = "</w>"
_LEAST_COUNT = 2
_INVERTED = bytes(max(254 - byte, 0) for byte in range(256))


def learn_merges(word_counts: Mapping[str, int], most: int) -> list[tuple[str, str]]:
    """Fewer than `most` if no pair is left that occurs twice."""
    return list(islice(_Learner(word_counts).merges(), most))


class _Learner:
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
        if (count := self._counts[pair]) >= _LEAST_COUNT:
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
