"""Figure 3 of Decoding and Diversity: each measure against BLEU, for every decoding."""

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
from matplotlib.patheffects import withStroke

from mlsctl.metrics.diversity.estimates import estimate_in
from mlsctl.papers.diagnosed import NEEDS, Diagnosed, diagnosed_in_group
from mlsctl.papers.figures import style_of
from mlsctl.papers.variants import groups_of
from mlsctl.reports.figures import BLACK, GREEN, GREY, ORANGE, PURPLE, Chart, rows_of
from mlsctl.reports.selection import Selection
from mlsctl.runs.diagnosis.records import HUMAN_LEVEL, Sweep
from mlsctl.runs.diagnosis.settings import DEFAULT_LENGTH_PENALTY, GREEDY, SAMPLED, Point

_LEAD = "distinct_words"
# In the paper's order, and then leakage.
_PANELS = {
    "unigram_l1": "1-gram L1",
    "fivegram_l1": "5-gram L1",
    "length_l1": "Length L1",
    "punctuation_rate": "Punctuation, % of tokens",
    "copy_rate": "Copies of the source, %",
    "female_share": "Female pronouns, %",
    "tfidf_accuracy": "TF-IDF accuracy, %",
    "bert_accuracy": "BERT accuracy, %",
    "leakage_sentences": "Sentences that leak, %",
}
_ACROSS = 4
_LEAD_HEIGHT, _ROW_HEIGHT = 3.8, 2.3
# The decodings that are not the paper's, each with its marker and, for a lone model, its colour.
_METHODS = {
    "un-smoothing": ("D", ORANGE),
    "epsilon sampling": ("^", GREEN),
    "MBR": ("s", PURPLE),
}
_REFERENCES: dict[str, Any] = {"color": BLACK, "linestyle": ":", "linewidth": 1.1}
_TRAINING: dict[str, Any] = {
    "color": GREY,
    "linestyle": (0, (6, 3)),
    "linewidth": 0.9,
    "label": "training",
}


class Spot(NamedTuple):
    """One decoding's place in a panel: the mean over seeds."""

    point: Point
    bleu: float
    value: float
    low: float
    high: float


def _draw(selection: Selection) -> Figure | None:
    blocks = [(models, rows) for models in _blocks(selection) if (rows := _layout(models))]
    if not blocks:
        return None
    height = max(sum(map(_height, rows)) for _, rows in blocks)
    figure, parts = rows_of(blocks, size=(10, 0.9 + height), most=4)
    for (models, rows), part in parts:
        group, sweep = models[0].group, models[0].runs[0].sweep
        where = f"{group.corpus.marked_title}, {sweep.split}"
        part.suptitle("; ".join(filter(None, [where, group.setup])))
        grid = part.add_gridspec(len(rows), height_ratios=list(map(_height, rows)))
        for depth, keys in enumerate(rows):
            places = grid[depth].subgridspec(1, len(keys))
            for at, key in enumerate(keys):
                letter = ascii_lowercase[len(part.axes)]
                axes = part.add_subplot(places[at], xlabel="sacreBLEU")
                axes.set_title(f"({letter}) {_PANELS.get(key, 'Distinct words')}", loc="left")
                _draw_panel(axes, models, key)
        _add_legend(part, models)
    return figure


def _layout(models: Sequence[Diagnosed]) -> list[list[str]]:
    """The measures in full rows, without those that are zero for every decoding."""

    def has_content(key: str) -> bool:
        return any(spot.value for model in models for spot in _spots(model, key))

    keys = list(filter(has_content, _PANELS))
    rows = [[_LEAD]] * has_content(_LEAD)
    for left in range(math.ceil(len(keys) / _ACROSS), 0, -1):
        across = math.ceil(len(keys) / left)
        rows, keys = [*rows, keys[:across]], keys[across:]
    return rows


def _height(row: Sequence[str]) -> float:
    return _LEAD_HEIGHT if _LEAD in row else _ROW_HEIGHT


def _blocks(selection: Selection) -> Iterator[list[Diagnosed]]:
    """The variants of each group at each α. Those without smoothing serve every α."""
    for group in groups_of(selection):
        models = diagnosed_in_group(selection, group)
        alphas = {each.system.alpha for each in models if each.system.is_smoothed}
        for alpha in sorted(alphas) or [0]:
            if block := [each for each in models if each.system.at(alpha) == each.system]:
                yield block


def _draw_panel(axes: Axes, models: Sequence[Diagnosed], key: str) -> None:
    lines = [(model, spots) for model in models if (spots := _spots(model, key))]
    for model, spots in lines:
        colour = style_of(model.system)["color"]
        if plain := [spot for spot in spots if spot.point.is_plain]:
            _draw_plain(axes, plain, colour)
        _draw_methods(axes, spots, colour if len(models) > 1 else None)
    _draw_human_lines(axes, lines[0][0].runs[0].sweep, key)
    if key == _LEAD:
        _name_decodings(axes, max((spots for _, spots in lines), key=len))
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


def _draw_plain(axes: Axes, spots: Sequence[Spot], colour: str) -> None:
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
        axes.scatter(*_places(line), s=sizes, color=colour, zorder=3, **_beam_style(penalty))
    for spot in dict.fromkeys([spots[0], spots[-1]]):
        axes.vlines(spot.bleu, spot.low, spot.high, color=colour, linewidth=1.5, alpha=0.25)


def _method(point: Point) -> str | None:
    """Its name in `_METHODS`."""
    if point.is_plain:
        return None
    return "un-smoothing" if point.unsmooth else "MBR" if point.mbr else "epsilon sampling"


def _draw_methods(axes: Axes, spots: Sequence[Spot], colour: str | None) -> None:
    """Each is a line from what it improves on: T=1, or for MBR the samples it chooses among."""

    def origin(spot: Spot) -> tuple[str | None, Point]:
        point = spot.point
        return _method(point), point._replace(mbr=None) if point.mbr else SAMPLED

    for (method, start), members in groupby(spots, origin):
        if method:
            line, (marker, own) = list(members), _METHODS[method]
            path = _places([*(spot for spot in spots if spot.point == start), *line])
            axes.plot(*path, color=colour or own, linewidth=0.9, linestyle="--")
            axes.scatter(*_places(line), s=26, color=colour or own, marker=marker, zorder=4)


def _name_decodings(axes: Axes, spots: Sequence[Spot]) -> None:
    """Of one model. A name that would fall on an earlier one is left out."""
    axes.margins(x=0.08, y=0.1)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    ends = [spot for spot in spots if spot.point.is_plain][-1:]
    taken: list[tuple[bool, Spot]] = []
    for spot in dict.fromkeys([*ends, *sorted(spots, key=lambda spot: spot.point.is_plain)]):
        # Lines fall to the right, and un-smoothed and epsilon samples lie under the plain ones.
        is_above = spot.point.is_plain or bool(spot.point.mbr)
        if not any(
            side == is_above
            and abs(spot.bleu - other.bleu) < 0.06 * (right - left)
            and abs(spot.value - other.value) < 0.045 * (top - bottom)
            for side, other in taken
        ):
            taken.append((is_above, spot))
            axes.annotate(
                spot.point.label,
                (spot.bleu, spot.value),
                (4, 4) if is_above else (-4, -4),
                textcoords="offset points",
                ha="left" if is_above else "right",
                va="bottom" if is_above else "top",
                size=8,
                path_effects=[withStroke(linewidth=2.5, foreground="white")],
            )


def _places(spots: Sequence[Spot]) -> tuple[list[float], list[float]]:
    return [spot.bleu for spot in spots], [spot.value for spot in spots]


def _beam_style(length_penalty: float | None) -> dict[str, Any]:
    return {"marker": "x" if length_penalty == DEFAULT_LENGTH_PENALTY else "+", "linewidth": 0.9}


def _draw_human_lines(axes: Axes, sweep: Sweep, key: str) -> None:
    human, training = estimate_in(sweep.human, key), estimate_in(sweep.training, key)
    if human.value is not None and human.interval and not human.too_few:
        axes.axhline(human.value, **_REFERENCES)
        band = human.interval
        if key == _LEAD:
            band = human.value * (1 - HUMAN_LEVEL), human.value * (1 + HUMAN_LEVEL)
            name, at = f"references, ±{HUMAN_LEVEL:.0%}", axes.get_yaxis_transform()
            axes.text(0.99, human.value, name, transform=at, ha="right", va="bottom", size=8)
        axes.axhspan(*band, color=BLACK, alpha=0.05, linewidth=0)
    if training.value is not None and not training.too_few:
        axes.axhline(training.value, **_TRAINING)


def _add_legend(row: SubFigure, models: Sequence[Diagnosed]) -> None:
    points = {point for model in models for point in model.points}
    entries = {_name(model): {"color": style_of(model.system)["color"]} for model in models}
    marks: dict[str, Any] = {"color": BLACK, "linestyle": "none", "markersize": 5}
    if any(point.is_plain and point.temperature for point in points):
        entries["sampling"] = marks | {"marker": "o", "markerfacecolor": "white"}
    if GREEDY in points:
        entries["greedy"] = marks | {"marker": "o"}
    for penalty in sorted({p.length_penalty for p in points if p.length_penalty is not None}):
        about = "" if penalty == DEFAULT_LENGTH_PENALTY else f", length penalty {penalty:g}"
        entries[f"beam search{about}"] = marks | _beam_style(penalty)
    for method, (marker, colour) in _METHODS.items():
        if method in map(_method, points):
            entries[method] = marks | {"marker": marker, "color": BLACK if models[1:] else colour}
    entries["references"] = _REFERENCES
    if any(line.get_label() == _TRAINING["label"] for axes in row.axes for line in axes.lines):
        entries["training text"] = _TRAINING
    handles = [Line2D([], [], **style) for style in entries.values()]
    columns = len(handles) if len(handles) <= 8 else (len(handles) + 1) // 2
    row.legend(handles, entries, loc="outside lower center", ncols=columns, columnspacing=1.4)


def _name(model: Diagnosed) -> str:
    seeds = f" ({len(model.runs)} seeds)" if len(model.runs) > 1 else ""
    return model.system.full_label + seeds


CHART = Chart(
    title="Diversity against BLEU",
    caption="Each solid line is one model, from sampling (circles, paler at higher temperatures) "
    "through greedy decoding to beam search (crosses, larger for wider beams). Dashed lines lead "
    "to its other decodings. Bars at the ends, and the band around the references' dotted line, "
    f"are 95% intervals for one run; for distinct words the band is ±{HUMAN_LEVEL:.0%}. Seeds are "
    "averaged, and a measure that is always zero is left out.",
    needs=NEEDS,
    draw=_draw,
)
