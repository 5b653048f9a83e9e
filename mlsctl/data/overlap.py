"""What training shares with the validation and test sets: counting it, and leaving it out."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

from mlsctl.data.layout import Pair
from mlsctl.data.text import CEDILLA_LETTERS, COMMA_LETTERS
from mlsctl.errors import MlsctlError

_ENTITY = re.compile(r"&(?:apos|quot|amp|lt|gt|#91|#93|#124);", re.IGNORECASE)
_IGNORED_CATEGORIES = ("P", "Z", "C", "Sk")  # punctuation, spaces, controls, accents used as quotes
_CEDILLAS = str.maketrans(CEDILLA_LETTERS, COMMA_LETTERS)


class _Folding(dict[int, str]):
    """A table for `str.translate` that is filled as characters are met."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        ignored = letter in "<>|" or unicodedata.category(letter).startswith(_IGNORED_CATEGORIES)
        plain = "" if ignored else unicodedata.normalize("NFKC", letter)
        self[code] = plain.translate(_CEDILLAS).casefold()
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
    train: Iterable[Pair], splits: Mapping[str, Sequence[Pair]], key: Callable[[str], str] = str
) -> dict[str, dict[str, int]]:
    """For each split, how many of its pairs, and of its source sentences, training has too.

    Sentences with an equal `key` count as the same.
    """
    keyed = {name: [(key(src), key(tgt)) for src, tgt in pairs] for name, pairs in splits.items()}
    scored = {pair for pairs in keyed.values() for pair in pairs}
    sources = {source for source, _ in scored}
    seen_pairs, seen_sources = set(), set()
    for source, target in train:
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
