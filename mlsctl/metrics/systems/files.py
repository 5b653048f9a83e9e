"""A system's files: its sentences, in whatever format, and their confidences."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import mode
from typing import Literal

from mlsctl.data.archives import ending, text_members
from mlsctl.data.bpe import MARKER, MosesBpe
from mlsctl.data.languages import base_language, language_of_suffix
from mlsctl.data.readers.lines import aligned, read_lines
from mlsctl.data.readers.parallel import read_pairs
from mlsctl.data.readers.records import parquet_keys
from mlsctl.data.readers.sgml import Segment, check_same_place, read_segments, read_talks
from mlsctl.data.readers.source import PAIR_FORMATS, ReadOptions, Source, detect_format
from mlsctl.data.readers.wmt_xml import matched_by_id, read_wmt_xml
from mlsctl.data.sentencepiece import SentencePiece, is_in_pieces
from mlsctl.errors import MlsctlError
from mlsctl.metrics.systems.logs import (
    GenerateLog,
    is_generate_log,
    is_nbest_list,
    parse_generate_log,
    parse_nbest_list,
)

log = logging.getLogger(__name__)

MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 100_000
MAX_CHARACTERS = 200_000_000
# The alignment of one line this long can take ten seconds, and grows faster than the line.
MAX_ECE_TOKENS = 2000

_SUBWORD = re.compile(rf"\S{MARKER}(?: |$)")
_SEGMENT_TAG = re.compile(r"<seg[\s/>]", re.IGNORECASE)
_DECODED = ReadOptions(encoding="utf-8")

Role = Literal["source", "references", "systems"]


@dataclass(frozen=True)
class Reading:
    """What the user said about how to read the files."""

    encoding: str | None = None
    num_refs: int | None = None
    """How many references a line holds, between tabs."""
    lang: str | None = None
    src_lang: str | None = None
    """With `lang`, it picks the sides of a file that holds both languages."""
    columns: str | None = None
    """As `read.columns`, for such a file whose labels do not tell."""


@dataclass(frozen=True)
class TextFile:
    """A file's sentences as they were written, subwords and all."""

    name: str
    lines: list[str]
    confidences: list[list[float]] | None = None
    log: GenerateLog | None = None
    segments: Sequence[Segment] = ()
    """The same sentences with their ids, if the file marks them up."""
    lang: str | None = None
    """The language that WMT's XML states. No other format has one."""

    @cached_property
    def is_in_pieces(self) -> bool:
        return is_in_pieces(self.lines)

    @cached_property
    def is_split(self) -> bool:
        return self.is_in_pieces or has_subwords(self.lines)

    @cached_property
    def joined(self) -> list[str]:
        if not self.is_split:
            return self.lines
        join = SentencePiece.join if self.is_in_pieces else MosesBpe.join
        return [join(line.split()) for line in self.lines]

    def in_order_of(self, other: "TextFile") -> "TextFile":
        """WMT's XML is matched by id, wherever the other file has ids too."""
        if self.lang is None or not other.segments:
            return self
        segments = matched_by_id(self.segments, other.segments, self.name)
        return replace(self, lines=[segment.text for segment in segments], segments=segments)

    def require_aligned(self, other: "TextFile") -> None:
        name = f"{self.name} (a log, counted in hypotheses)" if self.log else self.name
        list(aligned(self.lines, other.lines, (name, other.name)))
        for pair in zip(self.segments, other.segments, strict=False):
            check_same_place(*pair, (self.name, other.name), "give one of them as plain text")


def has_subwords(lines: Sequence[str]) -> bool:
    return any(map(_SUBWORD.search, lines))


def read_text_files(path: Path, role: Role, reading: Reading) -> list[TextFile]:
    """Every text that a file holds in a role. WMT's XML has several, each under its name."""
    source, options = Source.of_file(path), ReadOptions(encoding=reading.encoding)
    members = text_members(source) if path.suffix.lower() == ".zip" else []
    if len(members) == 1:
        source = members.pop()
    kind = (
        "text" if members else detect_format(source, options, both_languages=bool(reading.src_lang))
    )
    has_pairs = members or kind == "parquet" or (reading.src_lang and kind in PAIR_FORMATS)
    if kind == "wmt-xml":
        return _of_wmt_xml(source, path, role, options)
    if has_pairs and role != "systems":
        labels = parquet_keys(source) if kind == "parquet" else [ending(m.name) for m in members]
        return [_one_side(source, role, labels, reading)]
    file = read_text_file(source, role, reading.encoding)
    return _tab_separated(file, reading.num_refs) if role == "references" else [file]


def _of_wmt_xml(source: Source, path: Path, role: Role, options: ReadOptions) -> list[TextFile]:
    test_set = read_wmt_xml(source, options)
    texts = [test_set.source] if role == "source" else getattr(test_set, role)
    if not texts:
        raise MlsctlError(f"{path} holds no {role}.", "Check which file is --ref and which --hyp.")
    files = []
    for text in texts:
        name = f"{path}:{text.name}" if text.name else str(path)
        lines = list(_within_limits((segment.text for segment in text.segments), name))
        files.append(TextFile(name, lines, segments=text.segments, lang=text.lang))
    return files


def _one_side(source: Source, role: Role, labels: Sequence[str], reading: Reading) -> TextFile:
    """Of a parallel corpus. If `labels` name just one other language, that is the source's."""
    tgt = reading.lang
    others = [
        label
        for label in labels
        if tgt and language_of_suffix(label) and base_language(label) != base_language(tgt)
    ]
    src = reading.src_lang or (others[0] if len(others) == 1 else None)
    if not src or not tgt:
        raise MlsctlError(
            f"Cannot tell which side of {source.name} holds the {role}.",
            "Name the source language with --src-lang."
            if tgt
            else "Name its language with --lang.",
        )
    options = ReadOptions.parse({"encoding": reading.encoding, "columns": reading.columns})
    try:
        pairs = read_pairs([source], src, tgt, options)
        lines = list(_within_limits((pair[role != "source"] for pair in pairs), source.name))
    except MlsctlError as error:
        if "--set" not in error.remedy:  # Which only `prepare` has.
            raise
        columns = re.search(r"read\.columns=(\w+,\w+)", error.remedy)
        remedy = f"Give --columns {columns[1]}, check" if columns else "Check"
        remedy += f" --lang and --src-lang, or write the {role} alone to a file."
        raise MlsctlError(error.cause, remedy) from None
    if not lines:
        raise MlsctlError(f"{source.name} holds no sentences.")
    return TextFile(source.name, lines)


def _tab_separated(file: TextFile, count: int | None) -> list[TextFile]:
    """A stray tab is white space, as it is for sacreBLEU. One on most lines makes columns."""
    if count == 1 or file.segments:
        return [file]
    if count is None:
        tabs = [line.count("\t") for line in file.lines if "\t" in line.strip()]
        if 2 * len(tabs) <= len(file.lines):
            return [file]
        raise MlsctlError(
            f"{file.name} has tabs between columns, which would be scored as one sentence.",
            f"If each is a reference, give --num-refs {mode(tabs) + 1}. If one is the source, "
            "give --src-lang and --lang. If the tabs are text, give --num-refs 1.",
        )
    rows = [line.split("\t") for line in file.lines]
    for number, row in enumerate(rows, 1):
        if len(row) != count:
            raise MlsctlError(
                f"{file.name}, line {number}: {len(row)} column(s), but --num-refs is {count}.",
                "Put a tab between a line's references, and none inside them.",
            )
    columns = enumerate(zip(*rows, strict=True), 1)
    return [TextFile(f"{file.name}:{number}", list(column)) for number, column in columns]


def read_text_file(source: Source, role: Role, encoding: str | None = None) -> TextFile:
    """Plain text, marked-up segments such as WMT's .sgm, a fairseq log or an n-best list."""
    name = source.name
    lines = list(_within_limits(source.lines(encoding), name))
    if not lines:
        raise MlsctlError(f"{name} holds no sentences.")
    if is_generate_log(lines):
        if role != "systems":
            raise MlsctlError(
                f"{name} is a fairseq-generate log, which only --hyp takes.",
                "Give the original text: the log's copy of it has <unk> in place of rare words.",
            )
        log = parse_generate_log(lines, name)
        return TextFile(name, log.hypotheses, log.confidences, log)
    if is_nbest_list(lines):
        if role != "systems":
            raise MlsctlError(f"{name} is an n-best list, which only --hyp takes.")
        return TextFile(name, parse_nbest_list(lines, name))
    if segments := _segments(name, lines, role):
        return TextFile(name, [segment.text for segment in segments], segments=segments)
    return TextFile(name, lines)


def require_alignable(name: str, lines: Sequence[str]) -> None:
    """Refuse a sentence that is too long for ECE."""
    for number, line in enumerate(lines, 1):
        if (tokens := len(line.split())) > MAX_ECE_TOKENS:
            raise MlsctlError(
                f"{name}, sentence {number}: {tokens:,} tokens, "
                f"over ECE's limit of {MAX_ECE_TOKENS:,}.",
                "Put one sentence on a line, or give the outputs as text without --confidence.",
            )


def _within_limits(lines: Iterable[str], path: Path | str) -> Iterator[str]:
    characters = 0
    for number, line in enumerate(lines, 1):
        characters += len(line)
        if len(line) > MAX_LINE_CHARACTERS:
            raise MlsctlError(
                f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                "characters for scoring.",
                "Put one sentence on a line.",
            )
        if number > MAX_LINES or characters > MAX_CHARACTERS:
            limit = (
                f"{MAX_LINES:,} lines" if number > MAX_LINES else f"{MAX_CHARACTERS:,} characters"
            )
            raise MlsctlError(
                f"{path} is over the limit of {limit} for scoring.",
                "Check that it is a test set, or score a sample of it.",
            )
        yield line


def _segments(name: str, lines: Sequence[str], role: Role) -> list[Segment]:
    """Empty for plain text, whatever the file is called."""
    source = Source.of_lines(name, lines)
    kind = detect_format(source, _DECODED)
    if kind in ("sgm", "iwslt-xml", "wmt-xml") and any(map(_SEGMENT_TAG.search, lines)):
        return list(read_segments(source, _DECODED))
    if kind == "iwslt-tags":
        return list(read_talks(source, _DECODED))
    has_tabs = all("\t" in line.strip() for line in lines)
    # References with tabs are split, or refused, later.
    if role != "references" if has_tabs else kind in PAIR_FORMATS:
        log.warning(
            "%s seems to hold columns or records, but each whole line is scored as a sentence. "
            "If it does, write the sentences alone to a file.",
            name,
        )
    return []


def with_confidences(system: TextFile, path: Path, encoding: str | None = None) -> TextFile:
    """Add a file that has a probability for each token, and perhaps one for each line's end."""
    lines = _within_limits(read_lines(path, encoding), path)
    pairs = list(aligned(lines, system.lines, (str(path), system.name)))
    rows = [_probabilities(text, path, number) for number, (text, _) in enumerate(pairs, 1)]
    lengths = [len(line.split()) for line in system.lines]
    if [len(row) - 1 for row in rows] == lengths:
        log.info("%s: each line's last value is left out, as the end of the sentence.", path)
        rows = [row[:-1] for row in rows]
    for number, (row, length) in enumerate(zip(rows, lengths, strict=True), 1):
        if len(row) != length:
            raise MlsctlError(
                f"{path}, line {number}: {len(row)} values for the {length} tokens "
                f"of that line of {system.name}.",
                "Give one probability a token, and hypotheses whose subwords are not joined.",
            )
    return replace(system, confidences=rows)


def _probabilities(line: str, path: Path, number: int) -> list[float]:
    values = []
    for text in line.split():
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value <= 1:
            raise MlsctlError(
                f"{path}, line {number}: '{text[:40]}' is not a probability.",
                "Give numbers from 0 to 1, not their logarithms, with spaces between them.",
            )
        values.append(value)
    return values
