"""What `reproduce` prints: a study's dry run, or its report."""

from collections import Counter
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from mlsctl.api import Reproduction
from mlsctl.cli.output import (
    print_fields,
    print_json,
    print_line,
    print_note,
    print_table,
    print_text,
)
from mlsctl.cli.views.results import show_report
from mlsctl.data.dataset import Dataset
from mlsctl.metrics.significance import look_levels
from mlsctl.progress import duration
from mlsctl.reports.report import Report
from mlsctl.runs.plan import Plan
from mlsctl.runs.summary import summarize
from mlsctl.studies.cost import Outline, TrialCost, training_pairs
from mlsctl.studies.looks import baseline_of
from mlsctl.studies.reproduce import TrialResult
from mlsctl.studies.trials import StudyArm, Trial, arms_by_dataset, corpus_key


def _trial_json(trial: Trial) -> dict[str, Any]:
    """A run has no name until its dataset is prepared."""
    settings = trial.configuration.settings
    return {
        "name": trial.plan.run.name if trial.plan else None,
        "label": settings.label,
        "data": trial.corpus.name,
        "preset": trial.preset,
        "arms": [arm.name for arm in trial.arms],
        **settings.model_dump(include={"smoothing", "alpha", "betas", "vocab", "seed"}),
    }


def study_json(done: Reproduction) -> dict[str, Any]:
    report = (done.report or Report()).to_json()
    return {
        "study": done.results.study.name,
        "runs": list(map(_result_json, done.results.trials)),
        "data_errors": done.results.faults,
        "comparisons": [
            {"data": experiment["data"]} | comparison
            for experiment in report["experiments"]
            for comparison in experiment["comparisons"]
        ],
        **report,
        "page": str(done.page) if done.page else None,
        "latex": str(done.latex) if done.latex else None,
    }


def show_study(done: Reproduction, form: str, output: Path | None, caption: str) -> None:
    if form == "json":
        print_json(study_json(done), output)
    elif form == "html" and done.page:
        print_text(done.page.read_text(encoding="utf-8"), output)
    elif done.report:
        show_report(done.report, form, output, caption)
        if form == "text" and not output:
            print_files(done)
        elif not output:
            print_note(f"All of it as one page: {done.page}")
    if output and done.report:  # LaTeX has no verdict, and that is what the study was run for.
        show_study(done, "text", None, caption)


def print_files(done: Reproduction) -> None:
    print_line()
    print_line(f"As LaTeX: {done.latex}")
    print_line(f"All of it as one page: {done.page}")


def _summary(plan: Plan) -> dict[str, Any]:
    """With the scores of the study's decoding, which may not be the run's own."""
    summary = summarize(plan.run) | {"overlap": plan.run.overlap("test")}
    if scored := plan.run.find_evaluation("test", plan.decoding):
        summary |= {**scored.values, "reached_limit": scored.count_at_limit}
    return summary


def _result_json(result: TrialResult) -> dict[str, Any]:
    plan, ending = result.trial.plan, result.ending
    summary = _summary(plan) if plan and ending.status == "finished" else {}
    outcome = {"status": ending.status, "error": ending.error, "reused": result.reused}
    return _trial_json(result.trial) | summary | outcome


def outline_json(outline: Outline) -> dict[str, Any]:
    return {
        "study": outline.study.name,
        "datasets": [
            {
                "name": corpus.name,
                "prepared": isinstance(corpus, Dataset),
                "training_pairs": training_pairs(corpus),
            }
            for corpus in outline.corpora
        ],
        "arms": [
            {"name": arm.name, "data": name, "settings": dict(arm.changes)}
            for name, arms in _arms(outline)
            for arm in arms
        ],
        "looks": [{"seeds": seeds, "level": level} for seeds, level in _looks(outline)],
        "runs": [_run_json(run) for run in outline.runs],
        "most_runs": outline.most_runs,
        "estimated_seconds": outline.seconds,
        "estimated_disk_bytes": outline.disk_bytes,
    }


def print_outline(outline: Outline) -> None:
    print_line(outline.study.name, "bold")
    if outline.study.description:
        print_line(outline.study.description)
    if outline.runs:
        print_line()
        header = ["Data", "Arm", "Status", "Seed", "Time", "Disk"]
        print_table(header, map(_row, outline.runs), left=3)
    if outline.study.tests_its_arms:
        _print_arms(outline)
    print_line()
    print_fields((_design(outline) | _totals(outline)).items())


def _arms(outline: Outline) -> list[tuple[str, list[StudyArm]]]:
    names = {corpus_key(corpus): corpus.name for corpus in outline.corpora}
    found = arms_by_dataset(run.trial for run in outline.runs)
    return [(names[data], arms) for data, arms in found.items()]


def _looks(outline: Outline) -> list[tuple[int, float]]:
    looks = outline.study.design.looks
    return list(zip(looks, look_levels(looks), strict=True)) if looks else []


def _print_arms(outline: Outline) -> None:
    """The baseline's value of each setting that varies, and where each other arm departs."""
    rows: dict[tuple[str, str], None] = {}
    for _, arms in _arms(outline):
        baseline = baseline_of(outline.study, arms)
        for arm in arms if len(arms) > 1 else ():
            theirs = {} if arm == baseline else baseline.changes
            own = [f"{k}={value}" for k, value in arm.changes.items() if theirs.get(k) != value]
            own += [f"{key} as in the dataset" for key in theirs if key not in arm.changes]
            rows[arm.name + " (baseline)" * (arm == baseline), " ".join(own)] = None
    if rows:
        print_line()
        print_table(["Arm", "Settings that differ"], rows, left=2)


def _design(outline: Outline) -> dict[str, str]:
    design, fields = outline.study.design, {}
    if design.tests:
        fields["Test sets"] = ", ".join(design.tests)
    if design.margin:
        fields["Margin"] = f"{design.margin:g}"
    if looks := _looks(outline):
        fields["Looks"] = ", ".join(f"{seeds} seeds at p < {level:.3g}" for seeds, level in looks)
        fields["At most"] = f"{outline.most_runs} runs. Those above are the ones asked for so far"
    return fields


def _run_json(run: TrialCost) -> dict[str, Any]:
    estimate = run.estimate
    return _trial_json(run.trial) | {
        "status": run.status,
        "needs_decoding": run.trial.needs_decoding,
        "error": run.trial.error,
        "estimated_seconds": estimate and estimate.seconds,
        "estimated_disk_bytes": estimate and estimate.disk_bytes,
    }


def _row(run: TrialCost) -> list[str]:
    settings, estimate = run.trial.configuration.settings, run.estimate
    return [
        run.trial.corpus.name,
        ", ".join(arm.name for arm in run.trial.arms),
        run.status,
        str(settings.seed),
        duration(estimate.seconds) if estimate else "-",
        decimal(estimate.disk_bytes) if estimate else "-",
    ]


def _totals(outline: Outline) -> dict[str, str]:
    statuses = Counter(run.status for run in outline.runs)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    totals = {"Runs": f"{len(outline.runs)} ({counts})" if counts else "none"}
    if again := sum(run.trial.needs_decoding for run in outline.runs):
        totals["To decode"] = f"{again} finished run(s), for another decoding or test set"
    if presets := dict.fromkeys(run.trial.preset for run in outline.runs):
        totals["Preset"] = ", ".join(presets)
    prepared = Counter(corpus.name for corpus in outline.corpora if isinstance(corpus, Dataset))
    missing = Counter(corpus.name for corpus in outline.corpora) - prepared
    for title, counts_by_name in (("Prepared", prepared), ("To prepare", missing)):
        if names := [
            f"{name} ({count} of its versions)" if prepared[name] + missing[name] > 1 else name
            for name, count in counts_by_name.items()
        ]:
            totals[title] = ", ".join(names)
    if outline.seconds:
        totals["Time"] = f"about {duration(outline.seconds)} of training here, summed over the runs"
        totals["Disk"] = f"up to {decimal(outline.disk_bytes)}, beside the datasets"
    if unknown := sum(run.status == "new" and not run.estimate for run in outline.runs):
        totals["Not counted"] = f"{unknown} run(s) whose recipe states no size"
    if errors := dict.fromkeys(run.trial.error for run in outline.runs if run.trial.error):
        totals["Cannot run"] = " ".join(errors)
    return totals
