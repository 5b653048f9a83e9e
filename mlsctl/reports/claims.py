"""A paper's claims and their verdicts, as a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlsctl.analysis.claims import Claim, Finding
from mlsctl.analysis.comparison import ONE_SEED_MARK
from mlsctl.metrics.diversity.measures import MEASURES
from mlsctl.metrics.significance import format_interval, look_levels
from mlsctl.reports.diagnosis import MATCHED_LABELS
from mlsctl.reports.tables import MISSING, Entry, Grid, Table, flat_interval, signed

LIMIT_MARK = "§"
_LONGEST_SETUP = 20
_MOST_COUNTS = 4
_RULE = (
    "An effect supports or contradicts a claim when its {} over seeds lies wholly on one "
    "side of zero. A claim is supported when all its effects support it, and contradicted when one "
    "contradicts it and none supports it. The intervals are not adjusted for their number."
)
_ONE_SEED = (
    f"{ONE_SEED_MARK} These models differ, but other seeds may not. A verdict needs two seeds each."
)


@dataclass(frozen=True)
class PaperClaims:
    title: str
    citation: str
    claims: list[Claim]
    notes: list[str]
    looks: Sequence[int] = ()

    def tested(self) -> "PaperClaims":
        return replace(self, claims=[claim for claim in self.claims if claim.verdict != "not run"])

    def table(self) -> Table:
        findings = [finding for claim in self.claims for finding in claim.findings]
        long = dict.fromkeys(each.setup for each in findings if len(each.setup) > _LONGEST_SETUP)
        setups = {setup: f"settings {number}" for number, setup in enumerate(long, 1)}
        interval = "interval" if self.looks else "95% interval"
        notes = [f"{short.capitalize()}: {setup}." for setup, short in setups.items()]
        notes += [_RULE.format(interval), *looks_note(self.looks)]
        notes += [_ONE_SEED] if any(map(_one_seed_mark, findings)) else []
        notes += limit_note(_counts_at_limit(findings))
        notes += dict.fromkeys(
            f"Cannot be judged on {each.data}: {_measure(each)}, since {each.obstacle}."
            for each in findings
            if each.obstacle
        )
        grids = [_grid(claim, setups, interval.capitalize()) for claim in self.claims]
        title = f"Claims of {self.title}, {self.citation}"
        return Table(title, grids, [*notes, *self.notes], records=self._records())

    def _records(self) -> list[dict[str, Any]]:
        records = []
        for claim in self.claims:
            about = {"claim": claim.name, "statement": claim.statement}
            for finding in claim.to_json()["findings"] or [{}]:
                finding.pop("comparison", None)
                records.append(about | {"claim_verdict": claim.verdict} | flat_interval(finding))
        return records

    def to_json(self) -> list[dict[str, Any]]:
        return [{"paper": self.title} | claim.to_json() for claim in self.claims]


def looks_note(looks: Sequence[int]) -> list[str]:
    if not looks:
        return []
    levels = zip(look_levels(looks), looks, strict=True)
    listed = ", ".join(f"{level:.3g} at {seeds} seeds" for level, seeds in levels)
    return [
        f"Tests and intervals are at the level of a planned look, and wait for the first: {listed}."
    ]


def limit_note(counts: Iterable[str]) -> list[str]:
    lead = "Outputs that reached the length limit and may be cut short, summed over seeds"
    listed = "; ".join(dict.fromkeys(counts))
    return [f"{LIMIT_MARK} {lead}: {listed}."] if listed else []


def _count_at_limit(finding: Finding) -> int:
    return 0 if finding.effect is None else finding.reached_limit or 0


def _counts_at_limit(findings: Sequence[Finding]) -> list[str]:
    """Only the highest, since many claims on diversity rest on the same few outputs."""
    cut = sorted(filter(_count_at_limit, findings), key=_count_at_limit, reverse=True)
    counts = [*dict.fromkeys(f"{it.reached_limit:,} in {it.contrast} on {it.data}" for it in cut)]
    rest = ["no more in any other"] * (len(counts) > _MOST_COUNTS)
    return counts[:_MOST_COUNTS] + rest


def _grid(claim: Claim, setups: Mapping[str, str], interval: str) -> Grid:
    """Long lists of settings stand in the notes, under their short names in `setups`."""
    rows: list[list[Entry]] = []
    for each in claim.findings:
        marks = _one_seed_mark(each) + LIMIT_MARK * bool(_count_at_limit(each))
        absent = MISSING if each.effect is None else "needs 2 seeds"
        short = f" (below the paper's {signed(each.published_effect or 0)})"
        rows.append(
            [
                Entry("; ".join(filter(None, [each.data, setups.get(each.setup, each.setup)]))),
                Entry(each.contrast + short * each.is_below_published),
                Entry(MISSING if each.effect is None else signed(each.effect), marks),
                Entry(format_interval(each.interval) if each.interval else absent),
                Entry(claim.verdict_on(each)),
            ]
        )
    header = [[name] for name in ("Data", "Contrast", "Effect", interval, "Verdict")]
    return Grid(f"{claim.verdict.capitalize()}: {claim.statement}", header, rows, left=2)


def _measure(finding: Finding) -> str:
    if finding.metric in MEASURES:
        return MEASURES[finding.metric].label
    return MATCHED_LABELS.get(finding.metric, finding.metric).removesuffix(", %")


def _one_seed_mark(finding: Finding) -> str:
    return ONE_SEED_MARK if finding.excludes_zero and not finding.counts_seed_noise else ""
