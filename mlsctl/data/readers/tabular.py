"""Sentence pairs from the columns of a TSV or CSV file, with or without a header."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from mlsctl.data.readers.labels import ColumnMatcher, is_known_label
from mlsctl.data.readers.source import ReadOptions, Source, one_line, option, unswapped
from mlsctl.errors import MlsctlError

log = logging.getLogger(__name__)

_DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_SAMPLE_LINES = 50
_HEADER_ROWS = 10  # How far down a header is looked for, below titles.
_LONGEST_HEADING = 30
_FEW_LINES = 3

_EXCEL_HINT = re.compile(r'"?sep=([,;|\t])"?[,;|\t]*')
_WRAPPED = re.compile(r'"[^"]*(?:""[^"]*)*"')
_LATIN = re.compile("[ -\u024f\u1e00-\u1eff]")
_ONE_WORD = re.compile(r"[\w-]*", re.ASCII)


class _Row(NamedTuple):
    line: int
    cells: list[str]
    spans_lines: bool = False


class _Layout(NamedTuple):
    columns: tuple[int, int]
    model: _Row
    """The header, or else the first row. Every row must have its shape."""
    has_header: bool


def read_table(
    source: Source, matcher: ColumnMatcher, options: ReadOptions, usual: str
) -> Iterator[tuple[str, str]]:
    """`usual` is the delimiter that the file's format implies, which its content may overrule."""
    if not source.reopens:
        raise MlsctlError(f"{source.name} is not a regular file.", "Save the table to one first.")
    delimiter = _delimiter(source, matcher, options, usual)
    quoting = options.quoting
    if quoting is None:
        quoting = delimiter in ",;" or _quotes_wrap_cells(source, options, delimiter)
    rows = _rows(source, source.lines(options.encoding), delimiter, quoting)
    if not (top := list(islice(rows, _HEADER_ROWS))):
        return
    layout = _layout(source, top, matcher, options)
    body = chain(top[top.index(layout.model) + layout.has_header :], rows)
    first, second = (column + 1 for column in layout.columns)
    remedy = f"Give {option('columns', f'{second},{first}')}"
    yield from unswapped(
        _pairs(source, body, layout, matcher, options, delimiter),
        (matcher.src, matcher.tgt),
        options,
        (f"column {first} of {source.name}", f"column {second}"),
        f"{remedy}, and give all tables that order." if options.columns else f"{remedy}.",
    )


def _pairs(
    source: Source,
    rows: Iterable[_Row],
    layout: _Layout,
    matcher: ColumnMatcher,
    options: ReadOptions,
    delimiter: str,
) -> Iterator[tuple[str, str]]:
    first, second = layout.columns
    width = max(_filled_width(layout.model.cells), first + 1, second + 1)
    joined_line = 0
    for row in rows:
        if len(row.cells) != width:
            _check_width(source, row, layout, width)
        if row.spans_lines:
            joined_line = joined_line or row.line
            if options.quoting is None:
                _check_no_rows_inside(source, row, delimiter, width)
        may_be_header = len(row.cells[first]) <= _LONGEST_HEADING or row.cells == layout.model.cells
        if (
            may_be_header
            and options.header is not False
            and _repeats_header(source, row, layout, matcher)
        ):
            continue
        yield one_line(row.cells[first]), one_line(row.cells[second])
    if joined_line:
        log.warning(
            "%s has quoted cells that span lines, first at line %d. Each is read as one sentence.",
            source.name,
            joined_line,
        )


def _rows(source: Source, lines: Iterable[str], delimiter: str, quoting: bool) -> Iterator[_Row]:
    """Every row that is not blank."""
    plain = (_Row(number, line.split(delimiter)) for number, line in enumerate(lines, 1))
    for row in _quoted_rows(source, lines, delimiter) if quoting else plain:
        is_hint = row.line == 1 and _EXCEL_HINT.fullmatch(delimiter.join(row.cells))
        if not is_hint and any(map(str.strip, row.cells)):
            yield row


def _quoted_rows(source: Source, lines: Iterable[str], delimiter: str) -> Iterator[_Row]:
    ended = (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    first = 1
    try:
        for cells in reader:
            yield _Row(first, cells, reader.line_num > first)
            first = reader.line_num + 1
    except csv.Error as error:
        cause = "a quoted cell does not end where its column does."
        if "limit" in str(error):
            cause = f"a cell is over {csv.field_size_limit():,} characters, or a quote is open."
        raise source.fault(
            first,
            cause,
            f"Fix the quotes, or if they are part of the text give {option('quoting', 'false')}.",
        ) from None


def _delimiter(source: Source, matcher: ColumnMatcher, options: ReadOptions, usual: str) -> str:
    """The one that gives a header, or else the only one that gives rows of one width."""
    if options.delimiter:
        return _DELIMITERS[options.delimiter]
    sample = list(islice(source.lines(options.encoding), _SAMPLE_LINES))
    if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
        return hint[1]
    tables: dict[str, list[_Row]] = {delimiter: [] for delimiter in (usual, *_DELIMITERS.values())}
    for delimiter, rows in tables.items():
        with suppress(MlsctlError):  # The sample may end inside a quoted cell.
            rows.extend(_rows(source, sample, delimiter, delimiter in ",;"))
        if any(_named_columns(row, matcher) for row in rows[:_HEADER_ROWS]):
            return delimiter
        if delimiter == usual == "\t" and 2 * sum(len(row.cells) > 1 for row in rows) > len(rows):
            return usual
    counts = {
        name: len(rows)
        for name, delimiter in _DELIMITERS.items()
        if (rows := tables[delimiter])
        and {len(row.cells) for row in rows} == {max(2, len(rows[0].cells))}
    }
    # A wrong delimiter tends to trip over the quotes, and so gives fewer rows.
    regular = [name for name, count in counts.items() if count == max(counts.values())]
    if usual == "\t" and any("\t" in line for line in sample):
        return usual
    if len(regular) > 1 and regular[0] != "tab":
        raise source.fault(
            1,
            f"its columns could be separated by a {' or by a '.join(regular)}.",
            f"Say which, as in {option('delimiter', regular[-1])}.",
        )
    return _DELIMITERS[regular[0]] if regular else usual


def _quotes_wrap_cells(source: Source, options: ReadOptions, delimiter: str) -> bool:
    """Spreadsheets quote cells and scripts do not, so `"Stop."` alone can be read two ways."""
    doubtful_line, has_bare_cell = 0, False
    for number, line in enumerate(source.lines(options.encoding), 1):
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


def _named_columns(row: _Row, matcher: ColumnMatcher) -> tuple[int, int] | None:
    """Where a header has the two languages. Numbers from the user name nothing."""
    by_label = ColumnMatcher(matcher.src, matcher.tgt) if _numbered_columns(matcher) else matcher
    return by_label.find(row.cells)


def _numbered_columns(matcher: ColumnMatcher) -> tuple[int, int] | None:
    if matcher.columns and all(re.fullmatch("[1-9][0-9]{0,5}", name) for name in matcher.columns):
        return int(matcher.columns[0]) - 1, int(matcher.columns[1]) - 1
    return None


def _layout(
    source: Source, top: Sequence[_Row], matcher: ColumnMatcher, options: ReadOptions
) -> _Layout:
    numbered = _numbered_columns(matcher)
    for index, row in enumerate(top if options.header is not False else ()):
        if named := _named_columns(row, matcher):
            _check_titles(source, top[:index], row, named)
            # `columns=2,1`, meant for a table without a header, must not swap one that has it.
            says_languages = len(matcher.varieties(row.cells, 0)) == 1
            if not numbered or (numbered == named[::-1] and says_languages):
                return _Layout(named, row, has_header=True)
            model, has_header = row, True
            break
    else:
        model, has_header = _first_row(source, top, matcher, options)
    if numbered and max(numbered) < len(model.cells):
        return _Layout(numbered, model, has_header)
    if len(model.cells) == 1:
        raise source.fault(
            model.line,
            "one column, where a source and a target are needed.",
            f"Remove the line, or name the separator, as in {option('delimiter', 'semicolon')}.",
        )
    is_unclear = has_header and (
        any(map(is_known_label, model.cells)) or matcher.mentioned_in(model.cells)
    )
    if options.columns or is_unclear or _filled_width(model.cells) > 2:
        cause, remedy = matcher.not_found("columns", model.cells)
        raise source.fault(model.line, cause, f"{remedy} Columns can be numbered, from 1.")
    return _Layout((0, 1), model, has_header)


def _check_titles(
    source: Source, titles: Sequence[_Row], header: _Row, columns: tuple[int, int]
) -> None:
    for row in titles:
        if len(row.cells) > max(columns) and all(row.cells[column].strip() for column in columns):
            log.warning(
                "%s, line %d is left out as a title, since the header is at line %d.",
                source.name,
                row.line,
                header.line,
            )


def _first_row(
    source: Source, top: Sequence[_Row], matcher: ColumnMatcher, options: ReadOptions
) -> tuple[_Row, bool]:
    """Where no row names the two languages: the row to start at, and whether it is a header."""
    first, below_titles = (
        top[0],
        next((row for row in top if sum(map(bool, row.cells)) > 1), top[0]),
    )
    cells = below_titles.cells
    if options.header is not False and (
        sum(map(is_known_label, cells)) > 1 or matcher.mentioned_in(cells)
    ):
        return below_titles, True
    if options.header is not None:
        return first, options.header
    if options.columns and not _numbered_columns(matcher):
        return first, True
    words_above_sentences = all(map(_ONE_WORD.fullmatch, first.cells)) and any(
        " " in cell for row in top[1:] for cell in row.cells
    )
    is_title = (
        _filled_width(first.cells) == 1
        and below_titles is not first
        and (below_titles.line > first.line + 1 or first.cells[0][-1].isalnum())
    )
    columns = zip(*(row.cells for row in top), strict=False)
    is_doubtful = (
        words_above_sentences
        or is_title
        or any(map(is_known_label, first.cells))
        or any(map(_starts_in_another_script, columns))
    )
    if len(first.cells) > 1 and is_doubtful:
        raise source.fault(
            first.line,
            f"cannot tell whether {', '.join(repr(cell[:40]) for cell in first.cells[:4])} "
            "is a header or a sentence pair.",
            f"Give {option('header', 'true')} or {option('header', 'false')}.",
        )
    return first, False


def _starts_in_another_script(column: Sequence[str]) -> bool:
    """A header is written in one language, so above the other it may stand out by its letters."""
    heading = column[0].strip()
    if len(heading) > _LONGEST_HEADING or not heading[:1].isalpha():
        return False
    first, *below = (2 * len(_LATIN.findall(cell)) > len(cell) for cell in column if cell.strip())
    return len(below) > _FEW_LINES and first not in below


def _repeats_header(source: Source, row: _Row, layout: _Layout, matcher: ColumnMatcher) -> bool:
    """Files that were joined have a header each. One in another order is refused."""
    if layout.has_header and row.cells == layout.model.cells:
        return True
    is_reordered = layout.has_header and sorted(row.cells) == sorted(layout.model.cells)
    cell = row.cells[layout.columns[0]]
    is_label = not cell.endswith((".", "!", "?")) and is_known_label(cell)
    named = _named_columns(row, matcher) if is_label else None
    if is_reordered or named not in (None, layout.columns):
        raise source.fault(
            row.line,
            f"another header, with its columns in another order than line {layout.model.line}.",
            "Split the file there, and give each part by itself.",
        )
    return named is not None


def _check_no_rows_inside(source: Source, row: _Row, delimiter: str, width: int) -> None:
    """Two stray quotes make one cell of all the rows between them."""
    lines = delimiter.join(row.cells).split("\n")
    # In a few lines, a comma before a space is more likely to be prose.
    separator = re.escape(delimiter) + ("" if len(lines) > _FEW_LINES else r"\S")
    if all(len(re.findall(separator, line)) >= width - 1 for line in lines if line.strip()):
        raise source.fault(
            row.line,
            f"a quote opens a cell of {len(lines)} lines, each of which could be a row.",
            f"Give {option('quoting', 'false')} if quotes are part of the text, "
            f"or {option('quoting', 'true')} if it is one cell.",
        )


def _check_width(source: Source, row: _Row, layout: _Layout, width: int) -> None:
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
