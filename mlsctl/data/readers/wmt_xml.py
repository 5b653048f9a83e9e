"""WMT's XML since 2021: each document holds its source, its references and systems' outputs."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from mlsctl.data.readers.labels import ColumnMatcher
from mlsctl.data.readers.lines import MAX_LINE_CHARACTERS
from mlsctl.data.readers.sgml import Segment, place_of
from mlsctl.data.readers.source import ReadOptions, Source, one_line
from mlsctl.data.readers.xml import read_elements
from mlsctl.errors import MlsctlError

log = logging.getLogger(__name__)

MAX_DOCUMENT_CHARACTERS = 20_000_000
MAX_CHARACTERS = 200_000_000

_NAMED_BY = {"src": "", "ref": "translator", "hyp": "system"}


@dataclass(frozen=True)
class WmtText:
    """The source, one translator's reference or one system's output."""

    name: str
    lang: str
    segments: list[Segment]


@dataclass(frozen=True)
class WmtTestSet:
    """The references match the source line for line. Use `matched_by_id` on a system."""

    source: WmtText
    references: list[WmtText]
    systems: list[WmtText]


def read_wmt_xml(source: Source, options: ReadOptions) -> WmtTestSet:
    """As in sacreBLEU, test suites and segments that have no reference are left out."""
    texts = _texts(source, options)
    if len(texts["src"]) != 1:
        languages = ", ".join(text.lang for text in texts["src"]) or "none"
        raise MlsctlError(
            f"{source.name} needs one source language, test suites aside, but has: {languages}.",
            "Give a file of one direction.",
        )
    [original], references = texts["src"], texts["ref"]
    translated = [{each.place for each in text.segments if each.text} for text in references]
    anywhere = set().union(*translated)
    kept = [each for each in original.segments if not references or each.place in anywhere]
    if untranslated := len(original.segments) - len(kept):
        log.warning(
            "%s: %d segments have no reference, and are left out.", source.name, untranslated
        )
    whole = []
    for text, places in zip(references, translated, strict=True):
        if missing := sum(each.place not in places for each in kept):
            log.warning(
                "%s: reference '%s' lacks %d segments, and is left out.",
                source.name,
                text.name,
                missing,
            )
        else:
            whole.append(replace(text, segments=matched_by_id(text.segments, kept, source.name)))
    return WmtTestSet(replace(original, segments=kept), whole, texts["hyp"])


def matched_by_id(
    segments: Sequence[Segment], order: Sequence[Segment], name: str
) -> list[Segment]:
    """The partner among `segments` of each segment of `order`."""
    by_place = {segment.place: segment for segment in segments}
    if missing := next((each for each in order if each.place not in by_place), None):
        raise MlsctlError(
            f"{name} lacks {missing.place}.", "Check that it is of the same test set."
        )
    return [by_place[each.place] for each in order]


def read_wmt_sides(source: Source, src: str, tgt: str, options: ReadOptions) -> list[list[str]]:
    """The first text in the source language, then each in the target language."""
    test_set = read_wmt_xml(source, options)
    texts = [test_set.source, *test_set.references]
    by_language = ColumnMatcher(src, tgt)
    sides = [by_language.candidates([text.lang for text in texts], side) for side in (0, 1)]
    if not all(sides):
        references = ", ".join(dict.fromkeys(text.lang for text in texts[1:])) or "no language"
        raise MlsctlError(
            f"{source.name} has its source in {texts[0].lang} and references in {references}.",
            f"Give a file with {src} and {tgt}, or check --src and --tgt.",
        )
    return [[each.text for each in texts[at].segments] for at in (sides[0][0], *sides[1])]


def _texts(source: Source, options: ReadOptions) -> dict[str, list[WmtText]]:
    """By tag. A text's segments are in the file's order."""
    found: dict[tuple[str, str, str], dict[str, Segment]] = {}
    characters = 0
    for line, document in read_elements(source, options, "doc", MAX_DOCUMENT_CHARACTERS):
        if "testsuite" in document.attrib:
            continue
        for part in (child for child in document if child.tag in _NAMED_BY):
            name, lang = (
                part.get(_NAMED_BY[part.tag], ""),
                part.get("lang") or part.get("language", ""),
            )
            segments = found.setdefault((part.tag, name, lang), {})
            for segment in _segments(part, document.get("id", ""), line):
                characters += len(segment.text) + len(segment.place)
                _check_size(source, segment, characters)
                if segments.setdefault(segment.place, segment) is not segment:
                    cause = f"{segment.place} comes a second time in <{part.tag}>."
                    raise source.fault(line, cause, "Give each document and segment its own id.")
    texts: dict[str, list[WmtText]] = {tag: [] for tag in _NAMED_BY}
    for (tag, name, lang), segments in found.items():
        texts[tag].append(WmtText(name, lang, list(segments.values())))
    return texts


def _segments(part: Element, document_id: str, line: int) -> Iterator[Segment]:
    for seg in part.iter("seg"):
        yield Segment(
            one_line("".join(seg.itertext())), line, place_of(seg.get("id", ""), document_id)
        )


def _check_size(source: Source, segment: Segment, characters: int) -> None:
    for what, size, most in (
        (segment.place, len(segment.text), MAX_LINE_CHARACTERS),
        ("the test set", characters, MAX_CHARACTERS),
    ):
        if size > most:
            raise source.fault(segment.line, f"{what} is over the limit of {most:,} characters.")
