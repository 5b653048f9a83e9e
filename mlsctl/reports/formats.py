"""Tables as text, Markdown, LaTeX, CSV and HTML. In each, what a user wrote stays text."""

import csv
import html
import io
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, starmap, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple

from rich.cells import cell_len, set_cell_size

from mlsctl.reports.tables import COMMANDS_HEADING, Entry, Grid, Quotation, Span, Table

_PAGE_WIDTH = 80
_LATEX_GAP = 3
_FLOAT_ROWS = 24
_WIDEST_TEXT = 100
_GAP = _INDENT = "  "
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$]")

_LATEX_SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}\allowbreak{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # At the start of a row, these two would be read as arguments of the `\\` before them.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "α": r"$\alpha$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "æ": r"\ae{}",
    "ł": r"\l{}",
}
_LATEX_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0326\u0327",
        "`'^~=u.\"rHvdcc",
        strict=True,
    )
)
_LATEX_MARKS = {"†": r"\dagger", "‡": r"\ddagger", "§": r"\mathsection"}


def _marked(spans: Iterable[Span], escape: Callable[[str], str], start: str, end: str) -> str:
    return " ".join(start + escape(text) + end if mark else escape(text) for text, mark in spans)


def _header_rows(grid: Grid) -> Iterator[tuple[str, ...]]:
    """Headings of fewer lines stand at the bottom."""
    depth = max(map(len, grid.header))
    return zip(*([""] * (depth - len(lines)) + list(lines) for lines in grid.header), strict=True)


# Text


class StyledLine(NamedTuple):
    text: str = ""
    style: str = ""
    """As rich names it."""


def to_text(tables: Sequence[Table]) -> str:
    return "".join(f"{line.text}\n" for line in text_lines(tables, _PAGE_WIDTH))


def text_lines(tables: Sequence[Table], width: int, rule: str = "─") -> Iterator[StyledLine]:
    """Each note is given once, and all the commands together at the end."""
    said: set[str] = set()
    for index, table in enumerate(tables):
        yield from [StyledLine()] * bool(index)
        yield _paragraph(table.heading, width, "bold underline")
        is_in_list = False  # Grids without rows, such as claims that were not run, form one list.
        for grid in table.grids:
            yield from [StyledLine()] * bool(grid.rows or not is_in_list)
            is_in_list = not grid.rows
            if grid.rows:
                yield from grid_lines(grid, width, rule)
            else:
                yield _paragraph(grid.title, width, "bold")
        if notes := [note for note in table.all_notes if note not in said]:
            yield from (StyledLine(), *(_paragraph(note, width, "dim") for note in notes))
        said.update(notes)
        yield from _text_quotations(table.quotations, width)
    if commands := dict.fromkeys(command for table in tables for command in table.commands):
        yield from (StyledLine(), StyledLine(COMMANDS_HEADING, "bold"))
        yield StyledLine("\n".join(_INDENT + command for command in commands))


def grid_lines(grid: Grid, width: int, rule: str = "─") -> Iterator[StyledLine]:
    """Every table in a terminal. It is laid out here, since rich takes seconds over 1,000 rows.

    No word or number is cut. Where a table is too wide, words wrap, a long name gets a line of its
    own above its row, and the last columns go on in another table with the same labels.
    """
    if grid.title:
        yield _paragraph(grid.title, width, "bold")
    widths = _fitted_widths(grid, width)
    for index, columns in enumerate(grid.split(widths, width, len(_GAP))):
        yield from [StyledLine()] * bool(index)
        yield from _piece_lines(grid.only(columns), [widths[at] for at in columns], width, rule)


def wrap(text: str, width: int, indent: str = _INDENT) -> list[str]:
    """A long word, such as a path or a signature, stays whole so that it can be copied.

    Chinese characters are twice as wide as textwrap takes them to be.
    """
    if text.isprintable() and cell_len(text) <= width:
        return [text]
    lines: list[str] = []
    for word in text.split():
        if lines and cell_len(longer := f"{lines[-1]} {word}") <= width:
            lines[-1] = longer
        else:
            lines.append(indent * bool(lines) + word)
    return lines


def _fitted_widths(grid: Grid, width: int) -> list[int]:
    """Columns of words narrow until the grid fits, or they are down to their longest words."""
    widths, left = grid.widths(), grid.left
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - width
    # Short names read better repeated, in a table that is split, than wrapped.
    if excess <= 0 or (left == 1 and not grid.is_detail and 2 * widths[0] <= width):
        return widths
    least = [_narrowest(grid, index) for index in range(left)]
    if excess > sum(widths[:left]) - sum(least) and 3 * least[0] > width:
        least[0] = max(map(cell_len, grid.header[0]))  # Longer names go above their rows.
    for _ in range(min(excess, sum(widths[:left]) - sum(least))):
        widths[max(range(left), key=lambda index: widths[index] - least[index])] -= 1
    return widths


def _narrowest(grid: Grid, index: int) -> int:
    words = (word for row in grid.rows for word in wrap("".join(row[index]), 0))
    return max(map(cell_len, [*grid.header[index], *words]))


def _piece_lines(grid: Grid, widths: Sequence[int], width: int, rule: str) -> list[StyledLine]:
    marks = [max((len(row[at].marks) for row in grid.rows), default=0) for at in range(len(widths))]

    def padded(index: int, entry: Entry) -> str:
        """Marks hang to the right, so that the digits line up."""
        space = widths[index] - marks[index] - cell_len(entry.text) if index >= grid.left else 0
        text = " " * space + "".join(entry)
        return text + " " * (widths[index] - cell_len(text))

    def line(entries: Iterable[Entry]) -> str:
        return _GAP.join(starmap(padded, enumerate(entries))).rstrip()

    lines = [rule * (sum(widths) + len(_GAP) * (len(widths) - 1))]
    for row in grid.rows:
        words = [wrap("".join(row[index]), widths[index]) for index in range(grid.left)]
        if any(cell_len(each) > widths[0] for each in words[0]):
            lines += wrap("".join(row[0]), width)
            words[0] = []
        cells = [*(map(Entry, each) for each in words), *([entry] for entry in row[grid.left :])]
        lines += map(line, zip_longest(*cells, fillvalue=Entry("")))
    heading = (line(map(Entry, texts)) for texts in _header_rows(grid))
    return [StyledLine("\n".join(heading), "bold"), StyledLine("\n".join(lines))]


def _text_quotations(quotations: Sequence[Quotation], width: int) -> Iterator[StyledLine]:
    indent = max((cell_len(label) for each in quotations for label, _ in each.lines), default=0)
    for section, group in groupby(quotations, attrgetter("section")):
        yield from (StyledLine(), _paragraph(section, width, "bold"))
        for quotation in group:
            yield from (StyledLine(), _paragraph(quotation.title, width, "dim"))
            for label, spans in quotation.lines:
                room = max(min(width, _WIDEST_TEXT) - indent - 2 * len(_GAP), _PAGE_WIDTH // 2)
                lines = textwrap.wrap(_marked(spans, _printable, "[", "]"), room)
                for lead, line in zip_longest([label], lines, fillvalue=""):
                    yield StyledLine(f"{_INDENT}{set_cell_size(lead, indent)}{_GAP}{line}".rstrip())


def _printable(text: str) -> str:
    """A corpus may hold a terminal's control codes."""
    return "".join("\ufffd" if unicodedata.category(each) == "Cc" else each for each in text)


def _paragraph(text: str, width: int, style: str) -> StyledLine:
    return StyledLine("\n".join(wrap(text, min(width, _WIDEST_TEXT))), style)


# Markdown


def to_markdown(tables: Sequence[Table]) -> str:
    """GitHub's Markdown."""
    return "\n\n".join(block for table in tables for block in _markdown_table(table)) + "\n"


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_table(table: Table) -> Iterator[str]:
    escape = escape_markdown
    yield f"## {escape(table.heading)}"
    for grid in table.grids:
        if grid.title:
            yield f"**{escape(grid.title)}**"
        if grid.rows:
            yield _markdown_grid(grid)
    if table.all_notes:
        yield "\n".join(f"- {escape(note)}" for note in table.all_notes)
    for section, group in groupby(table.quotations, attrgetter("section")):
        yield f"### {escape(section)}"
        for quotation in group:
            yield escape(quotation.title)
            yield "\n".join(
                f"- *{escape(label)}*: {_marked(spans, escape, '**', '**')}"
                for label, spans in quotation.lines
            )
    if table.commands:
        yield COMMANDS_HEADING
        yield "\n".join(f"    {command}" for command in table.commands)


def _markdown_grid(grid: Grid) -> str:
    header = [" ".join(lines) if grid.is_detail else _qualified(*lines) for lines in grid.header]
    rule = ["---" if index < grid.left else "---:" for index in range(len(header))]
    rows = [[escape_markdown("".join(entry)) for entry in row] for row in grid.rows]
    lines = [list(map(escape_markdown, header)), rule, *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _qualified(name: str, *qualifiers: str) -> str:
    return f"{name} ({', '.join(qualifiers)})" if qualifiers else name


# LaTeX


def to_latex(tables: Sequence[Table]) -> str:
    """`table` environments for `\\input`. They need booktabs and nothing else, under any engine."""
    floats = ("\n".join(_latex_table(table)) for table in tables)
    return "% Needs \\usepackage{booktabs}.\n" + "\n\n".join(floats) + "\n"


def escape_latex(text: str) -> str:
    """ASCII only. What pdfLaTeX's default fonts lack is written as its code point."""
    escaped = "".join(map(_latex_character, " ".join(text.split())))
    return re.sub("-(?=-)", "-{}", escaped)


def _latex_character(character: str) -> str:
    if character in _LATEX_SYMBOLS:
        return _LATEX_SYMBOLS[character]
    if character.isascii() and character.isprintable():
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if not (letter.isascii() and accents and all(accent in _LATEX_ACCENTS for accent in accents)):
        return f"{{[}}U+{ord(character):04X}]"
    for accent in accents:
        letter = f"\\{_LATEX_ACCENTS[accent]}{{{letter}}}"
    return letter


def _latex_table(table: Table) -> Iterator[str]:
    """The last float has the notes."""
    grids = [grid for grid in table.grids if grid.rows and not grid.is_detail]
    notes = [*(grid.title for grid in table.grids if not grid.rows), *table.notes]
    title = re.sub(r"^Table \d+\. ", "", table.heading)  # LaTeX numbers it.
    floats = [each for grid in grids for each in _floats(grid)]
    for index, (subtitle, pieces) in enumerate(floats):
        yield from (r"\begin{table}[htbp]", r"\centering\small")
        yield rf"\caption{{{escape_latex('. '.join(filter(None, [title, subtitle])))}}}"
        yield r"\smallskip"  # The standard classes leave no space under a caption.
        yield "\n\\par\\medskip\n".join("\n".join(_tabular(piece)) for piece in pieces)
        if index == len(floats) - 1 and notes:
            yield r"\par\medskip\footnotesize\raggedright"
            yield from (rf"{escape_latex(note)}\par" for note in notes)
        yield r"\end{table}"
    yield from _latex_quotations(table.quotations)
    comments = [] if grids else [table.heading, *notes]
    comments += table.remarks
    if table.commands:
        comments += [COMMANDS_HEADING, *table.commands]
    yield from (f"% {' '.join(comment.splitlines())}" for comment in comments)


def _floats(grid: Grid) -> Iterator[tuple[str, Sequence[Grid]]]:
    """A float cannot run over a page, so a grid that is both wide and long takes several."""
    pieces = [grid]  # Several columns of words wrap instead.
    if grid.left == 1:
        pieces = list(map(grid.only, grid.split(grid.widths(), _PAGE_WIDTH, _LATEX_GAP)))
    most = max(_FLOAT_ROWS // len(grid.rows), 1)
    return ((grid.title, pieces[at : at + most]) for at in range(0, len(pieces), most))


def _latex_quotations(quotations: Sequence[Quotation]) -> Iterator[str]:
    for section, group in groupby(quotations, attrgetter("section")):
        yield rf"\par\bigskip\noindent\textbf{{{escape_latex(section)}}}"
        for quotation in group:
            yield rf"\begin{{quote}}\small\raggedright {escape_latex(quotation.title)}\par"
            for label, spans in quotation.lines:
                text = _marked(spans, escape_latex, r"\textbf{", "}")
                yield rf"\emph{{{escape_latex(label)}:}} {text}\par"
            yield r"\end{quote}"


def _tabular(grid: Grid) -> Iterator[str]:
    """Several columns of words share part of the line, and wrap."""
    wrapping = grid.left if grid.left > 1 else 0
    words = rf"p{{{0.42 / grid.left:.2f}\linewidth}}" if wrapping else "l"
    yield rf"\begin{{tabular}}{{{words * grid.left}{'r' * (len(grid.header) - grid.left)}}}"
    yield r"\toprule"
    for line in _header_rows(grid):
        yield _latex_row(map(escape_latex, line))
    yield r"\midrule"
    for row in grid.rows:
        cells = enumerate(map(_latex_entry, row))
        yield _latex_row(r"\raggedright " * (at < wrapping) + cell for at, cell in cells)
    yield from (r"\bottomrule", r"\end{tabular}")


def _latex_entry(entry: Entry) -> str:
    marks = "".join(_LATEX_MARKS.get(mark, mark) for mark in entry.marks)
    text = re.sub(r"^-(?=\d)", "$-$", escape_latex(entry.text))
    return text + (rf"\rlap{{$^{{{marks}}}$}}" if marks else "")


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


# CSV


def to_csv(tables: Sequence[Table]) -> str:
    """One line for each number, unrounded, for spreadsheets and data frames."""
    records = [record for table in tables for record in table.records]
    fields = list(dict.fromkeys(key for record in records for key in record))
    text = io.StringIO()
    writer = csv.DictWriter(text, fields, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _csv_cell(value) for key, value in each.items()} for each in records)
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(_STARTS_A_FORMULA) else value


# HTML


def html_fragment(table: Table) -> str:
    """For a notebook: it needs no style sheet."""
    escape = html.escape
    parts = [f"<h2>{escape(table.heading)}</h2>", *map(_html_grid, table.grids)]
    if table.all_notes:
        parts += ["<ul>", *(f"<li>{escape(note)}</li>" for note in table.all_notes), "</ul>"]
    if table.commands:
        commands = escape("\n".join(table.commands))
        parts.append(f"<p>{COMMANDS_HEADING}</p><pre>{commands}</pre>")
    for section, group in groupby(table.quotations, attrgetter("section")):
        parts.append(f"<h3>{escape(section)}</h3>")
        for quotation in group:
            parts.append(f"<p>{escape(quotation.title)}</p><dl>")
            for label, spans in quotation.lines:
                text = _marked(spans, escape, "<mark>", "</mark>")
                parts.append(f'<dt>{escape(label)}</dt><dd dir="auto">{text}</dd>')
            parts.append("</dl>")
    return "\n".join(parts) + "\n"


def _html_grid(grid: Grid) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align: {"left" if at < grid.left else "right"}">{cell}</{tag}>'
                for at, cell in enumerate(cells)
            )
        )

    title = f"<h3>{html.escape(grid.title)}</h3>" if grid.title else ""
    if not grid.rows:
        return title
    header = row("th", ("<br>".join(map(html.escape, lines)) for lines in grid.header))
    body = "\n".join(row("td", (html.escape("".join(e)) for e in each)) for each in grid.rows)
    return f"{title}<div><table><thead>{header}</thead>\n<tbody>{body}</tbody></table></div>"


FORMATS: dict[str, Callable[[Sequence[Table]], str]] = {
    "text": to_text,
    "markdown": to_markdown,
    "latex": to_latex,
    "csv": to_csv,
}
FORMATS_BY_ENDING = {
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
    ".json": "json",
    ".html": "html",
}
