"""What a study reports: tables, verdicts and a page, from its own runs and no others."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlsctl.data.dataset import Dataset
from mlsctl.files import write_text
from mlsctl.papers.published import load_paper
from mlsctl.reports.arms import ArmsTable
from mlsctl.reports.formats import FORMATS
from mlsctl.reports.report import Report, build_report
from mlsctl.reports.selection import select
from mlsctl.runs.identity import format_value
from mlsctl.studies.looks import experiment_of, runs_before_plan
from mlsctl.studies.reproduce import Results
from mlsctl.studies.study import Study
from mlsctl.studies.trials import arms_by_dataset
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyReport:
    report: Report
    page: Path
    latex: Path


def report_study(workspace: Workspace, results: Results, caption: str = "") -> StudyReport | None:
    """Write the study's page and LaTeX. With nothing to show, earlier ones are left as they are."""
    from mlsctl.reports.page.html import render_html

    if not results.datasets or (results.trials and not results.runs):
        return None
    study, recipes = results.study, {dataset.recipe for dataset in results.datasets}
    columns = (column for table in load_paper().tables.values() for column in table.columns)
    selection = select(
        workspace,
        results.runs,
        data=[dataset.ref for dataset in results.datasets],
        split=list(study.design.tests),
        published=any(column.recipe in recipes for column in columns),
        decodings={plan.run.name: plan.decoding for plan in results.plans},
        diagnoses={plan.run.name: plan.diagnosis for plan in results.plans if plan.diagnosis},
    )
    design = study.design
    selection = replace(selection, metrics=study.metrics, looks=design.looks, margin=design.margin)
    asked = build_report(selection, study.report.tables, claims=study.report.claims)
    own = list(_arms_tables(workspace, results, caption)) if study.tests_its_arms else []
    report = Report(asked.tables, [paper for paper in asked.claims if paper.tested().claims], own)

    folder = workspace.studies / study.name
    page, latex = folder / "report.html", folder / "tables.tex"
    # The workspace holds no absolute path.
    command = _command(study, whole_paths=False)
    stored = replace(report, experiments=[replace(each, study_command=command) for each in own])
    write_text(page, render_html(selection, study.description or study.name, stored) + "\n")
    write_text(latex, FORMATS["latex"](stored.parts(caption, for_paper=True)))
    return StudyReport(report, page, latex)


def _arms_tables(workspace: Workspace, results: Results, caption: str) -> Iterator[ArmsTable]:
    study, trials = results.study, [each.trial for each in results.trials]
    datasets = {dataset.ref: dataset for dataset in results.datasets}
    names = [datasets[data].name for data in arms_by_dataset(trials) if data in datasets]
    for data, arms in arms_by_dataset(trials).items():
        if data not in datasets:
            continue
        if not (experiment := experiment_of(study, arms, trials)):
            log.warning("%s has no table: some of the baseline's runs did not finish.", data)
            continue
        experiment.warn_of_untested()
        shown = {arm.name for arm in experiment.arms}
        notes = [
            f"{arm.name} is left out, since some of its runs did not finish."
            for arm in arms
            if arm.name not in shown
        ]
        own = [trial for trial in trials if set(trial.arms) & set(arms)]
        if earlier := runs_before_plan(workspace, study, own):
            notes.append(
                f"{earlier} of these runs are older than the plan of looks. Its error rate holds "
                "only if their results played no part in choosing it."
            )
        yield ArmsTable(
            experiment,
            subject=_versioned_subject(datasets[data], names, study),
            caption=caption,
            leading=len(experiment.metrics),
            extra_json={"data": data, "looks": list(study.design.looks)},
            caveats=notes,
            study_command=_command(study),
        )


def _versioned_subject(dataset: Dataset, names: list[str], study: Study) -> str:
    """Only where two tables would have one title."""
    is_shared = names.count(dataset.name) > 1
    return f"{dataset.ref} {', '.join(study.design.test_sets)}" if is_shared else ""


def _command(study: Study, *, whole_paths: bool = True) -> str:
    """The command that runs it as it was run now, but for its seeds."""

    def path(word: str) -> str:
        return word if whole_paths or not Path(word).is_absolute() else Path(word).name

    def assignments(values: Mapping[str, Any], group: str = "") -> Iterator[str]:
        for key, value in values.items():
            if isinstance(value, Mapping):
                yield from assignments(value, f"{group}{key}.")
            else:
                yield f"{group}{key}={path(format_value(key, value))}"

    changes = study.changes
    words = ["mlsctl", "reproduce", path(study.source or study.name)]
    words += [word for data in changes.data for word in ("--data", path(data))]
    words += ["--preset", path(changes.preset)] if changes.preset else []
    axes = {key: value for key in ("alpha", "betas") for value in getattr(changes, key)}
    words += [word for text in assignments(changes.settings | axes) for word in ("--set", text)]
    return shlex.join(words)
