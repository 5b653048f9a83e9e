"""Sentence pairs from the columns of a TSV or CSV file, with or without a header."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from mlsctl.data.readers.labels import ColumnMatcher, is_known_label
from mlsctl.data.readers.rows import HEADER_ROWS, Row, choose_dialect, split_rows
from mlsctl.data.readers.source import ReadOptions, Source, one_line, option
from mlsctl.errors import MlsctlError

log = logging.getLogger(__name__)

_ONE_WORD = re.compile(r"[\w-]*", re.ASCII)


@dataclass(frozen=True)
class _Layout:
    columns: tuple[int, int]
    model: Row
    """The header, or else the first row. Every row must have its shape."""
    has_header: bool


def read_table(
    source: Source, wanted: ColumnMatcher, options: ReadOptions, delimiter: str
) -> Iterator[tuple[str, str]]:
    if not source.reopens:
        raise MlsctlError(f"{source.name} is not a regular file.", "Save the table to one first.")
    dialect = choose_dialect(source, options, wanted, delimiter)
    rows = split_rows(source, source.lines(options.encoding), dialect)
    if not (top := list(islice(rows, HEADER_ROWS))):
        return
    layout = _layout(source, top, wanted, options)
    (first, second), model = layout.columns, layout.model
    width = max(_filled_width(model.cells), first + 1, second + 1)
    joined_line = 0
    for row in chain(top[top.index(model) :], rows):
        if layout.has_header and row.cells == model.cells:  # It recurs in concatenated files.
            continue
        if len(row.cells) != width:
            _check_width(source, row, layout, width)
        if row.last_line > row.line:
            joined_line = joined_line or row.line
        yield one_line(row.cells[first]), one_line(row.cells[second])
    if joined_line:
        log.warning(
            "%s has quoted cells that span lines, first at line %d. Each is read as one sentence.",
            source.name,
            joined_line,
        )


def _layout(
    source: Source, top: Sequence[Row], wanted: ColumnMatcher, options: ReadOptions
) -> _Layout:
    below_titles = next((row for row in top if sum(map(bool, row.cells)) > 1), top[0])
    named = wanted.find(below_titles.cells) if options.header is not False else None
    numbered = _numbered_columns(options)
    if named and not numbered:
        return _Layout(named, below_titles, has_header=True)
    if options.header is not False and _is_header(below_titles, wanted):
        model, has_header = below_titles, True
    else:
        model, has_header = top[0], _starts_with_header(source, top, options)
    if numbered and max(numbered) < len(model.cells):
        return _Layout(numbered, model, has_header)
    if len(model.cells) == 1:
        raise source.fault(
            model.line,
            "one column, where a source and a target are needed.",
            f"Remove the line, or name the separator, as in {option('delimiter', 'semicolon')}.",
        )
    names_other_languages = has_header and any(map(is_known_label, model.cells))
    if options.columns or names_other_languages or _filled_width(model.cells) > 2:
        cause, remedy = wanted.not_found("columns", model.cells)
        raise source.fault(model.line, cause, f"{remedy} Columns can be numbered, from 1.")
    log.info("%s: reading column 1 as %s and column 2 as %s.", source.name, wanted.src, wanted.tgt)
    return _Layout((0, 1), model, has_header)


def _numbered_columns(options: ReadOptions) -> tuple[int, int] | None:
    if options.columns and all(re.fullmatch("[1-9][0-9]{0,5}", name) for name in options.columns):
        return int(options.columns[0]) - 1, int(options.columns[1]) - 1
    return None


def _is_header(row: Row, wanted: ColumnMatcher) -> bool:
    by_language = ColumnMatcher(wanted.src, wanted.tgt).find(row.cells)
    return by_language is not None or sum(map(is_known_label, row.cells)) > 1


def _starts_with_header(source: Source, top: Sequence[Row], options: ReadOptions) -> bool:
    """For a first row that names no two languages."""
    if options.header is not None:
        return options.header
    if options.columns and not _numbered_columns(options):
        return True
    first = top[0]
    words_above_sentences = all(map(_ONE_WORD.fullmatch, first.cells)) and any(
        " " in cell for row in top[1:] for cell in row.cells
    )
    if len(first.cells) > 1 and (words_above_sentences or any(map(is_known_label, first.cells))):
        raise source.fault(
            first.line,
            f"cannot tell whether {', '.join(repr(cell[:40]) for cell in first.cells[:4])} "
            "is a header or a sentence pair.",
            f"Give {option('header', 'true')} or {option('header', 'false')}.",
        )
    return False


def _check_width(source: Source, row: Row, layout: _Layout, width: int) -> None:
    """Allow empty cells after the last column, unless they can mean that the text has shifted."""
    is_padding = _filled_width(row.cells) <= width < len(row.cells)
    if is_padding and (len(row.cells) <= len(layout.model.cells) or width == 2):
        return
    count = len(row.cells)
    raise source.fault(
        row.line,
        f"{count} column{'s' * (count != 1)}, but line {layout.model.line} has {width}.",
        "Look for a separator or a line break inside a sentence. "
        f"If a spreadsheet quoted such cells, give {option('quoting', 'true')}.",
    )


def _filled_width(cells: Sequence[str]) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)
