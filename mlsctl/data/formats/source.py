"""Where text comes from, and the settings that say how to read it."""

import io
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

from pydantic import field_validator

from mlsctl.data.reading import decode_lines, open_file
from mlsctl.errors import MlsctlError
from mlsctl.settings import Settings

Format = Literal["auto", "text", "sgm", "iwslt-xml", "iwslt-tags", "tsv", "csv", "jsonl", "tmx"]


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
    """How to read a corpus's files. What is left unset is told from the file, or asked for."""

    format: Format = "auto"
    """The files' format. `auto` goes by a file's name, and then by its first line."""
    encoding: str | None = None
    """The encoding of files that have no byte-order mark, if it is not UTF-8."""
    decode_entities: bool = True
    """Whether `&amp;` and the like become characters in sgm, iwslt-xml and iwslt-tags files."""
    check_ids: bool = True
    """Whether paired sgm, iwslt-xml and iwslt-tags files must agree in their ids."""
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
