"""Reading sentences, logs and confidences from a user's files."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlsctl.data.bpe import MARKER, join_subwords
from mlsctl.data.formats.detection import PAIR_FORMATS, detect_format
from mlsctl.data.formats.segments import Segment, check_same_place, read_segments, read_talks
from mlsctl.data.formats.source import ReadOptions, Source
from mlsctl.data.reading import aligned, read_lines
from mlsctl.errors import MlsctlError
from mlsctl.metrics.systems.generate_log import GenerateLog, is_generate_log, parse_generate_log

log = logging.getLogger(__name__)

MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 100_000
MAX_CHARACTERS = 200_000_000
# The alignment of one line this long can take ten seconds, and grows faster than the line.
MAX_ECE_TOKENS = 2000

_SUBWORD = re.compile(rf"\S{MARKER}(?: |$)")
_SEGMENT_TAG = re.compile(r"<seg[\s/>]", re.IGNORECASE)
_DECODED = ReadOptions(encoding="utf-8")


@dataclass(frozen=True)
class TextFile:
    """A file's sentences as they were written, subwords and all."""

    name: str
    lines: list[str]
    confidences: list[list[float]] | None = None
    log: GenerateLog | None = None
    segments: Sequence[Segment] = ()
    """The same sentences with their ids, if the file marks them up."""

    @property
    def joined(self) -> list[str]:
        return [join_subwords(line.split()) for line in self.lines]

    def require_aligned(self, other: "TextFile") -> None:
        name = f"{self.name} (a log, counted in hypotheses)" if self.log else self.name
        list(aligned(self.lines, other.lines, (name, other.name)))
        for pair in zip(self.segments, other.segments, strict=False):
            check_same_place(*pair, (self.name, other.name), "give one of them as plain text")


def has_subwords(lines: Sequence[str]) -> bool:
    return any(map(_SUBWORD.search, lines))


def read_text_file(path: Path, encoding: str | None = None) -> TextFile:
    """Plain text, a file of marked-up segments such as WMT's .sgm, or a fairseq-generate log."""
    lines = list(_lines_within_limits(path, encoding))
    if is_generate_log(lines):
        log = parse_generate_log(lines, str(path))
        return TextFile(str(path), log.hypotheses, log.confidences, log)
    if not lines:
        raise MlsctlError(f"{path} holds no sentences.")
    if segments := _segments(str(path), lines):
        return TextFile(str(path), [segment.text for segment in segments], segments=segments)
    return TextFile(str(path), lines)


def require_alignable(name: str, lines: Sequence[str]) -> None:
    """Refuse a sentence that is too long for ECE."""
    for number, line in enumerate(lines, 1):
        if (tokens := len(line.split())) > MAX_ECE_TOKENS:
            raise MlsctlError(
                f"{name}, sentence {number}: {tokens:,} tokens, "
                f"over ECE's limit of {MAX_ECE_TOKENS:,}.",
                "Put one sentence on a line, or give the outputs as text without --confidence.",
            )


def _lines_within_limits(path: Path, encoding: str | None) -> Iterator[str]:
    characters = 0
    for number, line in enumerate(read_lines(path, encoding), 1):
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


def _segments(name: str, lines: Sequence[str]) -> list[Segment]:
    """Empty for plain text, whatever the file is called."""
    source = Source.of_lines(name, lines)
    kind = detect_format(source, _DECODED)
    if kind in ("sgm", "iwslt-xml") and any(map(_SEGMENT_TAG.search, lines)):
        return list(read_segments(source, _DECODED))
    if kind == "iwslt-tags":
        return list(read_talks(source, _DECODED))
    if kind in PAIR_FORMATS or all("\t" in line.strip() for line in lines):
        log.warning(
            "%s seems to hold columns or records, but each whole line is scored as a sentence. "
            "If it does, write the sentences alone to a file.",
            name,
        )
    return []


def with_confidences(system: TextFile, path: Path, encoding: str | None = None) -> TextFile:
    """Add a file that has a probability for each token, and perhaps one for each line's end."""
    lines = _lines_within_limits(path, encoding)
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
