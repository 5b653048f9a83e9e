from typing import Annotated

import typer

from mlsctl.cli.app import (
    BetasOption,
    ConfigOption,
    DataOption,
    DeviceOption,
    JsonFlag,
    Panel,
    SetOption,
    app,
)
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.RUNS)
def train(
    data: DataOption = None,
    smoothing: Annotated[
        str | None, typer.Option(metavar="none|ls|wls|mls", help="By default ls.")
    ] = None,
    alpha: Annotated[float | None, typer.Option(help="How much to smooth. By default 0.1.")] = None,
    betas: BetasOption = None,
    vocab: Annotated[
        str | None, typer.Option(metavar="shared|separate", help="By default shared.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(help="A model and optimiser, such as tiny or base. By default the recipe's."),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="By default 1.")] = None,
    epochs: Annotated[
        int | None, typer.Option(help="By default the preset's, or enough for twice the warm-up.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The run's name. By default made from its settings.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(metavar="native|fairseq", help="By default native.")
    ] = None,
    device: DeviceOption = None,
    devices: Annotated[
        int | None, typer.Option(help="GPUs, or CPU processes, that share each update.")
    ] = None,
    assignments: SetOption = None,
    config: ConfigOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the run and its cost, and write nothing.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a model, average its last checkpoints, decode and score.

    The same command again resumes the run, or says that it is done.
    """
    from mlsctl.cli.views.training import show_plan, show_trained, warn_of_other_decoding
    from mlsctl.data.dataset import open_dataset
    from mlsctl.runs.plan import plan_run
    from mlsctl.settings import take_text, user_layer

    overrides = user_layer(
        config,
        assignments or [],
        data=data,
        preset=preset,
        name=name,
        smoothing=smoothing,
        alpha=alpha,
        betas=betas,
        vocab=vocab,
        seed=seed,
        epochs=epochs,
        engine=engine,
        device=device,
        devices=devices,
    )
    data, preset, name = (take_text(overrides, key) for key in ("data", "preset", "name"))
    workspace = Workspace.default()
    plan = plan_run(workspace, open_dataset(workspace, data), overrides, preset=preset, name=name)
    if dry_run:
        show_plan(plan, as_json)
        return

    from mlsctl.engines.team import is_torchrun_follower
    from mlsctl.runs.train import train as train_run

    run = train_run(plan)
    if not is_torchrun_follower():
        warn_of_other_decoding(plan)
        show_trained(run, as_json)
