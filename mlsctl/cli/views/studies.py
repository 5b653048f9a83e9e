"""What `reproduce` and `demo` print: a study's outline, its report, and what to try next."""

import os
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from mlsctl.api import Reproduction
from mlsctl.cli.output import print_fields, print_line, print_table, print_tables
from mlsctl.data.dataset import Dataset
from mlsctl.progress import duration
from mlsctl.reports.report import Report
from mlsctl.runs.plan import Plan
from mlsctl.runs.store import summarize
from mlsctl.studies.cost import Outline, TrialCost, training_pairs
from mlsctl.studies.reproduce import Results, TrialResult
from mlsctl.studies.trials import Trial
from mlsctl.training.settings import format_betas


def _trial_json(trial: Trial) -> dict[str, Any]:
    """A run has no name until its dataset is prepared."""
    settings = trial.configuration.settings
    return {
        "name": trial.plan.run.name if trial.plan else None,
        "label": settings.label,
        "data": trial.corpus.name,
        "preset": trial.preset,
        **settings.model_dump(include={"smoothing", "alpha", "betas", "vocab", "seed"}),
    }


def study_json(done: Reproduction) -> dict[str, Any]:
    return {
        "study": done.results.study.name,
        "runs": list(map(_result_json, done.results.trials)),
        "data_errors": done.results.faults,
        **(done.report or Report([], [])).to_json(),
        "page": str(done.page) if done.page else None,
    }


def print_study(done: Reproduction) -> None:
    if done.report:
        print_tables(done.report.parts())
        print_line()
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
        "runs": [_run_json(run) for run in outline.runs],
        "estimated_seconds": outline.seconds,
        "estimated_disk_bytes": outline.disk_bytes,
    }


def print_outline(outline: Outline) -> None:
    print_line(outline.study.name, "bold")
    if outline.study.description:
        print_line(outline.study.description)
    if outline.runs:
        print_line()
        header = ["Data", "Variant", "Status", "α", "Seed", "Time", "Disk"]
        print_table(header, map(_row, outline.runs), left=3)
    print_line()
    print_fields(_totals(outline).items())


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
    betas = f" {format_betas(settings.betas)}" if settings.betas else ""
    return [
        run.trial.corpus.name,
        settings.label + betas,
        run.status,
        f"{settings.alpha:g}" if settings.alpha else "-",
        str(settings.seed),
        duration(estimate.seconds) if estimate else "-",
        decimal(estimate.disk_bytes) if estimate else "-",
    ]


def _totals(outline: Outline) -> dict[str, str]:
    statuses = Counter(run.status for run in outline.runs)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    totals = {"Runs": f"{len(outline.runs)} ({counts})" if counts else "none"}
    if again := sum(run.trial.needs_decoding for run in outline.runs):
        totals["To decode"] = f"{again} finished run(s), which have another decoding"
    if presets := dict.fromkeys(run.trial.preset for run in outline.runs):
        totals["Preset"] = ", ".join(presets)
    for title, is_prepared in (("Prepared", True), ("To prepare", False)):
        if names := [c.name for c in outline.corpora if isinstance(c, Dataset) == is_prepared]:
            totals[title] = ", ".join(names)
    if outline.seconds:
        totals["Time"] = f"about {duration(outline.seconds)} of training here, one run at a time"
        totals["Disk"] = f"up to {decimal(outline.disk_bytes)}, beside the datasets"
    if unknown := sum(run.status == "new" and not run.estimate for run in outline.runs):
        totals["Not counted"] = f"{unknown} run(s) whose recipe states no size"
    if errors := dict.fromkeys(run.trial.error for run in outline.runs if run.trial.error):
        totals["Cannot run"] = " ".join(errors)
    return totals


def next_steps(results: Results, assignments: Sequence[str]) -> dict[str, str]:
    """What each command is for, and the command."""
    runs = {run.record.label: run for run in results.runs}
    baseline, mls = runs["LS+VS"], runs["MLS"]
    sentence = min(mls.dataset().sentences("test", "source", "plain"), key=len)
    same_settings = [word for assignment in assignments for word in ("--set", assignment)]
    more_seeds = [] if any(text.startswith("seed=") for text in assignments) else ["--seeds", "3"]

    def command(*arguments: str) -> str:
        place = shlex.quote(str(mls.workspace.root))
        return f"MLSCTL_WORKSPACE={place} {shlex.join([*_program(), *arguments])}"

    return {
        "Is the difference real?": command("compare", baseline.name, mls.name),
        "Translate": f"echo {shlex.quote(sentence)} | {command('translate', mls.name)}",
        "The table as LaTeX": command("report", "--table", "3", "--format", "latex"),
        "Count seed noise too": command("reproduce", "demo", *more_seeds, *same_settings),
        "What the real paper takes": shlex.join(
            [*_program(), "reproduce", "mls-paper", "--dry-run"]
        ),
    }


def print_next_steps(steps: Mapping[str, str]) -> None:
    if steps:
        print_line()
        print_line("Try next", "bold")
    for purpose, command in steps.items():
        print_line(f"  # {purpose}", "dim")
        print_line(f"  {command}")


def _program() -> list[str]:
    """`make demo` runs an mlsctl that is not on the PATH."""
    script = Path(sys.executable).with_name("mlsctl")
    if not script.exists():
        return [sys.executable, "-m", "mlsctl"]
    on_path = shutil.which("mlsctl")
    if on_path and script.samefile(on_path):
        return ["mlsctl"]
    return [os.path.relpath(script) if Path.cwd() in script.parent.parents else str(script)]
