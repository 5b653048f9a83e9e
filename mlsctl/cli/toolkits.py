"""The commands that work with other toolkits: `import`, `export`, `plugin` and `setup`."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import typer

from mlsctl.cli.app import HelpPanel, app
from mlsctl.cli.options import (
    BetasOption,
    CheckpointOption,
    DataOption,
    DeviceOption,
    JsonFlag,
    RunsArgument,
    SetOption,
    name_and_prefix,
    named_tests,
)
from mlsctl.cli.output import print_json, print_line
from mlsctl.errors import MlsctlError
from mlsctl.processes import tune_allocator
from mlsctl.workspace import Workspace


def _of_data_bin(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="With --data-bin")


def _of_variant(metavar: str, help: str) -> Any:
    return typer.Option(
        metavar=metavar, help=help, rich_help_panel="If the checkpoint does not record it"
    )


@app.command("import", rich_help_panel=HelpPanel.TOOLKITS)
def import_(
    context: typer.Context,
    checkpoint: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A bundle, or a fairseq Transformer or fconv."),
    ],
    data_bin: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder with the checkpoint's dictionaries."),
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
            metavar="FILE", help="BPE codes or a SentencePiece model. Twice for source and target."
        ),
    ] = None,
    src: Annotated[str | None, _of_data_bin(metavar="LANG", help="The source language.")] = None,
    tgt: Annotated[str | None, _of_data_bin(metavar="LANG", help="The target language.")] = None,
    valid: Annotated[
        str | None, _of_data_bin(metavar="PREFIX", help="PREFIX.LANG files to score it on.")
    ] = None,
    test: Annotated[
        list[str] | None,
        _of_data_bin(metavar="PREFIX", help="As --valid. Repeat it, as NAME=PREFIX, for more."),
    ] = None,
    tokenized: Annotated[
        bool, _of_data_bin("--tokenized", help="--valid and --test are tokenised or split by BPE.")
    ] = False,
    lowercase: Annotated[
        bool, _of_data_bin("--lowercase", help="The model reads and writes lower case.")
    ] = False,
    assignments: Annotated[
        list[str] | None,
        _of_data_bin("--set", metavar="KEY=VALUE", help="How its text was tokenised. Repeatable."),
    ] = None,
    smoothing: Annotated[
        str | None, _of_variant("none|ls|wls|mls", "The checkpoint's smoothing.")
    ] = None,
    alpha: Annotated[float | None, _of_variant("FLOAT", "Its smoothing weight.")] = None,
    betas: Annotated[str | None, _of_variant("T,C,S", "WLS's weights.")] = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Add the runs of a bundle, or make a run of a fairseq checkpoint.

    It runs no code from the file, and needs no fairseq. A checkpoint's run can translate, and is
    scored if --valid or --test gives the references.
    """
    from mlsctl.runs.bundle import import_bundle, is_bundle

    if is_bundle(checkpoint):
        from mlsctl.cli.views.manage import show_unbundled

        given = {key for key, value in context.params.items() if value}
        if given - {"checkpoint", "as_json"}:
            raise MlsctlError(f"{checkpoint} is a bundle.", "It takes no option but --json.")
        show_unbundled(*import_bundle(Workspace.default(), checkpoint), as_json)
        return

    from mlsctl.cli.views.toolkits import show_imported
    from mlsctl.data.data_bin import DataBin
    from mlsctl.data.dataset import open_dataset
    from mlsctl.data.text import TextSettings
    from mlsctl.settings import command_line_overrides

    workspace = Workspace.default()
    text = command_line_overrides(
        None, assignments or [], tokenized=tokenized or None, lowercase=lowercase or None
    )
    tests, references = list(test or []), {"valid": valid} if valid else {}
    if unnamed := [each for each in tests if name_and_prefix(each)[0] is None]:
        tests[tests.index(unnamed[0])] = f"test={unnamed[0]}"
    references |= named_tests(tests, taken=["valid"])
    if (data_bin is None) == (data is None):
        raise MlsctlError("Say what the model was trained on.", "Give --data-bin DIR or --data.")
    if data and (codes or src or tgt or references or text):
        raise MlsctlError(
            f"The dataset {data} has its own languages, codes, text settings and references.",
            "Leave those options out, or use --data-bin. `mlsctl evaluate --test` adds a test set.",
        )
    trained_on = (
        DataBin(data_bin, src or "", tgt or "", codes or (), TextSettings.parse(text), references)
        if data_bin
        else open_dataset(workspace, data)
    )

    from mlsctl.runs.importing import import_checkpoint

    variant = {"smoothing": smoothing, "alpha": alpha, "betas": betas}
    tune_allocator()
    run = import_checkpoint(
        workspace, checkpoint, trained_on, name=name, variant=variant, device=device
    )
    show_imported(run, as_json)


@app.command(rich_help_panel=HelpPanel.TOOLKITS)
def export(
    names: RunsArgument,
    to: Annotated[
        Literal["bundle", "fairseq", "ctranslate2"],
        typer.Option(help="A bundle, or the toolkit that is to load it."),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A new file or folder. By default RUN.bundle or RUN-TOOLKIT."
        ),
    ] = None,
    checkpoint: CheckpointOption = "final",
    as_json: JsonFlag = False,
) -> None:
    """Write runs as one file for `mlsctl import`, or a run's model for another toolkit.

    A bundle has the runs' datasets, test sets, evaluations and final weights. A toolkit gets the
    model with its subword models and dictionaries.
    """
    from mlsctl.runs.store import find_all_runs

    run, *others = find_all_runs(Workspace.default(), names)
    if to == "bundle":
        if checkpoint != "final":
            raise MlsctlError("A bundle holds the final model.", "Leave out --checkpoint.")
        from mlsctl.cli.views.manage import show_bundled
        from mlsctl.runs.bundle import SUFFIX, export_bundle

        path = output or Path(("runs" if others else run.name) + SUFFIX)
        show_bundled(path, export_bundle([run, *others], path), as_json)
        return
    if others:
        raise MlsctlError(f"{to} takes one run, not {len(others) + 1}.", "Export each by itself.")

    from mlsctl.cli.views.toolkits import show_exported
    from mlsctl.runs.exporting import export_run

    folder = output or Path(f"{run.name}-{to}")
    show_exported(folder, export_run(run, to, folder, checkpoint), as_json)


@app.command(rich_help_panel=HelpPanel.TOOLKITS)
def plugin(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write.")],
    data: DataOption = None,
    data_bin: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Or a data-bin, with a joint dictionary and train split."),
    ] = None,
    src: Annotated[str, typer.Option(metavar="LANG", help="Its source language.")] = "",
    tgt: Annotated[str, typer.Option(metavar="LANG", help="Its target language.")] = "",
    smoothing: Annotated[
        str, typer.Option(metavar="NAME", help="The prior: ls, wls, mls, unigram, or FILE.py:NAME.")
    ] = "mls",
    betas: BetasOption = None,
    assignments: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the criterion plug-in and a smoothing prior, for your own fairseq-train."""
    from mlsctl.cli.views.toolkits import show_plugin
    from mlsctl.data.data_bin import DataBin
    from mlsctl.data.dataset import open_dataset
    from mlsctl.settings import command_line_overrides
    from mlsctl.training.fairseq.to_fairseq import write_plugin
    from mlsctl.training.settings import Variant, resolve_code

    given = command_line_overrides(None, assignments or [], smoothing=smoothing, betas=betas)
    code, identities = resolve_code(given)
    given.pop("options", None)
    variant, own = Variant.parse(given | identities), code.get("smoothing")
    if variant.loss:
        raise MlsctlError("fairseq cannot run your own loss.", "Use `mlsctl train --loss`.")
    if data_bin and data:
        raise MlsctlError("--data and --data-bin both say what the prior is for.", "Keep one.")
    if data_bin:
        with TemporaryDirectory(prefix="mlsctl-") as scratch:
            dataset = DataBin(data_bin, src, tgt).with_languages().adopt(Workspace(Path(scratch)))
            options = write_plugin(folder, dataset, variant, own)
    else:
        dataset = open_dataset(Workspace.default(), data)
        options = write_plugin(folder, dataset, variant, own)
    show_plugin(data_bin or dataset.bin_folder(variant.vocab), options, as_json)


@app.command(rich_help_panel=HelpPanel.TOOLKITS)
def setup(
    toolkit: Annotated[
        Literal["fairseq"], typer.Argument(metavar="fairseq", help="What to set up.")
    ],
    installer: Annotated[
        Literal["conda", "pip"] | None,
        typer.Option("--with", help="By default conda, if there is micromamba, mamba or conda."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Rebuild it.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Build fairseq's own environment, for `train --engine fairseq`.

    It goes in the user's cache. MLSCTL_FAIRSEQ_PYTHON names an existing one instead.
    """
    from mlsctl.training.fairseq.install import find_python, set_up

    found = set_up(installer, force=force)
    if as_json:
        print_json({"path": str(find_python()), **asdict(found)})
    else:
        print_line(f"{toolkit} {found.fairseq} (Python {found.python}, torch {found.torch}) is in")
        print_line(str(find_python()))
