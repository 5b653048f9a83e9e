"""Building fairseq's environment, so that its pins never touch ours."""

import logging
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from mlsctl import progress
from mlsctl.engines.fairseq import environment
from mlsctl.engines.fairseq.environment import Contents
from mlsctl.errors import MlsctlError
from mlsctl.files import remove_folder, remove_partials, write_json
from mlsctl.locks import locked

log = logging.getLogger(__name__)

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


def set_up(route: Route | None = None, *, force: bool = False) -> Contents:
    """Build the environment unless it is there. By default with conda, if there is a client."""
    if os.environ.get(environment.PYTHON_VARIABLE):
        log.info("%s is set, so nothing is built.", environment.PYTHON_VARIABLE)
        return environment.examine(environment.find_python())
    with locked(environment.home() / "setup.lock", "fairseq's environment", wait=True):
        python = environment.expected_python()
        if environment.ready_file().exists() and python.exists() and not force:
            log.info("fairseq is already set up.")
            return environment.examine(python)
        route = route or ("conda" if _first_on_path(_CONDA_CLIENTS) else "pip")
        _build(_conda_steps() if route == "conda" else _pip_steps())
        contents = environment.examine(python)
        write_json(environment.ready_file(), {"route": route, **asdict(contents)})
        return contents


def _conda_steps() -> Steps:
    client = _first_on_path(_CONDA_CLIENTS)
    if client is None:
        raise MlsctlError(
            f"There is none of {', '.join(_CONDA_CLIENTS)} here.", "Install one, or use --with pip."
        )
    build = "cuda" if _has_gpu() else "cpu"
    create = [client, "create", "--yes", "--prefix", str(environment.prefix())]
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
    prefix = environment.prefix()
    install = [str(environment.python_in(prefix)), "-m", "pip", "install"]
    # The torch that runs mlsctl is known to suit this machine, and is usually in pip's cache.
    torch = f"torch=={version('torch').partition('+')[0]}"
    return {
        "Making a virtual environment": [sys.executable, "-m", "venv", str(prefix)],
        "Installing torch": [*install, torch, *_PIP_DEPENDENCIES],
        "Compiling fairseq": [*install, "--no-deps", "fairseq==0.12.2"],
    }


def _build(steps: Steps) -> None:
    environment.ready_file().unlink(missing_ok=True)
    remove_partials(environment.home())
    if environment.prefix().exists():
        remove_folder(environment.prefix())
    log_file = environment.home() / "setup.log"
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
            env=environment.child_variables(),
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
