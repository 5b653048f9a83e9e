"""The paper's Figure 1, for each dataset, with areas in proportion to the token counts."""

import math
from collections.abc import Mapping, Sequence

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from mlsctl.reports.corpora import ReportedDataset
from mlsctl.reports.figures import CLASS_COLOURS, GREY, Chart, panels, set_title
from mlsctl.reports.selection import Selection

_EXAMPLES, _LONGEST_EXAMPLE = 3, 12
_LABEL_X = {"source": -1.0, "common": 0.0, "target": 1.0}
_HALF_WIDTH, _LABEL_Y = 1.5, -0.85


def circles(sizes: Mapping[str, int]) -> tuple[float, float, float]:
    """Two radii and the distance between the centres, for shapes with a total area of 1."""
    from scipy.optimize import brentq

    source, common, target = (sizes[name] / sum(sizes.values()) for name in _LABEL_X)
    left, right = math.sqrt((source + common) / math.pi), math.sqrt((target + common) / math.pi)
    if not common:
        return left, right, left + right
    if not source or not target:
        return left, right, abs(left - right)
    nearest, farthest = abs(left - right) + 1e-9, left + right
    return left, right, brentq(lambda gap: _overlap(left, right, gap) - common, nearest, farthest)


def _overlap(left: float, right: float, gap: float) -> float:
    def segment(radius: float, other: float) -> float:
        cosine = (gap**2 + radius**2 - other**2) / (2 * gap * radius)
        angle = 2 * math.acos(max(-1.0, min(1.0, cosine)))
        return radius**2 * (angle - math.sin(angle)) / 2

    return segment(left, right) + segment(right, left)


def _draw(selection: Selection) -> Figure | None:
    corpora = [corpus for corpus in selection.corpora if corpus.class_sizes]
    if not corpora:
        return None
    figure, placed = panels(corpora, size=(3.4, 3.0))
    for corpus, axes in placed:
        _draw_panel(axes, corpus)
    return figure


def _draw_panel(axes: Axes, corpus: ReportedDataset) -> None:
    sizes, scale = corpus.class_sizes, 1.55
    left, right, gap = (scale * length for length in circles(sizes))
    first = (left - right - gap) / 2
    second = first + gap
    axes.add_patch(Circle((first, 0), left, color=CLASS_COLOURS["source"], linewidth=0))
    disc = axes.add_patch(Circle((second, 0), right, color=CLASS_COLOURS["target"], linewidth=0))
    lens = axes.add_patch(Circle((first, 0), left, color=CLASS_COLOURS["common"], linewidth=0))
    lens.set_clip_path(disc)
    edges = [first - left, second - right, first + left, second + right]
    for index, (name, size) in enumerate(sizes.items()):
        middle = (edges[index] + edges[index + 1]) / 2
        text = f"{name.capitalize()}\n{size / sum(sizes.values()):.0%} ({size:,})"
        leader = {"arrowstyle": "-", "color": "#222222", "linewidth": 0.6, "relpos": (0.5, 1)}
        place = _LABEL_X[name], _LABEL_Y - 0.15
        arrow = leader if size else None
        axes.annotate(text, (middle, 0), place, ha="center", va="top", arrowprops=arrow)
        examples = _printable(corpus.record.vocabulary.get("examples", {}).get(name, []))
        below = "\n".join(examples[:_EXAMPLES])
        axes.text(place[0], place[1] - 0.38, below, ha="center", va="top", color=GREY, size=7.5)
    axes.set(xlim=(-_HALF_WIDTH, _HALF_WIDTH), ylim=(-1.8, 0.9), aspect="equal")
    axes.set_axis_off()
    set_title(axes, f"{corpus.marked_title}, {corpus.direction}")


def _printable(tokens: Sequence[str]) -> list[str]:
    """Those that fit and that the font can show, words before punctuation."""
    glyphs = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    fitting = [token for token in tokens if len(token) <= _LONGEST_EXAMPLE]
    printable = [token for token in fitting if all(ord(letter) in glyphs for letter in token)]
    return sorted(printable, key=lambda token: not token.isalpha())


CHART = Chart(
    title="The shared vocabulary",
    caption="Tokens of the joint dictionary that occur only in the source language, in both, or "
    "only in the target language, with frequent examples. Areas are in proportion to the counts.",
    needs="a prepared dataset",
    draw=_draw,
)
