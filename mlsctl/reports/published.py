"""What a paper printed and claimed, from `recipes/published/`."""

from functools import cache
from statistics import fmean
from typing import Literal

from pydantic import Field

from mlsctl.files import shipped
from mlsctl.settings import Settings, load_yaml

MLS_PAPER = "masked-label-smoothing"


class PublishedColumn(Settings):
    title: str
    recipe: str
    direction: str
    metric: str = "bleu_compound"
    split: str = "test"
    alpha: float = 0.1
    values: dict[str, float]
    """By the label of the row."""
    stars: dict[str, str] = Field(default_factory=dict)


class PublishedTable(Settings):
    columns: tuple[PublishedColumn, ...]
    notes: tuple[str, ...] = ()
    """What a reader of these numbers should know."""

    def effect(self, row: str, baseline: str, metric: str) -> float | None:
        """A row's mean difference from the baseline, over the columns of this metric."""
        gaps = [
            column.values[row] - column.values[baseline]
            for column in self.columns
            if column.metric == metric and {row, baseline} <= column.values.keys()
        ]
        return round(fmean(gaps), 2) if gaps else None


class PublishedClaim(Settings):
    statement: str
    source: str
    """Where in the paper, and what it found there."""
    expects: Literal["higher", "lower"] = "higher"
    """The side of zero on which the measured effect must lie."""


class Paper(Settings):
    title: str
    citation: str
    preset: str | None = None
    """The one that holds its settings."""
    tables: dict[int, PublishedTable] = Field(default_factory=dict)
    claims: dict[str, PublishedClaim] = Field(default_factory=dict)

    def table(self, number: int) -> PublishedTable:
        """One that the paper lacks has no columns."""
        return self.tables.get(number) or PublishedTable(columns=())


@cache
def load_paper(name: str = MLS_PAPER) -> Paper:
    path = shipped("published") / f"{name}.yaml"
    return Paper.parse(load_yaml(path), str(path))
