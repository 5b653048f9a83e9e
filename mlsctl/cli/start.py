"""The commands that do a whole job: `demo` and `reproduce`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mlsctl.cli.app import ConfigOption, DeviceOption, HelpPanel, JsonFlag, SetOption, app
from mlsctl.cli.output import print_json, print_note
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace

if TYPE_CHECKING:
    from mlsctl.studies.reproduce import Executor


_WORKSPACE = Workspace(Path("mlsctl-demo"))


@app.command(rich_help_panel=HelpPanel.START)
def demo(assignments: SetOption = None, as_json: JsonFlag = False) -> None:
    """See the whole job in a few minutes, offline, on a generated corpus.

    It works in ./mlsctl-demo, and a second call reuses what is there.
    """
    from mlsctl.cli.views.studies import (
        next_steps,
        print_next_steps,
        print_study_report,
        refuse_unfinished,
        results_json,
    )
    from mlsctl.settings import parse_assignments
    from mlsctl.studies.grid import changes_from
    from mlsctl.studies.reporting import report_study
    from mlsctl.studies.reproduce import reproduce
    from mlsctl.studies.study import load_study

    study = load_study("demo").with_changes(changes_from(parse_assignments(assignments or [])))
    print_note(f"Five variants of a small Transformer on synthetic text, in {_WORKSPACE.root}.")
    results = reproduce(_WORKSPACE, study)
    reported = report_study(_WORKSPACE, results)
    steps = next_steps(results, assignments or []) if results.is_complete else {}
    if as_json:
        place = {"workspace": str(_WORKSPACE.root), "next_commands": list(steps.values())}
        print_json(results_json(results, reported) | place)
    else:
        print_study_report(reported)
        print_next_steps(steps)
    refuse_unfinished(results)


class Place(StrEnum):
    LOCAL = "local"
    SLURM = "slurm"


@app.command(rich_help_panel=HelpPanel.START)
def reproduce(
    name: Annotated[
        str,
        typer.Argument(
            metavar="STUDY",
            help="mls-paper, mls-table1 to mls-table6, diversity-paper, multi30k-deen, "
            "multi30k-ende, or your own YAML file.",
        ),
    ],
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Use this dataset or recipe in place of the study's. Repeatable."
        ),
    ] = None,
    source_folder: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="The recipes' downloads are in this folder."),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(help="By default the study's, or else each recipe's.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="By default the preset's.")] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Train each cell with seeds 1 to N.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Runs at a time. By default, fill the machine."),
    ] = None,
    executor: Annotated[Place, typer.Option(help="Where the runs are trained.")] = Place.LOCAL,
    resources: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What each run asks of Slurm, as YAML.")
    ] = None,
    device: DeviceOption = None,
    assignments: SetOption = None,
    config: ConfigOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and their cost, and write nothing.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a study: prepare its data, train its grid of runs, and report.

    Finished runs are reused, and the same command continues.
    """
    from mlsctl.cli.views.studies import print_study_report, refuse_unfinished, results_json
    from mlsctl.settings import user_layer
    from mlsctl.studies.grid import changes_from
    from mlsctl.studies.reporting import report_study
    from mlsctl.studies.reproduce import reproduce as reproduce_study
    from mlsctl.studies.study import load_study

    settings = user_layer(config, assignments or [], epochs=epochs, device=device)
    changes = changes_from(settings, data=data or [], preset=preset, seeds=seeds)
    study = load_study(name).with_changes(changes)
    workspace, chosen = Workspace.default(), _executor(executor, resources, jobs)
    if dry_run:
        from mlsctl.cli.views.studies import outline_json, print_outline
        from mlsctl.studies.cost import outline

        if as_json:
            print_json(outline_json(outline(workspace, study)))
        else:
            print_outline(outline(workspace, study))
        return
    results = reproduce_study(workspace, study, chosen, source_folder=source_folder)
    reported = report_study(workspace, results)
    if as_json:
        print_json(results_json(results, reported))
    else:
        print_study_report(reported)
    refuse_unfinished(results)


def _executor(place: Place, resources: Path | None, jobs: int | None) -> "Executor":
    from mlsctl.studies.local.executor import LocalExecutor
    from mlsctl.studies.slurm import Resources, SlurmExecutor

    if place is Place.SLURM:
        return SlurmExecutor(Resources.load(resources) if resources else Resources(), jobs)
    if resources:
        raise MlsctlError("--resources is for a cluster.", "Add --executor slurm.")
    return LocalExecutor(jobs)
