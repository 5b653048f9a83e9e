"""`make bench-gpu`, with the CPU in the GPU's place."""

import json
from unittest import mock

from benchmarks import arithmetic, timing
from benchmarks.gpu import checks
from benchmarks.gpu.__main__ import main
from mlsctl.training.fairseq.install import PYTHON_VARIABLE
from mlsctl.workspace import Workspace
from tests.conftest import Cli


def in_this_process(arguments, workspace, threads):
    with mock.patch.object(Cli, "workspace", Workspace(workspace)):
        return Cli(workspace)(*arguments).out


def test_every_check_passes_and_the_eager_loop_stands_in_for_fairseq(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(checks, "run_mlsctl", in_this_process)
    monkeypatch.setenv(PYTHON_VARIABLE, str(tmp_path / "missing"))
    monkeypatch.setattr(timing, "SECONDS_TO_SETTLE", 0)
    monkeypatch.setitem(arithmetic.MATRIX_SIDE, "cpu", 64)
    sizes = ["--vocabulary=300", "--pairs=200", "--rounds=1", "--updates=1"]

    status = main(["--device=cpu", "--preset=demo", f"--work={tmp_path}", *sizes])

    table = capsys.readouterr().out
    assert status == 0, table
    record = json.loads((tmp_path / "gpu.json").read_text())
    differences = {check["title"]: check["value"] for check in record["checks"]}
    assert differences["bf16 against the CPU: gradient"] > 1e-4
    assert [result["peer"] for result in record["results"]] == ["eager loop"]
    assert "500,000 target tokens/s" in table
