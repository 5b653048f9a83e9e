"""A grid of runs: datasets x variants x alpha x betas x seeds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from mlsctl.errors import MlsctlError
from mlsctl.models.settings import Probability
from mlsctl.runs.diagnosis.settings import DiagnosisSettings
from mlsctl.settings import Overrides, Settings, listed, merge
from mlsctl.training.settings import LABELS, Betas, parse_betas

MAX_RUNS = 10_000

_VARIANTS = {label: variant for variant, label in LABELS.items()}
# The training settings that a grid varies, and the keys that list their values.
_AXES = {
    "smoothing": "variants",
    "vocab": "variants",
    "alpha": "alpha",
    "betas": "betas",
    "seed": "seeds",
}


def _label(written: str) -> str:
    for label in _VARIANTS:
        if label.lower() == written.lower():
            return label
    raise ValueError(f"it should be one of {', '.join(_VARIANTS)}")


def _seeds(written: Any) -> Any:
    if isinstance(written, list | tuple):
        return written
    if not str(written).isdecimal() or not 1 <= int(written) <= MAX_RUNS:
        raise ValueError(f"it should be a number of seeds from 1 to {MAX_RUNS}, or a list of seeds")
    return list(range(1, int(written) + 1))


def _leaves_axes_alone(settings: Overrides) -> Overrides:
    for key in sorted(settings.keys() & _AXES.keys()):
        raise ValueError(f"'{key}' is chosen by the study's `{_AXES[key]}`")
    return settings


def _switched(written: Any) -> Any:
    """`true` stands for the default settings, and `false` for none."""
    switches: dict[str, Overrides | None] = {"true": {}, "false": None}
    return switches.get(str(written).lower(), written)


_Listed = BeforeValidator(listed)


@dataclass(frozen=True)
class GridPoint:
    """One point of a grid. Several points may turn out to be the same run."""

    data: str | None
    preset: str | None
    overrides: Overrides
    diagnosis: DiagnosisSettings | None = None


class Grid(Settings):
    """Every combination of these. What is left out is as `mlsctl train` would have it."""

    data: Annotated[tuple[str, ...], _Listed] = ()
    """Datasets, recipes or recipe files."""
    variants: Annotated[tuple[Annotated[str, AfterValidator(_label)], ...], _Listed] = ()
    """Any of Transformer, VS, LS, LS+VS, WLS and MLS. With none, the data is only prepared."""
    alpha: Annotated[tuple[Probability, ...], _Listed] = ()
    """For the variants that smooth."""
    betas: Annotated[tuple[Annotated[Betas, BeforeValidator(parse_betas)], ...], _Listed] = ()
    """For WLS, each as target:common:source."""
    seeds: Annotated[tuple[int, ...], BeforeValidator(_seeds)] = ()
    """How many seeds, counting from 1, or a list of them."""
    preset: str | None = None
    settings: Annotated[Overrides, AfterValidator(_leaves_axes_alone)] = Field(default_factory=dict)
    """Anything else that `mlsctl train --set` takes."""
    diagnose: Annotated[DiagnosisSettings | None, BeforeValidator(_switched)] = None
    """`true`, or some options of `mlsctl diagnose`, to diagnose each run once it is trained."""

    def written(self, keys: set[str] | None = None) -> Overrides:
        """The keys that were given, or those of them that are among `keys`."""
        return self.model_dump(exclude_unset=True, include=keys)

    def with_changes(self, changes: "Grid") -> "Grid":
        return Grid.parse(merge(self.written(), changes.written()))

    def points(self) -> Iterator[GridPoint]:
        for data, label, alpha, betas, seed in product(*self._axes()):
            smoothing, vocab = _VARIANTS[label]
            axes = {"smoothing": smoothing, "vocab": vocab, "alpha": alpha, "seed": seed}
            given = {key: value for key, value in axes.items() if value is not None}
            weights = {"betas": betas if smoothing == "wls" else None}
            yield GridPoint(data, self.preset, self.settings | given | weights, self.diagnose)

    @property
    def size(self) -> int:
        return math.prod(map(len, self._axes()))

    def _axes(self) -> list[Sequence[Any]]:
        data, *others = (axis or [None] for axis in (self.data, self.alpha, self.betas, self.seeds))
        return [data, self.variants, *others]


def changes_from(
    settings: Overrides,
    *,
    data: Sequence[str] = (),
    preset: str | None = None,
    seeds: int | None = None,
) -> Grid:
    """What a command line changes in a study. A setting that grids vary replaces that axis."""
    if seeds is not None and "seed" in settings:
        raise MlsctlError("Both --seeds and the setting 'seed' are given.", "Keep one.")
    for key in sorted(settings.keys() & {"smoothing", "vocab"}):
        raise MlsctlError(
            f"A study's variants choose '{key}'.", "For other variants, write a study of your own."
        )
    flags = {"data": data or None, "preset": preset, "seeds": seeds}
    return Grid.parse(
        {key: value for key, value in flags.items() if value is not None}
        | {_AXES[key]: [value] for key, value in settings.items() if key in _AXES}
        | {"settings": {key: value for key, value in settings.items() if key not in _AXES}}
    )
