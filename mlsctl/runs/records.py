"""What a run's JSON files hold, and reading them with their types checked."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, is_dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, TypeVar, cast

from pydantic import AfterValidator, ConfigDict, FiniteFloat, TypeAdapter, with_config
from typing_extensions import TypedDict  # pydantic takes typing's only from Python 3.12.

from mlsctl.errors import DamagedFileError
from mlsctl.files import fingerprint, read_json, write_json

if TYPE_CHECKING:
    from mlsctl.data.dataset import Dataset

T = TypeVar("T")

Status = Literal["running", "interrupted", "failed", "finished"]

NO_OTHER_KEYS = ConfigDict(extra="forbid")


def read_record(path: Path, schema: type[T]) -> T:
    """A dataclass is built. A dictionary is returned as it is stored, since it may be hashed."""
    return _as_record(path, read_json(path), schema)


def record_sha256(record: Mapping[str, Any]) -> str:
    return fingerprint({key: value for key, value in record.items() if key != "sha256"})


def _as_record(path: Path, stored: dict[str, Any], schema: type[T]) -> T:
    try:
        record = validate(stored, schema)
    except ValueError:
        raise DamagedFileError(f"{path} is damaged.") from None
    return record if is_dataclass(schema) else cast(T, stored)


def validate(value: Any, schema: Any) -> Any:
    """As JSON, where strict validation still takes a list for a tuple and a dict for a class."""
    return _adapter(schema).validate_json(json.dumps(value), strict=True)


def checked_as(schema: Any) -> AfterValidator:
    """For `Annotated`: the value must also fit `schema`, but keeps its other keys and its order."""

    def check(value: Any) -> Any:
        validate(value, schema)
        return value

    return AfterValidator(check)


@cache
def _adapter(schema: Any) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


class _TokenCounts(TypedDict, total=False):
    source: int
    common: int
    target: int
    examples: dict[str, list[str]]


class _ListedSettings(TypedDict):
    """Those that are read without parsing them all."""

    smoothing: str
    alpha: FiniteFloat
    betas: list[FiniteFloat] | None
    vocab: str
    engine: str
    seed: int
    epochs: int


@with_config(NO_OTHER_KEYS)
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
    vocabulary: Annotated[dict[str, Any], checked_as(_TokenCounts)]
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
            overlap={split: shared["pairs"] for split, shared in dataset.overlap_counts.items()},
        )

    def differences(self, dataset: "Dataset") -> list[str]:
        """A record of release 0.1.0 has no `overlap`, and a later one may predate its recount."""
        theirs = vars(DataRecord.of(dataset))
        first = {split: each["pairs"] for split, each in dataset.summary.get("overlap", {}).items()}
        if self.overlap in ({}, first):
            theirs = theirs | {"overlap": self.overlap}
        return [key for key, value in vars(self).items() if value != theirs[key]]

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"


@with_config(NO_OTHER_KEYS)
@dataclass(frozen=True)
class InitRecord:
    """What a fine-tuned run keeps of its parent run's record, since that run may be removed."""

    name: str
    preset: str | None
    settings: dict[str, Any]
    data: str
    """As NAME@VERSION."""
    data_sha256: str


@with_config(NO_OTHER_KEYS)
@dataclass(frozen=True)
class RunRecord:
    """`run.json`: what the run is. Written once."""

    id: str
    """The hash of the settings and the data."""
    label: str
    preset: str | None
    """Where the settings started from. An imported run has none."""
    settings: Annotated[dict[str, Any], checked_as(_ListedSettings)]
    data: DataRecord
    created: str
    continues: str | None = None
    """The run whose last state this one started from."""
    imported_from: str | None = None
    """The file name of the fairseq checkpoint that this run was made of."""
    init: InitRecord | None = None

    @classmethod
    def read(cls, path: Path) -> "RunRecord":
        """Refused unless it has the hash that it was written with. Release 0.2.0 wrote none."""
        stored = read_json(path)
        if "sha256" in stored and stored.pop("sha256") != record_sha256(stored):
            raise not_as_made(path)
        return _as_record(path, stored, cls)

    def write(self, path: Path) -> None:
        write_json(path, asdict(self) | {"sha256": record_sha256(asdict(self))})


def not_as_made(files: Path | str) -> DamagedFileError:
    return DamagedFileError(
        f"{files} does not describe the run that was made.",
        "Undo the change, or restore the file from a copy.",
    )


@with_config(NO_OTHER_KEYS)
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
    training_seconds: FiniteFloat | None = None
    tokens_per_second: FiniteFloat | None = None
    reported: dict[str, str] = field(default_factory=dict)
    """For each split, the key of the evaluation that reports use."""
    history_sha256: str | None = None
    """The hash of `metrics.jsonl`, once training is over. Release 0.2.0 wrote none."""


class BundleManifest(TypedDict):
    files: dict[str, str]
    """The SHA-256 of every other member of the bundle."""


class BundleOrigin(TypedDict):
    """`bundle.json`: the file that a run was imported from."""

    file: str
    sha256: str
    imported: str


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
    runtime: Annotated[dict[str, Any], checked_as(_DecidedRuntime)]


class Environment(TypedDict):
    """`environment.json`."""

    sittings: list[Attempt]


class _StoredScore(TypedDict):
    value: FiniteFloat
    signature: str


class EvaluationRecord(TypedDict):
    """`evaluation.json`."""

    split: str
    checkpoint: str
    decoding: dict[str, FiniteFloat | None]
    decoding_label: str
    test_set: str
    """The hash of its sources and references."""
    parts: dict[str, tuple[int, int]]
    scores: dict[str, _StoredScore]
    files: dict[str, str]
    """The SHA-256 of each of the evaluation's other files."""
    reached_limit: NotRequired[int]
    """How many of the scored translations the length limit ended."""
    run_id: NotRequired[str]
    weights_sha256: NotRequired[str | None]
    """Those of the run that made it. The hash is None if the run was still training."""
    added: NotRequired[dict[str, str]]
    """For a test set that is not the dataset's own: the hash of each source language's part."""
    overlap: NotRequired[int | None]
    """For such a test set: how many of its pairs are in the training text, if that is known."""
    sha256: NotRequired[str]
    """The hash of the other keys. Release 0.2.0 wrote neither this nor `reached_limit`."""
