"""GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from mlsctl.reports.sheets import COMMANDS_HEADING, Grid, Reportable, Sheet

_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$]")


def render(parts: Sequence[Reportable]) -> str:
    return "\n\n".join(block for part in parts for block in _sheet(part.sheet())) + "\n"


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _sheet(sheet: Sheet) -> Iterator[str]:
    yield f"## {escape(sheet.title)}"
    for grid in sheet.grids:
        if grid.title:
            yield f"**{escape(grid.title)}**"
        if grid.rows:
            yield _grid(grid)
    if sheet.all_notes:
        yield "\n".join(f"- {escape(note)}" for note in sheet.all_notes)
    if sheet.commands:
        yield COMMANDS_HEADING
        yield "\n".join(f"    {command}" for command in sheet.commands)


def _grid(grid: Grid) -> str:
    header = [" ".join(lines) if grid.is_detail else _qualified(*lines) for lines in grid.header]
    rule = ["---" if index < grid.left else "---:" for index in range(len(header))]
    rows = [_line(escape("".join(entry)) for entry in row) for row in grid.rows]
    return "\n".join([_line(map(escape, header)), _line(rule), *rows])


def _qualified(name: str, *qualifiers: str) -> str:
    return f"{name} ({', '.join(qualifiers)})" if qualifiers else name


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
