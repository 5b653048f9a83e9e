"""Finding the Python that has fairseq, and running things in it."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlsctl.errors import MlsctlError
from mlsctl.workspace import cache_folder

PYTHON_VARIABLE = "MLSCTL_FAIRSEQ_PYTHON"
PLUGIN = Path(__file__).with_name("mlsctl_plugin")
LAUNCHER = PLUGIN / "launch.py"

# These would show fairseq's Python the packages of ours.
_NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME")
_PRINT_VERSIONS = (
    "import json; from importlib.metadata import version; "
    "print(json.dumps([version('fairseq'), version('torch')]))"
)


@dataclass(frozen=True)
class Contents:
    """What an environment turned out to hold."""

    python: str
    fairseq: str
    torch: str
    gpus: int


def home() -> Path:
    return cache_folder().absolute() / "fairseq"


def prefix() -> Path:
    """Where `mlsctl setup fairseq` builds. An environment cannot be moved once it is built."""
    return home() / "env"


def ready_file() -> Path:
    """Written last, so that half an environment is never used."""
    return home() / "ready.json"


def python_in(folder: Path) -> Path:
    return folder / "bin" / "python"


def expected_python() -> Path:
    """Where fairseq's Python is, or will be once it is set up."""
    named = os.environ.get(PYTHON_VARIABLE)
    return Path(named).expanduser().absolute() if named else python_in(prefix())


def find_python() -> Path:
    python = expected_python()
    if os.environ.get(PYTHON_VARIABLE):
        if not python.is_file():
            raise MlsctlError(
                f"{PYTHON_VARIABLE} names {python}, which is not a file.",
                "Give it the path of a Python that has fairseq, or unset it.",
            )
    elif not (ready_file().exists() and python.exists()):
        raise MlsctlError(
            "fairseq is not set up.",
            f"Run `mlsctl setup fairseq`, or set {PYTHON_VARIABLE} to a Python that has it.",
        )
    return python


def launcher(python: Path, tool: str) -> list[str]:
    """The start of a command that runs `fairseq-TOOL`."""
    return [str(python), str(LAUNCHER), tool]


def child_variables() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    return inherited | {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def examine(python: Path) -> Contents:
    """Import fairseq there, which takes a few seconds."""
    return Contents(**_answer(launcher(python, "versions")))


def fairseq_versions() -> dict[str, str]:
    """For a run's record. It imports neither package, so it is quick."""
    fairseq, torch = _answer([str(find_python()), "-c", _PRINT_VERSIONS])
    return {"fairseq": fairseq, "fairseq_torch": torch}


def repair() -> str:
    if os.environ.get(PYTHON_VARIABLE):
        return f"Install fairseq 0.12 there, or unset {PYTHON_VARIABLE}."
    return "Build it again with `mlsctl setup fairseq --force`."


def _answer(command: list[str]) -> Any:
    """The JSON that a command prints last."""
    result = subprocess.run(
        command,
        env=child_variables(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    try:
        return json.loads(result.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        reason = (result.stderr.strip().splitlines() or ["it gave no reason"])[-1]
        raise MlsctlError(
            f"{command[0]} cannot run fairseq: {reason.rstrip('.')}.", repair()
        ) from None
