"""What a run's JSON files hold. Plain dataclasses, since listing runs has to start quickly."""

import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NotRequired,
    TypedDict,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from mlsctl.errors import DamagedFileError
from mlsctl.files import read_json

if TYPE_CHECKING:
    from mlsctl.data.dataset import Dataset


Test = Callable[[Any], bool]

Status = Literal["running", "interrupted", "failed", "finished"]


# Nothing is converted, unlike with pydantic, and `runs` has no schemas to build as it starts.
def read_record(path: Path, shape: Any) -> dict[str, Any]:
    """The fields of a dataclass, which admits no others, or of a TypedDict, which does."""
    record = read_json(path)
    if not has_shape(record, shape):
        raise DamagedFileError(f"{path} is damaged.")
    return record


def has_shape(value: Any, shape: Any) -> bool:
    return _test_for(shape)(value)


@cache
def _test_for(shape: Any) -> Test:
    if shape is Any:
        return lambda value: True
    if shape is float:
        return lambda value: type(value) is int or (type(value) is float and math.isfinite(value))
    if is_dataclass(shape) or is_typeddict(shape):
        return _object_test(shape)
    if get_origin(shape):
        return _generic_test(get_origin(shape), get_args(shape))
    return lambda value: type(value) is shape


def _generic_test(origin: Any, arguments: tuple[Any, ...]) -> Test:
    if origin is Literal:
        return lambda value: value in arguments
    if origin is NotRequired:
        return _test_for(arguments[0])
    if origin is Annotated:  # The note is a closer description than the type.
        return _test_for(arguments[1])
    tests = [_test_for(argument) for argument in arguments]
    if origin is UnionType:
        return lambda value: any(test(value) for test in tests)
    if origin is tuple:
        return lambda value: (
            type(value) is list
            and len(value) == len(tests)
            and all(test(item) for test, item in zip(tests, value, strict=True))
        )
    if origin is dict:
        return lambda value: type(value) is dict and all(map(tests[1], value.values()))
    return lambda value: type(value) is list and all(map(tests[0], value))


def _object_test(shape: Any) -> Test:
    hints = get_type_hints(shape, include_extras=True)
    tests = {name: _test_for(hint) for name, hint in hints.items()}
    if is_open := is_typeddict(shape):
        required = shape.__required_keys__
    else:
        required = {f.name for f in fields(shape) if f.default is f.default_factory is MISSING}
    return lambda value: (
        type(value) is dict
        and required <= value.keys()
        and (is_open or value.keys() <= tests.keys())
        and all(test(value[name]) for name, test in tests.items() if name in value)
    )


class _Vocabulary(TypedDict, total=False):
    source: int
    common: int
    target: int
    examples: dict[str, list[str]]


class _ListedSettings(TypedDict):
    """Those that are read without parsing them all."""

    smoothing: str
    alpha: float
    betas: list[float] | None
    vocab: str
    engine: str
    seed: int
    epochs: int


@dataclass(frozen=True)
class DataRecord:
    """What reports need to know of the dataset, so that they read only the run's folder."""

    name: str
    version: str
    sha256: str
    recipe: str | None
    src: str
    tgt: str
    src_languages: list[str]
    is_sample: bool
    is_synthetic: bool
    changed_settings: list[str]
    pairs: dict[str, int]
    vocabulary: Annotated[dict[str, Any], _Vocabulary]
    overlap: dict[str, int] = field(default_factory=dict)
    """For each split, how many of its pairs are in the training text, where that is known."""

    @classmethod
    def of(cls, dataset: "Dataset") -> "DataRecord":
        return cls(
            name=dataset.name,
            version=dataset.version,
            sha256=dataset.sha256,
            recipe=dataset.recipe,
            src=dataset.src,
            tgt=dataset.tgt,
            src_languages=list(dataset.src_languages),
            is_sample=dataset.is_sample,
            is_synthetic=dataset.is_synthetic,
            changed_settings=list(dataset.changed_settings),
            pairs=dict(dataset.pairs),
            vocabulary=dict(dataset.vocabulary),
            overlap={
                split: shared["pairs"]
                for split, shared in dataset.summary.get("overlap", {}).items()
            },
        )

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"


@dataclass(frozen=True)
class RunRecord:
    """`run.json`: what the run is. Written once."""

    id: str
    """The hash of the settings and the data."""
    label: str
    preset: str | None
    """Where the settings started from. An imported run has none."""
    settings: Annotated[dict[str, Any], _ListedSettings]
    data: DataRecord
    created: str
    continues: str | None = None
    """The run of fewer epochs whose last state this one started from."""
    imported_from: str | None = None
    """The file name of the fairseq checkpoint that this run was made of."""


@dataclass(frozen=True)
class Outcome:
    """`outcome.json`: how far the run has come."""

    status: Status = "interrupted"
    error: str | None = None
    weights_sha256: str | None = None
    parameters: int | None = None
    averaged_epochs: list[int] = field(default_factory=list)
    epochs: int | None = None
    updates: int | None = None
    training_seconds: float | None = None
    tokens_per_second: float | None = None
    reported: dict[str, str] = field(default_factory=dict)
    """For each split, the key of the evaluation that reports use."""


class _DecidedRuntime(TypedDict):
    device: str
    devices: int
    threads: int
    precision: str
    micro_batch_tokens: int | None


class Attempt(TypedDict):
    """What a stretch of training ran on."""

    versions: dict[str, str]
    hardware: str
    system: str
    runtime: Annotated[dict[str, Any], _DecidedRuntime]


class Environment(TypedDict):
    """`environment.json`."""

    sittings: list[Attempt]


class _StoredScore(TypedDict):
    value: float
    signature: str


class EvaluationRecord(TypedDict):
    """`evaluation.json`."""

    split: str
    checkpoint: str
    decoding: dict[str, float | None]
    decoding_label: str
    test_set: str
    """The hash of its sources and references."""
    parts: dict[str, tuple[int, int]]
    scores: dict[str, _StoredScore]
    files: dict[str, str]
    """The SHA-256 of each of the evaluation's other files."""
    reached_limit: NotRequired[int]
    """How many of the scored translations the length limit ended."""
    sha256: NotRequired[str]
    """The hash of the other keys. Release 0.2.0 wrote neither this nor `reached_limit`."""
