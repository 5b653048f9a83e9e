from typing import Annotated

import typer

from mlsctl.cli.app import JsonFlag, Panel, RunArgument, app
from mlsctl.cli.output import print_json
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.MANAGE)
def rerun(
    original: RunArgument,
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
            help="Change how it is carried out, such as threads. Repeatable.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a run again from its record, and say whether the weights are identical.

    The repeat is a run of its own, which tables do not count. The same command again resumes it.
    """
    from mlsctl.runs.store import find_run
    from mlsctl.settings import user_layer

    run = find_run(Workspace.default(), original)
    overrides = user_layer(None, assignments or [], device=device)

    from mlsctl.cli.views.repetition import print_repetition
    from mlsctl.engines.team import is_torchrun_follower
    from mlsctl.runs.repetition import rerun as repeat_run

    repetition = repeat_run(run, overrides, name=name)
    if is_torchrun_follower():
        return
    if as_json:
        print_json(repetition.to_json())
    else:
        print_repetition(repetition)
