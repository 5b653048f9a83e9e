"""The local executor's processes, under real signals."""

import os
import signal

import psutil
import pytest

from mlsctl.runs.store import list_runs
from tests.conftest import QUICK
from tests.studies.processes import epochs_done, reproducing, wait_for, workers_of

ENDLESS = ["mls-table6", "--data", "demo", "--device", "cpu", "--epochs", 100_000, *QUICK]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_a_dead_worker_fails_only_its_run_and_ctrl_c_saves_the_other(prepared):
    with reproducing(prepared, *ENDLESS, "--jobs", 1) as study:
        wait_for(lambda: epochs_done(prepared, "LS+VS"))
        workers_of(study)[0].kill()
        wait_for(lambda: epochs_done(prepared, "MLS"))
        os.killpg(study.pid, signal.SIGINT)
        _, messages = study.communicate()
    killed, stopped = list_runs(prepared.workspace)
    assert study.returncode == 130
    assert (killed.status, stopped.status) == ("failed", "interrupted")
    assert "signal 9" in killed.outcome.error
    assert stopped.outcome.status == "interrupted"
    assert "every run saved" in messages
    assert "Traceback" not in messages


def test_workers_end_with_a_killed_parent_even_while_they_start(prepared):
    with reproducing(prepared, *ENDLESS, "--jobs", 2) as study:
        parent = psutil.Process(study.pid)
        wait_for(lambda: len(workers_of(study)) == 2)
        workers = parent.children()
    wait_for(lambda: all(map(has_ended, workers)))


@pytest.mark.slow
def test_a_study_that_is_stopped_and_then_killed_ends_with_an_unbroken_ones_weights(prepared):
    command = ["mls-table6", "--data", "demo", "--device", "cpu", "--epochs", 30, *QUICK]
    for ending, epochs in ((signal.SIGTERM, 2), (signal.SIGKILL, 12)):
        with reproducing(prepared, *command, "--jobs", 1) as study:
            wait_for(lambda epochs=epochs: epochs_done(prepared, "LS+VS") >= epochs)
            workers = psutil.Process(study.pid).children()
            study.send_signal(ending)
            study.communicate()
        wait_for(lambda workers=workers: all(map(has_ended, workers)))
        assert [run.status for run in list_runs(prepared.workspace)] == ["interrupted"]
    broken = prepared("reproduce", *command, "--json").json["runs"][0]
    prepared("remove", broken["name"], "--yes")
    unbroken = prepared("train", *command[1:], "--json").json
    assert unbroken["weights_sha256"] == broken["weights_sha256"]
