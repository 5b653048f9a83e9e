"""A stored file is whole or absent, whatever happens to its writer."""

import errno
import fcntl
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from mlsctl import files
from mlsctl.errors import BusyError, DamagedFileError, MlsctlError
from mlsctl.files import clear_dead_locks, is_locked, locked
from tests.reliability.disks import Disk


def test_a_file_changes_only_when_its_writer_ends_well(tmp_path):
    path = tmp_path / "new" / "a.txt"
    files.write_text(path, "old")
    with pytest.raises(KeyboardInterrupt), files.atomic_write(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"

    with files.atomic_write(path) as scratch:
        scratch.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_appears_whole_and_is_removed_whole(tmp_path):
    with files.atomic_write(tmp_path / "run") as scratch:
        files.write_text(scratch / "inner" / "a.txt", "text")
        assert not (tmp_path / "run").exists()
    assert (tmp_path / "run" / "inner" / "a.txt").read_text() == "text"
    files.remove_folder(tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_killed_writer_leaves_only_what_can_be_cleared(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    dies = (
        "import os, pathlib, sys; from mlsctl.files import atomic_write\n"
        "with atomic_write(pathlib.Path(sys.argv[1])) as scratch:\n"
        "    scratch.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", dies, path]).returncode == 9
    assert len(list(tmp_path.iterdir())) == 2
    files.remove_partials(tmp_path)
    assert [left.read_text() for left in tmp_path.iterdir()] == ["old"]


def test_the_next_writer_clears_a_dead_ones_scratch_and_spares_a_live_ones(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as dead:
        pass
    spared = [f".a.txt.{os.getppid()}.partial", f".a.txt.1.{dead.pid}.partial"]
    for name in [*spared, f".a.txt.{dead.pid}.partial"]:
        (tmp_path / name).touch()
    files.write_text(tmp_path / "a.txt", "text")
    assert {path.name for path in tmp_path.iterdir()} == {"a.txt", *spared}


def test_the_holder_of_a_lock_clears_a_folder_that_was_never_finished(tmp_path):
    (tmp_path / f".run.{os.getppid()}.partial").mkdir()
    files.remove_partials(tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_temporary_folder_is_cleared_by_its_owners_next_process_alone(tmp_path, monkeypatch):
    for name in ("a", "b", "tmp"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    with files.temporary_folder(tmp_path / "a") as killed:
        pass
    killed.mkdir()
    with files.temporary_folder(tmp_path / "b"):
        assert killed.exists()
    with files.temporary_folder(tmp_path / "a"):
        assert not killed.exists()
    assert not list((tmp_path / "tmp").iterdir())


def test_a_file_is_copied_where_it_cannot_be_linked(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError

    (tmp_path / "a").write_text("text")
    files.link_or_copy(tmp_path / "a", tmp_path / "linked")
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    files.link_or_copy(tmp_path / "a", tmp_path / "copied")
    assert (tmp_path / "linked").samefile(tmp_path / "a")
    assert (tmp_path / "copied").read_text() == "text"


def test_json_comes_back_without_its_format(tmp_path):
    record = {"name": "Café\u2028", "scores": [1.5, None]}
    files.write_json(tmp_path / "a.json", record)
    assert b'"format": 1' in (tmp_path / "a.json").read_bytes()
    assert files.read_json(tmp_path / "a.json") == record


@pytest.mark.parametrize("content", [None, b"", b'{"format": 1', b"{}", b"[]", b"3", b"\xff\0\1"])
def test_damaged_json_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(DamagedFileError, match=r"a\.json is missing or damaged"):
        files.read_json(tmp_path / "a.json")


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "a.json").write_text('{"format": 99}')
    with pytest.raises(MlsctlError, match=r"format 99.*Upgrade"):
        files.read_json(tmp_path / "a.json")


def test_hashes(tmp_path):
    (tmp_path / "a").write_bytes(b"abc")
    assert files.file_sha256(tmp_path / "a").startswith("ba7816bf8f01cfea")  # From FIPS 180-2.
    assert files.fingerprint({"a": 1, "b": 2}) == files.fingerprint({"b": 2, "a": 1})
    assert files.fingerprint({"a": 1}) != files.fingerprint({"a": "1"})


def test_shipped_recipes_are_found():
    assert (files.shipped("presets") / "base.yaml").is_file()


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
