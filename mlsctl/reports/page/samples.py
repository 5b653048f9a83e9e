"""Some test sentences as each variant translated them, taken by position and not by merit."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from mlsctl.errors import MlsctlError
from mlsctl.reports.columns import Column, columns_of
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.selection import Selection
from mlsctl.reports.systems import BASELINE, DEFAULT_ALPHA, MAIN_SYSTEMS, WLS
from mlsctl.runs.evaluation import Line

log = logging.getLogger(__name__)

SENTENCES = 5
_MOST_COLUMNS = 12


@dataclass(frozen=True)
class Sample:
    number: int
    source: str
    reference: str
    translations: dict[str, list[tuple[str, bool]]]
    """For each variant, its words, and whether each departs from the baseline's translation."""


def samples(selection: Selection) -> Section | None:
    columns = [
        column
        for group in selection.groups
        for column in columns_of(group, selection.split or "test", selection.metric)
        if column.conditions
    ]
    shown = []
    for column in columns[:_MOST_COLUMNS]:
        alphas = column.group.alphas([*MAIN_SYSTEMS, WLS])
        alpha = alphas[0] if alphas and DEFAULT_ALPHA not in alphas else DEFAULT_ALPHA
        if outputs := dict(_outputs(column, alpha)):
            about = [column.title, f"α={alpha:g}", selection.setup_of(column.group)]
            shown.append(("; ".join(filter(None, about)), list(_pick(outputs))))
    return Section("Translations", fill("samples.html", shown=shown)) if shown else None


def _outputs(column: Column, alpha: float) -> Iterator[tuple[str, list[Line]]]:
    """Those of each variant's lowest seed."""
    for system in (*MAIN_SYSTEMS, WLS):
        for run in column.seeds(system.at(alpha)).scored[:1]:
            try:
                yield system.label, run.reading.evaluation.lines()
            except MlsctlError as error:
                log.warning("The translations of %s are left out: %s", run.result.name, error)


def _pick(outputs: dict[str, list[Line]]) -> Iterator[Sample]:
    total = min(map(len, outputs.values()))
    count = min(total, SENTENCES)
    for index in (step * total // count for step in range(count)):
        words = {
            label: lines[index].translations[0].text.split() for label, lines in outputs.items()
        }
        marked = {
            label: _departures(own, words.get(BASELINE.label, own)) for label, own in words.items()
        }
        line = next(iter(outputs.values()))[index]
        yield Sample(index + 1, line.source, line.reference, marked)


def _departures(words: Sequence[str], baseline: Sequence[str]) -> list[tuple[str, bool]]:
    blocks = SequenceMatcher(a=words, b=baseline, autojunk=False).get_matching_blocks()
    shared = {at for start, _, size in blocks for at in range(start, start + size)}
    return [(word, at not in shared) for at, word in enumerate(words)]
