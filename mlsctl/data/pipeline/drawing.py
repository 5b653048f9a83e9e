"""Drawing validation and test pairs from a corpus that is read only once."""

import hashlib
import heapq
from itertools import islice
from typing import NamedTuple

from mlsctl.data.pipeline.splits import Pair
from mlsctl.errors import MlsctlError

_DEFAULT_SHARE, _DEFAULT_MOST = 20, 2000


class Drawn(NamedTuple):
    ticket: bytes
    tokenized: Pair
    raw: Pair


class Lottery:
    """Gives each source sentence a seeded ticket, and keeps the pairs with the highest.

    Equal sources get equal tickets, so none is drawn twice.
    """

    def __init__(self, sizes: dict[str, int | None], seed: int) -> None:
        self._sizes = sizes
        self._salt = seed.to_bytes(8, "little")
        self._room = sum(size or _DEFAULT_MOST for size in sizes.values())
        self._highest: list[Drawn] = []
        self._tickets: set[bytes] = set()

    def enter(self, tokenized: Pair, raw: Pair) -> None:
        ticket = hashlib.blake2b(tokenized[0].encode(), digest_size=8, salt=self._salt).digest()
        is_full = len(self._highest) == self._room
        if (is_full and ticket < self._highest[0].ticket) or ticket in self._tickets:
            return
        self._tickets.add(ticket)
        heapq.heappush(self._highest, Drawn(ticket, tokenized, raw))
        if is_full:
            self._tickets.remove(heapq.heappop(self._highest).ticket)

    def winners(self, entered: int) -> dict[str, list[Drawn]]:
        """Each split's pairs, of the `entered` that took part."""
        default = max(1, min(_DEFAULT_MOST, entered // _DEFAULT_SHARE, len(self._highest) // 2))
        sizes = {split: size or default for split, size in self._sizes.items()}
        wanted = sum(sizes.values())
        if wanted >= entered or wanted > len(self._highest):
            raise MlsctlError(
                f"The corpus is too small to spare {wanted:,} different pairs of its {entered:,} "
                f"for {' and '.join(sizes)}.",
                "Give --valid and --test, or draw fewer: --set draw.valid=N --set draw.test=N.",
            )
        ranked = iter(sorted(self._highest, reverse=True))
        return {split: list(islice(ranked, size)) for split, size in sizes.items()}
