"""Table 6 as a picture: how often tokens are right, against the model's confidence in them."""

import logging

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score
from mlsctl.metrics.calibration import Bin, reliability
from mlsctl.reports.columns import Column, Seeds, columns_of
from mlsctl.reports.figures.canvas import GREY, Chart, look_of, panels, set_title
from mlsctl.reports.selection import Selection
from mlsctl.reports.systems import LS_VS, MLS, VS

log = logging.getLogger(__name__)

_SHOWN = (VS, LS_VS, MLS)
_FEWEST_TOKENS = 10


def _draw(selection: Selection) -> Figure | None:
    subjects = [
        (column, alpha)
        for group in selection.groups
        for column in columns_of(group, selection.split or "test", "ece")
        for alpha in group.alphas(_SHOWN) or [0.0]
        if any(column.seeds(system.at(alpha)).scored for system in _SHOWN)
    ]
    if not subjects:
        return None
    figure, placed = panels(subjects, size=(3.4, 3.5))
    for (column, alpha), axes in placed:
        _draw_panel(axes, column, alpha)
        about = [f"α={alpha:g}" if alpha else "", selection.setup_of(column.group)]
        set_title(axes, column.title, "; ".join(filter(None, about)))
    return figure


def _draw_panel(axes: Axes, column: Column, alpha: float) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, label="calibrated")
    for system in _SHOWN:
        seeds = column.seeds(system.at(alpha))
        if bins := _pooled_bins(seeds):
            look = look_of(system, label=f"{system.label}, ECE {seeds.mean:.2f}")
            axes.plot([each.confidence for each in bins], [each.accuracy for each in bins], **look)
    axes.set(xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1.02), ylim=(0, 1.02), aspect="equal")
    axes.grid()
    axes.legend(loc="best")


def _pooled_bins(seeds: Seeds) -> list[Bin]:
    statistics = []
    for run in seeds.scored:
        try:
            statistics.append(run.reading.score("ece").statistics)
        except MlsctlError as error:
            log.warning("The run %s is not drawn: %s", run.result.name, error)
    bins = reliability(Score("ece", "", np.concatenate(statistics))) if statistics else []
    return [each for each in bins if each.tokens >= _FEWEST_TOKENS]


CHART = Chart(
    title="Calibration",
    caption="The share of output tokens that are right, against the probability that the model "
    "gave them. Below the diagonal it is overconfident. Seeds are pooled, and bins of fewer than "
    f"{_FEWEST_TOKENS} tokens are not drawn.",
    needs="a finished run of VS, LS+VS or MLS",
    draw=_draw,
)
