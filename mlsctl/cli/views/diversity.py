"""The diversity panel as tables: one system beside human text, its pronouns, its buckets."""

from collections.abc import Mapping
from typing import Any

from mlsctl.cli.output import print_table
from mlsctl.metrics.diversity.estimates import Estimate, estimate_in
from mlsctl.metrics.diversity.measures import MEASURES

Record = Mapping[str, Any]

_BUCKET_TABLES = {
    "word_f1": ("Word frequency", "f1", "F1", ".3f"),
    "bleu_by_length": ("Reference length", "bleu_tok", "bleu_tok", ".2f"),
    "sentence_bleu": ("Sentence BLEU", "sentences", "Sentences", ",d"),
}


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


def print_buckets(systems: Mapping[str, Record], analysis: str) -> None:
    """One of the analyses of `compare_buckets`, with a column for each system."""
    heading, key, label, spec = _BUCKET_TABLES[analysis]
    rows = [
        [row[0]["bucket"], *("-" if each[key] is None else f"{each[key]:{spec}}" for each in row)]
        for row in zip(*(buckets[analysis] for buckets in systems.values()), strict=True)
    ]
    columns = [label] if len(systems) == 1 else [f"{label} {name}" for name in systems]
    print_table([heading, *columns], rows)
