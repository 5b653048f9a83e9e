"""fairseq's own Python environment: building it, finding it and running things in it."""

import json
import logging
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from mlsctl import progress
from mlsctl.errors import MlsctlError
from mlsctl.files import locked, remove_folder, remove_partials, write_json
from mlsctl.workspace import cache_folder

log = logging.getLogger(__name__)

PYTHON_VARIABLE = "MLSCTL_FAIRSEQ_PYTHON"
PLUGIN = Path(__file__).with_name("mlsctl_plugin")
LAUNCHER = PLUGIN / "launch.py"

# These would show fairseq's Python the packages of ours.
_NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME")
_PRINT_VERSIONS = (
    "import json; from importlib.metadata import version; "
    "print(json.dumps([version('fairseq'), version('torch')]))"
)

Route = Literal["conda", "pip"]
Steps = dict[str, list[str]]
"""Commands, by what they do."""

_CONDA_CLIENTS = ("micromamba", "mamba", "conda")
_COMPILERS = ("c++", "g++", "clang++")
_NEWEST_PYTHON_FOR_PIP = (3, 12)
# fairseq 0.12.2's own pins cannot be resolved by today's pip.
_PIP_DEPENDENCIES = (
    *("omegaconf==2.3.*", "hydra-core==1.3.*"),
    *("numpy", "regex", "sacrebleu", "tqdm", "bitarray"),
)


@dataclass(frozen=True)
class FairseqEnvironment:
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


def examine(python: Path) -> FairseqEnvironment:
    """Import fairseq there, which takes a few seconds."""
    return FairseqEnvironment(**_answer(launcher(python, "versions")))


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


def set_up(route: Route | None = None, *, force: bool = False) -> FairseqEnvironment:
    """Build the environment unless it is there. By default with conda, if there is a client."""
    if os.environ.get(PYTHON_VARIABLE):
        log.info("%s is set, so nothing is built.", PYTHON_VARIABLE)
        return examine(find_python())
    with locked(home() / "setup.lock", "fairseq's environment", wait=True):
        python = expected_python()
        if ready_file().exists() and python.exists() and not force:
            log.info("fairseq is already set up.")
            return examine(python)
        route = route or ("conda" if _first_on_path(_CONDA_CLIENTS) else "pip")
        _build(_conda_steps() if route == "conda" else _pip_steps())
        contents = examine(python)
        write_json(ready_file(), {"route": route, **asdict(contents)})
        return contents


def _conda_steps() -> Steps:
    client = _first_on_path(_CONDA_CLIENTS)
    if client is None:
        raise MlsctlError(
            f"There is none of {', '.join(_CONDA_CLIENTS)} here.", "Install one, or use --with pip."
        )
    build = "cuda" if _has_gpu() else "cpu"
    create = [client, "create", "--yes", "--prefix", str(prefix())]
    channel = ["--override-channels", "--channel", "conda-forge"]
    packages = ["python=3.10", "fairseq=0.12.3", f"pytorch=*={build}*"]
    return {"Installing fairseq from conda-forge": [*create, *channel, *packages]}


def _pip_steps() -> Steps:
    if sys.version_info[:2] > _NEWEST_PYTHON_FOR_PIP:
        raise MlsctlError(
            "With pip, fairseq needs Python 3.11 or 3.12.", "Install micromamba or conda instead."
        )
    if not _first_on_path(_COMPILERS):
        raise MlsctlError(
            "With pip, fairseq needs a C++ compiler.", "Install one, or micromamba or conda."
        )
    folder = prefix()
    install = [str(python_in(folder)), "-m", "pip", "install"]
    # The torch that runs mlsctl is known to suit this machine, and is usually in pip's cache.
    torch = f"torch=={version('torch').partition('+')[0]}"
    return {
        "Making a virtual environment": [sys.executable, "-m", "venv", str(folder)],
        "Installing torch": [*install, torch, *_PIP_DEPENDENCIES],
        "Compiling fairseq": [*install, "--no-deps", "fairseq==0.12.2"],
    }


def _build(steps: Steps) -> None:
    ready_file().unlink(missing_ok=True)
    remove_partials(home())
    if prefix().exists():
        remove_folder(prefix())
    log_file = home() / "setup.log"
    log_file.unlink(missing_ok=True)
    log.info("This takes a few minutes. The log is %s", log_file)
    for description, command in steps.items():
        with progress.task(description):
            if not _succeeds(command, log_file):
                raise MlsctlError(
                    f"{description} failed. The log is {log_file}",
                    "Run the command again, or try the other of --with conda and --with pip.",
                )


def _succeeds(command: list[str], log_file: Path) -> bool:
    with log_file.open("a", encoding="utf-8") as output:
        output.write(f"$ {shlex.join(command)}\n")
        output.flush()
        result = subprocess.run(
            command,
            env=child_variables(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    return result.returncode == 0


def _first_on_path(programs: tuple[str, ...]) -> str | None:
    return next(filter(None, map(shutil.which, programs)), None)


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
