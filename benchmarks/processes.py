"""Other programs: commands that run to their end, and workers that stay between rounds."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlsctl.errors import MlsctlError
from mlsctl.training.fairseq import install

Command = Sequence[object]

_ROOT = Path(__file__).parents[1]
_LOG_TAIL = 2000


def run(command: Command, threads: int, **variables: object) -> str:
    """Its standard output."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        env=_variables(threads, **variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    if result.returncode:
        raise MlsctlError(f"{' '.join(words[:4])} failed:\n{result.stderr[-_LOG_TAIL:]}")
    return result.stdout


def run_mlsctl(arguments: Command, workspace: Path, threads: int) -> str:
    return run([sys.executable, "-m", "mlsctl", *arguments], threads, MLSCTL_WORKSPACE=workspace)


def run_fairseq(tool: str, arguments: Command, threads: int) -> str:
    return run([*install.launcher(install.find_python(), tool), *arguments], threads)


def worker_command(name: str, *arguments: object, in_fairseq: bool = False) -> list[str]:
    python = install.find_python() if in_fairseq else sys.executable
    words = python, "-W", "ignore", "-m", f"benchmarks.workers.{name}", *arguments
    return [str(word) for word in words]


@contextmanager
def started(command: Sequence[str], threads: int) -> Iterator[Callable[..., Any]]:
    """A worker that is ready, and a function that calls its actions by name."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=_variables(threads), stdin=pipe, stdout=pipe, text=True
    ) as process:

        def call(action: str, **arguments: Any) -> Any:
            print(json.dumps([action, arguments]), file=process.stdin, flush=True)
            return reply()

        def reply() -> Any:
            if not (line := process.stdout and process.stdout.readline()):
                raise MlsctlError(f"{' '.join(command)} ended without an answer.")
            return json.loads(line)

        reply()
        yield call


def _variables(threads: int, **more: object) -> dict[str, str]:
    more |= {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    more |= {"PYTHONPATH": f"{_ROOT}:{install.PLUGIN}"}
    return install.child_variables() | {name: str(value) for name, value in more.items()}
