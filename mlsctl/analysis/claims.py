"""A published claim, the effects that bear on it, and what they come to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

ClaimVerdict = Literal["supported", "contradicted", "inconclusive", "cannot be judged", "not run"]


@dataclass(frozen=True)
class Finding:
    """One measured effect. Without an `effect`, one that the claim needs and no run gives."""

    data: str
    """The dataset, with its caveats."""
    contrast: str
    """What is subtracted from what."""
    metric: str
    setup: str = ""
    """The settings, where they are needed to tell two findings apart."""
    effect: float | None = None
    interval: tuple[float, float] | None = None
    counts_seed_noise: bool = False
    """Whether both systems have several seeds."""
    published_effect: float | None = None
    overlap: int | None = None
    """The pairs that it was measured on that are also in training."""
    reached_limit: int | None = None
    """The outputs of both systems that reached the length limit."""
    comparison: dict[str, Any] | None = None
    """The test behind the interval, as `Effect.to_json` gives it."""
    obstacle: str = ""
    """Why its measure cannot show an effect at this size, if it cannot. `effect` is then None."""

    @property
    def excludes_zero(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]

    @property
    def is_below_published(self) -> bool:
        """Whether the whole interval falls short of it, in the direction that was published."""
        if not (self.published_effect and self.interval and self.counts_seed_noise):
            return False
        return all(end / self.published_effect < 1 for end in self.interval)


@dataclass(frozen=True)
class Claim:
    name: str
    statement: str
    source: str
    expects: Literal["higher", "lower"]
    findings: Sequence[Finding] = ()

    @property
    def verdict(self) -> ClaimVerdict:
        verdicts = set(map(self.verdict_on, self.findings))
        if verdicts <= {"not run", "cannot be judged"}:
            return "cannot be judged" if "cannot be judged" in verdicts else "not run"
        verdicts.discard("cannot be judged")
        if verdicts == {"supported"}:
            return "supported"
        is_refuted = "contradicted" in verdicts and "supported" not in verdicts
        return "contradicted" if is_refuted else "inconclusive"

    def verdict_on(self, finding: Finding) -> ClaimVerdict:
        """A claim is about a way of training, of which one seed says nothing."""
        if finding.effect is None:
            return "cannot be judged" if finding.obstacle else "not run"
        if not (finding.excludes_zero and finding.counts_seed_noise):
            return "inconclusive"
        return "supported" if (finding.effect > 0) == (self.expects == "higher") else "contradicted"

    def to_json(self) -> dict[str, Any]:
        findings = [
            vars(each)
            | {"verdict": self.verdict_on(each), "below_published": each.is_below_published}
            for each in self.findings
        ]
        return vars(self) | {"verdict": self.verdict, "findings": findings}
