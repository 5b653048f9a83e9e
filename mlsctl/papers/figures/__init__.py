"""The papers' figures, in which a variant always looks the same."""

from typing import Any

from mlsctl.papers.variants import System
from mlsctl.reports.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION

# Markers and dashes repeat what the colours say, for print in grey.
_STYLES = {
    "Transformer": (GREY, "v", ":"),
    "VS": (SKY, "^", ":"),
    "LS": (GREEN, "D", "-."),
    "LS+VS": (BLUE, "s", "--"),
    "WLS": (PURPLE, "P", "-."),
    "MLS": (VERMILION, "o", "-"),
}
_OTHER = (ORANGE, "X", "-")


def style_of(system: System, **changes: Any) -> dict[str, Any]:
    """Keywords for `Axes.plot`, the same for a variant in every figure."""
    colour, marker, dashes = _STYLES.get(system._replace(betas=None).label, _OTHER)
    return {"color": colour, "marker": marker, "linestyle": dashes, "label": system.label} | changes
