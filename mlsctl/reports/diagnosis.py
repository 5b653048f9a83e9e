"""One run's diagnosis as tables, for the terminal and for the page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mlsctl.analysis.comparison import UNPLANNED, Look
from mlsctl.analysis.diversity import compare_terms
from mlsctl.metrics.diversity.buckets import GOOD_FROM, RARE_BELOW, SHORT_BELOW
from mlsctl.metrics.diversity.estimates import estimate_in
from mlsctl.metrics.diversity.measures import MEASURES
from mlsctl.metrics.significance import format_interval
from mlsctl.reports.tables import Grid, signed
from mlsctl.runs.diagnosis.records import (
    HUMAN_LEVEL,
    Matched,
    Panel,
    Sweep,
    at_human_level,
    mean_points,
    point_of,
)


class BucketAnalysis(NamedTuple):
    """One of the bucket analyses: its key in `buckets`, and the keys within a bucket."""

    key: str
    bucketed_by: str
    measured: str
    value: str
    size: str | None
    spec: str

    @property
    def heading(self) -> str:
        return f"{self.bucketed_by} ({self.size})" if self.size else self.bucketed_by

    def label_of(self, bucket: Mapping[str, Any]) -> str | None:
        """With how much of the references it holds. None for one that holds nothing."""
        if self.size is None:
            return bucket["bucket"]
        return f"{bucket['bucket']} ({bucket[self.size]:,})" if bucket[self.size] else None


BUCKET_ANALYSES = (
    BucketAnalysis("word_f1", "Word frequency", "Word F1", "f1", "words", ".3f"),
    BucketAnalysis(
        "bleu_by_length", "Reference length", "Tokenised BLEU", "bleu_tok", "sentences", ".1f"
    ),
    BucketAnalysis("sentence_bleu", "Sentence BLEU", "Sentences", "sentences", None, ",d"),
)

# Each table's measures, under headings short enough for 80 columns.
_SWEEP_TABLES = {
    "BLEU, and distance from the references": {
        "bleu": "sacreBLEU",
        "unigram_l1": "1-gram L1",
        "fivegram_l1": "5-gram L1",
        "length_l1": "Length L1",
        "punctuation_rate": "Punct. %",
    },
    "Copies, discriminators and source leakage, in %": {
        "copy_rate": "Copies",
        "tfidf_accuracy": "TF-IDF\naccuracy",
        "bert_accuracy": "BERT\naccuracy",
        "leakage_tokens": "Source-only\ntokens",
        "leakage_sentences": "Sentences\nwith one",
    },
    "Gendered pronouns, in %": {
        "female_share": "Female\nshare",
        "female_recall": "Female\nrecall",
        "male_recall": "Male\nrecall",
        "female_misgendering": "Female\nmisgendered",
        "male_misgendering": "Male\nmisgendered",
    },
}
MATCHED_LABELS = {
    "bleu": "sacreBLEU",
    "short_sentence_bleu": f"Tokenised BLEU, under {SHORT_BELOW} words",
    "good_sentences": f"Sentences of BLEU {GOOD_FROM} or more, %",
    "rare_word_f1": f"F1 of words seen under {RARE_BELOW} times, %",
}


def describe_sweep(sweep: Sweep) -> str:
    return (
        f"The sweep is on {sweep.split}, {sweep.sentences:,} sentences. ± is the distance to the "
        "farther end of the 95% interval. A rate from too few cases is shown as its counts."
        + (f" The BERT discriminator is {sweep.bert['model']}." if sweep.bert else "")
    )


def sweep_grids(sweep: Sweep) -> Iterator[Grid]:
    panels = {point_of(panel).label: panel for panel in sweep.points}
    panels |= {"references": sweep.human, "training": sweep.training}
    for title, headings in _SWEEP_TABLES.items():
        if keys := [key for key in headings if any(key in panel for panel in sweep.points)]:
            rows = [[name, *(_cell(panel, key) for key in keys)] for name, panel in panels.items()]
            header = ["Decoding", *(headings[key] for key in keys)]
            yield _grid(title, header, (row for row in rows if any(row[1:])))


def diversity_grid(sweep: Sweep) -> Grid | None:
    if not sweep.relative_diversity(sweep.human):
        return None
    panels = {point_of(panel).label: panel for panel in sweep.points} | {"references": sweep.human}
    rows = (
        [name, _cell(panel, "bleu"), _cell(panel, "distinct_words"), f"{share:.0%}"]
        for name, panel in panels.items()
        if (share := sweep.relative_diversity(panel)) is not None
    )
    header = ["Decoding", "sacreBLEU", "Distinct words", "Of the references'"]
    return _grid(f"BLEU and diversity, on {sweep.split}", header, rows)


def describe_best(*sweeps: Sweep, look: Look = UNPLANNED) -> str:
    """The highest BLEU at the references' diversity, over seeds that have `mean_points`."""
    rule = f"distinct words within {HUMAN_LEVEL:.0%} of the references'"
    if not (ranked := at_human_level(sweeps)):
        nearest = min(mean_points(sweeps), key=lambda each: abs(each.diversity - 1))
        return (
            f"No decoding has {rule}. The nearest is {nearest.point.label}, with "
            f"{nearest.diversity:.0%} of theirs."
        )
    best, *others = ranked
    text = f"The highest BLEU with {rule}: {best.point.label}, at {best.bleu:.1f}."
    if not others:
        return f"{text} No other decoding is in that range."
    seeds = [
        [(1, estimate_in(ours, "bleu")), (-1, estimate_in(theirs, "bleu"))]
        for ours, theirs in zip(best.panels, others[0].panels, strict=True)
    ]
    lead = compare_terms(seeds, "bleu", look=look)
    return (
        f"{text} It leads {others[0].point.label} by {signed(lead.difference)} "
        f"{format_interval(lead.interval)}{', which may be noise' * (lead.interval[0] <= 0)}."
    )


def describe_matched(matched: Matched) -> str:
    where = f"Compared on {matched.split}, {matched.sentences:,} sentences."
    if matched.frequencies != "training":
        where += " Without the training text, word frequencies are the references'."
    if (match := matched.match) is None:
        return f"{where} The run has no snapshots, so BLEU is not matched."
    gap, (low, high) = match.gap, match.gap.interval
    interval = format_interval((low, high))
    return (
        f"The early model is {match.checkpoint}, after {match.epochs:.2f} epochs. On {gap.split} "
        f"its beam search scores {gap.searched_bleu:.2f} and the final model's samples "
        f"{gap.sampled_bleu:.2f}, a gap of {signed(gap.difference)} {interval}: "
        f"{gap.closeness}. Those two differ in training as well as in decoding; the final model's "
        f"two columns differ only in decoding. {where}"
    )


def matched_grids(matched: Matched) -> Iterator[Grid]:
    names = [name.replace(", ", "\n", 1) for name in matched.panels]
    panels = list(matched.panels.values())
    rows = [
        [name, *(_cell(panel, key) for panel in panels)] for key, name in MATCHED_LABELS.items()
    ]
    yield _grid("Quality", ["Measure", *names], rows)
    for key, title in (("recall", "Pronouns recalled"), ("misgendering", "Pronouns misgendered")):
        rows = [
            [f"{word} ({cases:,})", *(_cell(panel["pronouns"][word], key) for panel in panels)]
            for word, cases in pronoun_cases(matched).items()
        ]
        if rows:
            yield _grid(f"{title}, in %", ["Pronoun (cases)", *names], rows)
    for analysis in BUCKET_ANALYSES:
        yield _grid(analysis.measured, [analysis.heading, *names], _bucket_rows(analysis, panels))


def pronoun_cases(matched: Matched) -> dict[str, int]:
    """How often each pronoun is in the references, if it is there at all."""
    by_word = matched.sampled.get("pronouns", {}).items()
    return {word: cases for word, record in by_word if (cases := record["counts"]["recall"][1])}


def _bucket_rows(analysis: BucketAnalysis, panels: Sequence[Panel]) -> Iterator[list[str]]:
    for buckets in zip(*(panel["buckets"][analysis.key] for panel in panels), strict=True):
        values = (bucket[analysis.value] for bucket in buckets)
        cells = ["-" if value is None else f"{value:{analysis.spec}}" for value in values]
        if label := analysis.label_of(buckets[0]):
            yield [label, *cells]


def _cell(panel: Panel, key: str) -> str:
    estimate = estimate_in(panel, key)
    if estimate.counts and estimate.too_few:
        return "{} of {}".format(*estimate.counts)
    if estimate.value is None or estimate.interval is None:
        return "-" if key in panel else ""
    shown = MEASURES[key].format if key in MEASURES else "{:.1f}".format
    return f"{shown(estimate.value)} ±{shown(estimate.half_width)}"


def _grid(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Grid:
    return Grid.of(header, rows, title, is_detail=True)
