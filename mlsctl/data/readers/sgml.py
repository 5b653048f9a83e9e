"""WMT's .sgm and IWSLT's XML and train.tags: one language a file, with markup around it.

Most .sgm files are not valid XML (they have bare `&` and `<`), so no XML parser can read them.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mlsctl.data.readers.lines import MAX_LINE_CHARACTERS
from mlsctl.data.readers.source import ReadOptions, Source, one_line, option
from mlsctl.errors import MlsctlError

_PREDEFINED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_ESCAPE = re.compile(r"&(?:(amp|lt|gt|quot|apos)|#([0-9]{1,7})|#[xX]([0-9a-fA-F]{1,6}));")
_CDATA = re.compile(r"\s*<!\[CDATA\[(.*)\]\]>\s*", re.DOTALL)
_MARKUP = re.compile(r"<(/?seg|doc|src)(?=[\s/>])([^<>]*)>|<(!--|!ENTITY)|(-->)", re.IGNORECASE)
_ID = re.compile(r"""\s(?:doc)?id\s*=\s*["']?([^"'\s/]*)""", re.IGNORECASE)

# The first three are all that IWSLT14 has; later years add the rest.
_METADATA = re.compile(
    r"<(?:url|talkid|keywords)>|^\s*</?(?:doc|speaker|reviewer|translator|date)[\s/>]"
)
_TAGS_AROUND_TEXT = re.compile(r"</?(?:title|description)>")
_TALK_ID = re.compile(r"<talkid>\s*(\w*)")


class Segment(NamedTuple):
    text: str
    line: int
    place: str
    """Its ids, in words. They are the same for its translation in another file."""


def place_of(segment_id: str, document_id: str) -> str:
    return f"segment '{segment_id}' of document '{document_id}'"


def read_segments(source: Source, options: ReadOptions) -> Iterator[Segment]:
    """The text of each `<seg>`, wherever the line breaks fall."""
    scanner = _Scanner(source, options)
    for number, line in enumerate(source.lines(options.encoding), 1):
        yield from scanner.scan(line, number)
    scanner.finish()


def read_talks(source: Source, options: ReadOptions) -> Iterator[Segment]:
    """A train.tags file's lines, without its metadata. Titles and descriptions count as text."""
    place = "no talk"
    for number, line in enumerate(source.lines(options.encoding), 1):
        if "<" in line:
            if talk := _TALK_ID.search(line):
                place = f"talk {talk[1]}"
            if _METADATA.search(line):
                continue
            line = _TAGS_AROUND_TEXT.sub("", line)
        yield Segment(_plain(line, options), number, place)


def check_same_place(
    first: Segment, second: Segment, names: tuple[str, str], otherwise: str
) -> None:
    """Refuse partners whose ids differ. `otherwise` says how to pair them all the same."""
    if first.place != second.place:
        raise MlsctlError(
            f"{names[0]}, line {first.line} is in {first.place}, but its partner, "
            f"{names[1]}, line {second.line}, is in {second.place}.",
            f"Look for a missing or moved sentence. If only the ids differ, {otherwise}.",
        )


@dataclass
class _Scanner:
    source: Source
    options: ReadOptions
    document: str = ""
    segment_id: str = ""
    segments: int = 0
    # The lines on which the open segment and the open comment began, or 0 outside them.
    segment_line: int = 0
    comment_line: int = 0
    earlier_text: str = ""

    def scan(self, line: str, number: int) -> Iterator[Segment]:
        start = 0
        for markup in _MARKUP.finditer(line):
            tag = (markup[1] or markup[3] or markup[4]).lower()
            if self.comment_line:
                self.comment_line = 0 if tag == "-->" else self.comment_line
            elif not self.segment_line:
                self._between_segments(tag, markup[2], number)
                start = markup.end()
                if tag == "seg" and markup[2].endswith("/"):
                    yield self._close("")
            elif tag == "/seg":
                yield self._close(line[start : markup.start()])
            elif tag == "seg":
                raise self._unclosed()
        if self.segment_line:
            self.earlier_text += line[start:].strip() + " "
            if len(self.earlier_text) > MAX_LINE_CHARACTERS:
                raise self._unclosed()

    def finish(self) -> None:
        if self.segment_line:
            raise self._unclosed()
        if self.comment_line:
            raise self.source.fault(self.comment_line, "this comment is never closed.")
        if not self.segments:
            raise self.source.fault(
                1, "no <seg> follows.", f"If it is plain text, give {option('format', 'text')}."
            )

    def _between_segments(self, tag: str, attributes: str, number: int) -> None:
        if tag == "seg":
            self.segment_id, self.segment_line = _id(attributes), number
        elif tag == "doc":
            self.document = _id(attributes)
        elif tag == "!--":
            self.comment_line = number
        elif tag == "/seg":
            raise self.source.fault(number, "</seg> closes nothing.", "Fix its opening tag.")
        elif tag == "!entity":
            raise self.source.fault(number, "DTD entities are not read.", "Write their text out.")
        elif tag == "src":
            raise self.source.fault(
                number,
                "this XML holds a source and its references together, as WMT's has since 2021.",
                f"Give it as one regular file; `prepare` may need {option('format', 'wmt-xml')}.",
            )

    def _close(self, last_text: str) -> Segment:
        text = self.earlier_text + last_text.strip()
        literal = _CDATA.fullmatch(text)
        segment = Segment(
            one_line(literal[1]) if literal else _plain(text, self.options),
            self.segment_line,
            place_of(self.segment_id, self.document),
        )
        self.earlier_text, self.segment_line = "", 0
        self.segments += 1
        return segment

    def _unclosed(self) -> Exception:
        return self.source.fault(self.segment_line, "this <seg> is never closed.", "Add </seg>.")


def _id(attributes: str) -> str:
    found = _ID.search(attributes)
    return found[1] if found else ""


def _plain(text: str, options: ReadOptions) -> str:
    if options.decode_entities and "&" in text:
        return one_line(_ESCAPE.sub(_character, text))
    return text.strip()


def _character(escape: re.Match[str]) -> str:
    """`html.unescape` would not do: it reads the `&copy` of an address as ©."""
    name, decimal, hexadecimal = escape.groups()
    if name:
        return _PREDEFINED[name]
    code = int(decimal) if decimal else int(hexadecimal, 16)
    is_character = 0 < code <= sys.maxunicode and not 0xD800 <= code <= 0xDFFF
    return chr(code) if is_character else escape[0]
