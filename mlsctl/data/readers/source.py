"""Where text comes from, the settings that say how to read it, and which format it has."""

import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any, BinaryIO, Literal, Self

from pydantic import field_validator

from mlsctl.data.languages import are_swapped
from mlsctl.data.readers.lines import COMPRESSION_SUFFIXES, decode_lines, decode_text, open_file
from mlsctl.errors import MlsctlError
from mlsctl.settings import Settings

Format = Literal[
    "auto",
    "text",
    "sgm",
    "iwslt-xml",
    "iwslt-tags",
    "tsv",
    "csv",
    "jsonl",
    "parquet",
    "tmx",
    "wmt-xml",
]

PAIR_FORMATS = ("tsv", "csv", "jsonl", "parquet", "tmx", "wmt-xml")
"""The formats that hold both languages in one file."""

_BY_SUFFIX: dict[str, Format] = {
    ".sgm": "sgm",
    ".sgml": "sgm",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".tmx": "tmx",
}
_PROLOGUE = r"(?:<\?xml[^>]*>|<![^>]*>|\s)*"
_BY_START: dict[str, Format] = {
    _PROLOGUE + r"<tmx[\s>]": "tmx",
    _PROLOGUE + r"<(?:srcset|refset|tstset)[\s>]": "sgm",
    _PROLOGUE + r"<mteval[\s>]": "iwslt-xml",
    _PROLOGUE + r"<dataset[\s>]": "wmt-xml",
    r"\s*(?:<doc\s[^>]*>\s*)?(?:<p>\s*)?<seg\s": "sgm",
    r"\s*(?:<doc\s[^>]*>\s*)?<url>": "iwslt-tags",
}
# Plain text can start like these too, so they count only where both languages must be there.
_PAIRS_BY_START: dict[str, Format] = {r"\s*\{": "jsonl", r"(?s:.*)\t": "tsv"}
_START_CHARACTERS = 2000
_PAIRS_IDENTIFIED = 200


@dataclass(frozen=True)
class Source:
    """A file or an archive's member."""

    name: str
    open: Callable[[], AbstractContextManager[BinaryIO]]
    reopens: bool = True
    """False for a pipe, whose start cannot be looked at and then read again."""

    @classmethod
    def of_file(cls, path: Path) -> Self:
        return cls(str(path), partial(open_file, path), reopens=path.is_file() or not path.exists())

    @classmethod
    def of_lines(cls, name: str, lines: Iterable[str]) -> Self:
        """Text that has been read already. Read it again as UTF-8, whatever it declares."""
        return cls(name, partial(io.BytesIO, "\n".join(lines).encode()))

    def lines(self, encoding: str | None = None) -> Iterator[str]:
        with self.open() as stream:
            yield from decode_lines(stream, self.name, encoding)

    def fault(self, line: int, cause: str, remedy: str = "") -> MlsctlError:
        return MlsctlError(f"{self.name}, line {line}: {cause}", remedy)


class ReadOptions(Settings):
    """How to read a corpus's files. What is unset is detected, or asked for."""

    format: Format = "auto"
    """The files' format. `auto` goes by a file's name, and then by its first line."""
    encoding: str | None = None
    """The encoding of files that have no byte-order mark, if it is not UTF-8."""
    decode_entities: bool = True
    """Whether `&amp;` and the like become characters in sgm, iwslt-xml and iwslt-tags files."""
    check_ids: bool = True
    """Whether paired sgm, iwslt-xml and iwslt-tags files must agree in their ids."""
    check_languages: bool = True
    """Whether to refuse a corpus whose source and target seem to be swapped."""
    columns: tuple[str, str] | None = None
    """The source's and the target's column (a name, or a number from 1), key or TMX language."""
    header: bool | None = None
    """Whether the first row of a TSV or CSV file names the columns."""
    delimiter: Literal["comma", "semicolon", "tab", "pipe"] | None = None
    """What separates the columns of a TSV or CSV file."""
    quoting: bool | None = None
    """Whether quotes wrap a TSV or CSV file's cells, as spreadsheets write them, or are text."""

    @field_validator("columns", mode="before")
    @classmethod
    def _two_columns(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = value.split(",")
        if not isinstance(value, list | tuple):
            return value
        columns = [str(column).strip() for column in value]
        if len(columns) != 2 or columns[0] == columns[1]:
            raise ValueError("it should be two different columns, as in `de,en` or `2,3`")
        return columns


def option(name: str, value: str) -> str:
    """How a message spells a reading option for the command line."""
    return f"--set read.{name}={value}"


def one_line(text: str) -> str:
    """A sentence from a format that can escape characters, made to match a line of plain text."""
    if "\n" in text or "\r" in text:
        text = " ".join(filter(None, map(str.strip, text.replace("\r", "\n").split("\n"))))
    return unicodedata.normalize("NFC", text.replace("\ufeff", "")).strip()


def unswapped(
    pairs: Iterator[tuple[str, str]],
    languages: tuple[str, str],
    options: ReadOptions,
    places: tuple[str, str],
    remedy: str,
) -> Iterator[tuple[str, str]]:
    """The same pairs, unless the first are the wrong way round. `places` names the two sides."""
    first = list(islice(pairs, _PAIRS_IDENTIFIED))
    src, tgt = languages
    if options.check_languages and are_swapped(first, src, tgt):
        source, target = max(first, key=lambda pair: min(*map(len, pair), 30))
        raise MlsctlError(
            f"The languages are swapped: {places[0]} reads as {tgt} ({source[:60]!r}), "
            f"and {places[1]} as {src} ({target[:60]!r}).",
            f"{remedy} If they are right as they are, give {option('check_languages', 'false')}.",
        )
    yield from chain(first, pairs)


def detect_format(source: Source, options: ReadOptions, *, both_languages: bool = False) -> Format:
    """The format to read `source` as. `both_languages` says that it is a corpus's only file."""
    if options.format != "auto":
        return options.format
    path = PurePath(source.name.lower())
    if path.suffix in COMPRESSION_SUFFIXES:
        path = path.with_suffix("")
    if path.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[path.suffix]
    if path.name.startswith("train.tags."):
        return "iwslt-tags"
    start = _start(source, options) if source.reopens else ""
    patterns = _BY_START | _PAIRS_BY_START if both_languages else _BY_START
    for pattern, found in patterns.items():
        if re.match(pattern, start, re.IGNORECASE):
            return found
    return "iwslt-xml" if path.suffix == ".xml" else "text"


def _start(source: Source, options: ReadOptions) -> str:
    with source.open() as stream:
        return next(decode_text(stream, source.name, options.encoding), "")[:_START_CHARACTERS]
