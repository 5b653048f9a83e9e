"""The kinds of cell: a score of ours, a token class's share, and a number from the paper."""

from dataclasses import asdict, dataclass
from typing import Any, Protocol

from mlsctl.metrics.significance import Comparison
from mlsctl.papers.tables.power import Power
from mlsctl.reports.columns import Seeds
from mlsctl.reports.results import Result
from mlsctl.reports.tables import Entry

ONE_SEED_MARK, INCOMPLETE_MARK, LIMIT_MARK = "†", "‡", "§"
MISSING = "-"


class Cell(Protocol):
    @property
    def label(self) -> str: ...

    def entry(self) -> Entry: ...

    def record(self) -> dict[str, Any]: ...

    def to_json(self) -> dict[str, Any]: ...


@dataclass
class BaselineTest:
    """A cell against its column's baseline."""

    comparison: Comparison
    baseline: str
    test_set: str
    p_holm: float = 1.0
    """Set once all the table's comparisons are known."""
    power: Power | None = None

    def to_json(self) -> dict[str, Any]:
        adjusted = {"p_holm": self.p_holm, "stars": self.comparison.stars}
        power = asdict(self.power) if self.power else {}
        return self.comparison.to_json(self.baseline, self.test_set) | adjusted | power


@dataclass(frozen=True)
class ScoreCell:
    label: str
    metric: str
    seeds: Seeds
    test: BaselineTest | None = None
    is_possible: bool = True

    @property
    def status(self) -> str:
        if self.seeds.scored:
            return "finished"
        if self.seeds.unscored:
            return self.seeds.unscored[0][1]
        return "not run" if self.is_possible else "n/a"

    def entry(self) -> Entry:
        seeds = self.seeds
        if seeds.mean is None:
            return Entry(MISSING if self.status == "not run" else self.status)
        text = f"{seeds.mean:.2f}"
        if seeds.deviation is not None:
            text += f" ± {seeds.deviation:.2f} ({len(seeds.scored)})"
        marks = ""
        if self.test and (stars := self.test.comparison.stars):
            marks = stars if self.test.comparison.counts_seed_noise else stars + ONE_SEED_MARK
        marks += INCOMPLETE_MARK if seeds.unscored else ""
        return Entry(text, marks + (LIMIT_MARK if seeds.reached_limit else ""))

    def record(self) -> dict[str, Any]:
        record = self._summary()
        record.update(metric=self.metric, value=self.seeds.mean)
        if self.test:
            record |= self.test.to_json()
            record["interval_low"], record["interval_high"] = record.pop("interval")
        return record

    def to_json(self) -> dict[str, Any]:
        runs = [
            *(self._run(run.result, "finished", run.value) for run in self.seeds.scored),
            *(self._run(result, status, None) for result, status in self.seeds.unscored),
        ]
        comparison = self.test.to_json() if self.test else None
        return self._summary() | {
            self.metric: self.seeds.mean,
            "runs": runs,
            "comparison": comparison,
        }

    def _run(self, result: Result, status: str, value: float | None) -> dict[str, Any]:
        return {"name": result.name, "seed": result.seed, "status": status, self.metric: value}

    def _summary(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "status": self.status,
            "seeds": len(self.seeds.scored),
            "deviation": self.seeds.deviation,
            "reached_limit": self.seeds.reached_limit,
        }


@dataclass(frozen=True)
class ShareCell:
    label: str
    share: float
    count: int

    def entry(self) -> Entry:
        return Entry(f"{self.share:.1f}% ({self.count:,})")

    def record(self) -> dict[str, Any]:
        return {"label": self.label, "metric": "share", "value": self.share, "count": self.count}

    def to_json(self) -> dict[str, Any]:
        return {"label": self.label, "share": self.share, "count": self.count}


@dataclass(frozen=True)
class PublishedCell:
    label: str
    metric: str
    value: float | None
    stars: str = ""

    def entry(self) -> Entry:
        if self.value is None:
            return Entry("")
        is_share = self.metric == "share"
        return Entry(f"{self.value:.0f}%" if is_share else f"{self.value:.2f}", self.stars)

    def record(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "metric": self.metric,
            "value": self.value,
            "stars": self.stars,
        }

    def to_json(self) -> dict[str, Any]:
        """Under a key of its own, so that no script takes it for a result."""
        return {"label": self.label, "published_value": self.value, "stars": self.stars}
