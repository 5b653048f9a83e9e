"""Sentences that the training text shares with a validation or test set."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from mlsctl.data.layout import Pair
from mlsctl.data.text import MOSES_ENTITY, fold_cedillas
from mlsctl.errors import MlsctlError

_ENTITY = re.compile(MOSES_ENTITY.pattern, re.IGNORECASE)
_IGNORED_CATEGORIES = ("P", "Z", "C", "Sk")  # punctuation, spaces, controls, accents used as quotes


class _Folding(dict[int, str]):
    """A table for `str.translate` that is filled as characters are met."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        ignored = letter in "<>|" or unicodedata.category(letter).startswith(_IGNORED_CATEGORIES)
        plain = "" if ignored else unicodedata.normalize("NFKC", letter)
        self[code] = fold_cedillas(plain).casefold()
        return self[code]


_FOLDING = _Folding()


def normalized(sentence: str) -> str:
    """What all tokenisations of a sentence share: no case, spaces, punctuation or entities."""
    return _ENTITY.sub("", sentence).translate(_FOLDING) or sentence.replace(" ", "")


class HeldOut:
    """Pairs that must not be trained on, known however they are written."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._targets: dict[str, set[str]] = {}
        for source, target in pairs:
            self._targets.setdefault(normalized(source), set()).add(normalized(target))

    def __contains__(self, pair: Pair) -> bool:
        targets = self._targets.get(normalized(pair[0])) if self._targets else None
        return targets is not None and normalized(pair[1]) in targets

    def unseen(self, train: Iterable[Pair]) -> bytes:
        """A flag for each training pair, set unless it is one of these."""
        return bytes(pair not in self for pair in train)


def nothing_unseen(whose: str = "") -> MlsctlError:
    return MlsctlError(
        f"Every training pair{whose} is also in a validation or test set, so none is left.",
        "Give other files, or to train on the test pairs, add --set drop_overlap=false.",
    )


def count_overlap(
    pairs_of: Callable[[str], Iterable[Pair]],
    splits: Iterable[str],
    key: Callable[[str], str] = normalized,
) -> dict[str, dict[str, int]]:
    """For each held-out split, how many of its pairs, and of its sources, training has too.

    Sentences with an equal `key` count as the same.
    """
    keyed = {
        split: [(key(src), key(tgt)) for src, tgt in pairs_of(split)]
        for split in splits
        if split != "train"
    }
    scored = {pair for pairs in keyed.values() for pair in pairs}
    sources = {source for source, _ in scored}
    seen_pairs, seen_sources = set(), set()
    for source, target in pairs_of("train"):
        if (source_key := key(source)) in sources:
            seen_sources.add(source_key)
            if (pair := (source_key, key(target))) in scored:
                seen_pairs.add(pair)
    return {
        split: {
            "pairs": sum(pair in seen_pairs for pair in pairs),
            "sources": sum(source in seen_sources for source, _ in pairs),
        }
        for split, pairs in keyed.items()
    }
