"""What `demo` prints: the paper's tables, commands to try, and the verdict on MLS."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mlsctl.api import Reproduction
from mlsctl.cli.output import print_fields, print_line, print_tables, print_wrapped
from mlsctl.cli.views.studies import print_files
from mlsctl.metrics.significance import format_interval, format_p
from mlsctl.reports.arms import ArmsTable
from mlsctl.reports.tables import signed
from mlsctl.studies.reproduce import Results

_LEGEND = (
    "LS is label smoothing, and VS one vocabulary shared by both languages. MLS is LS+VS with no "
    "smoothing on the tokens that only the source language has. Transformer has none of them."
)


def print_demo(done: Reproduction, steps: Mapping[str, str]) -> None:
    """The table of all the arms, and advice on seeds for each, are left to the page."""
    if not done.report:
        return
    print_wrapped(_LEGEND)
    print_line()
    print_tables([replace(each.table(), remarks=(), commands=()) for each in done.report.tables])
    print_files(done)
    if steps:
        print_line("\nTry next", "bold")
    for purpose, command in steps.items():
        print_line(f"  # {purpose}", "dim")
        print_line(f"  {command}")
    for table in done.report.experiments:
        _print_verdict(table)


def _print_verdict(table: ArmsTable) -> None:
    """Nothing, if a run of MLS failed."""
    for effect in (each for each in table.main_effects if each.arm == "MLS"):
        found, seeds = effect.comparison, min(effect.comparison.seeds)
        difference = f"{signed(found.difference)} {table.experiment.definition(found.metric).label}"
        fields = {
            "Difference": f"{difference}, over {seeds} seed{'s' * (seeds > 1)}",
            "95% interval": format_interval(found.interval),
            "p": format_p(found.p_value),
            "Margin": f"{effect.margin:g}: a smaller difference does not matter",
            **({"To decide": size.text} if (size := effect.sample_size) else {}),
            "Verdict": effect.verdict,
        }
        print_line()
        print_fields(fields.items(), title=f"Is {effect.arm} better than {effect.baseline}?")


def next_steps(results: Results) -> dict[str, str]:
    """What each command is for, and the command."""
    first_seed = {run.record.label: run for run in reversed(results.runs)}
    baseline, mls = first_seed["LS+VS"], first_seed["MLS"]
    sentence = min(mls.dataset().sentences("test", "source", "plain"), key=len)

    def command(*arguments: str) -> str:
        place = shlex.quote(str(mls.workspace.root))
        return f"MLSCTL_WORKSPACE={place} {shlex.join([*_program(), *arguments])}"

    return {
        "Translate": f"echo {shlex.quote(sentence)} | {command('translate', mls.name)}",
        "See where two models differ": command("compare", baseline.name, mls.name, "--examples=2"),
        "Table 3 as LaTeX": command("report", "--table", "3", "--format", "latex"),
        "What the real paper takes": shlex.join(
            [*_program(), "reproduce", "mls-paper", "--dry-run"]
        ),
    }


def _program() -> list[str]:
    """`make demo` runs an mlsctl that is not on the PATH."""
    script = Path(sys.executable).with_name("mlsctl")
    if not script.exists():
        return [sys.executable, "-m", "mlsctl"]
    on_path = shutil.which("mlsctl")
    if on_path and script.samefile(on_path):
        return ["mlsctl"]
    return [os.path.relpath(script) if Path.cwd() in script.parent.parents else str(script)]
