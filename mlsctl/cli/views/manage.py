"""What `doctor`, `verify`, `rerun` and the commands for bundles print."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from mlsctl.cli.output import print_fields, print_json, print_line, print_table, print_wrapped
from mlsctl.cli.views.runs import LISTED_METRICS
from mlsctl.errors import install_command
from mlsctl.runs.bundle import Contents
from mlsctl.runs.repetition import Repetition
from mlsctl.runs.summary import summarize
from mlsctl.runs.verification import Verification

_INDENT = 8
_HASH_SHOWN = 12


def print_machine(machine: dict[str, Any]) -> None:
    sections = {
        "Devices": _devices(machine),
        "Versions": _versions(machine),
        "Disk": [(place, _folder(machine[place])) for place in ("workspace", "cache")],
        "fairseq": _fairseq(machine["fairseq"]),
    }
    for index, (title, fields) in enumerate(sections.items()):
        if index:
            print_line()
        print_fields(fields, title=title)


def _devices(machine: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for device in machine["devices"]:
        facts = [device["name"], f"{decimal(device['memory_bytes'])} of memory"]
        if device["device"] == "cpu":
            facts.append(f"{machine['threads']} thread(s)")
        if device["bf16"]:
            facts.append("bf16")
        yield device["device"], ", ".join(facts)
        if device["bf16"] and device["device"] == machine["default_device"] == "cpu":
            yield "precision", "fp32. `--set precision=bf16` should train faster here (unmeasured)"
    if machine["cuda_problem"]:
        yield "cuda", f"cannot be used: {machine['cuda_problem']}"
    yield "default", machine["default_device"]


def _versions(machine: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "system", machine["system"]
    yield from ((name, found or "missing") for name, found in machine["versions"].items())
    for extra, found in machine["extras"].items():
        yield f"extra {extra}", found or f"not installed: {install_command(extra)}"


def _folder(folder: dict[str, Any]) -> str:
    facts = [f"{decimal(folder['free_bytes'])} free"]
    if not folder["exists"]:
        facts.append("not made yet")
    if not folder["writable"]:
        facts.append("cannot be written to")
    return f"{folder['path']} ({', '.join(facts)})"


def _fairseq(found: dict[str, Any]) -> list[tuple[str, str]]:
    if not found["ready"]:
        return [("status", found["problem"]), ("needed for", "--engine fairseq only")]
    versions = f"fairseq {found['fairseq']}, Python {found['python']}, torch {found['torch']}"
    return [("status", f"ready: {versions}, {found['gpus']} GPU(s)"), ("python", found["path"])]


def print_verification(found: Verification) -> None:
    print_line(found.run.name, "bold")
    for check in found.checks:
        verdict, style = ("ok", "") if check.passed else ("FAILED", "bold red")
        print_line(f"{verdict:<{_INDENT}}{check.subject}", style)
        for problem in check.problems:
            print_line(" " * _INDENT + problem)
    if found.passed:
        print_line(f"\n{_conclusion(found)}")


def _conclusion(found: Verification) -> str:
    if (status := found.run.status) != "finished":
        return f"What it has so far is intact. Its status is {status}."
    if not found.run.evaluations():
        return "Its hashes match. It has no scores."
    return "Its hashes match, and its scores follow from its translations."


def print_repetition(repetition: Repetition) -> None:
    rows = [
        [
            run["name"],
            run["weights_sha256"][:_HASH_SHOWN],
            *(f"{run[metric]:.2f}" if metric in run else "-" for metric in LISTED_METRICS),
        ]
        for run in map(summarize, (repetition.original, repetition.repeat))
    ]
    print_table(["Run", "Weights", *LISTED_METRICS], rows, left=2)
    print_line()
    print_wrapped(_verdict(repetition))
    for change in repetition.differences:
        print_line(f"  {change}")
    removal = shlex.join(["mlsctl", "remove", repetition.repeat.name])
    print_line(f"\nTo delete the repeat: {removal}", "dim")


def _verdict(repetition: Repetition) -> str:
    if repetition.identical:
        return "The weights are identical" + (", although:" if repetition.differences else ".")
    if not (attempts := repetition.original.attempts()):
        return "The weights differ. The original has no record of its versions and hardware."
    if repetition.differences:
        return "The weights differ. These were not the same throughout:"
    verdict = "The weights differ, although the recorded versions, hardware and threads do not."
    runtime = attempts[-1]["runtime"]
    if runtime["device"] != "cpu" and not runtime.get("deterministic"):
        return f"{verdict} A GPU repeats only runs trained with --set deterministic=true."
    return f"{verdict} Two processors of one kind can still round differently."


def show_bundled(path: Path, contents: Contents, as_json: bool) -> None:
    size = path.stat().st_size
    if as_json:
        print_json({"file": str(path), "bytes": size, **asdict(contents)})
        return
    print_fields(_listed(contents), title=f"Wrote {path} ({decimal(size)})")
    print_line("\nIt holds the corpora's text: check that you may pass that on.", "dim")
    print_line(f"To open it elsewhere: {shlex.join(['mlsctl', 'import', path.name])}")


def show_unbundled(added: Contents, present: Contents, as_json: bool) -> None:
    if as_json:
        print_json({"imported": asdict(added), "already_here": asdict(present)})
        return
    for title, contents in (("Imported", added), ("Already here", present)):
        if fields := _listed(contents):
            print_fields(fields, title=title)


def _listed(contents: Contents) -> list[tuple[str, str]]:
    kinds = {"Runs": contents.runs, "Datasets": contents.datasets, "Test sets": contents.test_sets}
    return [(kind, ", ".join(names)) for kind, names in kinds.items() if names]
