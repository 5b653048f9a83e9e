"""Some test sentences as each variant translated them, taken by position and not by merit."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from mlsctl.analysis.observations import Sentence
from mlsctl.errors import MlsctlError
from mlsctl.papers.variants import DEFAULT_ALPHA, LS_VS, MAIN_SYSTEMS, WLS, Condition, conditions_of
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.selection import Selection

log = logging.getLogger(__name__)

SENTENCES = 5
_MOST_COLUMNS = 12


@dataclass(frozen=True)
class Sample:
    number: int
    source: str | None
    reference: str
    translations: dict[str, list[tuple[str, bool]]]
    """For each variant, its words, and whether each departs from the baseline's translation."""


def samples(selection: Selection) -> Section | None:
    shown = []
    for condition in conditions_of(selection)[:_MOST_COLUMNS]:
        alphas = condition.group.alphas([*MAIN_SYSTEMS, WLS])
        alpha = alphas[0] if alphas and DEFAULT_ALPHA not in alphas else DEFAULT_ALPHA
        if outputs := dict(_outputs(condition, alpha)):
            about = [condition.title(), f"α={alpha:g}", condition.group.setup]
            shown.append(("; ".join(filter(None, about)), list(_pick(outputs))))
    return Section("Translations", fill("samples.html", shown=shown)) if shown else None


def _outputs(condition: Condition, alpha: float) -> Iterator[tuple[str, list[Sentence]]]:
    """Those of each variant's lowest seed."""
    for system in (*MAIN_SYSTEMS, WLS):
        for each in condition.arm(system.at(alpha)).on(condition.splits[0])[:1]:
            try:
                yield system.label, each.sentences()
            except MlsctlError as error:
                log.warning("The translations of %s are left out: %s", each.name, error)


def _pick(outputs: dict[str, list[Sentence]]) -> Iterator[Sample]:
    total = min(map(len, outputs.values()))
    count = min(total, SENTENCES)
    for index in (step * total // count for step in range(count)):
        words = {label: lines[index].translation.split() for label, lines in outputs.items()}
        marked = {
            label: _departures(own, words.get(LS_VS.label, own)) for label, own in words.items()
        }
        line = next(iter(outputs.values()))[index]
        yield Sample(index + 1, line.source, line.reference, marked)


def _departures(words: Sequence[str], baseline: Sequence[str]) -> list[tuple[str, bool]]:
    blocks = SequenceMatcher(a=words, b=baseline, autojunk=False).get_matching_blocks()
    shared = {at for start, _, size in blocks for at in range(start, start + size)}
    return [(word, at not in shared) for at, word in enumerate(words)]
