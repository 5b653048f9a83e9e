"""However training is broken off, the same command ends with an unbroken run's weights."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from mlsctl.models.weights import load_weights
from mlsctl.runs.store import Run
from mlsctl.training.checkpoints import Checkpoints
from mlsctl.training.history import TrainRow
from mlsctl.training.native import Criterion, NativeEngine
from tests.conftest import GREEDY, QUICK, Cli, sets
from tests.reliability.test_damaged_weights import flip_bit

TRAIN = ["train", *QUICK, *GREEDY, *sets("dropout=0.2", "accumulate=2", "batch_tokens=256")]
TRAIN += ["--epochs", "3"]


def outcome(run):
    rows = [replace(r, seconds=0) if isinstance(r, TrainRow) else r for r in run.history.rows()]
    files = sorted(path.relative_to(run.folder) for path in run.folder.rglob("*"))
    return run.outcome.weights_sha256, run.reported().values, rows, files


@pytest.fixture(scope="module")
def reference(_prepared_once, tmp_path_factory):
    """An unbroken run, in a workspace of its own."""
    cli = Cli(tmp_path_factory.mktemp("unbroken"))
    shutil.copytree(_prepared_once.workspace.root, cli.workspace.root)
    cli(*TRAIN, "--name", "unbroken")
    return Run(cli.workspace, "unbroken")


@pytest.fixture(scope="module")
def unbroken(reference):
    return outcome(reference)


def stop_at(cli, update, number=signal.SIGINT, command=TRAIN):
    real = NativeEngine.update

    def signalling(self, corpus, batches, updates_done):
        if updates_done == update:
            os.kill(os.getpid(), number)
        return real(self, corpus, batches, updates_done)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NativeEngine, "update", signalling)
        return cli.run(*command, "--name", "broken")


def test_signals_save_and_the_same_command_resumes(prepared, unbroken):
    for update, number in ((2, signal.SIGINT), (14, signal.SIGTERM), (22, signal.SIGUSR1)):
        stopped = stop_at(prepared, update, number)
        assert stopped.code == 130
        assert f"saved after update {update + 1}" in stopped.err
        assert prepared("show", "broken", "--json").json["status"] == "interrupted"
    assert "Continuing from update 23" in prepared(*TRAIN, "--name", "broken").err
    assert outcome(Run(prepared.workspace, "broken")) == unbroken


def test_a_signal_during_the_last_update_is_not_lost(prepared, reference, unbroken):
    assert stop_at(prepared, reference.outcome.updates - 1).code == 130
    prepared(*TRAIN, "--name", "broken")
    assert outcome(Run(prepared.workspace, "broken")) == unbroken


def test_a_killed_run_shows_as_interrupted_and_resumes(prepared, unbroken):
    arguments = [*TRAIN, "--name", "broken", *sets("save_minutes=1e-4")]
    command = [sys.executable, "-m", "mlsctl", *arguments]
    with subprocess.Popen(command, env=prepared.env, stderr=subprocess.PIPE, text=True) as child:
        next(line for line in child.stderr if line.startswith("Epoch 1"))
        child.send_signal(signal.SIGSTOP)
        try:
            assert prepared("show", "broken", "--json").json["status"] == "running"
            assert f"process {child.pid}" in prepared.refuses(*TRAIN, "--name", "broken")
        finally:
            child.kill()
    assert prepared("show", "broken", "--json").json["status"] == "interrupted"
    prepared(*TRAIN, "--name", "broken")
    assert outcome(Run(prepared.workspace, "broken")) == unbroken


def test_truncated_checkpoints_fall_back_with_a_warning(prepared, reference, unbroken):
    in_second_epoch = reference.history.validations()[0].update + 2
    stop_at(prepared, in_second_epoch)
    checkpoints = Checkpoints(Run(prepared.workspace, "broken").folder)
    for path in checkpoints.state(in_second_epoch + 1), checkpoints.epoch(1):
        os.truncate(path, path.stat().st_size // 2)
    warnings = prepared(*TRAIN, "--name", "broken").err
    assert f"state-{in_second_epoch + 1}.safetensors is missing or damaged" in warnings
    assert "epoch-1.safetensors is missing or damaged" in warnings
    assert outcome(Run(prepared.workspace, "broken")) == unbroken


def test_a_changed_state_epoch_or_log_leaves_the_weights_as_they_would_be(
    prepared, reference, unbroken
):
    run = Run(prepared.workspace, "broken")
    first = reference.history.validations()[0]
    checkpoints, stopped = Checkpoints(run.folder), prepared.home / "stopped"
    stop_at(prepared, first.update + 2)
    shutil.copytree(run.folder, stopped)
    state = checkpoints.state(first.update + 3)

    def edit_notes():
        before, after = (b'into_epoch\\": %d' % done for done in (3, 2))
        assert before in state.read_bytes()
        state.write_bytes(state.read_bytes().replace(before, after))

    def edit_log():
        row = json.loads(run.history.path.read_text().splitlines()[1])
        run.history.path.write_text(run.history.path.read_text().replace(str(row["loss"]), "0.1"))

    def swap_epoch():
        shutil.copyfile(reference.model_file, checkpoints.epoch(1))

    for damage, words in (
        (lambda: flip_bit(state), f"{state.name} does not hold the weights"),
        (edit_notes, f"{state.name} is missing or damaged"),
        (swap_epoch, "epoch-1.safetensors does not hold the weights"),
        (edit_log, f"Continuing from update {first.update + 3}"),
    ):
        shutil.rmtree(run.folder)
        shutil.copytree(stopped, run.folder)
        damage()
        assert words in prepared(*TRAIN, "--name", "broken").err
        assert outcome(Run(prepared.workspace, "broken")) == unbroken


def test_an_epoch_that_no_state_gives_back_is_never_left_out_of_the_average(
    prepared, reference, unbroken
):
    run = Run(prepared.workspace, "broken")
    stop_at(prepared, reference.outcome.updates - 3)
    path = Checkpoints(run.folder).epoch(1)
    flip_bit(path)
    assert f"Error: {path} does not hold the weights" in prepared.refuses(
        *TRAIN, "--name", "broken"
    )
    assert not run.model_file.exists()
    flip_bit(path)
    prepared(*TRAIN, "--name", "broken")
    assert outcome(Run(prepared.workspace, "broken")) == unbroken


def test_a_shorter_run_with_a_damaged_epoch_is_not_continued(prepared, unbroken):
    prepared(*TRAIN[:-1], 2, "--name", "short")
    flip_bit(Checkpoints(Run(prepared.workspace, "short").folder).epoch(1))
    assert "Not starting from short" in prepared(*TRAIN, "--name", "long").err
    assert outcome(Run(prepared.workspace, "long")) == unbroken


def test_more_epochs_continue_in_a_new_run(prepared, unbroken):
    prepared(*TRAIN[:-1], 2, "--name", "short")
    before = outcome(Run(prepared.workspace, "short"))
    assert "from the last state of short" in prepared(*TRAIN, "--name", "long").err
    assert outcome(Run(prepared.workspace, "long")) == unbroken
    assert outcome(Run(prepared.workspace, "short")) == before


def test_an_average_of_unlike_epochs_is_warned_of_and_undone_without_training(prepared):
    command = [*TRAIN, *sets("lr=0.01")]
    assert "average includes epoch 1," in prepared(*command, "--name", "mean").err
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(NativeEngine, "update")
        assert "Warning" not in prepared(*command, *sets("average=1"), "--name", "last").err
    mean, last = (Run(prepared.workspace, name) for name in ("mean", "last"))
    expected = load_weights(Checkpoints(mean.folder).epoch(3))
    torch.testing.assert_close(load_weights(last.model_file), expected, rtol=0, atol=0)
    assert prepared("rerun", "last", "--json").json["identical"]


@pytest.mark.parametrize("asked", ["snapshots=2", "keep_checkpoints=3", "precision=bf16"])
def test_a_run_is_not_started_from_one_that_lacks_what_it_asks_for(prepared, asked):
    prepared(*TRAIN, *sets("average=2"), "--name", "first")
    stop_at(prepared, 0, command=[*TRAIN, *sets("average=1", asked)])
    assert Run(prepared.workspace, "broken").record.continues is None


def test_a_resume_keeps_its_threads_unless_told_otherwise(prepared):
    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mlsctl.runs.environment.default_threads", lambda: threads + 1)
        stop_at(prepared, 0)
    again = [*TRAIN, "--name", "broken"]
    assert prepared(*again, "--dry-run", "--json").json["runtime"]["threads"] == threads + 1
    assert "threads was" in prepared(*again, "--set", f"threads={threads}").err


def test_running_out_of_memory_splits_the_batch_and_skips_nothing(prepared, monkeypatch):
    command = ["train", *QUICK, *GREEDY, *sets("max_updates=4", "average=1", "adam_eps=1e-4")]
    prepared(*command, "--name", "roomy")
    real = Criterion.forward

    def cramped(self, batch):
        if batch.prev_output_tokens.sentences.numel() > (200 if self.model.training else 50):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return real(self, batch)

    monkeypatch.setattr(Criterion, "forward", cramped)
    assert "Out of memory" in prepared(*command, "--name", "cramped").err
    roomy, split = (
        load_weights(Run(prepared.workspace, n).model_file) for n in ("roomy", "cramped")
    )
    torch.testing.assert_close(split, roomy)
