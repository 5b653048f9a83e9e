"""A seeded slice of the fault campaign, and that its comparison sees what it should."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.faults.contents import contents, differences
from mlsctl.runs.store import Run


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the campaign needs Linux")
def test_killed_commands_end_as_unbroken_ones():
    # A study is left out, since its workers are slow to start.
    killed = ["prepare", "train", "evaluate", "diagnose"]
    command = [sys.executable, "-m", "benchmarks.faults", "--trials", "1", *killed]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    kills = re.findall(r"^[\w-]+-1-1: (\d) kills", ended.stdout, re.MULTILINE)
    assert len(kills) == len(killed)
    assert sum(map(int, kills)) >= len(killed)  # A timed kill may come after the end.


def test_strays_repeated_rows_and_other_weights_are_seen(copy_of_trained, trained):
    run = Run(copy_of_trained.workspace, "ls")
    run.update_outcome(training_seconds=1.0)
    assert differences(contents(run.workspace.root), contents(trained.workspace.root)) == []
    run.history.append(run.history.rows()[-1])
    run.model_file.write_bytes(run.model_file.read_bytes()[::-1])
    (run.folder / ".left").touch()
    (run.folder / "environment.json").unlink()
    assert sorted(differences(contents(run.workspace.root), contents(trained.workspace.root))) == [
        "runs/ls/.left is stray",
        "runs/ls/environment.json is missing",
        "runs/ls/metrics.jsonl differs",
        "runs/ls/model.safetensors differs",
    ]
