"""Some tables and claims together: what one `mlsctl report` prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlsctl.papers import diversity, mls
from mlsctl.papers.cells import NumberedTable
from mlsctl.papers.tables import build_table, tables_with_results
from mlsctl.reports.claims import PaperClaims
from mlsctl.reports.selection import Selection
from mlsctl.reports.tables import Table

PAPERS = (mls.judge, diversity.judge)


@dataclass(frozen=True)
class Report:
    tables: Sequence[NumberedTable] = ()
    claims: Sequence[PaperClaims] = ()
    experiments: Sequence[Any] = ()

    @property
    def parts(self) -> list[Table]:
        return [part.table() for part in (*self.experiments, *self.tables, *self.claims)]

    def to_json(self) -> dict[str, Any]:
        return {
            "tables": [table.to_json() for table in self.tables],
            "claims": [claim for paper in self.claims for claim in paper.to_json()],
        }


def build_report(
    selection: Selection, tables: Sequence[int] = (), *, claims: bool = False
) -> Report:
    """The tables and claims that are asked for, whether or not they have runs."""
    built = [build_table(selection, number) for number in dict.fromkeys(tables)]
    return Report(built, [judge(selection) for judge in PAPERS] if claims else [])


def report_of_results(selection: Selection, *, claims: bool = False) -> Report:
    """All that has results, and nothing that is empty."""
    papers = (judge(selection).tested() for judge in PAPERS if claims)
    return Report(tables_with_results(selection), [paper for paper in papers if paper.claims])
