"""The figures, by name, and saving one."""

from functools import partial
from pathlib import Path

from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import atomic_write
from mlsctl.papers.figures import (
    alpha,
    diversity,
    matched,
    perplexity,
    reliability,
    smoothing,
    venn,
)
from mlsctl.reports.figures import FILE_KINDS, Chart, render
from mlsctl.reports.selection import Selection

FIGURES: dict[str, Chart] = {
    "venn": venn.CHART,
    "smoothing": smoothing.CHART,
    "perplexity": perplexity.CHART,
    "alpha": alpha.CHART,
    "reliability": reliability.CHART,
    "diversity": diversity.CHART,
    "pronouns": matched.PRONOUNS_CHART,
    "matched-bleu": matched.BUCKETS_CHART,
}


def render_figure(selection: Selection, name: str, kind: str) -> bytes | None:
    """The figure as png, svg or pdf, or None if no run gives it anything to show."""
    if name not in FIGURES:
        raise MlsctlError(f"There is no figure '{name}'.", suggest(name, FIGURES))
    return render(partial(FIGURES[name].draw, selection), kind)


def write_figure(selection: Selection, name: str, path: Path) -> Path:
    """The ending of `path` chooses the format."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FILE_KINDS:
        raise MlsctlError(f"A figure cannot be written as {path}.", "End it in .png, .svg or .pdf.")
    image = render_figure(selection, name, kind)
    if image is None:
        raise MlsctlError(f"The figure '{name}' needs {FIGURES[name].needs}, and there is none.")
    with atomic_write(path) as scratch:
        scratch.write_bytes(image)
    return path
