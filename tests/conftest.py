"""Fixtures for every test: a private workspace, the real command line, and the real corpora."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from mlsctl.cli.main import main
from mlsctl.workspace import Workspace

# Test files run side by side, one to a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

CORPORA = Path(os.environ.get("MLSCTL_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")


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


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora, which cannot be redistributed. CI must have it."""
    if not CORPORA.is_dir():
        pytest.skip("needs the real corpora: set MLSCTL_TEST_DATA")
    return CORPORA
