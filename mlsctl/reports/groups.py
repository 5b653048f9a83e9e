"""Runs that agree in all but variant, α, betas and seed, and which groups stand side by side."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mlsctl.reports.corpora import Corpus
from mlsctl.reports.results import Result
from mlsctl.reports.systems import System
from mlsctl.runs.identity import VARIED_IN_A_GROUP, format_value
from mlsctl.settings import preset_names
from mlsctl.training.settings import Configuration, TrainingSettings


@dataclass(frozen=True, eq=False)
class Group:
    corpus: Corpus
    settings: TrainingSettings
    """Those of its first run."""
    preset: str
    """A shipped preset to describe the settings by."""
    results: Sequence[Result] = ()
    """Oldest first."""
    is_imported: bool = False

    @classmethod
    def of(cls, corpus: Corpus, results: Sequence[Result]) -> "Group":
        first = results[0]
        preset = corpus.preset_for(first.settings, first.run.record.preset)
        return cls(corpus, first.settings, preset, results, first.is_imported)

    @classmethod
    def without_runs(cls, corpus: Corpus, preset: str) -> "Group":
        """What `mlsctl train` would start on this dataset."""
        preset = preset if preset in preset_names() else preset_names()[0]
        return cls(corpus, corpus.defaults(preset).settings, preset)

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
    def by_system(self) -> dict[System, list[Result]]:
        found = defaultdict(list)
        for result in self.results:
            found[result.system].append(result)
        return dict(found)

    def finished(self, system: System) -> list[Result]:
        """The first finished run of each seed, in the order of the seeds."""
        newest_first = reversed(self.by_system.get(system, []))
        by_seed = {result.seed: result for result in newest_first if result.status == "finished"}
        return [by_seed[seed] for seed in sorted(by_seed)]

    def overlap(self, split: str) -> int | None:
        """The pairs of a split that are also in training, if that is known."""
        readings = (result.readings.get(split) for result in self.results)
        return next((reading.overlap for reading in readings if reading), None)

    def title_on(self, split: str) -> str:
        """The dataset's name with its caveats, for what was measured on this split."""
        caveats = [*self.corpus.caveats, describe_overlap(self.overlap(split), split)]
        said = ", ".join(filter(None, caveats))
        return f"{self.corpus.title} ({said})" if said else self.corpus.title

    def alphas(self, systems: Iterable[System]) -> list[float]:
        """The α at which it has a run of one of these variants."""
        wanted = {system.at(0) for system in systems if system.is_smoothed}
        return sorted({system.alpha for system in self.by_system if system.at(0) in wanted})

    def has_runs_of(self, systems: Iterable[System]) -> bool:
        wanted = {system.at(0) for system in systems}
        return any(system.at(0) in wanted for system in self.by_system)


def describe_overlap(overlap: int | None, split: str) -> str:
    return f"{overlap:,} {split} pair{'s' * (overlap > 1)} in training" if overlap else ""


def departures(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value != defaults.get(key)}


def side_by_side(groups: Iterable[Group]) -> list[list[Group]]:
    """Gather groups on different data that have the same settings, or were asked for alike.

    Those asked for alike can differ where a recipe adjusts the preset, as the paper's epochs do.
    """
    gathered: list[list[Group]] = []
    for group in groups:
        home = next((others for others in gathered if _belongs(group, others)), None)
        if home is None:
            gathered.append([group])
        else:
            home.append(group)
    return gathered


def describe_setup(groups: Sequence[Group]) -> str:
    """Such as `preset tiny, epochs=2`, for groups that stand side by side."""
    first = groups[0]
    if first.is_imported:
        return "imported, not trained by mlsctl"
    changes = [f"{key}={format_value(key, value)}" for key, value in changes_in(groups).items()]
    return ", ".join([f"preset {first.preset}", *changes])


def changes_in(groups: Sequence[Group]) -> dict[str, Any]:
    alike = [group for group in groups if group.preset == groups[0].preset]
    return {key: value for group in alike for key, value in group.changes.items()}


def _belongs(group: Group, others: Sequence[Group]) -> bool:
    if any(other.corpus is group.corpus for other in others):
        return False
    if group.is_imported != others[0].is_imported:
        return False
    return all(other.shared_settings == group.shared_settings for other in others) or all(
        (other.preset, other.changes) == (group.preset, group.changes) for other in others
    )
