"""Figures in which each subject has several panels, under a title of its own."""

import logging
from collections.abc import Sequence

from matplotlib.figure import Figure, SubFigure

from mlsctl.reports.figures.canvas import Subject

log = logging.getLogger(__name__)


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
