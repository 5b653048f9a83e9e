"""Whole learning curves, with every arm on the same axes."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle, product
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from mlsctl.analysis.arms import Arm
from mlsctl.analysis.observations import RunObservation
from mlsctl.reports.arms import ArmsTable
from mlsctl.reports.figures import canvas
from mlsctl.reports.page.section import Section, as_image, fill
from mlsctl.runs.store import Run
from mlsctl.training.history import perplexity

Curve = dict[int, list[float]]
"""For each update, the value of each seed."""
Look = tuple[str, str]
"""A line's style, by a name that matplotlib and CSS share, and its colour."""

_SPLITS = {"valid": "Validation", "train": "Training"}
# The loss depends on the smoothing, so the arms are compared by the NLL.
_NOT_DRAWN = {"split", "epoch", "update", "loss", "lr", "tokens", "seconds"}
_NAMES = {"nll": "perplexity", "bleu": "BLEU"}
_COLOURS = (canvas.BLUE, canvas.VERMILION, canvas.GREEN, canvas.PURPLE, canvas.ORANGE, canvas.SKY)
_BASELINE = ("dashed", canvas.BLACK)
_MOST_MARKED = 30


def learning_curves(experiments: Sequence[ArmsTable]) -> Section | None:
    shown = list(filter(None, map(_card, experiments)))
    return Section("Learning curves", fill("curves.html", shown=shown)) if shown else None


def curves_of(runs: Sequence[Run]) -> dict[tuple[str, str], Curve]:
    """By split and series. Seeds may stop at different updates."""
    found: dict[tuple[str, str], Curve] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for split, name, update, value in _logged(run):
            found[split, name][update].append(perplexity(value) if name == "nll" else value)
    return found


def _logged(run: Run) -> Iterator[tuple[str, str, int, float]]:
    """Every number in the log, under whatever name a loss gave it."""
    path = run.history.path
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # Cut short by a crash.
            row = json.loads(line)
            for key, item in row.items() if row["split"] in _SPLITS else ():
                named = item if isinstance(item, dict) else {} if key in _NOT_DRAWN else {key: item}
                for name, value in named.items():
                    if isinstance(value, int | float) and math.isfinite(value):
                        yield row["split"], name, int(row["update"]), value


def _card(table: ArmsTable) -> dict[str, Any] | None:
    experiment = table.experiment
    # Arms that decode the same weights have one curve.
    trained: dict[tuple[str, ...], list[Arm]] = defaultdict(list)
    for arm in experiment.arms:
        trained[tuple(run.name for run in _runs(arm))].append(arm)
    looks = cycle(product(("solid", "dotted", "dashed"), _COLOURS))
    lines = [
        (arms, _BASELINE if experiment.baseline_arm in arms else next(looks), curves)
        for arms in trained.values()
        if (curves := curves_of(_runs(arms[0])))
    ]
    series = dict.fromkeys(key for _, _, curves in lines for key in curves)
    panels = []
    for key in sorted(series, key=lambda key: (key[1] != "nll", key[0] != "valid")):
        drawn = [(look, curves[key]) for _, look, curves in lines if key in curves]
        image = canvas.render(partial(_draw, drawn, key[1] == "nll"), "svg") or b""
        panels.append((f"{_SPLITS[key[0]]} {_NAMES.get(key[1], key[1])}", as_image(image)))
    vocabularies = {(arms[0].labels["data"], arms[0].labels["vocab"]) for arms, _, _ in lines}
    card = {
        "title": table.subject_or_default,
        "legend": [(", ".join(map(table.name_of, arms)), look) for arms, look, _ in lines],
        "panels": panels,
        "has_one_vocabulary": len(vocabularies) == 1,
    }
    return card if panels else None


def _runs(arm: Arm) -> list[Run]:
    found = (each for seeds in arm.observations.values() for each in seeds)
    return list(
        {each.name: each.run for each in found if isinstance(each, RunObservation)}.values()
    )


def _draw(lines: Sequence[tuple[Look, Mapping[int, list[float]]]], is_perplexity: bool) -> Figure:
    figure = Figure(figsize=(4.4, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="Updates")
    for (style, colour), curve in lines:
        updates, values = zip(*sorted(curve.items()), strict=True)
        marker = "o" if len(updates) <= _MOST_MARKED else ""
        means, layer = list(map(fmean, values)), 2 + (style != "solid")  # Dashes stay in sight.
        axes.plot(updates, means, c=colour, ls=style, marker=marker, ms=2.5, zorder=layer)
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
