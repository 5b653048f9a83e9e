"""`mlsctl plugin`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from mlsctl.cli.app import BetasOption, DataOption, JsonFlag, Panel, app
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.FAIRSEQ)
def plugin(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write both.")],
    data: DataOption = None,
    data_bin: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Or your own, with a joint dictionary and train split."),
    ] = None,
    src: Annotated[str, typer.Option(metavar="LANG", help="Its source language.")] = "",
    tgt: Annotated[str, typer.Option(metavar="LANG", help="Its target language.")] = "",
    smoothing: Annotated[str, typer.Option(metavar="ls|wls|mls", help="The prior.")] = "mls",
    betas: BetasOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the criterion plug-in and a smoothing prior, for your own fairseq-train."""
    from mlsctl.cli.views.interchange import show_plugin
    from mlsctl.data.dataset import open_dataset
    from mlsctl.engines.fairseq.plugin import write_plugin
    from mlsctl.engines.variants import Variant
    from mlsctl.runs.data_bin import DataBin

    variant = Variant.parse({"smoothing": smoothing, "betas": betas})
    if data_bin and data:
        raise MlsctlError("--data and --data-bin both say what the prior is for.", "Keep one.")
    if data_bin:
        with TemporaryDirectory(prefix="mlsctl-") as scratch:
            dataset = DataBin(data_bin, src, tgt).with_languages().adopt(Workspace(Path(scratch)))
            options = write_plugin(folder, dataset, variant)
    else:
        dataset = open_dataset(Workspace.default(), data)
        options = write_plugin(folder, dataset, variant)
    show_plugin(data_bin or dataset.bin_folder(variant.vocab), options, as_json)
