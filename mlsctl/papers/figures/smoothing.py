"""The paper's Figure 2: the label that each way of smoothing gives, on ten tokens."""

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from mlsctl.papers.variants import DEFAULT_ALPHA, LS_VS, MLS, WLS, System
from mlsctl.reports.figures import BLACK, CLASS_COLOURS, Chart, add_legend, panels, set_title
from mlsctl.reports.selection import Selection

# The gold token comes first, and is a target token.
_TOKENS = ("y", "t1", "t2", "t3", "c1", "c2", "c3", "s1", "s2", "s3")
_CLASSES = ("target",) * 4 + ("common",) * 3 + ("source",) * 3
_SHOWN = (LS_VS, WLS._replace(betas=(0.5, 0.25, 0.25)), WLS, MLS)


def soft_label(system: System) -> list[float]:
    """`(1 - α) onehot + α q` for the ten tokens."""
    if system.betas:
        betas = dict(zip(("target", "common", "source"), system.betas, strict=True))
        weights = [betas[kind] / _CLASSES.count(kind) for kind in _CLASSES]
    else:
        weights = [float(system.smoothing != "mls" or kind != "source") for kind in _CLASSES]
    gold, *others = (system.alpha * weight / sum(weights) for weight in weights)
    return [1 - system.alpha + gold, *others]


def _draw(selection: Selection) -> Figure:
    alphas = {run.settings.alpha for run in selection.runs} - {0.0}
    alpha = alphas.pop() if len(alphas) == 1 else DEFAULT_ALPHA
    figure, placed = panels([system.at(alpha) for system in _SHOWN], size=(3.4, 2.1), across=2)
    top = alpha / 4
    for system, axes in placed:
        gold, *others = soft_label(system)
        axes.bar(_TOKENS[0], top, color=BLACK, label="gold token")
        axes.text(0, top * 0.4, f"{gold:.3f}", color="white", rotation=90, ha="center", va="center")
        # A gap across the gold token's bar shows that it is cut short.
        axes.plot([-0.45, 0.45], [top * 0.78, top * 0.86], color="white", linewidth=2.5)
        for at, mass in enumerate(others, 1):
            axes.bar(_TOKENS[at], mass, color=CLASS_COLOURS[_CLASSES[at]], label=_CLASSES[at])
            if not mass:
                axes.text(at, top / 50, "0", ha="center", va="bottom")
        axes.set(ylim=(0, top), ylabel="Probability")
        axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.grid(axis="y")
        set_title(axes, system.full_label)
    add_legend(figure)
    return figure


CHART = Chart(
    title="Where smoothing puts probability",
    caption="An illustration on a vocabulary of ten tokens: the gold token y, and three each of "
    "the target, common and source classes. WLS's weights are in that order.",
    needs="nothing",
    draw=_draw,
)
