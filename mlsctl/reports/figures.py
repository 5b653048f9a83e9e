"""What all figures share: style, colours that the colour-blind can tell apart, and panels."""

import io
import logging
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from mlsctl.reports.selection import Selection

log = logging.getLogger(__name__)

Subject = TypeVar("Subject")

# Okabe and Ito's palette.
BLACK, ORANGE, SKY, GREEN = "#000000", "#E69F00", "#56B4E9", "#009E73"
BLUE, VERMILION, PURPLE, GREY = "#0072B2", "#D55E00", "#CC79A7", "#777777"
CLASS_COLOURS = {"source": ORANGE, "common": GREEN, "target": BLUE}

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "figure.constrained_layout.hspace": 0.07,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.hashsalt": "mlsctl",  # The same runs give the same file.
    "text.parse_math": False,  # A `$` in a name is text.
}

# Each with its metadata. Without dates, the same runs give the same bytes.
FILE_KINDS: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
}

_MOST_PANELS = 12
_TITLE_WIDTH = 42


@dataclass(frozen=True)
class Chart:
    """A figure that `--figure` can name."""

    title: str
    caption: str
    needs: str
    """Completes "The figure needs ...", for when `draw` finds nothing and returns None."""
    draw: Callable[[Selection], Figure | None]


def render(draw: Callable[[], Figure | None], kind: str) -> bytes | None:
    """As png, svg or pdf, or None if there is nothing to draw."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; nothing can be done about it.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if (figure := draw()) is None:
            return None
        image = io.BytesIO()
        figure.savefig(image, format=kind, metadata=FILE_KINDS[kind])
    return image.getvalue()


def panels(
    subjects: Sequence[Subject], size: tuple[float, float] = (3.4, 3.1), across: int = 3
) -> tuple[Figure, list[tuple[Subject, Axes]]]:
    """A panel of `size` inches for each subject."""
    if len(subjects) > _MOST_PANELS:
        log.warning(
            "Drawing the first %d of %d panels. Choose with --data or --where.",
            _MOST_PANELS,
            len(subjects),
        )
    shown = subjects[:_MOST_PANELS]
    rows = math.ceil(len(shown) / across)
    columns = math.ceil(len(shown) / rows)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [
        (subject, figure.add_subplot(rows, columns, index))
        for index, subject in enumerate(shown, 1)
    ]


def set_title(axes: Axes, *lines: str) -> None:
    axes.set_title("\n".join(textwrap.fill(line, _TITLE_WIDTH) for line in lines if line))


def add_legend(figure: Figure, columns: int = 4) -> None:
    """One legend under all the panels, with each label once."""
    found: Iterable[tuple[Any, Any]] = (axes.get_legend_handles_labels() for axes in figure.axes)
    handles = {
        label: handle for each, labels in found for handle, label in zip(each, labels, strict=True)
    }
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=columns, columnspacing=1.2
    )


def rows_of(
    subjects: Sequence[Subject], size: tuple[float, float], most: int
) -> tuple[Figure, list[tuple[Subject, SubFigure]]]:
    """A row of `size` inches for each subject."""
    if len(subjects) > most:
        log.warning(
            "Drawing the first %d of %d rows. Choose with --data or --where.", most, len(subjects)
        )
    shown = subjects[:most]
    figure = Figure(figsize=(size[0], size[1] * len(shown)), layout="constrained")
    rows = figure.subfigures(len(shown), squeeze=False)
    return figure, list(zip(shown, rows.flat, strict=True))
