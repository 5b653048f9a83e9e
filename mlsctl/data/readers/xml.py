"""The elements of a well-formed XML file, parsed as a stream and without DTD entities."""

from collections.abc import Container, Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, XMLParser

from mlsctl.data.readers.lines import decode_text
from mlsctl.data.readers.source import ReadOptions, Source


def read_elements(
    source: Source, options: ReadOptions, tag: str, most: int, muted: Container[str] = ()
) -> Iterator[tuple[int, Element]]:
    """Each `tag`, of up to `most` characters, and its line. `muted` tags lose their text."""
    collector = _Collector(tag, muted)
    unfinished = 0
    try:
        with source.open() as stream:
            for text in decode_text(stream, source.name, options.encoding):
                collector.parser.feed(text)
                unfinished = 0 if collector.finished else unfinished + len(text)
                if unfinished > most:
                    cause = f"no <{tag}> ends within the limit of {most:,} characters."
                    raise source.fault(collector.line, cause)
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
    """Receives the parser's events, and builds only the wanted elements, without namespaces."""

    def __init__(self, tag: str, muted: Container[str]) -> None:
        self.finished: list[tuple[int, Element]] = []
        self._tag, self._muted = tag, muted
        self._builder = TreeBuilder()
        self._first_line = self._depth = self._muted_depth = 0
        self.parser = XMLParser(target=self)
        self._expat = self.parser.parser

    @property
    def line(self) -> int:
        return self._expat.CurrentLineNumber

    def take(self) -> list[tuple[int, Element]]:
        elements, self.finished = self.finished, []
        return elements

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        if not self._depth:
            if tag != self._tag:
                return
            self._builder, self._first_line = TreeBuilder(), self.line
        self._builder.start(tag, attributes)
        self._depth += 1
        self._muted_depth += tag in self._muted

    def data(self, text: str) -> None:
        if self._depth and not self._muted_depth:
            self._builder.data(text)

    def end(self, tag: str) -> None:
        if self._depth:
            element = self._builder.end(tag.rpartition("}")[2])
            self._depth -= 1
            self._muted_depth -= element.tag in self._muted
            if not self._depth:
                self.finished.append((self._first_line, element))
