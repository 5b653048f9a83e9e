"""Figure 3 of Decoding and Diversity: each measure against BLEU, from sampling to beam search."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import fmean
from string import ascii_lowercase
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from mlsctl.metrics.diversity.estimates import estimate_in
from mlsctl.papers.diagnosed import NEEDS, Diagnosed, diagnosed_in_group
from mlsctl.papers.figures import look_of
from mlsctl.papers.variants import groups_of
from mlsctl.reports.figures.canvas import BLACK, GREY, Chart, rows_of
from mlsctl.reports.selection import Selection
from mlsctl.runs.diagnosis.records import Sweep
from mlsctl.runs.diagnosis.settings import DEFAULT_LENGTH_PENALTY, GREEDY, Point

# In the paper's order, and then leakage.
_PANELS = {
    "unigram_l1": "1-gram L1",
    "fivegram_l1": "5-gram L1",
    "length_l1": "Length L1",
    "punctuation_rate": "Punctuation, % of tokens",
    "copy_rate": "Copies of the source, %",
    "female_share": "Female pronouns, %",
    "tfidf_accuracy": "TF-IDF discriminator, % right",
    "bert_accuracy": "BERT discriminator, % right",
    "leakage_sentences": "Sentences with a source token, %",
}
_ACROSS = 3
_REFERENCES: dict[str, Any] = {"color": BLACK, "linestyle": ":", "linewidth": 1.1}
_TRAINING: dict[str, Any] = {"color": GREY, "linestyle": (0, (6, 3)), "linewidth": 0.9}


class Spot(NamedTuple):
    """One decoding's place in a panel: the mean over seeds."""

    point: Point
    bleu: float
    value: float
    low: float
    high: float


def _draw(selection: Selection) -> Figure | None:
    blocks = [
        (models, keys)
        for models in _blocks(selection)
        if (keys := [key for key in _PANELS if any(_spots(model, key) for model in models)])
    ]
    if not blocks:
        return None
    depth = math.ceil(max(len(keys) for _, keys in blocks) / _ACROSS)
    figure, rows = rows_of(blocks, size=(10, 0.8 + 2.6 * depth), most=4)
    for (models, keys), row in rows:
        group, sweep = models[0].group, models[0].runs[0].sweep
        where = f"{group.corpus.marked_title}, {sweep.split}"
        row.suptitle("; ".join(filter(None, [where, group.setup])))
        for at, key in enumerate(keys):
            axes = row.add_subplot(depth, _ACROSS, at + 1, sharex=row.axes[0] if at else None)
            axes.set_title(f"({ascii_lowercase[at]}) {_PANELS[key]}", loc="left")
            _draw_panel(axes, models, key)
            if at + _ACROSS >= len(keys):
                axes.set_xlabel("sacreBLEU")
        _add_legend(row, models)
    return figure


def _blocks(selection: Selection) -> Iterator[list[Diagnosed]]:
    """The variants of each group at each α. Those without smoothing serve every α."""
    for group in groups_of(selection):
        models = diagnosed_in_group(selection, group)
        for alpha in sorted({each.system.alpha for each in models if each.system.is_smoothed}) or [
            0
        ]:
            if block := [each for each in models if each.system.at(alpha) == each.system]:
                yield block


def _draw_panel(axes: Axes, models: Sequence[Diagnosed], key: str) -> None:
    lines = [(model, spots) for model in models if (spots := _spots(model, key))]
    for model, spots in lines:
        _draw_model(axes, spots, look_of(model.system)["color"])
    _draw_levels(axes, lines[0][0].runs[0].sweep, key)
    axes.grid()


def _spots(model: Diagnosed, key: str) -> list[Spot]:
    spots = []
    for point in model.points:
        panels = filter(None, (run.sweep.at(point) for run in model.runs))
        seeds = [
            (panel["bleu"], estimate.value, *estimate.interval)
            for panel in panels
            if (estimate := estimate_in(panel, key)).interval and not estimate.too_few
        ]
        spots += [Spot(point, *map(fmean, zip(*seeds, strict=True)))] if seeds else []
    return spots


def _draw_model(axes: Axes, spots: Sequence[Spot], colour: str) -> None:
    sampled = [spot for spot in spots if spot.point.temperature is not None]
    searched = [spot for spot in spots if spot.point.temperature is None]
    greedy = [spot for spot in sampled if spot.point == GREEDY]
    axes.plot(*_places(sampled), color=colour, linewidth=1.1)
    axes.scatter(
        *_places(sampled),
        c=[spot.point.temperature or 0 for spot in sampled],
        cmap=LinearSegmentedColormap.from_list("temperature", [colour, "white"]),
        vmin=0,
        vmax=1,
        s=24,
        edgecolors=colour,
        linewidths=0.9,
        zorder=3,
    )
    for penalty, beams in groupby(searched, lambda spot: spot.point.length_penalty):
        line = list(beams)
        axes.plot(*_places([*greedy, *line]), color=colour, linewidth=0.7)
        sizes = [10 + 3 * min(spot.point.beam or 1, 12) for spot in line]
        axes.scatter(*_places(line), s=sizes, color=colour, zorder=3, **_beam_look(penalty))
    for spot in {spots[0], spots[-1]}:
        axes.vlines(spot.bleu, spot.low, spot.high, color=colour, linewidth=2.5, alpha=0.3)


def _places(spots: Sequence[Spot]) -> tuple[list[float], list[float]]:
    return [spot.bleu for spot in spots], [spot.value for spot in spots]


def _beam_look(length_penalty: float | None) -> dict[str, Any]:
    return {"marker": "x" if length_penalty == DEFAULT_LENGTH_PENALTY else "+", "linewidth": 0.9}


def _draw_levels(axes: Axes, sweep: Sweep, key: str) -> None:
    human, training = estimate_in(sweep.human, key), estimate_in(sweep.training, key)
    if human.value is not None and human.interval and not human.too_few:
        axes.axhline(human.value, **_REFERENCES)
        axes.axhspan(*human.interval, color=BLACK, alpha=0.05, linewidth=0)
    if training.value is not None and not training.too_few:
        axes.axhline(training.value, **_TRAINING)


def _add_legend(row: SubFigure, models: Sequence[Diagnosed]) -> None:
    points = {point for model in models for point in model.points}
    entries = {_name(model): {"color": look_of(model.system)["color"]} for model in models}
    marks: dict[str, Any] = {"color": BLACK, "linestyle": "none", "markersize": 5}
    entries["sampling, T=1"] = marks | {"marker": "o", "markerfacecolor": "white"}
    entries["greedy, T=0"] = marks | {"marker": "o"}
    for penalty in sorted({p.length_penalty for p in points if p.length_penalty is not None}):
        about = "" if penalty == DEFAULT_LENGTH_PENALTY else f", length penalty {penalty:g}"
        entries[f"beam search{about}"] = marks | _beam_look(penalty)
    entries |= {"references": _REFERENCES, "training text": _TRAINING}
    handles = [Line2D([], [], **look) for look in entries.values()]
    columns = len(handles) if len(handles) <= 8 else (len(handles) + 1) // 2
    row.legend(handles, entries, loc="outside lower center", ncols=columns, columnspacing=1.4)


def _name(model: Diagnosed) -> str:
    seeds = f" ({len(model.runs)} seeds)" if len(model.runs) > 1 else ""
    return model.system.full_label + seeds


CHART = Chart(
    title="Diversity against BLEU",
    caption="Each line is one model, from sampling (circles, paler when hotter) through greedy "
    "decoding to beam search (crosses, larger when wider). Bars at its ends, and the band around "
    "the references' dotted level, are 95% intervals for one run. Seeds are averaged.",
    needs=NEEDS,
    draw=_draw,
)
