"""A lock keeps a second process out, and clears itself when its holder dies."""

import errno
import fcntl
import os
import subprocess
import sys
import threading

import pytest

from mlsctl import files
from mlsctl.errors import BusyError
from mlsctl.files import clear_dead_locks, is_locked, locked
from tests.reliability.disks import Disk

HOLDS = (
    "import pathlib, sys; from mlsctl.files import locked\n"
    "with locked(pathlib.Path(sys.argv[1]), 'It'):\n"
    "    print(flush=True); sys.stdin.read()"
)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_GRACE_SECONDS", 0.01)
    return tmp_path / "locks" / "run.lock"


@pytest.fixture
def holder(path):
    """Another process, which holds the lock until its input ends."""
    command = [sys.executable, "-c", HOLDS, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def test_a_second_process_is_refused_and_told_who_has_it(path, holder):
    refusal = f"The run is in use by process {holder.pid}"
    with pytest.raises(BusyError, match=refusal), locked(path, "The run"):
        pass
    assert is_locked(path)


def test_a_second_process_can_wait(path, holder):
    released = threading.Event()

    def release():
        released.set()
        holder.stdin.close()

    threading.Timer(0.1, release).start()
    with locked(path, "The run", wait=True):
        assert released.is_set()


def test_the_lock_of_a_killed_process_is_free(path, holder):
    holder.kill()
    holder.wait()
    assert not is_locked(path)
    with locked(path, "The run"):
        assert is_locked(path)


def test_only_a_dead_holder_is_forgotten(path, holder):
    clear_dead_locks(path.parent)
    assert is_locked(path)
    holder.kill()
    holder.wait()
    clear_dead_locks(path.parent)
    assert list(path.parent.glob("*.holder")) == []


def test_one_who_may_not_write_can_tell_a_live_holder_from_a_dead_one(path, holder, tmp_path):
    with Disk(tmp_path, errno.EROFS).mounted() as disk:
        assert is_locked(path)
        holder.kill()
        holder.wait()
        assert not is_locked(path)
    assert disk.broke_at


def test_an_error_releases_the_lock(path):
    with pytest.raises(ZeroDivisionError), locked(path, "The run"):
        raise ZeroDivisionError
    assert not is_locked(path)


def test_looking_creates_nothing(path):
    assert not is_locked(path)
    assert not path.parent.exists()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_is_refused(cli, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", flock)
        message = cli.refuses("prepare", "demo")
    assert "cannot lock files" in message
    assert "MLSCTL_WORKSPACE" in message
    assert not any(path.read_bytes() for path in cli.home.rglob("*") if path.is_file())
