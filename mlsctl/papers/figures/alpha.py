"""Table 4 as a picture: the score against the amount of smoothing."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlsctl.metrics.base import label_of
from mlsctl.papers.figures import style_of
from mlsctl.papers.variants import (
    LS,
    LS_VS,
    MLS,
    PAPER_METRIC,
    VS,
    Condition,
    conditions_of,
)
from mlsctl.reports.figures import Chart, add_legend, panels, set_title
from mlsctl.reports.selection import Selection

_SHOWN = (LS, LS_VS, MLS)


def _draw(selection: Selection) -> Figure | None:
    if not (found := list(filter(_scored_alphas, conditions_of(selection)))):
        return None
    figure, placed = panels([each for each in found if len(_scored_alphas(each)) > 1] or found)
    for condition, axes in placed:
        _draw_panel(axes, condition, selection.metric or PAPER_METRIC)
        set_title(axes, condition.title(), condition.group.setup)
    add_legend(figure)
    return figure


def _scored_alphas(condition: Condition) -> list[float]:
    return [
        alpha
        for alpha in condition.group.alphas(_SHOWN)
        if any(condition.arm(system.at(alpha)).observations for system in _SHOWN)
    ]


def _draw_panel(axes: Axes, condition: Condition, metric: str) -> None:
    alphas = _scored_alphas(condition)
    experiment = condition.experiment([VS, *(row.at(a) for row in _SHOWN for a in alphas)], metric)
    split, span = experiment.columns[-1], (alphas[-1] - alphas[0]) or 0.2
    for place, system in enumerate(_SHOWN, -1):
        shift = place * span / 40  # Keeps the error bars apart.
        found = {
            at: experiment.result(condition.arm(system.at(at)), metric, split) for at in alphas
        }
        if scored := {at + shift: result for at, result in found.items() if result.scores}:
            means = [result.mean or 0 for result in scored.values()]
            deviations = [result.deviation or float("nan") for result in scored.values()]
            axes.errorbar(list(scored), means, deviations, capsize=2, **style_of(system))
    if (unsmoothed := experiment.result(condition.arm(VS), metric, split).mean) is not None:
        axes.axhline(unsmoothed, **style_of(VS, marker=""))
    axes.set_xticks(alphas, [f"{alpha:g}" for alpha in alphas])
    axes.set(xlabel="α", ylabel=f"{label_of(metric)} on {', '.join(condition.splits)}")
    axes.set_xlim(alphas[0] - span / 6, alphas[-1] + span / 6)
    axes.grid(axis="y")


CHART = Chart(
    title="The amount of smoothing",
    caption="The mean score at each α. Bars are one standard deviation over seeds, and a point "
    "without a bar is one seed. VS is not smoothed, so it is a horizontal line.",
    needs="a finished run of LS, LS+VS or MLS",
    draw=_draw,
)
