from typing import Annotated

import typer

from mlsctl.cli.app import JsonFlag, Panel, SignificanceTestOption, SplitOption, app
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.RESULTS)
def compare(
    names: Annotated[
        list[str], typer.Argument(metavar="RUN", help="The baseline, then one run or more.")
    ],
    split: SplitOption = "test",
    metric: Annotated[list[str] | None, typer.Option(help="Only this metric. Repeatable.")] = None,
    test: SignificanceTestOption = "randomisation",
    as_json: JsonFlag = False,
) -> None:
    """Test runs against the first, and show what differs in their settings."""
    from mlsctl.cli.views.comparison import show_comparisons
    from mlsctl.runs.comparison import compare_runs
    from mlsctl.runs.store import find_run

    if len(names) < 2:
        raise MlsctlError("A comparison needs two runs or more.", "`mlsctl runs` lists them.")
    baseline, *others = (find_run(Workspace.default(), name) for name in names)
    results = [compare_runs(baseline, run, split, metrics=metric, test=test) for run in others]
    show_comparisons(baseline, results, split, as_json)
