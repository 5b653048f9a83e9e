"""A claim, the effects that bear on it, and what they come to."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mlsctl.papers.tables.cells import LIMIT_MARK, MISSING, ONE_SEED_MARK
from mlsctl.papers.tables.notes import limit_note
from mlsctl.reports.published import Paper, PublishedClaim
from mlsctl.reports.selection import Selection
from mlsctl.reports.tables import Entry, Grid, Table, interval_text, signed

Verdict = Literal["supported", "contradicted", "inconclusive", "not run"]

_LONGEST_SETUP = 20
_RULE = (
    "An effect supports or contradicts a claim when its 95% interval lies wholly on one side of "
    "zero. A claim is supported when all its effects support it, and contradicted when one "
    "contradicts it and none supports it. The intervals are not adjusted for their number."
)
_ONE_SEED = (
    f"{ONE_SEED_MARK} One seed a side: this ignores seed noise, and other seeds may disagree."
)


@dataclass(frozen=True)
class Finding:
    """One measured effect. Without an `effect`, one that the claim needs and no run gives."""

    data: str
    """The dataset, with its caveats."""
    contrast: str
    """What is subtracted from what, such as `MLS - LS+VS, α=0.1`."""
    metric: str
    effect: float | None = None
    interval: tuple[float, float] | None = None
    counts_seed_noise: bool = False
    setup: str = ""
    """The settings, where they are needed to tell two findings apart."""
    comparison: dict[str, Any] | None = None
    """The test behind the interval, as `Comparison.to_json` gives it."""
    overlap: int | None = None
    """The pairs that it was measured on that are also in training."""
    reached_limit: int | None = None
    """The outputs of both sides that reached the length limit."""


Evidence = Callable[[Selection], Iterable[Finding]]


@dataclass(frozen=True)
class Claim:
    name: str
    paper: Paper
    findings: list[Finding] = field(default_factory=list)

    @property
    def wording(self) -> PublishedClaim:
        return self.paper.claims[self.name]

    @property
    def verdict(self) -> Verdict:
        verdicts = {self.verdict_on(finding) for finding in self.findings}
        if verdicts <= {"not run"}:
            return "not run"
        if verdicts == {"supported"}:
            return "supported"
        is_refuted = "contradicted" in verdicts and "supported" not in verdicts
        return "contradicted" if is_refuted else "inconclusive"

    @property
    def marked_verdict(self) -> str:
        is_marked = self.rests_on_one_seed and self.verdict != "inconclusive"
        return self.verdict + (ONE_SEED_MARK if is_marked else "")

    @property
    def rests_on_one_seed(self) -> bool:
        return any(map(self._is_decided_by_one_seed, self.findings))

    def verdict_on(self, finding: Finding) -> Verdict:
        if finding.effect is None:
            return "not run"
        if finding.interval is None or finding.interval[0] <= 0 <= finding.interval[1]:
            return "inconclusive"
        agrees = (finding.interval[0] > 0) == (self.wording.expects == "higher")
        return "supported" if agrees else "contradicted"

    def grid(self, short_setups: Mapping[str, str]) -> Grid:
        title = f"{self.marked_verdict.capitalize()}: {self.wording.statement}"
        header = [[name] for name in ("Data", "Contrast", "Effect", "95% interval", "Verdict")]
        rows = [self._row(each, short_setups.get(each.setup, each.setup)) for each in self.findings]
        return Grid(title, header, rows, left=2)

    def to_json(self) -> dict[str, Any]:
        findings = [
            self._facts(finding) | {"interval": finding.interval, "comparison": finding.comparison}
            for finding in self.findings
        ]
        described = {"name": self.name, "paper": self.paper.title, **self.wording.model_dump()}
        return described | {"verdict": self.verdict, "findings": findings}

    def records(self) -> list[dict[str, Any]]:
        about = {"claim": self.name, "statement": self.wording.statement}
        about["claim_verdict"] = self.verdict
        bounds = ("interval_low", "interval_high")
        return [
            about | self._facts(finding) | dict(zip(bounds, finding.interval or (), strict=False))
            for finding in self.findings
        ] or [about]

    def _facts(self, finding: Finding) -> dict[str, Any]:
        keys = ("data", "setup", "contrast", "metric", "effect", "counts_seed_noise")
        counts = ("overlap", "reached_limit")
        return {key: getattr(finding, key) for key in (*keys, *counts)} | {
            "verdict": self.verdict_on(finding)
        }

    def _row(self, finding: Finding, setup: str) -> list[Entry]:
        mark = ONE_SEED_MARK if self._is_decided_by_one_seed(finding) else ""
        cut = LIMIT_MARK if finding.reached_limit else ""
        absent = MISSING if finding.effect is None else "needs 2 seeds"
        return [
            Entry("; ".join(filter(None, [finding.data, setup]))),
            Entry(finding.contrast),
            Entry(MISSING if finding.effect is None else signed(finding.effect), cut),
            Entry(interval_text(finding.interval) if finding.interval else absent),
            Entry(self.verdict_on(finding), mark),
        ]

    def _is_decided_by_one_seed(self, finding: Finding) -> bool:
        is_decided = self.verdict_on(finding) in ("supported", "contradicted")
        return is_decided and not finding.counts_seed_noise


@dataclass(frozen=True)
class PaperClaims:
    paper: Paper
    claims: list[Claim]
    notes: list[str]

    @classmethod
    def judge(
        cls, selection: Selection, paper: Paper, evidence: Mapping[str, Evidence], notes: list[str]
    ) -> "PaperClaims":
        claims = [Claim(name, paper, list(evidence[name](selection))) for name in paper.claims]
        return cls(paper, claims, notes)

    def tested(self) -> "PaperClaims":
        return replace(self, claims=[claim for claim in self.claims if claim.verdict != "not run"])

    def sheet(self) -> Table:
        one_seed = [_ONE_SEED] if any(claim.rests_on_one_seed for claim in self.claims) else []
        title = f"Claims of {self.paper.title}, {self.paper.citation}"
        setups = self._short_setups()
        legend = [f"{short.capitalize()}: {setup}." for setup, short in setups.items()]
        grids = [claim.grid(setups) for claim in self.claims]
        counts = dict.fromkeys(
            f"{each.reached_limit:,} in {each.contrast} on {each.data}"
            for claim in self.claims
            for each in claim.findings
            if each.reached_limit
        )
        cut = [limit_note(counts)] if counts else []
        return Table(title, grids, [*legend, _RULE, *one_seed, *cut, *self.notes])

    def records(self) -> list[dict[str, Any]]:
        return [record for claim in self.claims for record in claim.records()]

    def _short_setups(self) -> dict[str, str]:
        """Long lists of settings move to the notes."""
        setups = dict.fromkeys(each.setup for claim in self.claims for each in claim.findings)
        long = [setup for setup in setups if len(setup) > _LONGEST_SETUP]
        return {setup: f"settings {number}" for number, setup in enumerate(long, 1)}
