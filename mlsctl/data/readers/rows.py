"""Splitting a TSV or CSV file into rows of cells: which delimiter, and whether quotes are text."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from mlsctl.data.readers.labels import ColumnMatcher
from mlsctl.data.readers.source import ReadOptions, Source, option
from mlsctl.errors import MlsctlError

DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
SAMPLE_ROWS = 50
HEADER_ROWS = 10
"""How far down a header is looked for, below titles."""

_EXCEL_HINT = re.compile(r'"?sep=([,;|\t])"?[,;|\t]*')
_WRAPPED = re.compile(r'"[^"]*(?:""[^"]*)*"')


class Row(NamedTuple):
    line: int
    cells: list[str]
    last_line: int


class Dialect(NamedTuple):
    delimiter: str
    quoting: bool


def choose_dialect(
    source: Source, options: ReadOptions, wanted: ColumnMatcher, usual: str
) -> Dialect:
    """`usual` is the delimiter that the file's format implies, which its content may overrule."""
    if options.delimiter:
        delimiter = DELIMITERS[options.delimiter]
    else:
        sample = list(islice(source.lines(options.encoding), SAMPLE_ROWS))
        delimiter = _choose_delimiter(source, sample, wanted, usual)
    if options.quoting is not None:
        return Dialect(delimiter, options.quoting)
    lines = source.lines(options.encoding)
    return Dialect(delimiter, delimiter in ",;" or _quotes_wrap_cells(source, lines, delimiter))


def split_rows(source: Source, lines: Iterable[str], dialect: Dialect) -> Iterator[Row]:
    """Every row that is not blank."""
    rows = (
        _quoted_rows(source, lines, dialect.delimiter)
        if dialect.quoting
        else (Row(n, line.split(dialect.delimiter), n) for n, line in enumerate(lines, 1))
    )
    for row in rows:
        if row.line == 1 and _EXCEL_HINT.fullmatch(dialect.delimiter.join(row.cells)):
            continue
        if any(map(str.strip, row.cells)):
            yield row


def _quoted_rows(source: Source, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    ended = (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    first = 1
    try:
        for cells in reader:
            yield Row(first, cells, reader.line_num)
            first = reader.line_num + 1
    except csv.Error as error:
        cause = "a quoted cell does not end where its column does."
        if "limit" in str(error):
            cause = f"a cell is over {csv.field_size_limit():,} characters, or a quote is open."
        raise source.fault(
            first,
            cause,
            f"Mend the quotes, or if they are part of the text give {option('quoting', 'false')}.",
        ) from None


def _choose_delimiter(source: Source, sample: list[str], wanted: ColumnMatcher, usual: str) -> str:
    if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
        return hint[1]
    if usual == "\t" and any("\t" in line for line in sample):
        return usual
    regular_rows = {}
    for name, delimiter in DELIMITERS.items():
        rows = _sample_rows(source, sample, delimiter)
        if any(wanted.find(row) for row in rows[:HEADER_ROWS]):
            return delimiter
        if len(widths := {len(row) for row in rows}) == 1 and widths != {1}:
            regular_rows[name] = len(rows)
    # A wrong delimiter tends to trip over the quotes, and so gives fewer rows.
    regular = [name for name, rows in regular_rows.items() if rows == max(regular_rows.values())]
    if len(regular) > 1 and regular[0] != "tab":
        raise source.fault(
            1,
            f"its columns could be separated by a {' or by a '.join(regular)}.",
            f"Say which, as in {option('delimiter', regular[-1])}.",
        )
    return DELIMITERS[regular[0]] if regular else usual


def _sample_rows(source: Source, sample: list[str], delimiter: str) -> list[list[str]]:
    """The rows that a delimiter gives. The sample may end inside a quoted cell."""
    rows = []
    with suppress(MlsctlError):
        for row in split_rows(source, sample, Dialect(delimiter, delimiter in ",;")):
            rows.append(row.cells)
    return rows


def _quotes_wrap_cells(source: Source, lines: Iterable[str], delimiter: str) -> bool:
    """Spreadsheets quote cells and scripts do not, so `"Stop."` alone can be read two ways."""
    doubtful_line, has_bare_cell = 0, False
    for number, line in enumerate(lines, 1):
        if '"' not in line and has_bare_cell:
            continue
        for cell in line.split(delimiter):
            if '"' not in cell:
                has_bare_cell |= " " in cell.strip()
            elif not _WRAPPED.fullmatch(cell):
                return False
            elif '"' in cell[1:-1]:
                return True
            else:
                doubtful_line = doubtful_line or number
    if doubtful_line and has_bare_cell:
        raise source.fault(
            doubtful_line,
            "cannot tell whether the quotes around a cell are part of its text.",
            f"Give {option('quoting', 'false')} if they are, "
            f"or {option('quoting', 'true')} if a spreadsheet added them.",
        )
    return bool(doubtful_line)
