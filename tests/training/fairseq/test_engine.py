"""`train --engine fairseq`."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace

import psutil
import pytest

from mlsctl.runs.store import Run
from mlsctl.training.checkpoints import Checkpoints
from mlsctl.training.fairseq.engine import FairseqEngine
from mlsctl.training.history import TrainRow
from tests.conftest import GREEDY, QUICK, sets
from tests.training.fairseq.cases import TIED_FCONV

ENGINE = ["train", "--engine", "fairseq", "--device", "cpu"]
TRAIN = [*ENGINE, *QUICK, *GREEDY, *sets("dropout=0.2", "accumulate=2", "batch_tokens=256")]


def outcome(cli, name):
    run = Run(cli.workspace, name)
    rows = [replace(r, seconds=0) if isinstance(r, TrainRow) else r for r in run.history.rows()]
    files = sorted(path.name for path in Checkpoints(run.folder).folder.iterdir())
    return run.outcome.weights_sha256, rows, files


def signalled_at(cli, update, number, *arguments):
    """Like a scheduler, signal fairseq's process as well as ours."""
    real = FairseqEngine.update

    def signalling(self, corpus, batches, updates_done):
        if updates_done == update:
            for child in psutil.Process().children():
                if "lockstep.py" in " ".join(child.cmdline()):
                    child.send_signal(number)
            if number != signal.SIGKILL:
                os.kill(os.getpid(), number)
        return real(self, corpus, batches, updates_done)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FairseqEngine, "update", signalling)
        return cli.run(*arguments)


@pytest.mark.slow
def test_an_mls_run_is_interrupted_resumed_lengthened_and_reported(fairseq, prepared):
    mls = [*TRAIN, "--smoothing", "mls", *sets("snapshots=2", "valid_metric=bleu")]
    prepared(*mls, "--epochs", 3, "--name", "unbroken")
    unbroken = outcome(prepared, "unbroken")
    prepared("remove", "unbroken", "--yes")

    short = [*mls, "--epochs", 2, "--name", "short"]
    stopped = signalled_at(prepared, 14, signal.SIGTERM, *short)
    assert (stopped.code, "saved after update 15" in stopped.err) == (130, True)
    assert "Continuing from update 15" in prepared(*short).err
    before = outcome(prepared, "short")
    longer = prepared(*mls, "--epochs", 3, "--name", "longer", "--json").json

    assert longer["continues"] == "short"
    assert prepared("verify", "longer", "--json").json["passed"]
    assert outcome(prepared, "longer") == unbroken
    assert outcome(prepared, "short") == before
    assert longer["environment"][0]["versions"]["fairseq"].startswith("0.12")
    table = prepared("report", "--table", 3, "--where", "epochs=3").out
    [row] = [line for line in table.splitlines() if line.lstrip().startswith("MLS")]
    assert f"{longer['bleu_compound']:.2f}" in row
    for path in filter(lambda path: path.is_file(), prepared.workspace.runs.rglob("*")):
        assert path.suffix != ".pt"
        assert bytes(prepared.workspace.root) not in path.read_bytes(), path


@pytest.mark.slow
def test_two_processes_take_the_steps_of_one_and_resume(fairseq, prepared, tmp_path, monkeypatch):
    (scratch := tmp_path / "é + #1?").mkdir()  # They meet in a file there.
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    nag = sets("dropout=0", "accumulate=2", "schedule=inverse_sqrt", "warmup=10", "max_len_b=20")
    train = [*ENGINE, *TIED_FCONV, *nag, "--epochs", 1]
    prepared(*train, "--name", "one")
    assert signalled_at(prepared, 4, signal.SIGINT, *train, "--name", "two", "--devices", 2).code
    prepared(*train, "--name", "two")

    one, two = (Run(prepared.workspace, name) for name in ("one", "two"))
    assert two.attempts()[-1]["runtime"]["devices"] == 2
    [ours], [theirs] = one.history.validations(), two.history.validations()
    assert (theirs.update, theirs.loss) == (ours.update, pytest.approx(ours.loss, abs=1e-4))


@pytest.mark.slow
def test_fairseqs_failures_are_our_messages(fairseq, prepared):
    diverged = prepared.refuses(*TRAIN, *sets("lr=1e30", "precision=bf16"), "--name", "a")
    assert "fairseq failed: FloatingPointError" in diverged
    assert "lower `lr`" in diverged
    assert str(prepared.workspace.runs / "a" / "fairseq.log") in diverged
    assert "Traceback" not in diverged

    killed = signalled_at(prepared, 1, signal.SIGKILL, *TRAIN, "--name", "b")
    assert (killed.code, "ended unexpectedly" in killed.err) == (1, True)
    assert prepared("show", "b", "--json").json["status"] == "failed"


@pytest.mark.slow
def test_fairseq_does_not_outlive_a_killed_mlsctl(fairseq, prepared):
    command = [sys.executable, "-m", "mlsctl", *TRAIN, "--epochs", "1000"]
    with subprocess.Popen(command, env=prepared.env, stderr=subprocess.PIPE, text=True) as ours:
        next(line for line in ours.stderr if line.startswith("Epoch 1"))
        [theirs] = psutil.Process(ours.pid).children()
        ours.kill()
    _, alive = psutil.wait_procs([theirs], timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_a_dry_run_prints_the_papers_command_and_needs_no_fairseq(without_fairseq, prepared):
    before = sorted(prepared.home.rglob("*"))
    shown = prepared(*ENGINE, "--preset", "base", "--smoothing", "wls", "--dry-run").out

    preparation, command = (line for line in shown.splitlines() if "fairseq-demo" in line)
    assert "--smoothing wls --betas 1/2,1/2,0" in preparation
    assert f"--smoothing-prior {shlex.split(preparation)[2]}/prior.txt" in command
    for part in ("--lr 0.0007", "--warmup-updates 1000", "--max-tokens 2048 --update-freq 8"):
        assert part in command
    assert "--share" not in command
    assert sorted(prepared.home.rglob("*")) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "mlsctl setup fairseq"),
        (["--devices", 3], "a multiple of --devices"),
        (sets("micro_batch_tokens=64"), "cannot cut a batch"),
    ],
)
def test_a_run_that_cannot_start_is_not_made(without_fairseq, prepared, flags, message):
    assert message in prepared.refuses(*TRAIN, *flags)
    assert not list(prepared.workspace.runs.glob("*"))


@pytest.mark.slow
def test_fairseq_trains_with_a_users_prior(fairseq, prepared, tmp_path):
    (tmp_path / "my.py").write_text("def f(vocab, power=2.0): return vocab.target_counts**power")
    own = ["--smoothing", f"{tmp_path}/my.py:f", *sets("options.power=1")]
    for name, prior in (("own", own), ("unigram", ["--smoothing", "unigram"])):
        prepared(*TRAIN, *prior, "--epochs", 1, "--name", name)
    ours, theirs = (outcome(prepared, name)[1] for name in ("own", "unigram"))
    assert [row.loss for row in ours] == pytest.approx([row.loss for row in theirs], rel=1e-6)
    plan = prepared(*TRAIN, *own, "--dry-run", "--json").json
    prepared("plugin", tmp_path / "plugin", *plan["preparation"][3:])
    written = Run(prepared.workspace, "own").folder / "prior.txt"
    assert (tmp_path / "plugin" / "prior.txt").read_text() == written.read_text()
