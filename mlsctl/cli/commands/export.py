"""`mlsctl export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mlsctl.cli.app import JsonFlag, Panel, RunArgument, app
from mlsctl.cli.decoding_options import CheckpointOption
from mlsctl.workspace import Workspace


class Toolkit(StrEnum):
    FAIRSEQ = "fairseq"
    CTRANSLATE2 = "ctranslate2"


@app.command(rich_help_panel=Panel.FAIRSEQ)
def export(
    name: RunArgument,
    to: Annotated[Toolkit, typer.Option(help="The toolkit that is to load it.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="A new folder. By default RUN-TOOLKIT."),
    ] = None,
    checkpoint: CheckpointOption = "final",
    as_json: JsonFlag = False,
) -> None:
    """Write a run's model for another toolkit, with its BPE codes and dictionaries."""
    from mlsctl.runs.store import find_run

    run = find_run(Workspace.default(), name)

    from mlsctl.cli.views.interchange import show_exported
    from mlsctl.runs.exporting import export_run

    folder = output or Path(f"{run.name}-{to}")
    show_exported(folder, export_run(run, to.value, folder, checkpoint), as_json)
