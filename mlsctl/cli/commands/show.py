from mlsctl.cli.app import JsonFlag, Panel, RunArgument, app
from mlsctl.cli.output import print_json
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.MANAGE)
def show(name: RunArgument, as_json: JsonFlag = False) -> None:
    """Show a run: its settings, training curve, scores and hardware."""
    from mlsctl.cli.views.runs import print_run
    from mlsctl.runs.store import find_run
    from mlsctl.runs.summary import describe

    run = find_run(Workspace.default(), name)
    if as_json:
        print_json(describe(run))
    else:
        print_run(run)
