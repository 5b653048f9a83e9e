"""Perplexity early in training. It comes from the NLL: smoothed losses cannot be compared."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from mlsctl.papers.figures import style_of
from mlsctl.papers.variants import (
    LS_VS,
    MLS,
    VS,
    Group,
    System,
    groups_of,
)
from mlsctl.reports.figures import Chart, add_legend, panels, set_title
from mlsctl.reports.selection import Selection
from mlsctl.training.history import Row, TrainRow, ValidRow, perplexity

EARLY_EPOCHS = 3

# Those with the joint dictionary: a separate one has other tokens, and so other perplexities.
# The solid line comes first, so that it hides no dashed one.
_SHOWN = (MLS, LS_VS, VS)

Curve = dict[int, list[float]]
"""For each update, the perplexity of each seed."""


def curve(logs: Iterable[Sequence[Row]]) -> Curve:
    """Only updates that every seed logged, so that each point is a mean over the same runs."""
    points, seeds = defaultdict(list), 0
    for rows in filter(None, logs):
        seeds += 1
        for row in rows:
            if row.epoch <= EARLY_EPOCHS:
                points[row.update].append(perplexity(row.nll))
    return {update: values for update, values in sorted(points.items()) if len(values) == seeds}


def _curve_of(group: Group, system: System, kind: type[Row]) -> Curve:
    logs = group.conditions(["valid"])[0].logs(system).values()
    return curve([row for row in rows if isinstance(row, kind)] for rows in logs)


def _draw(selection: Selection) -> Figure | None:
    subjects = [
        (group, alpha)
        for group in groups_of(selection)
        for alpha in group.alphas(_SHOWN) or [0.0]
        if any(_curve_of(group, system.at(alpha), TrainRow) for system in _SHOWN)
    ]
    if not subjects:
        return None
    figure, placed = panels(subjects, size=(3.4, 3.2))
    for (group, alpha), axes in placed:
        _draw_panel(axes, group, alpha)
        about = [f"α={alpha:g}" if alpha else "", group.setup]
        set_title(axes, group.corpus.marked_title, "; ".join(filter(None, about)))
    add_legend(figure)
    return figure


def _draw_panel(axes: Axes, group: Group, alpha: float) -> None:
    curves = {}
    for system in _SHOWN:
        style = style_of(system, fillstyle="none")
        if not (training := _curve_of(group, system.at(alpha), TrainRow)):
            continue
        curves[system] = training
        updates, values = list(training), list(training.values())
        axes.plot(updates, list(map(fmean, values)), **style, markevery=[])
        lows, highs = list(map(min, values)), list(map(max, values))
        axes.fill_between(updates, lows, highs, color=style["color"], alpha=0.15, linewidth=0)
        validation = _curve_of(group, system.at(alpha), ValidRow)
        marks = style_of(system, fillstyle="none", linestyle="", label=None, markersize=5)
        axes.plot(list(validation), list(map(fmean, validation.values())), **marks)
    axes.set(xlabel="Updates", ylabel="Perplexity", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid()
    _draw_gap(axes, curves.get(MLS, {}), curves.get(LS_VS, {}))


def _draw_gap(axes: Axes, masked: Curve, baseline: Curve) -> None:
    """The two curves nearly coincide, so an inset shows how far apart they are."""
    updates = sorted(masked.keys() & baseline.keys())
    if len(updates) < 2:
        return
    gaps = [100 * (fmean(masked[update]) / fmean(baseline[update]) - 1) for update in updates]
    inset = axes.inset_axes((0.6, 0.62, 0.38, 0.28))
    inset.axhline(0, color=style_of(LS_VS)["color"], linestyle="--", linewidth=0.8)
    inset.plot(updates, gaps, color=style_of(MLS)["color"], linewidth=1)
    inset.set_title("MLS against LS+VS, %", size=6.5, pad=3)
    inset.tick_params(labelsize=6.5, length=2, pad=1)


CHART = Chart(
    title="Perplexity early in training",
    caption=f"The first {EARLY_EPOCHS} epochs, from the unsmoothed log-likelihood. Lines are the "
    "training batches, as the mean and range over seeds. Marks are the validation set after each "
    "epoch.",
    needs="a finished run of VS, LS+VS or MLS that was trained here",
    draw=_draw,
)
