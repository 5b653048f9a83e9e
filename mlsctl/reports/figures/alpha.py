"""Table 4 as a picture: the score against the amount of smoothing."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlsctl.metrics.base import METRICS
from mlsctl.reports.columns import Column, columns_of
from mlsctl.reports.figures.canvas import Chart, add_legend, look_of, panels, set_title
from mlsctl.reports.selection import Selection
from mlsctl.reports.systems import LS, LS_VS, MLS, VS

_SHOWN = (LS, LS_VS, MLS)


def _draw(selection: Selection) -> Figure | None:
    columns = [
        column
        for group in selection.groups
        for column in columns_of(group, selection.split or "test", selection.metric)
        if _scored_alphas(column)
    ]
    if not columns:
        return None
    figure, placed = panels([each for each in columns if len(_scored_alphas(each)) > 1] or columns)
    for column, axes in placed:
        _draw_panel(axes, column)
        set_title(axes, column.title, selection.setup_of(column.group))
    add_legend(figure)
    return figure


def _scored_alphas(column: Column) -> list[float]:
    return [
        alpha
        for alpha in column.group.alphas(_SHOWN)
        if any(column.seeds(system.at(alpha)).scored for system in _SHOWN)
    ]


def _draw_panel(axes: Axes, column: Column) -> None:
    alphas = _scored_alphas(column)
    span = (alphas[-1] - alphas[0]) or 0.2
    for place, system in enumerate(_SHOWN, -1):
        shift = place * span / 40  # Keeps the error bars apart.
        points = [(alpha + shift, column.seeds(system.at(alpha))) for alpha in alphas]
        if scored := [(x, seeds) for x, seeds in points if seeds.scored]:
            means = [seeds.mean or 0 for _, seeds in scored]
            deviations = [seeds.deviation or float("nan") for _, seeds in scored]
            axes.errorbar([x for x, _ in scored], means, deviations, capsize=2, **look_of(system))
    if (unsmoothed := column.seeds(VS).mean) is not None:
        axes.axhline(unsmoothed, **look_of(VS, marker=""))
    axes.set_xticks(alphas, [f"{alpha:g}" for alpha in alphas])
    axes.set(xlabel="α", ylabel=f"{METRICS[column.metric].label} on {column.split}")
    axes.set_xlim(alphas[0] - span / 6, alphas[-1] + span / 6)
    axes.grid(axis="y")


CHART = Chart(
    title="The amount of smoothing",
    caption="The mean score at each α. Bars are one standard deviation over seeds, and a point "
    "without a bar is one seed. VS is not smoothed, so it is a level.",
    needs="a finished run of LS, LS+VS or MLS",
    draw=_draw,
)
