"""`mlsctl doctor`."""

from mlsctl.cli.app import JsonFlag, Panel, app
from mlsctl.cli.output import print_json
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.MANAGE)
def doctor(as_json: JsonFlag = False) -> None:
    """Show the devices, versions, free disk and fairseq environment that mlsctl finds here."""
    from mlsctl.cli.views.machine import print_machine
    from mlsctl.runs.machine import describe_machine

    machine = describe_machine(Workspace.default())
    if as_json:
        print_json(machine)
    else:
        print_machine(machine)
