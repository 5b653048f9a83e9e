"""Tokenised lines as the lists of words that every measure works on."""

import html
import re
from collections.abc import Iterator, Sequence

Words = Sequence[str]

_MOSES_ENTITY = re.compile(r"&(?:amp|lt|gt|apos|quot|#91|#93|#124);")


def words_of(line: str, *, lowercase: bool = False) -> list[str]:
    """Escapes are undone, so that it does not matter whether a tokeniser made them."""
    line = _MOSES_ENTITY.sub(lambda entity: html.unescape(entity[0]), line)
    return (line.lower() if lowercase else line).split()


def ngrams(words: Words, order: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(order)), strict=False)
