"""Whole learning curves, with every arm on the same axes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, product
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from mlsctl.analysis.arms import Arm
from mlsctl.analysis.observations import intact_log
from mlsctl.reports.arms import ArmsTable
from mlsctl.reports.figures import BLACK, BLUE, GREEN, ORANGE, PURPLE, SKY, VERMILION, render
from mlsctl.reports.page.section import Section, as_image, fill
from mlsctl.runs.store import Run
from mlsctl.training.history import TrainRow, perplexity

Curve = dict[int, list[float]]
"""For each update, the value of each seed."""
LineStyle = tuple[str, str]
"""A line's dashes, by a name that matplotlib and CSS share, and its colour."""

_SPLITS = {"valid": "Validation", "train": "Training"}
_NAMES = {"nll": "perplexity", "bleu": "BLEU"}
_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
_BASELINE = ("dashed", BLACK)
_MOST_MARKED = 30


def learning_curves(experiments: Sequence[ArmsTable]) -> Section | None:
    shown = list(filter(None, map(_card, experiments)))
    return Section("Learning curves", fill("curves.html", shown=shown)) if shown else None


def _curves_of(runs: Sequence[Run]) -> dict[tuple[str, str], Curve]:
    """By split and series. Seeds may stop at different updates."""
    found: dict[tuple[str, str], Curve] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for split, name, update, value in _logged(run):
            found[split, name][update].append(perplexity(value) if name == "nll" else value)
    return found


def _logged(run: Run) -> Iterator[tuple[str, str, int, float]]:
    """The loss depends on the smoothing, so the arms are compared by the NLL."""
    for row in intact_log(run):
        split, others = (
            ("train", row.logged) if isinstance(row, TrainRow) else ("valid", {"bleu": row.bleu})
        )
        for name, value in {"nll": row.nll, **others}.items():
            if isinstance(value, int | float) and math.isfinite(value):
                yield split, name, row.update, value


def _card(table: ArmsTable) -> dict[str, Any] | None:
    experiment = table.experiment
    # Arms of the same runs, such as their ensemble or another decoding, have one curve.
    trained: dict[tuple[str, ...], list[Arm]] = defaultdict(list)
    for arm in experiment.arms:
        trained[tuple(run.name for run in arm.runs)].append(arm)
    styles = cycle(product(("solid", "dotted", "dashed"), _COLOURS))
    lines = [
        (arms, _BASELINE if experiment.baseline_arm in arms else next(styles), curves)
        for arms in trained.values()
        if (curves := _curves_of(arms[0].runs))
    ]
    series = dict.fromkeys(key for _, _, curves in lines for key in curves)
    panels = []
    for key in sorted(series, key=lambda key: (key[1] != "nll", key[0] != "valid")):
        drawn = [(style, curves[key]) for _, style, curves in lines if key in curves]
        image = render(partial(_draw, drawn, key[1] == "nll"), "svg") or b""
        panels.append((f"{_SPLITS[key[0]]} {_NAMES.get(key[1], key[1])}", as_image(image)))
    vocabularies = {(arms[0].labels["data"], arms[0].labels["vocab"]) for arms, _, _ in lines}
    card = {
        "title": table.subject_or_default,
        "legend": [(", ".join(map(table.name_of, arms)), style) for arms, style, _ in lines],
        "panels": panels,
        "has_one_vocabulary": len(vocabularies) == 1,
    }
    return card if panels else None


def _draw(
    lines: Sequence[tuple[LineStyle, Mapping[int, list[float]]]], is_perplexity: bool
) -> Figure:
    figure = Figure(figsize=(4.4, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="Updates")
    for (dashes, colour), curve in lines:
        updates, values = zip(*sorted(curve.items()), strict=True)
        marker = "o" if len(updates) <= _MOST_MARKED else ""
        means, layer = list(map(fmean, values)), 2 + (dashes != "solid")  # Dashes stay in sight.
        axes.plot(updates, means, c=colour, ls=dashes, marker=marker, ms=2.5, zorder=layer)
        lows, highs = list(map(min, values)), list(map(max, values))
        axes.fill_between(updates, lows, highs, color=colour, alpha=0.14, linewidth=0)
    low, high = axes.dataLim.intervaly
    if is_perplexity and high > 5 * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.set_xlim(left=0)
    axes.grid()
    return figure
