"""How many seeds it would take to detect the gain that the paper reports for MLS."""

from dataclasses import dataclass

from mlsctl.metrics.significance import MAX_SEEDS, Comparison, seeds_needed
from mlsctl.reports.tables import Entry, Grid, signed

_NOTE = (
    "Seeds needed: runs a side that find the paper's effect at p < 0.05 four times in five, at the "
    "noise measured here. No number is enough if the test set is too small for so slight an "
    "effect; the last column leaves its noise out. For a dataset that the paper lacks, the effect "
    "is its mean over this table."
)
_TOO_MANY = f"over {MAX_SEEDS:,}"


@dataclass(frozen=True)
class Power:
    paper_effect: float
    seeds_needed: int | None
    """None with one seed a side, which shows no seed noise, or if no number would do."""
    seeds_needed_on_this_test_set: int | None

    @classmethod
    def of(cls, comparison: Comparison, effect: float) -> "Power":
        deviation = comparison.seed_deviation
        on_this_test_set = None if deviation is None else seeds_needed(effect, deviation)
        return cls(effect, comparison.seeds_needed(effect), on_this_test_set)

    def row(self, subject: str) -> list[Entry]:
        return [
            Entry(subject),
            Entry(signed(self.paper_effect)),
            Entry(str(self.seeds_needed or _TOO_MANY)),
            Entry(str(self.seeds_needed_on_this_test_set or _TOO_MANY)),
        ]


def power_grid(rows: list[list[Entry]]) -> Grid:
    header = [["MLS against LS+VS"], ["Paper's", "effect"], ["Seeds", "needed"]]
    return Grid(
        "Seeds to detect the paper's effect",
        [*header, ["On this", "test set"]],
        rows,
        is_detail=True,
        note=_NOTE,
    )
