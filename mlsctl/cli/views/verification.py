"""What `verify` prints: a line for each check, with its problems under it."""

from mlsctl.cli.output import print_line
from mlsctl.runs.verification import Verification

_INDENT = 8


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
