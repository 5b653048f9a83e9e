"""A grid of runs: datasets x arms x alpha x betas x seeds."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError, suggest
from mlsctl.models.settings import Probability
from mlsctl.runs.diagnosis.settings import DiagnosisSettings
from mlsctl.settings import Overrides, Settings, listed, merge
from mlsctl.training.settings import LABELS, Betas, parse_betas

MAX_RUNS = 10_000

_VARIANTS = {label: variant for variant, label in LABELS.items()}
# The training settings that a grid varies, and the keys that list their values.
_AXES = {"alpha": "alpha", "betas": "betas", "seed": "seeds"}
_NOT_FOR_TRAIN = ("preset", "prepare", "decode", "ensemble")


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


def is_ensemble(arm: Overrides) -> bool:
    """Whether its seeds are decoded together, as one system."""
    return str(arm.get("ensemble")).lower() == "true"


def _checked_arms(arms: dict[str, Overrides]) -> dict[str, Overrides]:
    """Their other keys are checked as `train` and `prepare` check them."""
    for name, arm in arms.items():
        origin = f"The arm '{name}'"
        if not name.strip() or not name.isprintable():
            raise MlsctlError(f"An arm cannot be called {name!r}.", "Give it a name of one line.")
        for key in sorted(arm.keys() & {"seed", "seeds"}):
            remedy = "Every arm has the study's `seeds` or `looks`."
            raise MlsctlError(f"{origin} sets '{key}'.", remedy)
        if not isinstance(arm.get("preset"), str | None):
            raise MlsctlError(f"{origin}: 'preset' should be one name.")
        if str(arm.get("ensemble", False)).lower() not in ("true", "false"):
            raise MlsctlError(f"{origin}: 'ensemble' should be true or false.")
        for key, example in (("prepare", "merges: 2000"), ("decode", "beam: 1")):
            if not isinstance(arm.get(key), dict | None):
                cause = f"{origin}: '{key}' should hold settings."
                raise MlsctlError(cause, f"Write it as in `{key}: {{{example}}}`.")
        decoding, known = arm.get("decode") or {}, DecodingSettings.model_fields
        for key in sorted(decoding.keys() - known.keys()):
            cause = f"{origin}: '{key}' is not a setting of decoding."
            raise MlsctlError(cause, suggest(key, known))
        for key in sorted(decoding.keys() & arm.keys()):
            raise MlsctlError(f"{origin} sets '{key}' twice.", "Keep the one under `decode`.")
    return arms


def _switched(written: Any) -> Any:
    """`true` stands for the default settings, and `false` for none."""
    switches: dict[str, Overrides | None] = {"true": {}, "false": None}
    return switches.get(str(written).lower(), written)


_Listed = BeforeValidator(listed)


_ArmSettings = Annotated[Overrides, BeforeValidator(lambda written: written or {})]


class DataChoice(NamedTuple):
    """A dataset as a study names it, and what an arm changes in its preparation."""

    ref: str | None
    written_changes: str = "{}"
    """As JSON, so that this can be a key."""

    @property
    def changes(self) -> Overrides:
        return dict(json.loads(self.written_changes))

    @property
    def description(self) -> str:
        """Of its changes, as a study file has them."""
        return self.written_changes.replace('"', "")

    @property
    def unchanged(self) -> "DataChoice":
        return DataChoice(self.ref)


@dataclass(frozen=True)
class GridPoint:
    """One point of a grid. Several points may turn out to be the same run."""

    arm: str
    data: DataChoice
    preset: str | None
    overrides: Overrides
    diagnosis: DiagnosisSettings | None = None
    is_other_decoding: bool = False
    is_ensemble: bool = False


class RunGrid(Settings):
    """Every combination of these. What is left out is as `mlsctl train` would have it."""

    data: Annotated[tuple[str, ...], _Listed] = ()
    """Datasets, recipes or recipe files."""
    variants: Annotated[tuple[Annotated[str, AfterValidator(_label)], ...], _Listed] = ()
    """Any of Transformer, VS, LS, LS+VS, WLS, MLS and Unigram. None only prepares the data."""
    arms: Annotated[dict[str, _ArmSettings], AfterValidator(_checked_arms)] = Field(
        default_factory=dict
    )
    """By name, what each changes: any setting of `train`, `prepare`, `decode` and `ensemble`."""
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

    @model_validator(mode="after")
    def _variants_keep_their_meaning(self) -> Self:
        for key in sorted(self.settings.keys() & {"smoothing", "vocab"}) if self.variants else ():
            raise MlsctlError(
                f"A study's variants choose '{key}'.", "For others, write a study with `arms`."
            )
        for name in sorted(self.arms.keys() & set(self.variants)):
            raise MlsctlError(f"'{name}' is both a variant and an arm.", "Rename the arm.")
        return self

    @property
    def all_arms(self) -> dict[str, Overrides]:
        """A variant is the arm that has its smoothing and vocabulary."""
        keys = ("smoothing", "vocab")
        named = {label: dict(zip(keys, _VARIANTS[label], strict=True)) for label in self.variants}
        return named | self.arms

    def written(self, keys: set[str] | None = None) -> Overrides:
        """The keys that were given, or those of them that are among `keys`."""
        return self.model_dump(exclude_unset=True, include=keys)

    def with_changes(self, changes: "RunGrid") -> "RunGrid":
        arms = changes.written({"arms"})  # They are replaced whole, as a list is.
        return RunGrid.parse(merge(self.written(), changes.written()) | arms)

    def points(self) -> Iterator[GridPoint]:
        """An arm's own settings come last, so that nothing makes it another arm."""
        for data, (name, arm), alpha, betas, seed in product(*self._axes()):
            own = {key: value for key, value in arm.items() if key not in _NOT_FOR_TRAIN}
            axes = {"alpha": alpha, "seed": seed}
            given = {key: value for key, value in axes.items() if value is not None}
            if smoothing := (self.settings | own).get("smoothing"):
                given["betas"] = betas if smoothing == "wls" else None
            yield GridPoint(
                name,
                DataChoice(data, json.dumps(arm.get("prepare") or {}, sort_keys=True)),
                arm.get("preset") or self.preset,
                merge(self.settings, given, own, arm.get("decode") or {}),
                self.diagnose,
                is_other_decoding=bool(arm.get("decode")) or is_ensemble(arm),
                is_ensemble=is_ensemble(arm),
            )

    @property
    def size(self) -> int:
        return math.prod(map(len, self._axes()))

    def _axes(self) -> list[Sequence[Any]]:
        data, *others = (axis or [None] for axis in (self.data, self.alpha, self.betas, self.seeds))
        return [data, list(self.all_arms.items()), *others]


def changes_from(
    settings: Overrides,
    *,
    data: Sequence[str] = (),
    preset: str | None = None,
    seeds: int | None = None,
) -> RunGrid:
    """What a command line changes in a study. A setting that grids vary replaces that axis."""
    if seeds is not None and "seed" in settings:
        raise MlsctlError("Both --seeds and the setting 'seed' are given.", "Keep one.")
    flags = {"data": data or None, "preset": preset, "seeds": seeds}
    return RunGrid.parse(
        {key: value for key, value in flags.items() if value is not None}
        | {_AXES[key]: [value] for key, value in settings.items() if key in _AXES}
        | {"settings": {key: value for key, value in settings.items() if key not in _AXES}}
    )
