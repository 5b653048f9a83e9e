"""The commands that do a whole job: `demo` and `reproduce`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from mlsctl.cli.app import HelpPanel, app
from mlsctl.cli.options import (
    CaptionOption,
    ConfigOption,
    DeviceOption,
    DownloadsOption,
    FormatOption,
    JsonFlag,
    OutputOption,
    SetOption,
)
from mlsctl.cli.output import print_json, print_note
from mlsctl.processes import tune_allocator
from mlsctl.workspace import Workspace

_WORKSPACE = Workspace(Path("mlsctl-demo"))


@app.command(rich_help_panel=HelpPanel.START)
def demo(assignments: SetOption = None, as_json: JsonFlag = False) -> None:
    """Test masked label smoothing on a generated corpus, offline, in a few minutes.

    It works in ./mlsctl-demo, and a second call reuses what is there.
    """
    from mlsctl import api
    from mlsctl.cli.views.demo import next_steps, print_demo
    from mlsctl.cli.views.studies import study_json
    from mlsctl.settings import parse_assignments

    settings = parse_assignments(assignments or [])
    print_note(f"Five variants of a small Transformer on synthetic text, in {_WORKSPACE.root}.")
    tune_allocator()
    done = api.reproduce("demo", config=settings, workspace=_WORKSPACE, check=False)
    steps = next_steps(done.results) if done.results.is_complete else {}
    if as_json:
        place = {"workspace": str(_WORKSPACE.root), "next_commands": list(steps.values())}
        print_json(study_json(done) | place)
    else:
        print_demo(done, steps)
    done.check()


@app.command(rich_help_panel=HelpPanel.START)
def reproduce(
    name: Annotated[
        str,
        typer.Argument(
            metavar="STUDY",
            help="Your own YAML file, or a shipped study such as mls-paper, mls-table3, "
            "multi30k-mls or diversity-paper.",
        ),
    ],
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Use this dataset or recipe in place of the study's. Repeatable."
        ),
    ] = None,
    source_folder: DownloadsOption = None,
    preset: Annotated[
        str | None, typer.Option(help="By default the study's, or else each recipe's.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="By default the preset's.")] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Train each arm with seeds 1 to N.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Runs at a time. By default, fill the machine."),
    ] = None,
    executor: Annotated[
        Literal["local", "slurm"], typer.Option(help="Where the runs are trained.")
    ] = "local",
    resources: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Each run's Slurm resources, as YAML.")
    ] = None,
    device: DeviceOption = None,
    assignments: SetOption = None,
    config: ConfigOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and their cost, and write nothing.")
    ] = False,
    form: FormatOption = None,
    output: OutputOption = None,
    caption: CaptionOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a study: prepare its data, train its arms, and test them.

    Finished runs are reused, so the same command resumes a study.
    """
    from mlsctl import api
    from mlsctl.cli.views.results import check_not_input, choose_format
    from mlsctl.cli.views.studies import outline_json, print_outline, show_study
    from mlsctl.settings import command_line_overrides
    from mlsctl.studies.cost import outline

    settings = command_line_overrides(config, assignments or [], epochs=epochs, device=device)
    tune_allocator()
    chosen = choose_format(form, as_json, output)
    check_not_input(output, [Path(name)])
    if dry_run:
        study = api.changed_study(name, data or [], preset, seeds, settings)
        api.choose_executor(executor, resources, jobs)  # To refuse what the real command would.
        planned = outline(Workspace.default(), study)
        if chosen == "json":
            print_json(outline_json(planned))
        else:
            print_outline(planned)
        return
    done = api.reproduce(
        name,
        data=data or [],
        preset=preset,
        seeds=seeds,
        source_folder=source_folder,
        jobs=jobs,
        executor=executor,
        resources=resources,
        caption=caption or "",
        config=settings,
        check=False,
    )
    show_study(done, chosen, output, caption or "")
    done.check()
