"""Figures 1 and 2 of Decoding and Diversity: sampling against beam search at matched BLEU."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch

from mlsctl.metrics.diversity.estimates import MIN_CASES, estimate_in
from mlsctl.papers.diagnosed import NEEDS, Diagnosed, diagnosed_in
from mlsctl.reports.diagnosis import BUCKET_ANALYSES, BucketAnalysis, pronoun_cases
from mlsctl.reports.figures import BLACK, BLUE, ORANGE, SKY, Chart, rows_of
from mlsctl.reports.selection import Selection
from mlsctl.reports.tables import signed
from mlsctl.runs.diagnosis.records import Matched, Panel

# The early model's search, the final model's samples and its search.
_STYLES: tuple[dict[str, Any], ...] = (
    {"facecolor": SKY, "hatch": "////", "edgecolor": "white", "linewidth": 0},
    {"facecolor": ORANGE},
    {"facecolor": BLUE},
)
_GROUP_WIDTH = 0.8


def _draw(
    draw_row: Callable[[SubFigure, Matched], None],
    has_content: Callable[[Matched], object],
    selection: Selection,
) -> Figure | None:
    subjects = [
        (model, matched)
        for model in diagnosed_in(selection)
        if (matched := model.first_matched) and has_content(matched)
    ]
    if not subjects:
        return None
    figure, rows = rows_of(subjects, size=(10, 3.7), most=6)
    for (model, matched), row in rows:
        row.suptitle(_title(model, matched), fontsize="medium", wrap=True)
        draw_row(row, matched)
        handles = [
            Patch(label=f"{name}: BLEU {panel['bleu']:.1f}", **style)
            for (name, panel), style in zip(matched.panels.items(), _styles(matched), strict=True)
        ]
        row.legend(handles=handles, loc="outside lower center", ncols=len(handles))
    return figure


def _title(model: Diagnosed, matched: Matched) -> str:
    about = [
        f"{model.group.corpus.marked_title}, {matched.split}",
        model.system.full_label,
        model.group.setup,
    ]
    how = "No snapshots, so BLEU is not matched"
    if match := matched.match:
        how = (
            f"Early model: {match.epochs:.2f} epochs, {signed(match.gap.difference)} BLEU from the "
            f"samples on {match.gap.split}, {match.gap.closeness}"
        )
    return "; ".join(filter(None, about)) + f"\n{how}"


def _styles(matched: Matched) -> Sequence[dict[str, Any]]:
    return _STYLES if matched.early else _STYLES[1:]


def _bars(matched: Matched) -> Iterator[tuple[Panel, dict[str, Any], float]]:
    """Each decoding, its style, and how far its bar stands from the middle of a group."""
    panels = matched.panels.values()
    width = _GROUP_WIDTH / len(panels)
    for index, (panel, style) in enumerate(zip(panels, _styles(matched), strict=True)):
        yield panel, style | {"width": width}, (index + 0.5) * width - _GROUP_WIDTH / 2


def _draw_pronouns(row: SubFigure, matched: Matched) -> None:
    cases = pronoun_cases(matched)
    measures = {"recall": "Recalled, %", "misgendering": "Misgendered, %"}
    for axes, (key, label) in zip(row.subplots(1, 2), measures.items(), strict=True):
        for panel, style, shift in _bars(matched):
            for place, word in enumerate(cases):
                estimate = estimate_in(panel["pronouns"][word], key)
                if estimate.counts and estimate.too_few:
                    counts = " {}/{}".format(*estimate.counts)
                    axes.text(
                        place + shift, 0, counts, rotation=90, ha="center", va="bottom", size=7
                    )
                elif estimate.value is not None and estimate.interval:
                    axes.bar(place + shift, estimate.value, **style)
                    axes.vlines(place + shift, *estimate.interval, color=BLACK, linewidth=0.8)
        _finish(axes, [f"{word}\n{count:,}" for word, count in cases.items()], label)
        axes.set_xlabel("Pronoun, and its cases in the references")
        axes.set_ylim(0, 100 if key == "recall" else max(axes.get_ylim()[1], 10))


def _draw_buckets(row: SubFigure, matched: Matched) -> None:
    for axes, analysis in zip(row.subplots(1, len(BUCKET_ANALYSES)), BUCKET_ANALYSES, strict=True):
        _draw_analysis(axes, matched, analysis)


def _draw_analysis(axes: Axes, matched: Matched, analysis: BucketAnalysis) -> None:
    buckets = matched.sampled["buckets"][analysis.key]
    filled = {at: label for at, each in enumerate(buckets) if (label := analysis.label_of(each))}
    for panel, style, shift in _bars(matched):
        values = [panel["buckets"][analysis.key][at][analysis.value] for at in filled]
        axes.bar([place + shift for place in range(len(filled))], values, **style)
    _finish(axes, list(filled.values()), analysis.measured)
    for tick in axes.get_xticklabels():
        tick.set(rotation=45, horizontalalignment="right", rotation_mode="anchor", size=8)
    axes.set_xlabel(analysis.heading)


def _finish(axes: Axes, groups: Sequence[str], measured: str) -> None:
    axes.set_xticks(range(len(groups)), groups)
    axes.set(ylabel=measured, xlim=(-0.6, len(groups) - 0.4))
    axes.grid(axis="y")


_MATCHING = (
    "The early model's beam search is matched in BLEU to the final model's samples, so those two "
    "differ in training too; the final model's two bars differ only in decoding. Of several "
    "seeds, the lowest is shown."
)

PRONOUNS_CHART = Chart(
    title="Gendered pronouns",
    caption="How many of the references' pronouns each decoding keeps, and how many it gives the "
    f"other gender, with 95% intervals. Under {MIN_CASES} cases, counts replace the bars. "
    + _MATCHING,
    needs=f"{NEEDS}, with gendered pronouns in its references",
    draw=partial(_draw, _draw_pronouns, pronoun_cases),
)

BUCKETS_CHART = Chart(
    title="Sampling and search at matched BLEU",
    caption="Word F1 by frequency in the training text, BLEU by the reference's length, and the "
    f"spread of sentence BLEU. {_MATCHING}",
    needs=NEEDS,
    draw=partial(_draw, _draw_buckets, bool),
)
