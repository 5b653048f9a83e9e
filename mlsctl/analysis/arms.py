"""An arm: a name, and the observations that it stands for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlsctl.analysis.observations import Observation, RunObservation, labels_of, unify_decodings
from mlsctl.errors import MlsctlError
from mlsctl.runs.identity import format_value
from mlsctl.runs.store import Run
from mlsctl.training.settings import Variant

MOST_NAMED = 4
"""Arms that differ in more settings are named after their first run."""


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
            _refuse_mixture(name, first.name, each.name, differences(first, each))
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
    def is_ensemble(self) -> bool:
        return "ensemble" in self.labels

    @property
    def is_trained(self) -> bool:
        return any(seeds[0].is_trained for seeds in self.observations.values())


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


def differences(first: Observation, second: Observation) -> dict[str, tuple[str, str]]:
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
