import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from mlsctl.errors import MlsctlError
from mlsctl.training.fairseq import install


@dataclass
class Fairseq:
    """Real fairseq's command-line tools."""

    python: Path

    def run(self, command, **options):
        result = subprocess.run(
            [str(word) for word in command],
            env=install.child_variables(),
            capture_output=True,
            text=True,
            **options,
        )
        assert result.returncode == 0, result.stderr[-3000:]
        return result.stdout

    def __call__(self, tool, *arguments, **options):
        return self.run([*install.launcher(self.python, tool), *arguments], **options)

    def generate(self, data_bin, checkpoint, *arguments):
        """The best subwords of each test sentence, in order."""
        log = self("generate", data_bin, "--path", checkpoint, "--cpu", "--beam", 5, *arguments)
        rows = (line.split("\t") for line in log.splitlines() if line.startswith("H-"))
        return [row[2] for row in sorted(rows, key=lambda row: int(row[0][2:]))]


@pytest.fixture
def fairseq(monkeypatch):
    """The environment of `mlsctl setup fairseq`, which `cli` then uses too. CI must have it."""
    try:
        python = install.find_python()
    except MlsctlError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    monkeypatch.setenv(install.PYTHON_VARIABLE, str(python))
    return Fairseq(python)


@pytest.fixture
def without_fairseq(monkeypatch):
    monkeypatch.delenv(install.PYTHON_VARIABLE, raising=False)


@pytest.fixture
def tiny(corpora):
    """A model that fairseq trained, with its data and its output."""
    return corpora / "fairseq-tiny"
