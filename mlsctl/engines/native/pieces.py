"""Cutting and merging an update's batches into the pieces that are computed at once.

The update is the same however this is done, but for rounding and dropout's draws.
"""

from collections.abc import Sequence

import numpy as np

from mlsctl.engines.batches import Corpus, Pairs

Piece = list[Pairs]
"""Batches, or parts of them, that go through the model together."""


def piece_cost(corpus: Corpus, piece: Piece) -> int:
    return sum(corpus.cost(pairs) for pairs in piece)


def share_out(
    corpus: Corpus, batches: Sequence[Pairs], processes: int, cut_at: int | None, merge_to: int
) -> list[dict[int, Piece]]:
    """Each process's pieces, by numbers that no other process has.

    Batches of over `cut_at` tokens are cut, and others are merged while within `merge_to`.
    """
    parts = [part for pairs in batches for part in corpus.split(pairs, cut_at)]
    whole = len(parts) - len(parts) % processes
    shared = (np.array_split(pairs, processes) for pairs in parts[whole:])
    parts = parts[:whole] + [part for each in shared for part in each if len(part)]
    numbers = range(len(parts))
    return [
        _merged(corpus, {number: parts[number] for number in numbers[rank::processes]}, merge_to)
        for rank in range(processes)
    ]


def deal(piece: Piece, hands: int) -> list[Piece]:
    """Up to `hands` pieces of about the same size."""
    dealt = ([pairs[hand::hands] for pairs in piece if len(pairs) > hand] for hand in range(hands))
    return [part for part in dealt if part]


def _merged(corpus: Corpus, parts: dict[int, Pairs], max_tokens: int) -> dict[int, Piece]:
    pieces: dict[int, Piece] = {}
    piece: Piece = []
    room = 0
    for number, pairs in parts.items():
        cost = corpus.cost(pairs)
        if cost > room:
            piece, room = pieces.setdefault(number, []), max_tokens
        piece.append(pairs)
        room -= cost
    return pieces
