"""The commands that `demo` suggests, spelled so that each works when pasted."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlsctl.cli.output import print_line
from mlsctl.studies.reproduce import Results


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
