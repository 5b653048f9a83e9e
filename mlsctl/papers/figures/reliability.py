"""Table 6 as a picture: how often tokens are right, against the model's confidence in them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlsctl.metrics.base import Score
from mlsctl.metrics.calibration import reliability
from mlsctl.papers.figures import style_of
from mlsctl.papers.variants import LS_VS, MLS, VS, Condition, conditions_of
from mlsctl.reports.figures import GREY, Chart, panels, set_title
from mlsctl.reports.selection import Selection

_SHOWN = (VS, LS_VS, MLS)
_FEWEST_TOKENS = 10


def _draw(selection: Selection) -> Figure | None:
    subjects = [
        (condition, alpha)
        for condition in conditions_of(selection)
        for alpha in condition.group.alphas(_SHOWN) or [0.0]
        if any(condition.arm(system.at(alpha)).observations for system in _SHOWN)
    ]
    if not subjects:
        return None
    figure, placed = panels(subjects, size=(3.4, 3.5))
    for (condition, alpha), axes in placed:
        _draw_panel(axes, condition, alpha)
        about = [f"α={alpha:g}" if alpha else "", condition.group.setup]
        set_title(axes, condition.title(), "; ".join(filter(None, about)))
    return figure


def _draw_panel(axes: Axes, condition: Condition, alpha: float) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, label="calibrated")
    experiment = condition.experiment([system.at(alpha) for system in _SHOWN], "ece")
    for system, arm in zip(_SHOWN, experiment.arms, strict=True):
        if (result := experiment.result(arm, "ece", experiment.columns[-1])).scores:
            pooled = np.concatenate([score.statistics for score in result.scores.values()])
            bins = [b for b in reliability(Score("ece", "", pooled)) if b.tokens >= _FEWEST_TOKENS]
            style = style_of(system, label=f"{system.label}, ECE {result.mean:.2f}")
            axes.plot([each.confidence for each in bins], [each.accuracy for each in bins], **style)
    axes.set(xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1.02), ylim=(0, 1.02), aspect="equal")
    axes.grid()
    axes.legend(loc="best")


CHART = Chart(
    title="Calibration",
    caption="The share of output tokens that are right, against the probability that the model "
    "gave them. Below the diagonal it is overconfident. Seeds are pooled, and bins of fewer than "
    f"{_FEWEST_TOKENS} tokens are not drawn.",
    needs="a finished run of VS, LS+VS or MLS",
    draw=_draw,
)
