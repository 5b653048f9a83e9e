"""Studies: grids of runs and what to report on them, as YAML."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import shipped, shipped_names
from mlsctl.metrics.base import METRICS
from mlsctl.papers.tables import TABLES
from mlsctl.settings import Settings, is_yaml_file, listed, load_yaml
from mlsctl.studies.grid import Grid
from mlsctl.workspace import check_name

# The keys with which a study moves the ones that it includes, as the command line's flags do.
_PASSED_DOWN = {"data", "preset", "seeds", "settings"}
_TableNumber = Annotated[int, Field(ge=1, le=max(TABLES))]


def _metric(name: str) -> str:
    if name not in METRICS:
        raise ValueError(f"it should be one of {', '.join(METRICS)}")
    return name


class ReportSettings(Settings):
    """What is printed when a study ends. The HTML page has all that its runs allow."""

    tables: Annotated[tuple[_TableNumber, ...], BeforeValidator(listed)] = ()
    """The paper's tables, by number."""
    claims: bool = False
    """Whether to judge the claims of each paper that the runs bear on."""
    metric: Annotated[str, AfterValidator(_metric)] | None = None
    """What the tables compare. By default the paper's, bleu_compound."""

    def joined(self, other: "ReportSettings") -> "ReportSettings":
        tables, claims = tuple(sorted({*self.tables, *other.tables})), self.claims or other.claims
        return ReportSettings(tables=tables, claims=claims, metric=self.metric or other.metric)


class StudyFile(Grid):
    """A study as it is written. It is one grid, or the defaults of its `grids`."""

    description: str = ""
    include: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """Other studies, by name or file, whose runs and reports this one takes in."""
    grids: tuple[Grid, ...] = ()
    report: ReportSettings | None = None
    """By default, what the included studies report, or else Table 3."""


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    grids: tuple[Grid, ...]
    report: ReportSettings

    def with_changes(self, changes: Grid) -> "Study":
        """The same study on other data, say, or with more seeds."""
        grids = tuple(grid.with_changes(changes) for grid in self.grids)
        return Study(self.name, self.description, grids, self.report)


def study_names() -> list[str]:
    return shipped_names("studies")


def load_study(name_or_path: str) -> Study:
    """A shipped study by its name, or a user's by the path of its YAML file."""
    study = _load(_study_file(name_or_path, Path()), within=(), loaded={})
    check_name(study.name, "study")
    return study


def _study_file(name_or_path: str, folder: Path) -> Path:
    if is_yaml_file(name_or_path):
        return folder / Path(name_or_path).expanduser()
    if name_or_path not in study_names():
        remedy = f"{suggest(name_or_path, study_names())} Your own study is a .yaml file."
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
    top = _anchored(Grid.parse(file.written(set(Grid.model_fields))), path.parent)
    own = [top.with_changes(_anchored(grid, path.parent)) for grid in file.grids]
    if not own and ("variants" in file.model_fields_set or not included):
        own = [top]
    if not all("variants" in grid.model_fields_set for grid in own):
        remedy = "Add a line such as `variants: [LS+VS, MLS]`."
        raise MlsctlError(f"{path}: a grid has no variants.", remedy)
    if not own and (unused := top.model_fields_set - _PASSED_DOWN):
        raise MlsctlError(f"{path}: '{min(unused)}' belongs to no grid.", "Add `variants`.")
    changes = Grid.parse(top.written(_PASSED_DOWN))
    report = file.report or ReportSettings(tables=() if included else (3,))
    grids: list[Grid] = []
    for study in included:
        grids += [grid for grid in study.with_changes(changes).grids if grid not in grids]
        report = report.joined(study.report)
    return Study(path.stem, file.description, (*grids, *own), report)


def _anchored(grid: Grid, folder: Path) -> Grid:
    """Make the recipe, preset and pronoun files that a grid names relative to its own folder."""

    def anchor(name: str) -> str:
        return str(folder / Path(name).expanduser()) if is_yaml_file(name) else name

    changes: dict[str, Any] = {"data": [anchor(name) for name in grid.data]} if grid.data else {}
    if grid.preset:
        changes["preset"] = anchor(grid.preset)
    if grid.diagnose and grid.diagnose.pronouns:
        changes["diagnose"] = {"pronouns": folder / grid.diagnose.pronouns.expanduser()}
    return grid.with_changes(Grid.parse(changes))
