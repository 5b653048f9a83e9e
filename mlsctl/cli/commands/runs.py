from typing import Annotated

import typer

from mlsctl.cli.app import JsonFlag, Panel, app
from mlsctl.cli.output import print_json, print_note
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.MANAGE)
def runs(
    data: Annotated[str | None, typer.Option(help="Only the runs on this dataset.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the runs, with their status and test scores."""
    from mlsctl.cli.views.runs import print_runs
    from mlsctl.runs.store import list_runs
    from mlsctl.runs.summary import summarise

    workspace = Workspace.default()
    summaries = [
        summarise(run)
        for run in list_runs(workspace)
        if data in (None, run.record.data.name, run.record.data.ref)
    ]
    if as_json:
        print_json(summaries)
    elif summaries:
        print_runs(summaries)
    else:
        where = f"on {data} in {workspace.root}" if data else f"in {workspace.root}"
        print_note(f"There are no runs {where}. `mlsctl train` makes one.")
