"""Studies: grids of runs and what to report on them, as YAML."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from mlsctl.analysis.comparison import ALL
from mlsctl.data.recipe import with_paths_in
from mlsctl.errors import MlsctlError, suggest
from mlsctl.extensions import is_reference
from mlsctl.files import shipped, shipped_names
from mlsctl.metrics.base import METRICS
from mlsctl.metrics.own import ChosenMetrics, choose_metrics
from mlsctl.metrics.significance import check_margin, look_levels
from mlsctl.papers.tables import TABLES
from mlsctl.settings import Overrides, Settings, is_yaml_file, listed, load_yaml, merge
from mlsctl.studies.grid import RunGrid, is_ensemble
from mlsctl.workspace import check_name

# The keys with which a study moves the ones that it includes, as the command line's flags do.
_PASSED_DOWN = {"data", "preset", "seeds", "settings"}
_FUNCTION_IN_A_FILE = re.compile(r".+\.py:\w+")
_TableNumber = Annotated[int, Field(ge=1, le=max(TABLES))]


def _metric(name: str) -> str:
    if name not in METRICS and not is_reference(name):
        raise ValueError(f"it should be one of {', '.join(METRICS)}, or FILE.py:NAME")
    return name


def _test_sets(written: Any) -> dict[str, Any]:
    """A list of names and `NAME: PREFIX` pairs, or those pairs alone."""
    sets: dict[str, Any] = {}
    for item in listed(written):
        for name, prefix in item.items() if isinstance(item, dict) else [(str(item), None)]:
            if name in sets:
                raise ValueError(f"'{name}' is there twice")
            if name == ALL:
                raise ValueError(f"'{ALL}' is the test sets joined, so none may be named so")
            sets[name] = prefix
    return sets


class Design(Settings):
    """How a study's arms are tested."""

    baseline: str | None = None
    """The arm that the others are tested against. By default the first."""
    margin: float | None = None
    """A smaller difference does not matter."""
    tests: Annotated[dict[str, str | None], BeforeValidator(_test_sets)] = Field(
        default_factory=dict
    )
    """Test sets that the workspace or recipe knows, or NAME: PREFIX. By default `test`."""
    looks: Annotated[tuple[int, ...], BeforeValidator(listed)] = ()
    """The numbers of seeds at which to test. Only undecided arms go on to the next."""

    @property
    def test_sets(self) -> list[str]:
        return list(self.tests) or ["test"]


class ReportSettings(Settings):
    """What a study reports beside its arms."""

    tables: Annotated[tuple[_TableNumber, ...], BeforeValidator(listed)] = ()
    """The paper's tables, by number."""
    claims: bool = False
    """Whether to judge the claims of each paper that the runs bear on."""
    metric: Annotated[str, AfterValidator(_metric)] | None = None
    """What the tables compare. By default sacreBLEU, and bleu_compound in the paper's."""
    options: Overrides = Field(default_factory=dict)
    """The keyword arguments of a `metric` that is FILE.py:NAME."""

    def joined(self, other: "ReportSettings") -> "ReportSettings":
        tables, claims = tuple(sorted({*self.tables, *other.tables})), self.claims or other.claims
        chosen = self if self.metric else other
        return chosen.model_copy(update={"tables": tables, "claims": claims})


class StudyFile(RunGrid, Design):
    """A study as it is written. It is one grid, or the defaults of its `grids`."""

    description: str = ""
    include: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """Other studies, by name or file, whose runs and reports this one takes in."""
    grids: tuple[RunGrid, ...] = ()
    report: ReportSettings | None = None
    """It adds to what the included studies report."""


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    grids: tuple[RunGrid, ...]
    report: ReportSettings
    design: Design = field(default_factory=Design)
    source: str = ""
    """The name or path that it was loaded by."""
    changes: RunGrid = field(default_factory=RunGrid)
    """What the command line changed."""

    def __post_init__(self) -> None:
        check_margin(self.design.margin)
        if not (looks := self.design.looks):
            return
        look_levels(looks)
        if looks[0] < 2:
            raise MlsctlError("The first look is at one seed, which can decide nothing.")
        if any(is_ensemble(arm) for grid in self.grids for arm in grid.arms.values()):
            raise MlsctlError(
                "An ensemble is one system, which no further look could decide.",
                "Give `seeds` in place of `looks`, or use `mlsctl compare --ensemble` afterwards.",
            )
        if any(grid.seeds for grid in self.grids):
            raise MlsctlError(
                f"{self.name} is given both `looks` and seeds.",
                "Keep one: the looks say how many seeds are trained.",
            )

    @cached_property
    def metrics(self) -> ChosenMetrics:
        """The one that its report names, if any. A file is read once, whatever is edited later."""
        return choose_metrics(filter(None, [self.report.metric]), self.report.options)

    @property
    def is_of_variants_alone(self) -> bool:
        """Whether it only names the paper's rows, and says nothing of how to test them."""
        return self.design == Design() and not any(grid.arms for grid in self.grids)

    @property
    def tests_its_arms(self) -> bool:
        """Otherwise the paper's tables set its variants side by side, against their baselines."""
        return not (self.is_of_variants_alone and self.report.tables)

    @property
    def seeded_grids(self) -> list[RunGrid]:
        """With looks, each has every seed that they could ask for."""
        seeds = RunGrid.parse({"seeds": self.design.looks[-1]} if self.design.looks else {})
        return [grid.with_changes(seeds) for grid in self.grids]

    def with_changes(self, changes: RunGrid) -> "Study":
        """The same study on other data, say, or with more seeds."""
        grids = tuple(grid.with_changes(changes) for grid in self.grids)
        return replace(self, grids=grids, changes=self.changes.with_changes(changes))


def load_study(name_or_path: str) -> Study:
    """A shipped study by its name, or a user's by the path of its YAML file."""
    study = _load(_study_file(name_or_path, Path()), within=(), loaded={})
    check_name(study.name, "study")
    return replace(study, source=name_or_path)


def _study_file(name_or_path: str, folder: Path) -> Path:
    if is_yaml_file(name_or_path):
        return folder / Path(name_or_path).expanduser()
    if name_or_path not in (names := shipped_names("studies")):
        remedy = f"{suggest(name_or_path, names)} Your own study is a .yaml file."
        raise MlsctlError(f"There is no study '{name_or_path}'.", remedy)
    return shipped("studies") / f"{name_or_path}.yaml"


def _load(path: Path, within: tuple[Path, ...], loaded: dict[Path, Study]) -> Study:
    if (place := path.resolve()) in within:
        raise MlsctlError(f"{path} includes itself.", "Remove one `include`.")
    if place not in loaded:
        file = StudyFile.parse(load_yaml(path), str(path))
        included = [
            _load(_study_file(name, path.parent), (*within, place), loaded) for name in file.include
        ]
        loaded[place] = _assemble(file, path, included)
    return loaded[place]


def _assemble(file: StudyFile, path: Path, included: list[Study]) -> Study:
    top = _anchored(RunGrid.parse(file.written(set(RunGrid.model_fields))), path.parent)
    own = [top.with_changes(_anchored(grid, path.parent)) for grid in file.grids]
    if not own and (file.model_fields_set & {"variants", "arms"} or not included):
        own = [top]
    if not all(grid.arms or "variants" in grid.model_fields_set for grid in own):
        remedy = "Add a line such as `arms: {base: {}, more: {dropout: 0.3}}` or `variants: MLS`."
        raise MlsctlError(f"{path}: a grid has no variants and no arms.", remedy)
    if not own and (unused := top.model_fields_set - _PASSED_DOWN):
        raise MlsctlError(f"{path}: '{min(unused)}' belongs to no grid.", "Add `arms`.")
    changes = RunGrid.parse(top.written(_PASSED_DOWN))
    report = file.report or ReportSettings()
    if report.metric and ".py:" in report.metric:
        report = report.model_copy(update={"metric": _beside(path.parent, report.metric)})
    grids: list[RunGrid] = []
    for other in included:
        grids += [grid for grid in other.with_changes(changes).grids if grid not in grids]
        report = report.joined(other.report)
    study = Study(
        path.stem, file.description, (*grids, *own), report, _design(file, path, included)
    )
    if study.is_of_variants_alone and not file.report and not included:
        return replace(study, report=ReportSettings(tables=(3,)))  # Its rows are that table's.
    return study


def _design(file: StudyFile, path: Path, included: list[Study]) -> Design:
    """The file's own, and where it is silent, that of the studies that it includes."""
    own = file.written(set(Design.model_fields))
    if file.tests:
        own["tests"] = {n: p and _beside(path.parent, p) for n, p in file.tests.items()}
    inherited: Overrides = {}
    for study in included:
        for key, value in study.design.model_dump(exclude_unset=True, exclude=set(own)).items():
            if inherited.setdefault(key, value) != value:
                cause = f"{path} includes studies that differ in '{key}'."
                raise MlsctlError(cause, f"Give it its own `{key}`.")
    return Design.parse(inherited | own)


def _beside(folder: Path, name: str) -> str:
    return str(folder / Path(name).expanduser())


def _anchored(grid: RunGrid, folder: Path) -> RunGrid:
    """Make the files that a grid names relative to its own folder."""

    def anchor(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: anchor(each) for key, each in value.items()}
        is_text = isinstance(value, str)
        is_file = is_text and (is_yaml_file(value) or _FUNCTION_IN_A_FILE.fullmatch(value))
        return _beside(folder, value) if is_file else value

    changes = anchor(grid.written({"preset", "settings", "arms"}))
    for name, arm in grid.arms.items():
        if arm.get("prepare"):
            changes["arms"][name]["prepare"] = with_paths_in(arm["prepare"], folder)
    if grid.data:
        changes["data"] = list(map(anchor, grid.data))
    if grid.diagnose and grid.diagnose.pronouns:
        changes["diagnose"] = {"pronouns": folder / grid.diagnose.pronouns.expanduser()}
    return RunGrid.parse(merge(grid.written(), changes))
