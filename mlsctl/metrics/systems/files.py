"""A system's files: sentences, fairseq logs and confidences, in the forms that metrics take."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import Literal

from mlsctl.data.bpe import MARKER, MosesBpe
from mlsctl.data.languages import unspaced_language
from mlsctl.data.readers.lines import aligned, read_lines
from mlsctl.data.readers.sgml import Segment, check_same_place, read_segments, read_talks
from mlsctl.data.readers.source import PAIR_FORMATS, ReadOptions, Source, detect_format
from mlsctl.data.readers.wmt_xml import matched_by_id, read_wmt_xml
from mlsctl.data.text import TextProcessor, has_moses_escapes, lacks_moses_escapes, looks_tokenized
from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score
from mlsctl.metrics.scores import Texts, given_tokens, score_corpus

log = logging.getLogger(__name__)

_ENTRY = re.compile(r"([HPT])-(\d{1,9})(?:\t(.*)|$)")
_HYPOTHESIS = re.compile(r"H-\d+\t-?(?:\d|inf|nan)")

MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 100_000
MAX_CHARACTERS = 200_000_000
# The alignment of one line this long can take ten seconds, and grows faster than the line.
MAX_ECE_TOKENS = 2000

_SUBWORD = re.compile(rf"\S{MARKER}(?: |$)")
_SEGMENT_TAG = re.compile(r"<seg[\s/>]", re.IGNORECASE)
_DECODED = ReadOptions(encoding="utf-8")

_NOT_LANGUAGES = {".gz", ".xz", ".tc", ".lc", ".sp", ".md"}
_ATTACHED_STOP = re.compile(r"\S[.。]\s*$")


@dataclass(frozen=True)
class GenerateLog:
    """Each sentence's best hypothesis (H), its probabilities (P) and fairseq's reference (T)."""

    hypotheses: list[str]
    confidences: list[list[float]] | None
    """Without the end of the sentence. None unless each printed token has one."""
    targets: list[str] | None


def is_generate_log(lines: Sequence[str]) -> bool:
    return any(map(_HYPOTHESIS.match, lines))


def parse_generate_log(lines: Sequence[str], name: str) -> GenerateLog:
    entries = _first_entries(lines, name)
    ids = range(len(entries["H"]))
    if missing := [index for index in ids if index not in entries["H"]]:
        raise MlsctlError(
            f"{name} has no hypothesis for sentence {missing[0]} (no line H-{missing[0]}).",
            "The log is cut short, or is one shard, or fairseq skipped long sentences.",
        )
    hypotheses = [entries["H"][index][1].partition("\t")[2] for index in ids]
    targets = [entries["T"][index][1] for index in ids if index in entries["T"]]
    confidences = [
        _logged_probabilities(*entries["P"][index], name) for index in ids if index in entries["P"]
    ]
    one_each = list(map(len, confidences)) == [len(line.split()) for line in hypotheses]
    return GenerateLog(
        hypotheses, confidences if one_each else None, targets if len(targets) == len(ids) else None
    )


def _first_entries(lines: Sequence[str], name: str) -> dict[str, dict[int, tuple[int, str]]]:
    """Each entry's line number and text, by kind and sentence. Of an n-best list, the first."""
    entries: dict[str, dict[int, tuple[int, str]]] = {kind: {} for kind in "HPT"}
    current = None
    for number, line in enumerate(lines, 1):
        if entry := _ENTRY.match(line):
            kind, index = entry[1], int(entry[2])
            if index != current and index in entries[kind]:
                raise MlsctlError(
                    f"{name}, line {number}: sentence {index} comes a second time.",
                    "Keep the output of one run of fairseq-generate in the file.",
                )
            entries[kind].setdefault(index, (number, entry[3] or ""))
            current = index
    return entries


def _logged_probabilities(number: int, text: str, name: str) -> list[float]:
    try:
        logarithms = [float(value) for value in text.split()]
    except ValueError:
        logarithms = []
    if not logarithms or not all(value <= 0 for value in logarithms):
        raise MlsctlError(f"{name}, line {number}: expected log-probabilities after P-.")
    return [2**value for value in logarithms[:-1]]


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

    @property
    def joined(self) -> list[str]:
        return [MosesBpe.join(line.split()) for line in self.lines]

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


def read_text_files(
    path: Path, role: Literal["source", "references", "systems"], encoding: str | None = None
) -> list[TextFile]:
    """All that WMT's XML holds in a role, each under its name, or any other file's one text."""
    source = Source.of_file(path)
    options = ReadOptions(encoding=encoding)
    if detect_format(source, options) != "wmt-xml":
        return [read_text_file(path, encoding)]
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


def read_text_file(path: Path, encoding: str | None = None) -> TextFile:
    """Plain text, a file of marked-up segments such as WMT's .sgm, or a fairseq-generate log."""
    lines = list(_within_limits(read_lines(path, encoding), path))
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


def _segments(name: str, lines: Sequence[str]) -> list[Segment]:
    """Empty for plain text, whatever the file is called."""
    source = Source.of_lines(name, lines)
    kind = detect_format(source, _DECODED)
    if kind in ("sgm", "iwslt-xml", "wmt-xml") and any(map(_SEGMENT_TAG.search, lines)):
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


@dataclass(frozen=True)
class Preparation:
    """What the user said about the files."""

    lang: str
    tokenized: bool
    remove_bpe: bool

    def texts(self, file: TextFile) -> Texts:
        lines = self._whole_words(file)
        unjoined = has_subwords(lines)
        if not self._is_tokenized(file):
            return Texts(lines, self._tokenize(lines), unjoined)
        looks_raw = not _seems_tokenized(file) and _looks_raw(lines)
        if looks_raw:
            log.warning(
                "%s does not look tokenised (its full stops are attached), but --tokenized "
                "says that every file is. Its tokenised scores will be too low. Without the "
                "option, each file is taken as it looks.",
                file.name,
            )
        elif not self.tokenized and not file.log:
            log.info(
                "%s looks tokenised (split punctuation or Moses' escapes), so it is detokenised "
                "for `bleu` and `chrf`, as with --tokenized.",
                file.name,
            )
        return Texts(list(map(self._processor.detokenize, lines)), lines, unjoined, looks_raw)

    def outputs(self, systems: Sequence[TextFile]) -> list[Texts]:
        """Either every system keeps its own tokens or none does, so that tests are fair."""
        produced = [self.texts(file) for file in systems]
        if self._keeps_tokens(systems):
            return produced
        for index, file in enumerate(systems):
            if self._is_tokenized(file):
                log.info(
                    "%s is detokenised and tokenised again, to be scored like the outputs that are "
                    "raw text. Score it without them to use its own tokens.",
                    file.name,
                )
                texts = produced[index]
                produced[index] = replace(texts, tokenized=self._tokenize(texts.plain))
        return produced

    def scorer(
        self,
        references: Sequence[TextFile],
        expected: Sequence[Texts],
        systems: Sequence[TextFile],
        lowercase: bool,
    ) -> Callable[[Texts], dict[str, Score]]:
        """For the `outputs` of `systems`, with signatures that say what was done to the files."""
        if self.missing_tokenizer:
            log.warning("The tokenised scores are left out. %s", self.missing_tokenizer)
        moses = (
            "" if self.tokenized or self.missing_tokenizer else self._processor.tokenizer_signature
        )
        tokenizers = (
            given_tokens(texts.tokenized, lowercase) if self._is_tokenized(file) else moses
            for file, texts in zip(references, expected, strict=True)
        )
        detokenized = [file for file in (*references, *systems) if self._is_tokenized(file)]
        # Without --tokenized, a file that does not look so would have been scored as it is.
        forced = "" if all(map(_seems_tokenized, detokenized)) else "+forced"
        return partial(
            score_corpus,
            references=expected,
            lang=self.lang,
            lowercase=lowercase,
            tokenizer=",".join(dict.fromkeys(tokenizers)),
            metrics=("bleu", "chrf") if self.missing_tokenizer else None,
            detokenized_references=any(map(self._is_tokenized, references)),
            detokenizer=self._processor.detokenizer_signature + forced if detokenized else None,
            retokenizer=None if self._keeps_tokens(systems) else moses,
        )

    def source_tokens(self, file: TextFile) -> Sequence[str]:
        """By the target's rules, so that a copied sentence has the same tokens on both sides."""
        lines = file.joined
        return lines if looks_tokenized(lines) else self._tokenize(lines)

    @cached_property
    def missing_tokenizer(self) -> MlsctlError | None:
        """Why raw text cannot be tokenised here, if it cannot. Chinese needs an extra."""
        try:
            if not self.tokenized:
                self._processor.tokenize("")
        except MlsctlError as error:
            return error
        return None

    @cached_property
    def _processor(self) -> TextProcessor:
        return TextProcessor(self.lang)

    def _is_tokenized(self, file: TextFile) -> bool:
        return self.tokenized or _seems_tokenized(file)

    def _keeps_tokens(self, systems: Sequence[TextFile]) -> bool:
        return all(map(self._is_tokenized, systems))

    def _tokenize(self, lines: Sequence[str]) -> Sequence[str]:
        return lines if self.missing_tokenizer else list(map(self._processor.tokenize, lines))

    def _whole_words(self, file: TextFile) -> Sequence[str]:
        if not has_subwords(file.lines):
            return file.lines
        if self.remove_bpe or file.log:
            return file.joined
        log.warning(
            "%s has words split into BPE subwords (@@), which are scored as if they were words. "
            "Give --remove-bpe to join them.",
            file.name,
        )
        return file.lines


def guess_language(reference: TextFile) -> str:
    """As the file states, or from an unspaced script or a name like test.de.gz, or English."""
    if reference.lang:
        return reference.lang
    if by_script := unspaced_language(reference.lines):
        return by_script
    for suffix in reversed(PurePath(reference.name.lower()).suffixes):
        if re.fullmatch(r"\.[a-z]{2}", suffix) and suffix not in _NOT_LANGUAGES:
            return suffix[1:]
    return "en"


def cased_differently(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether most lines of one text have a capital, and hardly any of the other."""
    least, most = sorted(sum(line != line.lower() for line in text) for text in (first, second))
    return 2 * most > len(first) > 10 * least


def escaped_differently(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether one tokenised text has Moses' entities where the other has quotes."""
    return any(
        lacks_moses_escapes(bare) and any(map(has_moses_escapes, escaped))
        for bare, escaped in ((first, second), (second, first))
    )


def _seems_tokenized(file: TextFile) -> bool:
    """A log that still has its subwords holds the model's tokens, with or without full stops."""
    is_models_own = bool(file.log) and has_subwords(file.lines) and not _looks_raw(file.joined)
    return is_models_own or looks_tokenized(file.joined)


def _looks_raw(lines: Sequence[str]) -> bool:
    return 2 * sum(1 for line in lines if _ATTACHED_STOP.search(line)) > len(lines)
