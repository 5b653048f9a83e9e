"""`mlsctl reproduce` as a process of its own, which tests can signal."""

import subprocess
import sys
import time
from contextlib import contextmanager

import psutil

from mlsctl.runs.store import list_runs

_PATIENCE_SECONDS = 300


@contextmanager
def reproducing(cli, *arguments):
    with subprocess.Popen(
        [sys.executable, "-m", "mlsctl", "reproduce", *map(str, arguments)],
        env=cli.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def workers_of(study):
    """Its other child is the resource tracker of `multiprocessing`."""
    children = psutil.Process(study.pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


def wait_for(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return result


def epochs_done(cli, label):
    runs = [run for run in list_runs(cli.workspace) if run.record.label == label]
    return len(runs[0].history.validations()) if runs else 0
