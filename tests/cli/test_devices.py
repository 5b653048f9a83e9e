"""Several processes take the same updates as one."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import pytest
import torch

from mlsctl.models.weights import load_weights
from mlsctl.processes import spawn
from mlsctl.runs.store import Run
from mlsctl.training import distributed, trainer
from tests.conftest import GREEDY, QUICK, sets

# A key's bias has no gradient but rounding, which Adam's usual epsilon would blow up into a step.
TRAIN = [
    "train",
    *QUICK,
    *GREEDY,
    *sets("accumulate=3", "batch_tokens=256", "adam_eps=1e-5"),
    "--epochs",
    "2",
]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


def assert_same_training(cli):
    one, two = (Run(cli.workspace, name) for name in ("one", "two"))
    assert two.attempts()[0]["runtime"]["devices"] == 2
    torch.testing.assert_close(load_weights(two.model_file), load_weights(one.model_file))
    assert [row.tokens for row in two.history.training()] == [
        row.tokens for row in one.history.training()
    ]
    for ours, theirs in zip(two.history.rows(), one.history.rows(), strict=True):
        assert ours.loss == pytest.approx(theirs.loss, rel=1e-5)


def test_two_cpu_processes_match_one(prepared, tmp_path, monkeypatch):
    (scratch := tmp_path / "é + #1?").mkdir()  # They meet in a file there.
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    # A worker runs neither the calling script again, nor a file that shadows a module.
    (script := tmp_path / "tokenize.py").write_text("raise SystemExit(1)")
    monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(__spec__=None, __file__=script))
    monkeypatch.chdir(tmp_path)
    prepared(*TRAIN, "--name", "one")
    prepared(*TRAIN, "--name", "two", "--device", "cpu", "--devices", 2)
    assert_same_training(prepared)


def test_a_worker_that_dies_as_it_starts_is_not_waited_for(prepared, monkeypatch):
    monkeypatch.setattr(distributed, "spawn", lambda *_: spawn(os._exit, 1))
    message = prepared.refuses(*TRAIN, "--device", "cpu", "--devices", 2)
    assert "One of the training processes died" in message


def test_a_failure_gets_the_main_ranks_message_and_no_other(prepared, monkeypatch, capfd):
    # Only the main rank is patched, so the worker is the first to see the loss.
    monkeypatch.setattr(trainer, "_SECONDS_BETWEEN_READINGS", math.inf)
    monkeypatch.setattr(trainer, "LOG_EVERY_UPDATES", 1000)
    # Under NCCL that would wait for the worker, which waits for the main rank.
    monkeypatch.delattr(torch.distributed, "destroy_process_group")
    diverging = sets("lr=1e30", "batch_tokens=256", "accumulate=1")
    message = prepared.refuses("train", *QUICK, *diverging, "--device", "cpu", "--devices", 2)
    assert "stopped being a number at update" in message
    assert not capfd.readouterr().err
    assert not torch.distributed.is_initialized()


@pytest.mark.slow
def test_under_torchrun(prepared):
    prepared(*TRAIN, "--name", "one")
    command = [*TORCHRUN, "-m", "mlsctl", *TRAIN, "--name", "two", "--json"]
    for _ in range(2):  # The second time there is nothing to do, and no process may wait for work.
        printed = subprocess.check_output(command, env=prepared.env, timeout=300)
        assert json.loads(printed)["status"] == "finished"
    assert_same_training(prepared)


@pytest.mark.slow
def test_torchrun_passes_on_a_schedulers_signal_as_the_manual_says(prepared):
    signals = ["--signals-to-handle", "SIGTERM,SIGINT,SIGUSR1"]
    command = [*TORCHRUN, *signals, "-m", "mlsctl", *TRAIN[:-1], "1000", "--name", "two"]
    with subprocess.Popen(command, env=prepared.env, stderr=subprocess.PIPE, text=True) as torchrun:
        next(line for line in torchrun.stderr if "perplexity" in line)
        torchrun.send_signal(signal.SIGUSR1)
        assert "Stopped and saved" in torchrun.stderr.read()
    assert Run(prepared.workspace, "two").outcome.status == "interrupted"
