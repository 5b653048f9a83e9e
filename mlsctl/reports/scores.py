"""The table of scored files: their arms, and each file's diversity measures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

from mlsctl.metrics.diversity.estimates import Estimate, estimate_in
from mlsctl.metrics.diversity.measures import MEASURES, Measure
from mlsctl.reports.arms import ArmsTable
from mlsctl.reports.tables import Grid, Table

if TYPE_CHECKING:
    from mlsctl.metrics.systems.scoring import ScoredFiles

Record = Mapping[str, Any]
_RATE = Measure("Rate", is_percentage=True)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoresTable(ArmsTable):
    files: "ScoredFiles"
    """Each file's own scores and diversity measures."""

    def table(self, *, for_paper: bool = False) -> Table:
        table = super().table(for_paper=for_paper)
        return replace(table, grids=[*table.grids, *self._diversity()])

    def _diversity(self) -> Iterator[Grid]:
        arms = (arm for arm in self.experiment.arms for _ in arm.on(self.experiment.test_sets[0]))
        for arm, system in zip(arms, self.files.systems, strict=True):
            if panel := system.diversity:
                title = (
                    f"{system.name if arm.is_trained else self.name_of(arm)} beside the reference"
                )
                yield _panel(panel, self.files.human, title)
            if "pronouns" in panel:
                yield _pronouns(panel["pronouns"])
            if "buckets" in panel:
                yield _buckets(panel["buckets"])


def _estimate(estimate: Estimate, measure: Measure = _RATE) -> tuple[str, str]:
    """A value and its interval. A rate from too few cases is shown as its counts."""
    if estimate.counts and estimate.too_few:
        return "{} of {}".format(*estimate.counts), ""
    if estimate.value is None or estimate.interval is None:
        return "-", ""
    low, high = map(measure.format, estimate.interval)
    return measure.format(estimate.value) + "%" * measure.is_percentage, f"[{low}, {high}]"


def _panel(panel: Record, human: Record, title: str) -> Grid:
    rows = [
        [
            measure.label,
            *_estimate(estimate_in(panel, key), measure),
            *_estimate(estimate_in(human, key), measure),
        ]
        for key, measure in MEASURES.items()
        if key in panel
    ]
    header = ["Measure", "System", "95% interval", "Human", "95% interval"]
    return Grid.of(header, rows, title, is_detail=True)


def _pronouns(by_word: Mapping[str, Record]) -> Grid:
    rows = [
        [
            word,
            f"{record['counts']['recall'][1]:,}",
            *_estimate(estimate_in(record, "recall")),
            *_estimate(estimate_in(record, "misgendering")),
        ]
        for word, record in by_word.items()
    ]
    header = ["Pronoun", "Cases", "Recall", "95% interval", "Misgendered", "95% interval"]
    return Grid.of(header, rows, is_detail=True)


def _buckets(buckets: Record) -> Grid:
    """The three analyses of `compare_buckets`, side by side."""
    columns = zip_longest(
        _cells(buckets["word_f1"], "f1", ".3f"),
        _cells(buckets["bleu_by_length"], "bleu_tok", ".2f"),
        _cells(buckets["sentence_bleu"], "sentences", ",d"),
        fillvalue=("", ""),
    )
    header = ["Word frequency", "F1", "Reference length", "BLEU", "Sentence BLEU", "Sentences"]
    return Grid.of(header, [list(chain(*row)) for row in columns], is_detail=True)


def _cells(buckets: Sequence[Record], key: str, spec: str) -> list[tuple[str, str]]:
    return [(row["bucket"], "-" if row[key] is None else f"{row[key]:{spec}}") for row in buckets]
