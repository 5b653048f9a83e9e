from mlsctl.cli.app import JsonFlag, Panel, RunArgument, app
from mlsctl.cli.output import print_json
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.MANAGE)
def verify(name: RunArgument, as_json: JsonFlag = False) -> None:
    """Check the hashes of a run's data, weights and translations, and score them again.

    It changes nothing, and exits with 1 if a check fails.
    """
    from mlsctl.runs.store import find_run

    run = find_run(Workspace.default(), name)

    from mlsctl.cli.views.verification import print_verification
    from mlsctl.runs.verification import verify as verify_run

    found = verify_run(run)
    if as_json:
        print_json(found.to_json())
    else:
        print_verification(found)
    if failed := sum(not check.passed for check in found.checks):
        raise MlsctlError(f"{run.name} failed {failed} of {len(found.checks)} check(s).")
