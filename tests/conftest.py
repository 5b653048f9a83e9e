"""Fixtures for every test: a private workspace, the real command line, and the real corpora."""

import gc
import io
import json
import os
import runpy
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from typer.main import get_command

from mlsctl.cli.main import main
from mlsctl.workspace import Workspace

# Test files run side by side, one to a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # A test of two threads must not spin on one.

# Tests expect the CPU's results, here and in every process that they start.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
WITHOUT_MPS = Path(__file__).parent / "without_mps"
if sys.platform == "darwin":
    runpy.run_path(str(WITHOUT_MPS / "sitecustomize.py"))
    _paths = [str(WITHOUT_MPS), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _paths))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

CORPORA = Path(os.environ.get("MLSCTL_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")

# Typer builds all the commands at every call, which takes longer than most of them do.
_get_command_once = cache(get_command)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all that torch and SciPy made on import.


def sets(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


# With these, an epoch of the `prepared` corpus takes a tenth of a second.
QUICK = sets(
    "encoder_layers=1", "decoder_layers=1", "width=32", "ffn_width=32", "warmup=10", "max_len_b=20"
)
# For tests of training, where decoding would take most of the time.
GREEDY = sets("beam=1")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class Cli:
    """Runs `mlsctl` in this process, in a workspace and a cache under `home`."""

    home: Path

    @property
    def workspace(self):
        return Workspace(self.home / "experiments")

    @property
    def env(self):
        """The environment for running `python -m mlsctl` there as a child process."""
        places = {"MLSCTL_WORKSPACE": self.workspace.root, "MLSCTL_CACHE": self.home / "cache"}
        return os.environ | {name: str(path) for name, path in places.items()}

    def run(self, *arguments, stdin=b""):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        source = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin)), "utf-8")
        with (
            mock.patch.dict(os.environ, self.env),
            mock.patch.object(sys, "stdin", source),
            mock.patch("typer.main.get_command", _get_command_once),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ending,
        ):
            main([str(argument) for argument in arguments])
        return Result(ending.value.code, *(text.buffer.getvalue().decode() for text in (out, err)))

    def __call__(self, *arguments, stdin=b""):
        """Run a command that must succeed."""
        result = self.run(*arguments, stdin=stdin)
        assert result.code == 0, result.err
        return result

    def refuses(self, *arguments, stdin=b""):
        """Run a command that must fail, and return its message."""
        result = self.run(*arguments, stdin=stdin)
        assert result.code != 0, result.out
        return result.err


@pytest.fixture(scope="session", autouse=True)
def _without_waiting_for_the_disk():
    """Only a power cut could tell, and the wait is most of what preparing a toy corpus takes."""
    with mock.patch.object(os, "fsync", lambda _: None):
        yield


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def blank_figures(monkeypatch):
    """Figures are built from their data but not rendered, which is most of a page's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, to, **__: to.write(b"<svg/>"))


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora, which cannot be redistributed. CI must have it."""
    if not CORPORA.is_dir():
        pytest.skip("needs the real corpora: set MLSCTL_TEST_DATA")
    return CORPORA


@pytest.fixture(scope="session")
def _prepared_once(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("prepared"))
    sizes = sets("generate.train=400", "generate.valid=20", "generate.test=30")
    cli("prepare", "demo", "--merges", 200, *sizes)
    return cli


@pytest.fixture
def prepared(_prepared_once, cli):
    """A workspace with a very small version of the generated corpus."""
    shutil.copytree(_prepared_once.workspace.root, cli.workspace.root)
    return cli


@pytest.fixture(scope="session")
def trained(_prepared_once, tmp_path_factory):
    """That workspace with the finished runs `ls` and `mls`. Tests must not change it."""
    cli = Cli(tmp_path_factory.mktemp("trained"))
    shutil.copytree(_prepared_once.workspace.root, cli.workspace.root)
    for smoothing in ("ls", "mls"):
        cli("train", "--smoothing", smoothing, "--name", smoothing, "--epochs", 4, *QUICK)
    return cli


@pytest.fixture
def copy_of_trained(trained, cli):
    shutil.copytree(trained.workspace.root, cli.workspace.root)
    return cli
