"""The tables, by their numbers in the paper."""

from collections.abc import Callable

from mlsctl.errors import MlsctlError
from mlsctl.papers.tables import alphas, variants, vocabulary
from mlsctl.papers.tables.table import Table
from mlsctl.reports.selection import Selection

TABLES: dict[int, Callable[[Selection], Table]] = {
    1: variants.conflict,
    2: vocabulary.token_classes,
    3: variants.main_results,
    4: alphas.alphas,
    5: variants.weights,
    6: variants.calibration,
}


def build_table(selection: Selection, number: int) -> Table:
    if number not in TABLES:
        raise MlsctlError(f"There is no table {number}.", f"Choose from 1 to {max(TABLES)}.")
    return TABLES[number](selection)


def tables_with_results(selection: Selection) -> list[Table]:
    tables = (build(selection) for build in TABLES.values())
    return [table for table in tables if table.has_results]
