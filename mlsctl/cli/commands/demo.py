"""`mlsctl demo`."""

from pathlib import Path

from mlsctl.cli.app import JsonFlag, Panel, SetOption, app
from mlsctl.cli.output import print_json, print_note
from mlsctl.workspace import Workspace

_WORKSPACE = Workspace(Path("mlsctl-demo"))


@app.command(rich_help_panel=Panel.START)
def demo(assignments: SetOption = None, as_json: JsonFlag = False) -> None:
    """See the whole job in a few minutes, offline, on a generated corpus.

    It works in ./mlsctl-demo, and a second call reuses what is there.
    """
    from mlsctl.cli.views.demo import next_steps, print_next_steps
    from mlsctl.cli.views.studies import print_study_report, refuse_unfinished, results_json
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
