"""What every row is given: the data, a folder to work in, and the sizes that were asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from mlsctl.data.dataset import Dataset
from mlsctl.data.prepare import prepare
from mlsctl.runs.environment import settle_runtime
from mlsctl.runs.plan import Plan, plan_run
from mlsctl.workspace import Workspace

RECIPE = "multi30k-deen"


@dataclass(frozen=True)
class Bench:
    folder: Path
    """Keeps the dataset and the model to decode with, from one time to the next."""
    source_folder: Path | None
    threads: int
    rounds: int | None
    """With None, here and in `updates`, each row has its own number."""
    updates: int | None
    sentences: int
    study_updates: int
    score_lines: int

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.folder / "experiments")

    @cached_property
    def dataset(self) -> Dataset:
        return prepare(self.workspace, RECIPE, source_folder=self.source_folder)

    @property
    def from_arguments(self) -> list[str]:
        return ["--from", str(self.source_folder)] if self.source_folder else []

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.folder) as name:
            yield Path(name)


def new_plan(folder: Path, dataset: Dataset, preset: str, **settings: Any) -> Plan:
    """A plan as `train` would settle it, with an empty run folder in a workspace of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    plan = settle_runtime(
        plan_run(Workspace(Path(mkdtemp(dir=folder))), dataset, settings, preset=preset)
    )
    plan.run.folder.mkdir(parents=True)
    return plan
