import sys
from typing import Annotated

import typer

from mlsctl.cli.app import JsonFlag, Panel, app
from mlsctl.cli.output import print_json, print_line
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.MANAGE)
def remove(
    names: Annotated[
        list[str],
        typer.Argument(metavar="NAME", help="Runs, datasets, or versions as DATASET@VERSION."),
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Delete runs, or datasets that no run uses."""
    from mlsctl.runs import removal
    from mlsctl.runs.store import Run

    workspace = Workspace.default()
    removal.finish_killed_removals(workspace)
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


def _confirm(what: str) -> None:
    print(f"Delete {what}? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise MlsctlError("Nothing was removed.", "" if answer else "In a script, add --yes.")
