"""The paper's variants as arms: which runs are compared, and under what heading."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from mlsctl.analysis.arms import Arm
from mlsctl.analysis.comparison import Experiment
from mlsctl.analysis.observations import Observation, RunObservation, intact_log, unify_decodings
from mlsctl.reports.commands import departures
from mlsctl.reports.corpora import ReportedDataset
from mlsctl.reports.selection import Selection
from mlsctl.runs.identity import VARIED_IN_A_GROUP, format_value, group_id
from mlsctl.runs.store import Run
from mlsctl.settings import preset_names
from mlsctl.training.history import Row
from mlsctl.training.settings import (
    RECOMMENDED_BETAS,
    Betas,
    Configuration,
    TrainingSettings,
    Variant,
    format_betas,
    variant_label,
)

DEFAULT_ALPHA: float = Variant.model_fields["alpha"].default
PAPER_METRIC = "bleu_compound"


class System(NamedTuple):
    """A row of a table: a variant with its α and betas."""

    smoothing: str
    vocab: str
    alpha: float = 0.0
    betas: Betas | None = None
    loss: str | None = None

    @classmethod
    def of(cls, variant: Variant) -> "System":
        return cls(variant.smoothing, variant.vocab, variant.alpha, variant.betas, variant.loss)

    @property
    def is_smoothed(self) -> bool:
        return self.smoothing != "none"

    @property
    def is_in_a_paper(self) -> bool:
        return self.smoothing in ("none", "ls", "wls", "mls") and not self.loss

    @property
    def label(self) -> str:
        label = variant_label(self.smoothing, self.vocab, self.loss)
        return f"{label} {format_betas(self.betas)}" if self.betas else label

    @property
    def full_label(self) -> str:
        return f"{self.label}, α={self.alpha:g}" if self.is_smoothed else self.label

    def at(self, alpha: float) -> "System":
        """The same variant at another α. One without smoothing serves every α."""
        return self._replace(alpha=alpha) if self.is_smoothed else self


TRANSFORMER = System("none", "separate")
VS = System("none", "shared")
LS = System("ls", "separate")
LS_VS = System("ls", "shared")
MLS = System("mls", "shared")
WLS = System("wls", "shared", betas=RECOMMENDED_BETAS)
UNIGRAMS = (System("unigram", "separate"), System("unigram", "shared"))
MAIN_SYSTEMS = (TRANSFORMER, VS, LS, LS_VS, MLS)


@dataclass(frozen=True, eq=False)
class Group:
    """Runs on one dataset that agree in all but variant, α, betas and seed."""

    selection: Selection
    corpus: ReportedDataset
    settings: TrainingSettings
    preset: str
    """A shipped preset to describe the settings by."""
    runs: Sequence[Run] = ()

    @property
    def is_imported(self) -> bool:
        return any(run.record.imported_from for run in self.runs[:1])

    @property
    def defaults(self) -> Configuration:
        return self.corpus.defaults(self.preset)

    @cached_property
    def shared_settings(self) -> dict[str, Any]:
        return self.settings.model_dump(exclude=set(VARIED_IN_A_GROUP))

    @cached_property
    def changes(self) -> dict[str, Any]:
        """Where it departs from its preset, as the dataset's recipe adjusts that."""
        return departures(self.shared_settings, self.defaults.settings.model_dump())

    @cached_property
    def setup(self) -> str:
        """Its settings in a few words, unless they are those of every selected run."""
        is_only = not self.is_imported and len(by_settings(groups_of(self.selection))) == 1
        return "" if is_only else describe_setup([self])

    @cached_property
    def by_system(self) -> dict[System, list[Run]]:
        found = defaultdict(list)
        for run in self.runs:
            found[System.of(run.settings)].append(run)
        return dict(found)

    def has_runs_of(self, systems: Iterable[System]) -> bool:
        return bool({each.at(0) for each in systems} & {each.at(0) for each in self.by_system})

    def alphas(self, systems: Iterable[System]) -> list[float]:
        """The α at which it has a run of one of these variants."""
        wanted = {system.at(0) for system in systems if system.is_smoothed}
        return sorted({system.alpha for system in self.by_system if system.at(0) in wanted})

    def overlap(self, split: str) -> int | None:
        """The pairs of a split that are also in training, if that is known."""
        return self.runs[0].overlap(split) if self.runs else None

    def title_on(self, split: str) -> str:
        return _qualified(self.corpus.title, [*self.corpus.caveats, *self.leaks([split])])

    def leaks(self, splits: Iterable[str]) -> list[str]:
        counts = ((self.overlap(split), split) for split in splits)
        return [f"{n:,} {split} pair{'s' * (n > 1)} in training" for n, split in counts if n]

    def conditions(self, splits: Sequence[str], *, parts: bool = False) -> list["Condition"]:
        """One for each decoding. With `parts`, a multilingual test set adds each direction."""
        alike = defaultdict(list)
        texts: dict[str, dict[str, int]] = defaultdict(dict)
        for each in unify_decodings(self.selection.observations(self.runs, splits)):
            known = texts[each.test_set]
            text = known.setdefault(each.test_sha256, len(known))
            alike[each.labels["decoding"], text].append(each)
        is_usual = {decoding for decoding, _ in alike} == {self.defaults.decoding.label}
        found = []
        for (decoding, text), whole in alike.items():
            other_text = f"test set {whole[0].test_sha256[:6]}" if text else ""
            for part in (None, *(whole[0].evaluation.parts if parts else ())):
                shown = [
                    _part(each, part) for each in whole if part in (None, *each.evaluation.parts)
                ]
                found.append(
                    Condition(self, splits, shown, part, decoding * (not is_usual), other_text)
                )
        return found or [Condition(self, splits)]


@dataclass(frozen=True, eq=False)
class Condition:
    """A group's outputs under one decoding. Its variants are the arms of one experiment."""

    group: Group
    splits: Sequence[str]
    observations: Sequence[RunObservation] = ()
    part: str | None = None
    """One direction of a multilingual test set."""
    decoding: str = ""
    """Its name, if it is unusual and no title above says so."""
    other_text: str = ""
    """Which text its test set is, if the group was scored on several under one name."""
    _arms: dict[System, Arm] = field(default_factory=dict, repr=False)

    @property
    def direction(self) -> str:
        return self.part.upper() if self.part else self.group.corpus.direction

    def qualifiers(self, splits: Iterable[str]) -> list[str]:
        """What is said of its scores, beside what is said of the dataset."""
        leaks = [leak + " (all directions)" * bool(self.part) for leak in self.group.leaks(splits)]
        return list(filter(None, [self.decoding, self.other_text, *leaks]))

    def title(self, splits: Iterable[str] = ()) -> str:
        """Such as `dero-en DE-EN (sample)`."""
        name = self.group.corpus.title + (f" {self.direction}" if self.part else "")
        return _qualified(
            name, [*self.group.corpus.caveats, *self.qualifiers(splits or self.splits)]
        )

    def test_set(self, split: str) -> str:
        return "/".join(filter(None, [self.group.corpus.title, split, self.part]))

    def arm(self, system: System) -> Arm:
        if system not in self._arms:
            names = {run.name for run in self.group.by_system.get(system, ())}
            own = (each for each in self.observations if each.name in names)
            self._arms[system] = Arm.of(system.full_label, own)
        return self._arms[system]

    def experiment(self, rows: Iterable[System], metric: str) -> Experiment:
        """The first row is the baseline."""
        return self.compare(list(map(self.arm, dict.fromkeys(rows))), self.splits, metric)

    def compare(self, arms: Sequence[Arm], splits: Sequence[str], metric: str) -> Experiment:
        shown = (each for arm in arms for split in splits for each in arm.on(split))
        selection = self.group.selection
        selection.check_statistics(shown)
        margin = selection.margin if metric == selection.metric else None
        return Experiment(arms, splits, [metric], margin=margin, looks=selection.looks)

    def logs(self, system: System) -> dict[Observation, list[Row]]:
        """Each seed's rows of training and validation, if their NLL is a number."""
        return {
            each: [
                row
                for row in intact_log(each.run)
                if isinstance(row.nll, int | float) and math.isfinite(row.nll)
            ]
            for each in self.arm(system).on(self.splits[0])
            if isinstance(each, RunObservation)
        }


@lru_cache(maxsize=1)  # Every table, claim and figure of a report asks.
def groups_of(selection: Selection) -> list[Group]:
    """With no run at all, each dataset gets an empty group, so that tables say what to train."""
    members = defaultdict(list)
    for run in selection.runs:
        identity = group_id(run.settings, run.record.data.sha256)
        members[identity, run.record.imported_from is None].append(run)
    groups = []
    for runs in members.values():
        corpus, settings = selection.corpus_of(runs[0]), runs[0].settings
        preset = corpus.preset_for(settings, runs[0].record.preset)
        groups.append(Group(selection, corpus, settings, preset, runs))
    for corpus in () if members else selection.corpora:
        if dataset := corpus.dataset:
            preset = dataset.preset if dataset.preset in preset_names() else preset_names()[0]
            groups.append(Group(selection, corpus, corpus.defaults(preset).settings, preset))
    return groups


def conditions_of(selection: Selection) -> list[Condition]:
    """All that have scores on the selection's test sets."""
    found = (group.conditions(selection.splits or ["test"]) for group in groups_of(selection))
    return [each for conditions in found for each in conditions if each.observations]


def by_settings(groups: Iterable[Group]) -> list[list[Group]]:
    """Gather groups on different data that have the same settings, or were asked for alike.

    Those asked for alike can differ where a recipe adjusts the preset, as the paper's epochs do.
    """
    gathered: list[list[Group]] = []
    for group in groups:
        if home := next((others for others in gathered if _belongs(group, others)), None):
            home.append(group)
        else:
            gathered.append([group])
    return gathered


def describe_setup(groups: Sequence[Group]) -> str:
    """Such as `preset tiny, epochs=2`, for groups that stand side by side."""
    if groups[0].is_imported:
        return "imported, not trained by mlsctl"
    changes = [f"{key}={format_value(key, value)}" for key, value in changes_in(groups).items()]
    tuned = ["fine-tuned"] * bool(groups[0].settings.init)
    return ", ".join([*tuned, f"preset {groups[0].preset}", *changes])


def changes_in(groups: Sequence[Group]) -> dict[str, Any]:
    alike = [group for group in groups if group.preset == groups[0].preset]
    return {key: value for group in alike for key, value in group.changes.items()}


def _belongs(group: Group, others: Sequence[Group]) -> bool:
    if any(each.corpus is group.corpus or each.is_imported != group.is_imported for each in others):
        return False
    return all(other.shared_settings == group.shared_settings for other in others) or all(
        (other.preset, other.changes) == (group.preset, group.changes) for other in others
    )


def _part(whole: RunObservation, part: str | None) -> RunObservation:
    observation = copy(whole)
    observation.part = part
    return observation


def _qualified(name: str, qualifiers: Sequence[str]) -> str:
    return f"{name} ({', '.join(qualifiers)})" if qualifiers else name
