"""A row of the table, and the table as Markdown and as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any, Literal

from mlsctl.files import write_json, write_text

Kind = Literal["rate", "time", "cost"]
"""A `rate` or a `time` gives a speed-up, which should be high. A `cost` gives ours over theirs."""


@dataclass(frozen=True, kw_only=True)
class Result:
    title: str
    unit: str
    kind: Kind
    ours: Sequence[float]
    """One figure for each round."""
    peer: str
    theirs: Sequence[float]
    target: float | None = None
    """For the ratio."""
    gflops: float | None = None
    """Of the useful work, at our median speed."""
    machine_gflops: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float:
        return self._ratio_of(median(self.ours), median(self.theirs))

    @property
    def is_met(self) -> bool | None:
        if self.target is None:
            return None
        return self.ratio <= self.target if self.kind == "cost" else self.ratio >= self.target

    def cells(self) -> list[str]:
        by_round = list(map(self._ratio_of, self.ours, self.theirs))
        return [
            f"{self.title}, {self.unit}",
            _number(median(self.ours)),
            f"{self.peer}: {_number(median(self.theirs))}",
            f"{self.ratio:.2f}x",
            f"{min(by_round):.2f}-{max(by_round):.2f}" if len(by_round) > 1 else "",
            self._verdict(),
            self._share(),
        ]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"ratio": self.ratio, "met": self.is_met}

    def _ratio_of(self, ours: float, theirs: float) -> float:
        return theirs / ours if self.kind == "time" else ours / theirs

    def _verdict(self) -> str:
        if self.target is None:
            return ""
        return f"{'≤' if self.kind == 'cost' else '≥'} {self.target:g}x: {verdict(self.is_met)}"

    def _share(self) -> str:
        if not (self.gflops and self.machine_gflops):
            return ""
        return f"{self.gflops / self.machine_gflops:.0%} of {self.machine_gflops:,.0f} GFLOP/s"


def verdict(is_met: bool | None) -> str:
    return "met" if is_met else "MISSED"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def results_markdown(results: Sequence[Result]) -> str:
    header = ["", "mlsctl", "beside", "ratio", "by round", "target", "share of the matrix rate"]
    notes = [f"- {result.title}: {result.note}" for result in results if result.note]
    table = markdown_table(header, (result.cells() for result in results))
    return "\n".join([table, "", *notes])


def write_report(
    stem: Path, machine: Mapping[str, Any], markdown: str, record: Mapping[str, Any]
) -> str:
    """Write `stem`.md and `stem`.json, and return the first one's text."""
    described = "; ".join(f"{key} {value}" for key, value in machine.items())
    text = f"{markdown}\n\nMeasured with: {described}.\n"
    write_text(stem.with_suffix(".md"), text)
    write_json(stem.with_suffix(".json"), {"machine": machine, **record})
    return text


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
