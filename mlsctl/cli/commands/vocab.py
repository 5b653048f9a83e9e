"""`mlsctl vocab`."""

from typing import Annotated

import typer

from mlsctl.cli.app import JsonFlag, Panel, app
from mlsctl.cli.output import print_json
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.DATA)
def vocab(
    name: Annotated[
        str | None,
        typer.Argument(metavar="DATASET", help="May be left out when the workspace has one."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Count a dataset's source, common and target tokens."""
    from mlsctl.cli.views.dataset import print_vocabulary
    from mlsctl.data.dataset import open_dataset

    dataset = open_dataset(Workspace.default(), name, option="`mlsctl vocab DATASET`")
    dataset.check_has_classes()
    if as_json:
        print_json({"name": dataset.name, "version": dataset.version, **dataset.vocabulary})
    else:
        print_vocabulary(dataset)
