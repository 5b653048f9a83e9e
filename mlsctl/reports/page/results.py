"""The sections on the arms: tables, effects, sentences and claims."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

from mlsctl.errors import MlsctlError
from mlsctl.metrics.significance import format_interval
from mlsctl.reports.arms import ArmsTable
from mlsctl.reports.claims import PaperClaims
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.tables import Table, signed

log = logging.getLogger(__name__)

EXAMPLES = 3
"""Sentences each way, unless a number was asked for."""


def results(experiments: Sequence[ArmsTable]) -> Section | None:
    shown = [(replace(each, example_count=0).table(), interval_plot(each)) for each in experiments]
    return Section("Results", fill("tables.html", shown=shown)) if shown else None


def tables(title: str, given: Sequence[Table]) -> Section | None:
    shown = [(table, None) for table in given]
    return Section(title, fill("tables.html", shown=shown)) if shown else None


def interval_plot(table: ArmsTable) -> dict[str, Any] | None:
    """Each arm's effect on the metric that has the verdict. Places are percentages of the axis."""
    from matplotlib.ticker import MaxNLocator

    if not (effects := table.main_effects):
        return None
    experiment = table.experiment
    margin, metric = experiment.margin or 0, experiment.definition(experiment.metrics[0])
    decimals = experiment.decimals(metric.name)
    ends = [-margin, margin, *(end for each in effects for end in each.comparison.interval)]
    padding = (max(ends) - min(ends)) / 12 or 1
    low, high = min(ends) - padding, max(ends) + padding

    def place(value: float) -> float:
        return round(100 * (value - low) / (high - low), 2)

    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    return {
        "metric": metric.label,
        "higher_is_better": metric.higher_is_better,
        "baseline": table.name_of(table.experiment.baseline_arm),
        "zero": place(0),
        "margin": margin,
        "band": (place(-margin), place(margin)),
        "ticks": [(place(t), f"{t:+g}" if abs(t) > 1e-9 else "0") for t in ticks if low < t < high],
        "rows": [
            {
                "name": table.name_of(each.arm),
                "verdict": each.verdict,
                "text": f"{signed(found.difference, decimals)} "
                + format_interval(found.interval, decimals),
                "mark": each.mark,
                "at": place(found.difference),
                "ends": list(map(place, found.interval)),
            }
            for each in effects
            for found in [each.comparison]
        ],
    }


def sentences(experiments: Sequence[ArmsTable]) -> Section | None:
    shown = []
    for each in experiments:
        try:
            table = replace(each, example_count=each.example_count or EXAMPLES).table()
        except (MlsctlError, OSError) as error:
            log.warning("The page leaves out the sentences: %s", error)
            continue
        where = f", in {table.title}" * (len(experiments) > 1)
        groups = groupby(table.quotations, attrgetter("section"))
        shown += [(section + where, list(group)) for section, group in groups]
    return Section("Sentences", fill("sentences.html", shown=shown)) if shown else None


def claims(papers: Sequence[PaperClaims]) -> Section | None:
    tested = [paper for paper in map(PaperClaims.tested, papers) if paper.claims]
    tallies = [Counter(claim.verdict for claim in paper.claims) for paper in tested]
    body = fill("claims.html", papers=zip(tested, tallies, strict=True))
    return Section("Claims", body) if tested else None
