"""The functions of `import mlsctl`, which the commands call too.

Each imports what it needs when it is called, torch last, so that a mistake is refused at once.
"""

from __future__ import annotations

import logging
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from mlsctl.api.arguments import (
    Config,
    StrPath,
    as_dataset_ref,
    as_path,
    as_run,
    as_runs,
    as_settings,
    as_workspace,
    require_lists,
)
from mlsctl.api.model import Model
from mlsctl.display import showing_progress_if_interactive
from mlsctl.errors import MlsctlError, require_list, suggest
from mlsctl.workspace import Workspace

if TYPE_CHECKING:
    from mlsctl.data.dataset import Dataset
    from mlsctl.metrics.own import MetricChoice
    from mlsctl.reports.report import Report
    from mlsctl.runs.diagnosis.diagnose import Diagnosis
    from mlsctl.runs.plan import Plan
    from mlsctl.runs.repetition import Repetition
    from mlsctl.runs.store import Run
    from mlsctl.runs.verification import Verification
    from mlsctl.studies.reproduce import Executor, Results
    from mlsctl.studies.study import Study

log = logging.getLogger(__name__)


@showing_progress_if_interactive()
def prepare(
    recipe: StrPath,
    *,
    source_folder: StrPath | None = None,
    encoding: str | None = None,
    config: Config | None = None,
    workspace: Workspace | StrPath | None = None,
    **settings: Any,
) -> Dataset:
    """Make a dataset: download, clean, learn subwords and binarise. Finished work is reused.

    `recipe` is a recipe's name, a YAML file, or a new name for your own text, which takes `src`,
    `tgt` and `train`. `source_folder` holds the recipe's downloads. Other keywords are settings
    of the recipe, such as `merges=4000`.
    """
    from mlsctl.data.prepare import prepare as prepare_dataset
    from mlsctl.settings import merge

    overrides = as_settings(config, settings)
    if encoding:
        overrides = merge(overrides, {"read": {"encoding": encoding}})
    return prepare_dataset(
        as_workspace(workspace),
        os.fspath(recipe),
        source_folder=as_path(source_folder) if source_folder else None,
        overrides=overrides,
    )


@showing_progress_if_interactive()
def train(
    data: Dataset | str | None = None,
    *,
    config: Config | None = None,
    workspace: Workspace | StrPath | None = None,
    **settings: Any,
) -> Run:
    """Train a model, average its last checkpoints, decode and score.

    `data` may be left out when the workspace has one dataset. Keywords are `preset`, `name`, and
    any setting of training or decoding, such as `smoothing="mls"` or `seed=2`. `smoothing` and
    `loss` also take a function of your own, and `options` its keyword arguments. `init` is a
    run to fine-tune, by default on its own data. The same call again resumes the run, or returns
    it if it is finished.
    """
    planned = _plan(data, config, workspace, settings)

    from mlsctl.runs.train import train as train_run
    from mlsctl.training.distributed import is_torchrun_worker

    run = train_run(planned)
    if not is_torchrun_worker() and (label := planned.other_decoding()):
        log.warning(
            "These scores are from decoding with %s, not %s. `%s` decodes in other ways.",
            label,
            planned.decoding.label,
            shlex.join(["mlsctl", "evaluate", run.name]),
        )
    return run


@contextmanager
def plan(
    data: Dataset | str | None = None,
    *,
    config: Config | None = None,
    workspace: Workspace | StrPath | None = None,
    **settings: Any,
) -> Iterator[Plan]:
    """The run that `train` would make of these arguments. Nothing is written to the workspace."""
    with TemporaryDirectory() as scratch:
        yield _plan(data, config, workspace, settings, Workspace(Path(scratch)))


def _plan(
    data: Dataset | str | None,
    config: Config | None,
    workspace: Workspace | StrPath | None,
    settings: dict[str, Any],
    scratch: Workspace | None = None,
) -> Plan:
    """Text that must be prepared again for a parent run is stored in `scratch`, if given."""
    from mlsctl.data.dataset import open_dataset
    from mlsctl.runs.finetuning import find_parent_run
    from mlsctl.runs.plan import plan_run
    from mlsctl.runs.store import Run
    from mlsctl.settings import take_text

    overrides = as_settings(
        config, settings if data is None else settings | {"data": as_dataset_ref(data)}
    )
    ref, preset, name = (take_text(overrides, key) for key in ("data", "preset", "name"))
    home = as_workspace(workspace, [data, init := overrides.get("init")])
    if isinstance(init, Run):
        overrides["init"] = init.name
    parent = find_parent_run(home, overrides, ref and ref.partition("@")[0])
    dataset = parent.own_dataset() if parent and not ref else open_dataset(home, ref)
    if parent:
        parent.configure(preset, overrides, dataset)  # A mistake should not wait for the text.
        dataset = parent.find_adapted(dataset) or parent.adapt(dataset, scratch)
    return plan_run(home, dataset, overrides, preset=preset, name=name, parent=parent)


def load(
    run: Run | str | Sequence[Run | str],
    checkpoint: str = "final",
    *,
    device: str | None = None,
    batch_size: int | None = None,
    workspace: Workspace | StrPath | None = None,
) -> Model:
    """Load a run's model, to `.translate()` a list of sentences or `.evaluate()` a split.

    A list of runs is an ensemble, which predicts the mean of their probabilities.
    `checkpoint` is `final` (the averaged model), `best`, `last`, `epoch-N` or `update-N`.
    """
    if batch_size is not None and batch_size < 1:
        raise MlsctlError(f"`batch_size` cannot be {batch_size}.", "Give 1 or more.")
    if isinstance(run, str) or not isinstance(run, Sequence):
        runs = [as_run(run, workspace)]
    else:
        runs = as_runs(run, workspace)
    if not runs:
        raise MlsctlError("The list of runs is empty.", "Give at least one.")
    model = Model(runs[0], str(checkpoint), device, batch_size, tuple(runs[1:]))
    _ = model.translator  # Missing or damaged weights are refused here, not at the first use.
    return model


@showing_progress_if_interactive()
def diagnose(
    run: Run | str,
    *,
    device: str | None = None,
    batch_size: int | None = None,
    workspace: Workspace | StrPath | None = None,
    **settings: Any,
) -> Diagnosis:
    """Sweep sampling and beam search, and measure diversity and gender bias.

    Keywords are `temperatures`, `beams`, `length_penalty`, `split`, `match`, `bert` and
    `pronouns`. By default: temperatures 0 to 1 by 0.1, and beams 1 to 10. The lists `unsmooth`,
    `epsilon` and `mbr` add decodings to those.
    """
    for key in ("temperatures", "beams", "unsmooth", "epsilon", "mbr"):
        require_list(settings.get(key), key)
    return next(diagnose_each([run], settings, device, batch_size, workspace))


def diagnose_each(
    runs: Iterable[Run | str],
    settings: Mapping[str, Any],
    device: str | None = None,
    batch_size: int | None = None,
    workspace: Workspace | StrPath | None = None,
) -> Iterator[Diagnosis]:
    """Every run is checked before the first is decoded."""
    from mlsctl.runs.diagnosis.settings import DiagnosisSettings

    parsed = DiagnosisSettings.parse(settings)
    distinct = as_runs(runs, workspace)

    from mlsctl.runs.diagnosis.diagnose import check_can_diagnose, check_can_unsmooth
    from mlsctl.runs.diagnosis.diagnose import diagnose as diagnose_run

    for run in distinct:
        check_can_diagnose(run, parsed)
    check_can_unsmooth(distinct, parsed)
    for run in distinct:
        yield diagnose_run(run, parsed, device=device, batch_size=batch_size)


@showing_progress_if_interactive()
def verify(run: Run | str, *, workspace: Workspace | StrPath | None = None) -> Verification:
    """Check the hashes of a run's data, weights and translations, and score them again.

    Nothing is changed. Damage is returned, not raised: see `.passed` and `.checks`.
    """
    found = as_run(run, workspace)

    from mlsctl.runs.verification import verify as verify_run

    return verify_run(found)


@showing_progress_if_interactive()
def rerun(
    run: Run | str,
    *,
    name: str | None = None,
    trust_code: bool = False,
    config: Config | None = None,
    workspace: Workspace | StrPath | None = None,
    **settings: Any,
) -> Repetition:
    """Train a run again from its record, as the run `name`. `.identical` compares the weights.

    Keywords change only how it is carried out, such as `device` or `threads`. `trust_code` agrees
    to run a prior or loss that came in a bundle.
    """
    original, overrides = as_run(run, workspace), as_settings(config, settings)

    from mlsctl.runs.repetition import rerun as repeat_run

    return repeat_run(original, overrides, name=name, trust_code=trust_code)


@dataclass(frozen=True)
class Reproduction:
    """A study's runs and its report. There is no report if none of its runs finished."""

    results: Results
    report: Report | None
    page: Path | None
    latex: Path | None

    def __repr__(self) -> str:
        counts = f"{len(self.runs)} of {len(self.results.trials)} runs finished"
        return f"<Reproduction {self.results.study.name}: {counts}, page {self.page}>"

    @property
    def runs(self) -> list[Run]:
        """Those that finished."""
        return self.results.runs

    def check(self) -> None:
        """Raise an error that names each run or dataset that is missing, if any is."""
        results = self.results
        if results.is_complete:
            return
        faults = list(results.faults)
        for result in results.unfinished:
            planned, why = result.trial.plan, result.ending.error or "It was stopped."
            faults.append(f"{planned.run.name}: {why}" if planned else why)
        lead = "A dataset is missing."
        if results.unfinished:
            lead = f"{len(results.unfinished)} of {len(results.trials)} runs did not finish."
        cause = "\n  ".join([lead, *dict.fromkeys(faults)])
        raise MlsctlError(cause, "The same command tries them again.")


@showing_progress_if_interactive()
def reproduce(
    study: StrPath,
    *,
    data: Sequence[Dataset | StrPath] = (),
    preset: str | None = None,
    seeds: int | None = None,
    source_folder: StrPath | None = None,
    jobs: int | None = None,
    executor: str = "local",
    resources: StrPath | None = None,
    caption: str = "",
    check: bool = True,
    config: Config | None = None,
    workspace: Workspace | StrPath | None = None,
    **settings: Any,
) -> Reproduction:
    """Run a study, by name or YAML file: prepare its data, train its runs, and report.

    `data`, `preset` and `seeds` replace the study's, and other keywords are settings of every run,
    unless its arm has its own. `.report.experiments` has the table of arms on each dataset.
    `executor` is `local` or `slurm`, `jobs` the runs at a time, and `resources` a YAML file of what
    each asks of Slurm. Finished runs are reused. If a run fails the others go on, and an error is
    raised at the end, unless `check` is false.
    """
    from mlsctl.studies.reporting import report_study
    from mlsctl.studies.reproduce import reproduce as reproduce_study

    changed = changed_study(study, data, preset, seeds, as_settings(config, settings))
    home, chosen = as_workspace(workspace, data), choose_executor(executor, resources, jobs)
    folder = as_path(source_folder) if source_folder else None
    results = reproduce_study(home, changed, chosen, source_folder=folder)
    done = Reproduction(results, None, None, None)
    if reported := report_study(home, results, caption):
        done = Reproduction(results, reported.report, reported.page, reported.latex)
    if check:
        done.check()
    return done


def changed_study(
    study: StrPath,
    data: Sequence[Dataset | StrPath],
    preset: str | None,
    seeds: int | None,
    settings: dict[str, Any],
) -> Study:
    from mlsctl.studies.grid import changes_from
    from mlsctl.studies.study import load_study

    require_lists(data=data)
    changes = changes_from(
        settings, data=[as_dataset_ref(each) for each in data], preset=preset, seeds=seeds
    )
    return load_study(os.fspath(study)).with_changes(changes)


def choose_executor(name: str, resources: StrPath | None, jobs: int | None) -> Executor:
    from mlsctl.studies.local.executor import LocalExecutor
    from mlsctl.studies.resources import Resources
    from mlsctl.studies.slurm import SlurmExecutor

    if jobs is not None and jobs < 1:
        raise MlsctlError(f"`jobs` cannot be {jobs}.", "Give 1 or more.")
    if name == "slurm":
        return SlurmExecutor(Resources.load(as_path(resources)) if resources else Resources(), jobs)
    if name != "local":
        raise MlsctlError(f"There is no executor '{name}'.", suggest(name, ["local", "slurm"]))
    if resources:
        raise MlsctlError("--resources is for a cluster.", "Add --executor slurm.")
    return LocalExecutor(jobs)


@showing_progress_if_interactive()
def report(
    runs: Sequence[Run | str] | None = None,
    *,
    tables: Sequence[int] = (),
    claims: bool = False,
    data: Sequence[Dataset | str] = (),
    where: Sequence[str] = (),
    metric: MetricChoice | None = None,
    options: Mapping[str, Any] | None = None,
    splits: Sequence[str] = (),
    published: bool = False,
    html: StrPath | None = None,
    figures: Mapping[str, StrPath] | None = None,
    workspace: Workspace | StrPath | None = None,
) -> Report:
    """The paper's `tables`, by number, and its `claims`. By default, your runs compared.

    They come from `runs`, or from all the workspace's, narrowed by `data` and by `where`, a list
    of `KEY=VALUE`. `published` adds the paper's numbers. `html` names a file for the whole page,
    and `figures` one for each figure that is wanted. `metric` and `options` are as in `compare`.
    """
    from mlsctl.reports.report import build_report, report_of_results
    from mlsctl.reports.selection import select

    require_lists(runs=runs or (), tables=tables, data=data, where=where, splits=splits)
    runs, data = None if runs is None else list(runs), list(data)
    home = as_workspace(workspace, [*(runs or ()), *data])
    selection = select(
        home,
        None if runs is None else [as_run(run, home) for run in runs],
        data=[as_dataset_ref(each) for each in data],
        where=where,
        metric=metric,
        options=options,
        split=splits,
        published=published,
    )
    if tables or claims:
        built = build_report(selection, tables, claims=claims)
    else:
        built = report_of_results(selection)
    for name, path in (figures or {}).items():
        from mlsctl.papers.figures.registry import write_figure  # It loads matplotlib.

        write_figure(selection, name, as_path(path))
    if html:
        from mlsctl.reports.page.html import write_html

        write_html(selection, as_path(html), tables=tables, claims=claims)
    return built
