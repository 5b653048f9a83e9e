"""What a diagnosis leaves in a run's `diagnostics` folder. Reports read nothing else of it."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, NamedTuple, NotRequired, TypeVar, cast

from pydantic import AfterValidator, FiniteFloat, with_config
from typing_extensions import TypedDict

from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.files import fingerprint, read_json, write_json
from mlsctl.runs.diagnosis.settings import Point
from mlsctl.runs.records import NO_OTHER_KEYS, checked_as, validate
from mlsctl.runs.store import Run

log = logging.getLogger(__name__)

CLOSE_BLEU = 1.0
HUMAN_LEVEL = 0.1
"""A decoding is as diverse as the references if its distinct words are within this share."""
_HASH = "sha256"
_REMEDY = "`mlsctl diagnose` makes it again."

Record = TypeVar("Record")


class _PanelDetails(TypedDict):
    """Any other key of a panel holds a measure."""

    intervals: dict[str, tuple[FiniteFloat, FiniteFloat]]
    counts: dict[str, tuple[int, int]]
    too_few: list[str]
    influences: NotRequired[dict[str, list[FiniteFloat]]]
    evaluation: NotRequired[str]
    checkpoint: NotRequired[str]
    pronouns: NotRequired[dict[str, dict[str, Any]]]
    buckets: NotRequired[dict[str, Any]]


def _check_measures(panel: dict[str, Any]) -> dict[str, Any]:
    measures = [value for key, value in panel.items() if key not in _PanelDetails.__annotations__]
    validate(measures, list[FiniteFloat | None])
    return panel


Panel = Annotated[dict[str, Any], checked_as(_PanelDetails), AfterValidator(_check_measures)]
"""Measures as `estimates_json` lays them out. That of a decoding also has the fields of its
`Point`, its `checkpoint`, its scores, and the key of its `evaluation`."""


class _PointFields(TypedDict):
    temperature: Any
    beam: Any
    length_penalty: Any


_PointPanel = Annotated[Panel, checked_as(_PointFields)]


def point_of(panel: Panel) -> Point:
    return Point(*map(panel.get, Point._fields))


@with_config(NO_OTHER_KEYS)
@dataclass(frozen=True)
class Sweep:
    """Every decoding of the final model that was measured on one split."""

    split: str
    sentences: int
    points: list[_PointPanel]
    """In the order of `Point.position`."""
    human: Panel
    """The references, one half against the other."""
    training: Panel
    """The copy rate and the female share of the training text, if the dataset has it."""
    pronouns: dict[str, list[str]] | None
    bert: dict[str, str] | None
    """The discriminator's `model`, and the `key` under which its results are stored."""

    def at(self, point: Point) -> Panel | None:
        return next((panel for panel in self.points if point_of(panel) == point), None)

    def only(self, points: Iterable[Point]) -> "Sweep":
        return replace(self, points=list(filter(None, map(self.at, points))))

    def relative_diversity(self, panel: Panel) -> float | None:
        """Its distinct words, as a share of the references'. Releases up to 0.2.0 counted none."""
        words, human = panel.get("distinct_words"), self.human.get("distinct_words")
        return words / human if human and words is not None else None

    @property
    def rarer_gender(self) -> str | None:
        """In the training text, or without that in the references."""
        share = self.training.get("female_share", self.human.get("female_share"))
        return None if share is None else "female" if share < 50 else "male"


class MeanPoint(NamedTuple):
    """One decoding of a variant, over its seeds."""

    point: Point
    panels: list[Panel]
    bleu: float
    diversity: float
    """As `Sweep.relative_diversity`."""


def mean_points(sweeps: Sequence[Sweep]) -> Iterator[MeanPoint]:
    """Of the decodings whose distinct words every sweep has."""
    for point in map(point_of, sweeps[0].points):
        panels = [sweep.at(point) or {} for sweep in sweeps]
        shares = list(map(Sweep.relative_diversity, sweeps, panels))
        if None not in shares:
            bleu = fmean(panel["bleu"] for panel in panels)
            yield MeanPoint(point, panels, bleu, fmean(share or 0 for share in shares))


def at_human_level(sweeps: Sequence[Sweep]) -> list[MeanPoint]:
    """The decodings that are as diverse as the references, from the highest BLEU down."""
    near = (it for it in mean_points(sweeps) if 1 - HUMAN_LEVEL <= it.diversity <= 1 + HUMAN_LEVEL)
    return sorted(near, key=lambda each: -each.bleu)


@with_config(NO_OTHER_KEYS)
@dataclass(frozen=True)
class Gap:
    """An early checkpoint's beam-search BLEU, minus the final model's sampled BLEU."""

    split: str
    searched_bleu: FiniteFloat
    sampled_bleu: FiniteFloat
    difference: FiniteFloat
    interval: list[FiniteFloat]

    @property
    def is_close(self) -> bool:
        return abs(self.difference) <= CLOSE_BLEU or self.interval[0] <= 0 <= self.interval[1]

    @property
    def closeness(self) -> str:
        if abs(self.difference) <= CLOSE_BLEU:
            return f"within {CLOSE_BLEU:g} BLEU"
        return "within the noise of so few sentences" if self.is_close else "not a close match"


@with_config(NO_OTHER_KEYS)
@dataclass(frozen=True)
class Match:
    """The checkpoint whose beam search comes nearest to the final model's sampled BLEU."""

    checkpoint: str
    epochs: FiniteFloat
    """How long it had trained."""
    gap: Gap
    """On the validation set, where it was chosen."""
    tried: dict[str, FiniteFloat]
    """The beam-search BLEU of each checkpoint that was decoded, earliest first."""


@with_config(NO_OTHER_KEYS)
@dataclass(frozen=True)
class Matched:
    """Sampling against beam search. Each panel also has `buckets`."""

    split: str
    sentences: int
    sampled: _PointPanel
    searched: _PointPanel
    """The final model's beam search, which shows what decoding does by itself."""
    early: _PointPanel | None
    """The match's beam search. A run without snapshots has none."""
    match: Match | None
    frequencies: str
    """Where the words of the F1 buckets were counted: `training` or `references`."""

    @property
    def panels(self) -> dict[str, Panel]:
        """Under names for a legend."""
        stages = [("early", self.early), ("final", self.sampled), ("final", self.searched)]
        return {f"{stage}, {point_of(panel).label}": panel for stage, panel in stages if panel}


@dataclass(frozen=True)
class Diagnostics:
    """The `diagnostics` folder of a run. What is damaged in it counts as not yet measured."""

    run: Run
    strict: bool = False
    """Refuse a damaged sweep or matched comparison instead, for a result that rests on it."""

    @property
    def folder(self) -> Path:
        return self.run.folder / "diagnostics"

    def splits(self) -> list[str]:
        """Those that have a sweep."""
        return sorted(path.stem.removeprefix("sweep-") for path in self.folder.glob("sweep-*.json"))

    def sweep(self, split: str) -> Sweep | None:
        sweep = self._read(self.folder / f"sweep-{split}.json", Sweep)
        return sweep if sweep and self._are_intact(sweep.points) else None

    def matched(self) -> Matched | None:
        matched = self._read(self.folder / "matched.json", Matched)
        return matched if matched and self._are_intact(matched.panels.values()) else None

    def count_at_limit(self, panel: Panel) -> int | None:
        """It is stored with the evaluation, which a published run may lack."""
        if "evaluation" in panel and (found := self.run.evaluation(panel["evaluation"])).exists:
            return found.count_at_limit
        return None

    def save(self, record: Sweep | Matched) -> None:
        name = f"sweep-{record.split}" if isinstance(record, Sweep) else "matched"
        _write(self.folder / f"{name}.json", asdict(record))

    def stored(self, name: str) -> Panel | None:
        return self._read(self._measure_file(name), dict[str, Any])

    def get_or_compute(self, name: str, measure: Callable[[], Panel]) -> Panel:
        """What is stored under this name, measured first if need be.

        What has no hash is from a release that stored too little to pair two decodings.
        """
        found = self.stored(name)
        if found is None or _HASH not in read_json(self._measure_file(name)):
            _write(self._measure_file(name), found := measure())
        return found

    def invalidate(self, key: str, split: str) -> None:
        """Drop what was measured on a damaged evaluation, and on the references beside it."""
        if key in self.evaluation_keys():
            for name in (f"sweep-{split}.json", "matched.json"):
                (self.folder / name).unlink(missing_ok=True)
        stale = rf"({re.escape(key)}|{re.escape(split)}-human)\.(panel|buckets|bert).*"
        for path in self.folder.glob("measures/*.json"):
            if re.fullmatch(stale, path.name):
                path.unlink()

    def evaluation_keys(self) -> set[str]:
        """The evaluations that a diagnosis has used."""
        paths = self.folder.glob("measures/*.panel-*.json")
        panels = (self._read(path, dict[str, Any]) or {} for path in paths)
        return {panel["evaluation"] for panel in panels if "evaluation" in panel}

    def problems(self) -> Iterator[str]:
        """The files that are not as they were written."""
        schemas = {"sweep-*.json": Sweep, "matched.json": Matched, "measures/*.json": dict}
        for pattern, schema in schemas.items():
            for path in sorted(self.folder.glob(pattern)):
                try:
                    _checked(path, schema)
                except DamagedFileError:
                    yield f"{path} is damaged. {_REMEDY}"

    def _are_intact(self, panels: Iterable[Panel]) -> bool:
        """Whether the evaluations behind them are, as far as the run still has those."""
        evaluations = (self.run.evaluation(p["evaluation"]) for p in panels if "evaluation" in p)
        try:
            return all(evaluation.record for evaluation in evaluations if evaluation.exists)
        except MlsctlError as error:
            if self.strict:
                raise
            log.warning("The diagnosis of %s is left out: %s", self.run.name, error.cause)
            return False

    def _read(self, path: Path, schema: type[Record]) -> Record | None:
        if not path.exists():
            return None
        try:
            return _checked(path, schema)
        except DamagedFileError:
            if self.strict:
                raise DamagedFileError(f"{path} is damaged.", _REMEDY) from None
            log.warning("%s is damaged. %s", path, _REMEDY)
            return None

    def _measure_file(self, name: str) -> Path:
        return self.folder / "measures" / f"{name}.json"


def _write(path: Path, record: dict[str, Any]) -> None:
    write_json(path, record | {_HASH: fingerprint(record)})


def _checked(path: Path, schema: type[Record]) -> Record:
    stored = read_json(path)
    sha256 = stored.pop(_HASH, None)
    # Releases up to 0.2.0 wrote neither a hash nor influences.
    is_older = sha256 is None and '"influences"' not in json.dumps(stored)
    if is_older or sha256 == fingerprint(stored):
        with suppress(ValueError):
            return cast(Record, validate(stored, schema))
    raise DamagedFileError(f"{path} is damaged.")
