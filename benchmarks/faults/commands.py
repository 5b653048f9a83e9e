"""Running one command in a home of its own, killing it, and seeing what outlives it."""

import ctypes
import json
import os
import runpy
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

import psutil

from mlsctl.cli.main import main

_TRIPWIRE = Path(__file__).with_name("tripwire")
_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_FOR_ORPHANS = 10
_SECONDS_FOR_A_COMMAND = 600
_SECONDS_BETWEEN_LOOKS = 0.005


class Change(NamedTuple):
    """Something that a command was about to do to the disk."""

    when: float
    path: str


@dataclass(frozen=True)
class Kill:
    change: int
    """How many changes to let pass."""
    delay: float | None
    """Seconds after the next one. With none, the kill comes just before it."""
    whole_group: bool


@dataclass(frozen=True)
class Ending:
    code: int
    out: str
    err: str
    changes: list[Change]
    orphans: list[str]

    @property
    def was_killed(self) -> bool:
        return self.code == -signal.SIGKILL


def adopt_orphans() -> None:
    """Whatever a killed command leaves running becomes this process's child. Linux only."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def run(
    home: Path, arguments: Sequence[str], kill: Kill | None = None, *, fresh: bool = False
) -> Ending:
    """A fork of this process calls the entry point, which spares it the imports, unless `fresh`."""
    with tempfile.TemporaryDirectory() as folder:
        out, err, trace, count = (Path(folder, name) for name in ("out", "err", "t", "t.count"))
        for path in out, err, trace, count:
            path.touch()
        sys.stdout.flush()
        if not (top := os.fork()):
            _enter(home, out, err)
            _arm(home, trace, kill)
            _become_command(arguments, fresh)
        try:
            code = _wait(top, count, kill)
        except BaseException:
            _end(psutil.Process().children(recursive=True))
            raise
        orphans = _orphans()
        rows = (line.split(" ", 1) for line in trace.read_text().splitlines())
        changes = [Change(float(when), path) for when, path in rows]
        return Ending(code, out.read_text(), err.read_text(), changes, orphans)


def _enter(home: Path, out: Path, err: Path) -> None:
    os.setsid()
    os.chdir(home)
    for number, path in enumerate([Path(os.devnull), out, err]):
        os.dup2(os.open(path, os.O_RDWR), number)
    os.environ.update(MLSCTL_WORKSPACE="experiments", MLSCTL_CACHE=str(home / "cache"))
    os.environ["TMPDIR"] = tempfile.tempdir = str(home / "tmp")


def _arm(home: Path, trace: Path, kill: Kill | None) -> None:
    orders = {
        "home": f"{home}{os.sep}",
        "trace": str(trace),
        "kill_before": kill.change if kill and kill.delay is None else None,
        "whole_group": bool(kill and kill.whole_group),
    }
    os.environ["MLSCTL_TRIPWIRE"] = json.dumps(orders)
    # The campaign's own copy of mlsctl comes first for the command's processes too.
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [_TRIPWIRE, Path(__file__).parents[2]]))


def _become_command(arguments: Sequence[str], fresh: bool) -> NoReturn:
    code = 1
    try:
        if fresh:
            os.execv(sys.executable, [sys.executable, "-m", "mlsctl", *arguments])
        runpy.run_path(str(_TRIPWIRE / "sitecustomize.py"))
        main(arguments)
    except SystemExit as ending:
        code = int(ending.code or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _wait(top: int, count: Path, kill: Kill | None) -> int:
    deadline, due = time.monotonic() + _SECONDS_FOR_A_COMMAND, None
    while not (waited := os.waitpid(top, os.WNOHANG))[0]:
        now = time.monotonic()
        if now > deadline:
            raise TimeoutError("A command hangs.")
        if kill and kill.delay is not None and due is None and count.stat().st_size > kill.change:
            due = now + kill.delay
        if kill and due is not None and now >= due:
            os.kill(-top if kill.whole_group else top, signal.SIGKILL)
            waited = os.waitpid(top, 0)
            break
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return os.waitstatus_to_exitcode(waited[1])


def _orphans() -> list[str]:
    """The command lines of the processes that do not end by themselves."""
    _, alive = psutil.wait_procs(psutil.Process().children(recursive=True), _SECONDS_FOR_ORPHANS)
    described = [" ".join(process.cmdline()) for process in alive]
    _end(alive)
    return described


def _end(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes)
