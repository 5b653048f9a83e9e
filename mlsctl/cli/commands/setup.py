"""`mlsctl setup`."""

from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from mlsctl.cli.app import JsonFlag, Panel, app
from mlsctl.cli.output import print_json, print_line


class Toolkit(StrEnum):
    FAIRSEQ = "fairseq"


class Installer(StrEnum):
    CONDA = "conda"
    PIP = "pip"


@app.command(rich_help_panel=Panel.FAIRSEQ)
def setup(
    toolkit: Annotated[Toolkit, typer.Argument(metavar="fairseq", help="What to set up.")],
    installer: Annotated[
        Installer | None,
        typer.Option("--with", help="By default conda, if there is micromamba, mamba or conda."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Build it again.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Build fairseq's own environment, for `train --engine fairseq`.

    It goes in the user's cache. MLSCTL_FAIRSEQ_PYTHON names an existing one instead.
    """
    from mlsctl.engines.fairseq.environment import find_python
    from mlsctl.engines.fairseq.install import set_up

    found = set_up(installer.value if installer else None, force=force)
    if as_json:
        print_json({"path": str(find_python()), **asdict(found)})
    else:
        print_line(f"{toolkit} {found.fairseq} (Python {found.python}, torch {found.torch}) is in")
        print_line(str(find_python()))
