"""Some tables and claims together: what one `mlsctl report` prints."""

import logging
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlsctl.analysis.arms import MOST_NAMED, arms_by_settings, baseline_first
from mlsctl.analysis.comparison import Experiment
from mlsctl.analysis.observations import RunObservation
from mlsctl.errors import MlsctlError
from mlsctl.papers import diversity, mls
from mlsctl.papers.cells import NumberedTable
from mlsctl.papers.tables import build_table, tables_with_results
from mlsctl.reports.arms import LEADING_METRICS, ArmsTable
from mlsctl.reports.claims import PaperClaims
from mlsctl.reports.formats import html_fragment, to_text
from mlsctl.reports.selection import Selection, scored_splits
from mlsctl.reports.tables import Table

log = logging.getLogger(__name__)

PAPERS = (mls.judge, diversity.judge)


@dataclass(frozen=True)
class Report:
    tables: Sequence[NumberedTable] = ()
    claims: Sequence[PaperClaims] = ()
    experiments: Sequence[ArmsTable] = ()
    """The user's own arms."""

    def __repr__(self) -> str:
        return to_text(self.parts()) or "<Report: nothing to report yet>"

    def _repr_html_(self) -> str:
        return "".join(map(html_fragment, self.parts()))

    def parts(self, caption: str = "", *, for_paper: bool = False) -> list[Table]:
        own = (replace(e, caption=caption or e.caption) for e in self.experiments)
        papers = [each.table() for each in self.tables] + [each.table() for each in self.claims]
        return [
            *(each.table(for_paper=for_paper) for each in own),
            *(replace(table, caption=caption) for table in papers),
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "experiments": [experiment.to_json() for experiment in self.experiments],
            "tables": [table.to_json() for table in self.tables],
            "claims": [claim for paper in self.claims for claim in paper.to_json()],
        }


def build_report(
    selection: Selection, tables: Sequence[int] = (), *, claims: bool = False
) -> Report:
    """The tables and claims that are asked for, whether or not they have runs."""
    built = [build_table(selection, number) for number in dict.fromkeys(tables)]
    papers = [replace(judge(selection), looks=selection.looks) for judge in PAPERS if claims]
    return Report(built, papers)


def report_of_results(selection: Selection) -> Report:
    """The tables that have results, and none that is empty."""
    tables = tables_with_results(selection)
    own = list(_own_tables(selection, [table.compared for table in tables]))
    return Report(tables, experiments=own)


def own_tables(selection: Selection) -> list[ArmsTable]:
    """All the runs as arms, named by the settings in which they differ."""
    return list(_own_tables(selection, []))


def _own_tables(selection: Selection, compared: Sequence[Container[str]]) -> Iterator[ArmsTable]:
    """One for each test set, unless a paper's tables already set all its runs side by side."""
    splits = selection.splits or scored_splits(selection.runs)[:1]
    metrics = [selection.metric] if selection.metric else list(LEADING_METRICS)
    alike: dict[tuple[tuple[str, str], ...], list[RunObservation]] = defaultdict(list)
    for run in baseline_first(selection.runs):
        if found := selection.observations([run], splits):
            selection.check_statistics(found)
            alike[tuple((each.test_set, each.test_sha256) for each in found)] += found
        elif run.status != "finished":
            log.warning("The run %s has no result: its status is %s.", run.name, run.status)
    for texts, observations in alike.items():
        keys, arms = arms_by_settings(observations)
        is_shown = all(any(each.name in names for names in compared) for each in observations)
        if is_shown and keys == ["variant"]:
            continue
        try:
            experiment = Experiment(arms, [split for split, _ in texts], metrics)
            experiment.require_one_signature()
        except MlsctlError as error:
            log.warning("Leaving out a table: %s", error)
            continue
        experiment.warn_of_untested()
        heading = ", ".join(keys) if 0 < len(keys) <= MOST_NAMED else "Arm"
        yield ArmsTable(experiment, heading=heading)
