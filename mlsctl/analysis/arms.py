"""An arm: a name, and the observations that it stands for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import TYPE_CHECKING, Any

from mlsctl.analysis.observations import (
    FileObservation,
    Observation,
    RunObservation,
    labels_of,
    unify_decodings,
)
from mlsctl.errors import MlsctlError
from mlsctl.runs.identity import format_value
from mlsctl.runs.store import Run
from mlsctl.settings import load_preset, preset_names
from mlsctl.training.settings import TrainingSettings, Variant

if TYPE_CHECKING:
    from mlsctl.metrics.systems.scoring import ScoredFiles, ScoredSystem

MOST_NAMED = 4
"""Arms that differ in more settings are named after their first run."""

_TOO_MANY_TO_AGREE = 100
"""Two seeds do not translate so many sentences alike. A copy would hide their variance."""


@dataclass(frozen=True, eq=False)
class Arm:
    """Make it with `Arm.of`."""

    name: str
    observations: Mapping[str, Sequence[Observation]]
    """For each test set, one for each seed, in the order of the seeds."""
    repeats: Sequence[Observation] = ()
    """Those that do not count, since an earlier one has their seed."""

    @classmethod
    def of(cls, name: str, observations: Iterable[Observation]) -> "Arm":
        """Of several with one seed the first counts, never the best: give the oldest first."""
        kept: dict[str, dict[int, Observation]] = {}
        repeats = []
        for each in observations:
            seeds = kept.setdefault(each.test_set, {})
            first = next(iter(seeds.values()), each)
            _refuse_mixture(name, first.name, each.name, _differences(first, each))
            if seeds.setdefault(each.seed, each).name != each.name:
                repeats.append(each)
        in_order = {
            test_set: [seeds[seed] for seed in sorted(seeds)] for test_set, seeds in kept.items()
        }
        return cls(name, in_order, repeats)

    def on(self, test_set: str) -> Sequence[Observation]:
        return self.observations.get(test_set, ())

    def seeds(self, test_sets: Sequence[str]) -> list[int]:
        """Those that have every one of these test sets."""
        found = [{each.seed for each in self.on(test_set)} for test_set in test_sets]
        return sorted(set.intersection(*found))

    @property
    def labels(self) -> Mapping[str, Any]:
        return next((seeds[0].labels for seeds in self.observations.values()), {})

    @property
    def evaluated(self) -> list[RunObservation]:
        """Its observations on every test set. Empty for an arm of files."""
        found = (each for seeds in self.observations.values() for each in seeds)
        return [each for each in found if isinstance(each, RunObservation)]

    @property
    def runs(self) -> list[Run]:
        """Every one that it rests on: for an ensemble, its members."""
        return list(dict.fromkeys(run for each in self.evaluated for run in each.runs))

    @property
    def is_ensemble(self) -> bool:
        return "ensemble" in self.labels

    @property
    def is_trained(self) -> bool:
        return any(seeds[0].is_trained for seeds in self.observations.values())


def arm_of_files(
    name: str, systems: Sequence["ScoredSystem"], files: "ScoredFiles", *, paired: bool
) -> Arm:
    """Several files are the seeds of a way of training. One is a fixed system."""
    for first, second in combinations(systems, 2):
        lines = first.translations
        if len(lines) >= _TOO_MANY_TO_AGREE and lines == second.translations:
            raise MlsctlError(
                f"In the arm '{name}', {first.name} and {second.name} have the same "
                "translations, so they are not two seeds.",
                "Leave out the copy.",
            )
    observations = [
        FileObservation(
            name=system.name,
            seed=seed,
            test_set=files.test_set,
            scores=system.scores,
            sources=files.source_lines,
            references=files.reference_lines,
            translations=system.translations,
            pairing="in order" if paired else None,
            is_trained=len(systems) > 1,
        )
        for seed, system in enumerate(systems, 1)
    ]
    return Arm.of(name, observations)


def baseline_first(runs: Iterable[Run]) -> list[Run]:
    """Those with the fewest changes to their preset, and among those the oldest.

    Age alone would not do: a study starts its arms together, and a race would choose the baseline.
    """

    def changes(run: Run) -> int:
        if run.record.imported_from is not None:
            return 0
        ours = run.settings.model_dump(exclude={"seed"})
        return sum(value != _preset_settings(run.record.preset)[key] for key, value in ours.items())

    return sorted(runs, key=lambda run: (changes(run), str(run.record.created), run.name))


@cache
def _preset_settings(preset: str | None) -> dict[str, Any]:
    """A user's own preset file may be gone, so the defaults stand in for it."""
    given = load_preset(preset) if preset and preset in preset_names() else {}
    known = {key: value for key, value in given.items() if key in TrainingSettings.model_fields}
    return TrainingSettings.parse(known).model_dump()


def arms_by_settings(observations: Sequence[RunObservation]) -> tuple[list[str], list[Arm]]:
    """The settings in which they differ, and an arm for each combination, named by its values."""
    unified, alike = unify_decodings(observations), defaultdict(list)
    for each in unified:
        settings = each.run.settings
        values = {key: format_value(key, value) for key, value in each.labels.items()}
        values = {key: value for key, value in values.items() if key not in Variant.model_fields}
        betas = f" {format_value('betas', settings.betas)}" if settings.betas else ""
        values["variant"] = settings.label + betas + f" α={settings.alpha:g}" * bool(settings.alpha)
        # Its settings do not say what an imported model is.
        values["imported"] = each.name if each.labels["imported"] else "no"
        alike[tuple(values.items())].append(each)
    rows = list(map(dict, alike))
    keys = [key for key in rows[0] if len({row[key] for row in rows}) > 1]
    arms = []
    for row, members in zip(rows, alike.values(), strict=True):
        row["data"] = members[0].run.record.data.ref
        name = ", ".join(row[key] for key in keys)
        if len(keys) > MOST_NAMED or not keys:
            name = members[0].name if keys or members[0].labels["imported"] else row["variant"]
        arms.append(Arm.of(name, members))
    return keys, arms


def are_paired(first: Sequence[Observation], second: Sequence[Observation]) -> bool:
    """By design, never by result: the same several seeds, training data and parameter shapes."""
    seeds, pairings = {each.seed for each in first}, {each.pairing for each in (*first, *second)}
    is_alike = len(pairings) == 1 and None not in pairings
    return is_alike and len(seeds) > 1 and seeds == {each.seed for each in second}


def setting_changes(baseline: Arm, arm: Arm) -> dict[str, tuple[Any, Any]]:
    """The baseline's value and the arm's, for each setting in which their runs differ."""
    if not (baseline.evaluated and arm.evaluated):
        return {}
    theirs, ours = baseline.evaluated[0], arm.evaluated[0]
    changes = ours.changes_from(theirs)
    if "data" in changes and (prepared := _preparation_changes(theirs.run, ours.run)):
        changes = prepared | {key: each for key, each in changes.items() if key != "data"}
    seeds = [
        list(dict.fromkeys(run.settings.seed for run in each.runs)) for each in (baseline, arm)
    ]
    if seeds[0] != seeds[1]:
        first, second = (s[0] if len(s) == 1 else ", ".join(map(str, s)) for s in seeds)
        changes["seed"] = first, second
    return changes


def _preparation_changes(theirs: Run, ours: Run) -> dict[str, tuple[Any, Any]]:
    """Empty unless both datasets are here, and their settings are all that tells them apart."""
    from mlsctl.data.versions import setting_differences

    try:
        found = setting_differences(theirs.dataset(), ours.dataset())
    except MlsctlError:
        return {}
    return {f"prepare.{key}": values for key, values in found.items()}


def _differences(first: Observation, second: Observation) -> dict[str, tuple[str, str]]:
    """Each label in which they differ, with both values as a user would write them."""

    def written(observation: Observation, key: str) -> str:
        if key == "data" and isinstance(observation, RunObservation):
            return observation.run.record.data.ref
        return format_value(key, observation.labels.get(key))

    changed = {
        key: (written(first, key), written(second, key))
        for key in {**first.labels, **second.labels}
        if first.labels.get(key) != second.labels.get(key)
    }
    # One limit names two decodings differently if only one of them reached it.
    runs = [each for each in (first, second) if isinstance(each, RunObservation)]
    if "decoding" in changed and len({each.evaluation.decoding.label for each in runs}) == 1:
        del changed["decoding"]
    return changed


def check_same_settings(name: str, runs: Sequence[Run]) -> None:
    """What `Arm.of` would refuse, found before any of the runs is decoded."""
    first = labels_of(runs[0])
    for run in runs[1:]:
        changed = {
            key: (runs[0].record.data.ref, run.record.data.ref)
            if key == "data"
            else (format_value(key, first[key]), format_value(key, value))
            for key, value in labels_of(run).items()
            if value != first[key]
        }
        _refuse_mixture(name, runs[0].name, run.name, changed)


def _refuse_mixture(
    name: str, first: str, second: str, changed: Mapping[str, tuple[str, str]]
) -> None:
    if changed:
        listed = "; ".join(f"{key} is {a} and {b}" for key, (a, b) in changed.items())
        raise MlsctlError(
            f"The arm '{name}' mixes settings: in {first} and {second}, {listed}.",
            "The runs of an arm may differ only in their seed. Narrow it, or add --where.",
        )
