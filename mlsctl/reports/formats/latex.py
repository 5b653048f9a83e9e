"""`table` environments for `\\input`. They need booktabs and nothing else, under any engine."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from mlsctl.reports.sheets import COMMANDS_HEADING, Entry, Grid, Reportable, Sheet

_CHARACTERS_IN_A_LINE = 80

_SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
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
    "α": r"$\alpha$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "æ": r"\ae{}",
    "ł": r"\l{}",
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0326\u0327",
        "`'^~=u.\"rHvdcc",
        strict=True,
    )
)
_MARKS = {"†": r"\dagger", "‡": r"\ddagger", "§": r"\mathsection"}


def render(parts: Sequence[Reportable]) -> str:
    sheets = ("\n".join(_sheet(part.sheet())) for part in parts)
    return "% Needs \\usepackage{booktabs}.\n" + "\n\n".join(sheets) + "\n"


def escape(text: str) -> str:
    """ASCII only. What pdfLaTeX's default fonts lack is written as its code point."""
    escaped = "".join(map(_character, " ".join(text.split())))
    return re.sub("-(?=-)", "-{}", escaped)


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character.isascii() and character.isprintable():
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if not (letter.isascii() and accents and all(accent in _ACCENTS for accent in accents)):
        return f"{{[}}U+{ord(character):04X}]"
    for accent in accents:
        letter = f"\\{_ACCENTS[accent]}{{{letter}}}"
    return letter


def _sheet(sheet: Sheet) -> Iterator[str]:
    """A float for each block, since one float cannot run over a page. The last has the notes."""
    grids = [grid for grid in sheet.grids if grid.rows and not grid.is_detail]
    notes = [*(grid.title for grid in sheet.grids if not grid.rows), *sheet.notes]
    title = re.sub(r"^Table \d+\. ", "", sheet.title)  # LaTeX numbers it.
    for index, grid in enumerate(grids):
        yield from (r"\begin{table}[htbp]", r"\centering\small")
        yield rf"\caption{{{escape('. '.join(filter(None, [title, grid.title])))}}}"
        pieces = grid.split(_CHARACTERS_IN_A_LINE)
        yield "\n\\par\\medskip\n".join("\n".join(_tabular(piece)) for piece in pieces)
        if index == len(grids) - 1 and notes:
            yield r"\par\medskip\footnotesize\raggedright"
            yield from (rf"{escape(note)}\par" for note in notes)
        yield r"\end{table}"
    comments = [] if grids else [sheet.title, *notes]
    if sheet.commands:
        comments += [COMMANDS_HEADING, *sheet.commands]
    yield from (f"% {' '.join(comment.splitlines())}" for comment in comments)


def _tabular(grid: Grid) -> Iterator[str]:
    """Several columns of words share half the line, and wrap."""
    wrapping = grid.left if grid.left > 1 else 0
    words = rf"p{{{0.5 / grid.left:.2f}\linewidth}}" if wrapping else "l"
    yield rf"\begin{{tabular}}{{{words * grid.left}{'r' * (len(grid.header) - grid.left)}}}"
    yield r"\toprule"
    depth = max(map(len, grid.header))
    headings = [[""] * (depth - len(lines)) + list(lines) for lines in grid.header]
    for line in zip(*headings, strict=True):
        yield _line(map(escape, line))
    yield r"\midrule"
    for row in grid.rows:
        starts = [r"\raggedright " if index < wrapping else "" for index in range(len(row))]
        yield _line(start + _entry(entry) for start, entry in zip(starts, row, strict=True))
    yield from (r"\bottomrule", r"\end{tabular}")


def _entry(entry: Entry) -> str:
    marks = "".join(_MARKS.get(mark, mark) for mark in entry.marks)
    return escape(entry.text) + (rf"\rlap{{$^{{{marks}}}$}}" if marks else "")


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
