"""Sentence pairs from a TMX translation memory."""

from collections.abc import Iterator
from functools import cache, lru_cache

from mlsctl.data.readers.labels import ColumnMatcher
from mlsctl.data.readers.lines import MAX_LINE_CHARACTERS
from mlsctl.data.readers.source import ReadOptions, Source, one_line
from mlsctl.data.readers.xml import read_elements
from mlsctl.errors import MlsctlError

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the original document's formatting codes, not text.
_CODES = frozenset({"bpt", "ept", "it", "ph", "ut"})
_MAX_LANGUAGES = 1000


def read_tmx(
    source: Source, matcher: ColumnMatcher, options: ReadOptions
) -> Iterator[tuple[str, str]]:
    """A unit that lacks one language gives an empty side.

    One that has neither, or has another variety in place of one, is left out.
    """

    @cache
    def all_languages() -> list[str]:
        found: set[str] = set()
        for _, languages, _ in _units(source, options):
            found.update(languages if len(found) < _MAX_LANGUAGES else ())
        return sorted(found)

    @lru_cache(maxsize=256)
    def positions(languages: tuple[str, ...], side: int) -> list[int] | None:
        found = matcher.candidates(languages, side)
        if found and source.reopens and matcher.is_vague(languages[found[0]], side):
            best = {all_languages()[i] for i in matcher.candidates(all_languages(), side)}
            found = [i for i in found if languages[i] in best]
        return found if found or not matcher.varieties(languages, side) else None

    has_pair = False
    for line, languages, texts in _units(source, options):
        first, second = positions(languages, 0), positions(languages, 1)
        if first is None or second is None:
            continue
        if len(first) > 1 or len(second) > 1:
            raise source.fault(line, *matcher.not_found("variants", languages))
        has_pair |= bool(first and second)
        if first or second:
            yield (
                one_line(texts[first[0]]) if first else "",
                one_line(texts[second[0]]) if second else "",
            )
    if not has_pair:
        cause, remedy = matcher.not_found("languages", all_languages() if source.reopens else [])
        raise MlsctlError(f"{source.name}: {cause}", remedy)


def _units(
    source: Source, options: ReadOptions
) -> Iterator[tuple[int, tuple[str, ...], list[str]]]:
    """Each translation unit's line, and the languages and texts of its variants."""
    for line, unit in read_elements(source, options, "tu", MAX_LINE_CHARACTERS, _CODES):
        variants = [(tuv, seg) for tuv in unit.iter("tuv") for seg in tuv.findall("seg")]
        languages = tuple(tuv.get(_LANGUAGE) or tuv.get("lang", "") for tuv, _ in variants)
        yield line, languages, ["".join(seg.itertext()) for _, seg in variants]
