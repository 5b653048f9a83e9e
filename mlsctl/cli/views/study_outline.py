"""What `reproduce --dry-run` prints: the runs, what exists, and what the rest would cost."""

from collections import Counter
from typing import Any

from rich.filesize import decimal

from mlsctl.cli.output import print_fields, print_line, print_table
from mlsctl.cli.views.studies import member_json
from mlsctl.data.dataset import Dataset
from mlsctl.engines.variants import format_betas
from mlsctl.progress import duration
from mlsctl.studies.cost import Costed, Outline, training_pairs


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


def _run_json(run: Costed) -> dict[str, Any]:
    estimate = run.estimate
    return member_json(run.member) | {
        "status": run.status,
        "needs_decoding": run.member.needs_decoding,
        "error": run.member.error,
        "estimated_seconds": estimate and estimate.seconds,
        "estimated_disk_bytes": estimate and estimate.disk_bytes,
    }


def _row(run: Costed) -> list[str]:
    settings, estimate = run.member.configuration.settings, run.estimate
    betas = f" {format_betas(settings.betas)}" if settings.betas else ""
    return [
        run.member.corpus.name,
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
    if again := sum(run.member.needs_decoding for run in outline.runs):
        totals["To decode"] = f"{again} finished run(s), which have another decoding"
    if presets := dict.fromkeys(run.member.preset for run in outline.runs):
        totals["Preset"] = ", ".join(presets)
    for title, is_prepared in (("Prepared", True), ("To prepare", False)):
        if names := [c.name for c in outline.corpora if isinstance(c, Dataset) == is_prepared]:
            totals[title] = ", ".join(names)
    if outline.seconds:
        totals["Time"] = f"about {duration(outline.seconds)} of training here, one run at a time"
        totals["Disk"] = f"up to {decimal(outline.disk_bytes)}, beside the datasets"
    if unknown := sum(run.status == "new" and not run.estimate for run in outline.runs):
        totals["Not counted"] = f"{unknown} run(s) whose recipe states no size"
    if errors := dict.fromkeys(run.member.error for run in outline.runs if run.member.error):
        totals["Cannot run"] = " ".join(errors)
    return totals
