"""Saving by the clock, and a scheduler's signals outside the training loop."""

import os
import signal
from itertools import count

import psutil
import pytest

from mlsctl.processes import interruptible
from mlsctl.runs.store import Run, list_runs
from mlsctl.runs.translator import Translator
from mlsctl.training import trainer
from mlsctl.training.native import NativeEngine
from tests.conftest import QUICK, sets
from tests.studies.processes import epochs_done, reproducing, wait_for

LS = ["train", "--smoothing", "ls", "--name", "ls", "--epochs", 4, *QUICK]


def assert_as_trained(cli, trained):
    ours, theirs = (Run(each.workspace, "ls") for each in (cli, trained))
    assert ours.outcome.weights_sha256 == theirs.outcome.weights_sha256
    assert ours.reported().values == theirs.reported().values


def test_the_clock_saves_within_an_epoch(prepared, trained, monkeypatch):
    """Each update takes four minutes here, so by default the third is saved."""
    updates, real = count(), NativeEngine.update
    clock = type("Clock", (), {"now": 0, "perf_counter": trainer.time.perf_counter})

    def slow(*arguments):
        if next(updates) == 5:
            raise MemoryError
        clock.now += 240
        return real(*arguments)

    clock.monotonic = lambda: clock.now
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(trainer, "time", clock)
        patch.setattr(NativeEngine, "update", slow)
        prepared.run(*LS)
    assert not Run(prepared.workspace, "ls").history.validations()
    assert "Continuing from update 3." in prepared(*LS).err
    assert_as_trained(prepared, trained)


def test_signals_while_train_is_decoding(prepared, trained, monkeypatch):
    for number in (signal.SIGTERM, signal.SIGUSR1):
        with monkeypatch.context() as patch:
            patch.setattr(
                Translator, "translate_ids", lambda *_, n=number, **__: signal.raise_signal(n)
            )
            assert prepared.run(*LS).code == 130
        assert Run(prepared.workspace, "ls").outcome.status == "interrupted"
    assert "Training" not in prepared(*LS).err
    assert_as_trained(prepared, trained)


def test_a_second_signal_does_not_cut_the_tidying_short():
    tidied = False
    with pytest.raises(KeyboardInterrupt), interruptible():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            tidied = True
    assert tidied


@pytest.mark.slow
def test_a_schedulers_signal_to_a_whole_study_fails_no_run(prepared):
    endless = ["mls-table6", "--data", "demo", "--epochs", 100_000, *QUICK, *sets("device=cpu")]
    moments = {
        "as its worker starts": lambda study: psutil.Process(study.pid).children(),
        "as it trains": lambda _: epochs_done(prepared, "LS+VS"),
    }
    for has_come in moments.values():
        with reproducing(prepared, *endless, "--jobs", 1) as study:
            wait_for(lambda has_come=has_come, study=study: has_come(study))
            os.killpg(study.pid, signal.SIGUSR1)
            _, messages = study.communicate()
        assert study.returncode == 130
        assert "every run saved" in messages
        assert "failed" not in messages
    assert [run.outcome.status for run in list_runs(prepared.workspace)] == ["interrupted"]
