"""One line for each number, unrounded, for spreadsheets and data frames."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from mlsctl.reports.sheets import Reportable

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def render(parts: Sequence[Reportable]) -> str:
    records = [record for part in parts for record in part.records()]
    fields = list(dict.fromkeys(key for record in records for key in record))
    text = io.StringIO()
    writer = csv.DictWriter(text, fields, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in record.items()} for record in records)
    return text.getvalue()


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(_STARTS_A_FORMULA) else value
