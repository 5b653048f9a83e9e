"""What a paper printed and claimed, from `recipes/published/`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import Any, Literal

from pydantic import Field

from mlsctl.analysis.claims import Claim, Finding
from mlsctl.data.recipe import load_recipe
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.files import shipped
from mlsctl.papers.variants import Condition
from mlsctl.reports.claims import PaperClaims
from mlsctl.reports.commands import departures
from mlsctl.reports.corpora import ReportedDataset
from mlsctl.settings import Settings, load_yaml
from mlsctl.training.settings import configure

MLS_PAPER = "masked-label-smoothing"
_MOST_NAMED = 4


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

    def find(self, **alike: Any) -> PublishedColumn | None:
        found = (c for c in self.columns if all(getattr(c, k) == v for k, v in alike.items()))
        return next(found, None)

    def effect(self, row: str, baseline: str, metric: str, **alike: Any) -> float | None:
        """A row minus the baseline in the column that is `alike`, or else its mean over all."""
        both = [c for c in self.columns if c.metric == metric and {row, baseline} <= {*c.values}]
        own = self.find(metric=metric, **alike)
        gaps = [
            c.values[row] - c.values[baseline] for c in ([own] if own in both and own else both)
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

    def judge(self, findings: Mapping[str, Iterable[Finding]], notes: list[str]) -> PaperClaims:
        claims = [
            Claim(name, **wording.model_dump(), findings=list(findings[name]))
            for name, wording in self.claims.items()
        ]
        return PaperClaims(self.title, self.citation, claims, notes)


@cache
def load_paper(name: str = MLS_PAPER) -> Paper:
    path = shipped("published") / f"{name}.yaml"
    return Paper.parse(load_yaml(path), str(path))


def data_obstacles(corpus: ReportedDataset) -> list[str]:
    found = ["the data is a sample"] if corpus.record.is_sample else []
    if changed := corpus.record.changed_settings:
        found.append(f"it was prepared with other {_some(changed)}")
    return found


def obstacles(condition: Condition) -> list[str]:
    """Why its scores cannot be compared with the paper's: other data, settings or decoding."""
    group, preset = condition.group, load_paper().preset or condition.group.preset
    found = data_obstacles(group.corpus) + ["the runs were imported"] * group.is_imported
    found += ["the runs were fine-tuned"] * bool(group.settings.init)
    adjustments = load_recipe(str(group.corpus.record.recipe)).train_settings(preset)
    papers = configure(preset, adjustments).settings.model_dump()
    if changed := [key for key in departures(group.shared_settings, papers) if key != "engine"]:
        found.append(f"it was trained with other {_some(changed)}")
    decodings = {each.labels["decoding"] for each in condition.observations}
    return found + [
        f"it was decoded with {each}" for each in decodings - {DecodingSettings().label}
    ]


def _some(keys: Sequence[str]) -> str:
    more = len(keys) - _MOST_NAMED
    return ", ".join(keys[:_MOST_NAMED]) + (f" and {more} more settings" if more > 0 else "")
