"""Some tables and claims together: what one `mlsctl report` prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlsctl.reports.claims.registry import judge_claims
from mlsctl.reports.claims.verdicts import PaperClaims
from mlsctl.reports.formats.registry import FORMATS
from mlsctl.reports.selection import Selection
from mlsctl.reports.sheets import Reportable
from mlsctl.reports.tables.registry import build_table, tables_with_results
from mlsctl.reports.tables.table import Table


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    claims: list[PaperClaims]

    def __repr__(self) -> str:
        return FORMATS["markdown"](self.parts) if self.parts else "<Report: nothing to report yet>"

    @property
    def parts(self) -> list[Reportable]:
        return [*self.tables, *self.claims]

    def to_json(self) -> dict[str, Any]:
        return {
            "tables": [table.to_json() for table in self.tables],
            "claims": [claim.to_json() for paper in self.claims for claim in paper.claims],
        }


def build_report(
    selection: Selection, tables: Sequence[int] = (), *, claims: bool = False
) -> Report:
    """The tables and claims that are asked for, whether or not they have runs."""
    built = [build_table(selection, number) for number in dict.fromkeys(tables)]
    return Report(built, judge_claims(selection) if claims else [])


def report_of_results(selection: Selection) -> Report:
    """Every table and claim that has a result."""
    papers = [paper.tested() for paper in judge_claims(selection)]
    return Report(tables_with_results(selection), [paper for paper in papers if paper.claims])
