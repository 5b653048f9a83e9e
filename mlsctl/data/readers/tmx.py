"""Sentence pairs from a TMX translation memory, parsed as a stream."""

from collections.abc import Iterator
from functools import lru_cache
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, XMLParser

from mlsctl.data.readers.labels import ColumnMatcher
from mlsctl.data.readers.lines import MAX_LINE_CHARACTERS, decode_text
from mlsctl.data.readers.source import ReadOptions, Source, one_line
from mlsctl.errors import MlsctlError

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the original document's formatting codes, not text.
_CODES = frozenset({"bpt", "ept", "it", "ph", "ut"})
_LANGUAGES_REMEMBERED = 100

_Unit = tuple[int, list[tuple[str, str]]]
"""A translation unit's line, and the language and text of each of its variants."""


def read_tmx(
    source: Source, wanted: ColumnMatcher, options: ReadOptions
) -> Iterator[tuple[str, str]]:
    """A unit that lacks one of the languages gives an empty side; one with neither is left out."""
    candidates = lru_cache(maxsize=256)(wanted.candidates)
    seen: set[str] = set()
    has_pair = False
    for line, variants in _units(source, options):
        languages = tuple(language for language, _ in variants)
        sides = [candidates(languages, side) for side in (0, 1)]
        if max(map(len, sides)) > 1:
            raise source.fault(line, *wanted.not_found("variants", languages))
        if len(seen) < _LANGUAGES_REMEMBERED:
            seen.update(languages)
        has_pair |= all(sides)
        if any(sides):
            first, second = (one_line(variants[side[0]][1]) if side else "" for side in sides)
            yield first, second
    if not has_pair:
        cause, remedy = wanted.not_found("languages", sorted(seen))
        raise MlsctlError(f"{source.name}: {cause}", remedy)


def _units(source: Source, options: ReadOptions) -> Iterator[_Unit]:
    collector = _Collector()
    unfinished = 0
    try:
        with source.open() as stream:
            for text in decode_text(stream, source.name, options.encoding):
                collector.parser.feed(text)
                unfinished = 0 if collector.finished else unfinished + len(text)
                if unfinished > MAX_LINE_CHARACTERS:
                    limit = f"the limit of {MAX_LINE_CHARACTERS:,} characters"
                    raise source.fault(collector.line, f"no <tu> ends within {limit}.")
                yield from collector.take()
        collector.parser.close()
        yield from collector.take()
    except ParseError as error:
        raise source.fault(
            error.position[0],
            f"not valid XML: {ErrorString(error.code)}.",
            "Check that the file is whole, and that its text has &amp; for & and &lt; for <.",
        ) from None
    except DefusedXmlException:
        raise source.fault(
            collector.line, "DTD entities are not read.", "Write their text out."
        ) from None


class _Collector:
    """Receives the parser's events, and keeps only the text of the units."""

    def __init__(self) -> None:
        self.finished: list[_Unit] = []
        self._unit: _Unit = (0, [])
        self._language = ""
        self._text: list[str] | None = None
        self._open_codes = 0
        self.parser = XMLParser(target=self)
        self._expat = self.parser.parser

    @property
    def line(self) -> int:
        return self._expat.CurrentLineNumber

    def take(self) -> list[_Unit]:
        units, self.finished = self.finished, []
        return units

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        if tag == "tu":
            self._unit = (self.line, [])
        elif tag == "tuv":
            self._language = attributes.get(_LANGUAGE) or attributes.get("lang", "")
        elif tag == "seg":
            self._text = []
        elif tag in _CODES:
            self._open_codes += 1

    def data(self, text: str) -> None:
        if self._text is not None and not self._open_codes:
            self._text.append(text)

    def end(self, tag: str) -> None:
        tag = tag.rpartition("}")[2]
        if tag == "tu":
            self.finished.append(self._unit)
            self._unit = (self.line, [])
        elif tag == "seg":
            self._unit[1].append((self._language, "".join(self._text or ())))
            self._text = None
        elif tag in _CODES:
            self._open_codes -= 1
