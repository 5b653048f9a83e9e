"""Perplexity early in training. It comes from the NLL: smoothed losses cannot be compared."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from mlsctl.engines.history import Row, perplexity
from mlsctl.reports.figures.canvas import Chart, add_legend, look_of, panels, set_title
from mlsctl.reports.groups import Group
from mlsctl.reports.results import Result
from mlsctl.reports.selection import Selection
from mlsctl.reports.systems import LS_VS, MLS, VS

EARLY_EPOCHS = 3

# Those with the joint dictionary. A separate one has other tokens, and so other perplexities.
_SHOWN = (VS, LS_VS, MLS)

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


def _draw(selection: Selection) -> Figure | None:
    subjects = [
        (group, alpha)
        for group in selection.groups
        for alpha in group.alphas(_SHOWN) or [0.0]
        if any(run.training() for system in _SHOWN for run in group.finished(system.at(alpha)))
    ]
    if not subjects:
        return None
    figure, placed = panels(subjects)
    for (group, alpha), axes in placed:
        _draw_panel(axes, group, alpha)
        about = [f"α={alpha:g}" if alpha else "", selection.setup_of(group)]
        set_title(axes, group.corpus.marked_title, "; ".join(filter(None, about)))
    add_legend(figure)
    return figure


def _draw_panel(axes: Axes, group: Group, alpha: float) -> None:
    for system in _SHOWN:
        runs, look = group.finished(system.at(alpha)), look_of(system)
        if not (training := curve(map(Result.training, runs))):
            continue
        updates, values = list(training), list(training.values())
        axes.plot(updates, list(map(fmean, values)), **look, markevery=[])
        lows, highs = list(map(min, values)), list(map(max, values))
        axes.fill_between(updates, lows, highs, color=look["color"], alpha=0.15, linewidth=0)
        validation = curve(map(Result.validations, runs))
        means = list(map(fmean, validation.values()))
        axes.plot(list(validation), means, color=look["color"], marker=look["marker"], linestyle="")
    axes.set(xlabel="Updates", ylabel="Perplexity", yscale="log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid()


CHART = Chart(
    title="Perplexity early in training",
    caption=f"The first {EARLY_EPOCHS} epochs, from the unsmoothed log-likelihood. Lines are the "
    "training batches, as the mean and range over seeds. Marks are the validation set after each "
    "epoch.",
    needs="a finished run of VS, LS+VS or MLS that was trained here",
    draw=_draw,
)
