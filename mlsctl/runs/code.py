"""The copies that runs keep of a user's code, and when one may be run."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.extensions import Function, Identity
from mlsctl.runs.store import Run, list_runs
from mlsctl.training.settings import CODE_SETTINGS
from mlsctl.workspace import Workspace


class UntrustedCodeError(MlsctlError):
    """Code that came in a bundle would run, and the user has not agreed to that."""


def store_code(run_folder: Path, code: Mapping[str, Function]) -> None:
    for key, function in code.items():
        _copy(run_folder, key).parent.mkdir(exist_ok=True)
        _copy(run_folder, key).write_bytes(function.source)


def code_files(run: Run) -> dict[str, Path]:
    """By the setting that names each function. An imported checkpoint brings none."""
    keys = run.settings.functions if run.record.imported_from is None else {}
    return {key: _copy(run.folder, key) for key in keys}


def stored_code(run: Run) -> dict[str, Function]:
    """Checked against the hashes in the run's id. Call `check_trusted` before running any."""
    code = {}
    for key, path in code_files(run).items():
        if not (function := Function.from_copy(run.settings.functions[key], path)):
            raise DamagedFileError(
                f"{path} is missing, or is not the code that the run was made with.",
                "Undo the change, or restore the file from a copy.",
            )
        code[key] = function
    return code


def check_trusted(run: Run) -> None:
    if (files := code_files(run)) and (origin := run.from_bundle):
        raise UntrustedCodeError(
            f"This would run {' and '.join(map(str, files.values()))}, which came in the bundle "
            f"{origin['file']!r} and can do anything that you can.",
            "Read it first. To agree, add --trust-code (in Python, trust_code=True).",
        )


def find_stored(workspace: Workspace, key: str, identity: Identity) -> Function:
    """A function by the name that a run's settings give it. A bundle's copy is never taken."""
    remedy = "Name its file, as FILE.py:NAME."
    for run in list_runs(workspace):
        for path in code_files(run).values():
            if function := Function.from_copy(identity, path):
                if not run.from_bundle:
                    return function
                words = [f"--{key}", f"{path}:{identity.name}", *function.option_arguments]
                remedy = f"One came in a bundle. Read it, and to agree, add {shlex.join(words)}"
    raise MlsctlError(f"No run of yours keeps a copy of {identity}.", remedy)


def with_stored_code(workspace: Workspace, settings: Mapping[str, Any]) -> dict[str, Any]:
    """With a run's copy in place of each function that is given by its identity."""
    named = {key: Identity.parse(settings.get(key)) for key in CODE_SETTINGS}
    copies = {key: find_stored(workspace, key, own) for key, own in named.items() if own}
    return {**settings, **copies}


def _copy(run_folder: Path, key: str) -> Path:
    return run_folder / "code" / f"{key}.py"
