"""`mlsctl import`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mlsctl.cli.app import DeviceOption, JsonFlag, Panel, app
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace


def _of_data_bin(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="With --data-bin")


def _of_variant(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="If the file does not tell")


@app.command("import", rich_help_panel=Panel.FAIRSEQ)
def import_(
    checkpoint: Annotated[
        Path, typer.Argument(metavar="CHECKPOINT", help="A Transformer or fconv of fairseq's.")
    ],
    data_bin: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder with its dictionaries.")
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(
            help="Or a dataset, if it was trained on that or lies beside its dictionaries."
        ),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The run's name.")] = None,
    codes: Annotated[
        list[Path] | None,
        _of_data_bin(
            metavar="FILE", help="subword-nmt or fastBPE codes. Twice for source and target."
        ),
    ] = None,
    src: Annotated[str | None, _of_data_bin(metavar="LANG", help="The source language.")] = None,
    tgt: Annotated[str | None, _of_data_bin(metavar="LANG", help="The target language.")] = None,
    valid: Annotated[
        str | None, _of_data_bin(metavar="PREFIX", help="PREFIX.LANG files to score it on.")
    ] = None,
    test: Annotated[str | None, _of_data_bin(metavar="PREFIX", help="Likewise.")] = None,
    tokenized: Annotated[
        bool, _of_data_bin("--tokenized", help="Those files are tokenised, or split by BPE.")
    ] = False,
    lowercase: Annotated[
        bool, _of_data_bin("--lowercase", help="The model reads and writes lower case.")
    ] = False,
    assignments: Annotated[
        list[str] | None,
        _of_data_bin("--set", metavar="KEY=VALUE", help="How its text was tokenised. Repeatable."),
    ] = None,
    smoothing: Annotated[str | None, _of_variant("none|ls|wls|mls", "Its smoothing.")] = None,
    alpha: Annotated[float | None, _of_variant("FLOAT", "How much it smoothed.")] = None,
    betas: Annotated[str | None, _of_variant("T,C,S", "WLS's weights.")] = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a run of a fairseq checkpoint. It needs no fairseq, and runs no code from the file.

    The run translates. It is scored where --valid or --test gives the true text.
    """
    from mlsctl.cli.views.interchange import show_imported
    from mlsctl.data.dataset import open_dataset
    from mlsctl.data.text import TextSettings
    from mlsctl.runs.data_bin import DataBin
    from mlsctl.settings import user_layer

    workspace = Workspace.default()
    text = user_layer(
        None, assignments or [], tokenized=tokenized or None, lowercase=lowercase or None
    )
    references = {split: prefix for split, prefix in (("valid", valid), ("test", test)) if prefix}
    if (data_bin is None) == (data is None):
        raise MlsctlError("Say what the model was trained on.", "Give --data-bin DIR or --data.")
    if data and (codes or src or tgt or references or text):
        raise MlsctlError(
            f"The dataset {data} has its own languages, codes, text settings and references.",
            "Leave those options out, or use --data-bin.",
        )
    trained_on = (
        DataBin(data_bin, src or "", tgt or "", codes or (), TextSettings.parse(text), references)
        if data_bin
        else open_dataset(workspace, data)
    )

    from mlsctl.runs.importing import import_checkpoint

    variant = {"smoothing": smoothing, "alpha": alpha, "betas": betas}
    run = import_checkpoint(
        workspace, checkpoint, trained_on, name=name, variant=variant, device=device
    )
    show_imported(run, as_json)
