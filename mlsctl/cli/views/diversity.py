"""The diversity panel as tables: one system beside human text, its pronouns, its buckets."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

from mlsctl.cli.output import print_table
from mlsctl.metrics.diversity.estimates import Estimate, estimate_in
from mlsctl.metrics.diversity.measures import MEASURES

Record = Mapping[str, Any]


def format_estimate(estimate: Estimate, *, is_percentage: bool = True) -> tuple[str, str]:
    """A value and its interval. A rate from too few cases is shown as its counts."""
    if estimate.counts and estimate.too_few:
        return "{} of {}".format(*estimate.counts), ""
    if estimate.value is None or estimate.interval is None:
        return "-", ""
    digits, unit = (1, "%") if is_percentage else (3, "")
    low, high = estimate.interval
    return f"{estimate.value:.{digits}f}{unit}", f"[{low:.{digits}f}, {high:.{digits}f}]"


def print_panel(panel: Record, human: Record, *, title: str = "") -> None:
    rows = [
        [
            measure.label,
            *format_estimate(estimate_in(panel, key), is_percentage=measure.is_percentage),
            *format_estimate(estimate_in(human, key), is_percentage=measure.is_percentage),
        ]
        for key, measure in MEASURES.items()
        if key in panel
    ]
    print_table(["Measure", "System", "95% interval", "Human", "95% interval"], rows, title=title)


def print_pronouns(by_word: Mapping[str, Record]) -> None:
    rows = [
        [
            word,
            f"{record['counts']['recall'][1]:,}",
            *format_estimate(estimate_in(record, "recall")),
            *format_estimate(estimate_in(record, "misgendering")),
        ]
        for word, record in by_word.items()
    ]
    print_table(["Pronoun", "Cases", "Recall", "95% interval", "Misgendered", "95% interval"], rows)


def print_buckets(buckets: Record) -> None:
    """The three analyses of `compare_buckets`, side by side."""
    columns = zip_longest(
        _cells(buckets["word_f1"], "f1", ".3f"),
        _cells(buckets["bleu_by_length"], "bleu_tok", ".2f"),
        _cells(buckets["sentence_bleu"], "sentences", ",d"),
        fillvalue=("", ""),
    )
    header = ["Word frequency", "F1", "Reference length", "BLEU", "Sentence BLEU", "Sentences"]
    print_table(header, [list(chain(*row)) for row in columns])


def _cells(buckets: Sequence[Record], key: str, spec: str) -> list[tuple[str, str]]:
    return [(row["bucket"], "-" if row[key] is None else f"{row[key]:{spec}}") for row in buckets]
