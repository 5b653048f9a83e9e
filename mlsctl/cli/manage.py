"""The commands that look after a workspace and its machine."""

import fnmatch
import sys
from typing import Annotated

import typer

from mlsctl.cli.app import HelpPanel, app
from mlsctl.cli.options import JsonFlag, RunsArgument, is_one_run
from mlsctl.cli.output import print_json, print_line, print_note
from mlsctl.errors import MlsctlError
from mlsctl.processes import tune_allocator
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=HelpPanel.MANAGE)
def runs(
    patterns: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUNS]", help="Only these: names, or patterns such as '*-mls*'."),
    ] = None,
    data: Annotated[str | None, typer.Option(help="Only the runs on this dataset.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the runs, with the settings in which they differ, their test scores and disk use."""
    from mlsctl.cli.views.runs import print_pending, print_runs
    from mlsctl.runs.store import list_runs, run_names
    from mlsctl.runs.summary import summarize_all
    from mlsctl.studies.pending import waiting_runs

    workspace = Workspace.default()
    names = run_names(workspace)
    # One that fits no run at all stays, to be refused.
    of_started = [
        pattern
        for pattern in patterns or ()
        if fnmatch.filter(names, pattern) or not waiting_runs(workspace, [pattern], None)
    ]
    started = list_runs(workspace, of_started) if of_started or not patterns else []
    summaries = summarize_all(
        [run for run in started if data in (None, run.record.data.name, run.record.data.ref)]
    )
    waiting = waiting_runs(workspace, patterns or (), data) if as_json or data or patterns else []
    if as_json:
        print_json(summaries + waiting)
        return
    if summaries:
        print_runs(summaries)
    elif not waiting:
        where = f"on {data} in {workspace.root}" if data else f"in {workspace.root}"
        print_note(f"There are no runs {where}. `mlsctl train` makes one.")
    for run in waiting:
        print_line(f"{run['name']}  waiting in the study {run['study']}")
    if not (data or patterns):
        print_pending(workspace)


@app.command(rich_help_panel=HelpPanel.MANAGE)
def show(names: RunsArgument, as_json: JsonFlag = False) -> None:
    """Show a run: its settings, training curve, scores and hardware."""
    from mlsctl.api.arguments import as_runs
    from mlsctl.cli.views.runs import print_run
    from mlsctl.runs.summary import describe

    found = as_runs(names, None)
    if as_json:
        described = list(map(describe, found))
        print_json(described[0] if is_one_run(names) else {"runs": described})
        return
    for number, run in enumerate(found):
        if number:
            print_line()
        print_run(run)


@app.command(rich_help_panel=HelpPanel.MANAGE)
def verify(names: RunsArgument, as_json: JsonFlag = False) -> None:
    """Check the hashes of runs' data, weights and translations, and score them again.

    It changes nothing, and exits with 1 if a check fails.
    """
    from mlsctl import api
    from mlsctl.api.arguments import as_runs

    found = list(map(api.verify, as_runs(names, None)))

    from mlsctl.cli.views.manage import print_verification

    faults = [
        f"{each.run.name} failed {failed} of {len(each.checks)} check(s)."
        for each in found
        if (failed := sum(not check.passed for check in each.checks))
    ]
    if as_json:
        rows = [each.to_json() for each in found]
        print_json(rows[0] if is_one_run(names) else {"passed": not faults, "runs": rows})
    else:
        for number, each in enumerate(found):
            if number:
                print_line()
            print_verification(each)
    if faults:
        raise MlsctlError(" ".join(faults))


@app.command(rich_help_panel=HelpPanel.MANAGE)
def rerun(
    original: Annotated[
        str, typer.Argument(metavar="RUN", help="A run's name, or a unique prefix of it.")
    ],
    name: Annotated[
        str | None, typer.Option(help="The name of the repeat. By default rerun-RUN.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda, cuda:N or mps. By default the recorded one.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change a runtime setting, such as threads. Repeatable.",
        ),
    ] = None,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Allow the code of a prior or loss from a bundle.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a run again from its record, and say whether the weights are identical.

    The repeat is a separate run, which tables ignore. The same command again resumes it.
    """
    from mlsctl import api
    from mlsctl.runs.code import UntrustedCodeError
    from mlsctl.settings import command_line_overrides

    overrides = command_line_overrides(None, assignments or [], device=device)
    tune_allocator()
    try:
        repetition = api.rerun(original, name=name, trust_code=trust_code, config=overrides)
    except UntrustedCodeError as error:
        if not sys.stdin.isatty() or not _agrees(f"{error.cause} Run it?"):
            raise
        repetition = api.rerun(original, name=name, trust_code=True, config=overrides)

    from mlsctl.cli.views.manage import print_repetition
    from mlsctl.training.distributed import is_torchrun_worker

    if is_torchrun_worker():
        return
    if as_json:
        print_json(repetition.to_json())
    else:
        print_repetition(repetition)


@app.command(rich_help_panel=HelpPanel.MANAGE)
def remove(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME", help="Runs, patterns of runs, datasets, or DATASET@VERSION."
        ),
    ],
    checkpoints: Annotated[
        bool,
        typer.Option(
            "--checkpoints", help="Delete only finished runs' checkpoints and training states."
        ),
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Delete runs, or datasets that no run uses."""
    from mlsctl.runs import removal
    from mlsctl.runs.store import Run

    workspace = Workspace.default()
    removal.finish_killed_removals(workspace)
    if checkpoints:
        _remove_checkpoints(workspace, names, yes, as_json)
        return
    things = removal.find_removable(workspace, names)
    described = [
        ("run", thing.name) if isinstance(thing, Run) else ("dataset", thing.ref)
        for thing in things
    ]
    if not yes:
        _confirm(", ".join(f"the {kind} {name}" for kind, name in described))
    for thing, (kind, name) in zip(things, described, strict=True):
        removal.remove(workspace, thing)
        if not as_json:
            print_line(f"Removed the {kind} {name}.")
    if as_json:
        print_json({"removed": [{"kind": kind, "name": name} for kind, name in described]})


def _remove_checkpoints(workspace: Workspace, names: list[str], yes: bool, as_json: bool) -> None:
    from rich.filesize import decimal

    from mlsctl.runs import removal

    found = removal.find_finished(workspace, names)
    found = [run for run in found if run.checkpoints_folder.exists()]
    if found and not yes:
        sizes = (f"{run.name} ({decimal(removal.checkpoint_bytes(run))})" for run in found)
        _confirm(f"the checkpoints of {', '.join(sizes)}")
    freed = {}
    for run in found:
        freed[run.name] = removal.remove_checkpoints(run)
        if not as_json:
            print_line(f"Removed the checkpoints of {run.name}: {decimal(freed[run.name])}.")
    if as_json:
        removed = [{"kind": "checkpoints", "name": name} for name in freed]
        print_json({"removed": removed, "freed_bytes": sum(freed.values())})
    elif len(freed) != 1:
        print_line(
            f"Freed {decimal(sum(freed.values()))}." if freed else "No checkpoints to remove."
        )


def _agrees(question: str) -> bool | None:
    """None if there is no answer."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes") if answer else None


def _confirm(what: str) -> None:
    if not (answer := _agrees(f"Delete {what}?")):
        raise MlsctlError("Nothing was removed.", "In a script, add --yes." * (answer is None))


@app.command(rich_help_panel=HelpPanel.MANAGE)
def doctor(as_json: JsonFlag = False) -> None:
    """Show the devices, versions, free disk and fairseq environment that mlsctl finds here."""
    from mlsctl.cli.views.manage import print_machine
    from mlsctl.runs.doctor import describe_machine

    machine = describe_machine(Workspace.default())
    if as_json:
        print_json(machine)
    else:
        print_machine(machine)
