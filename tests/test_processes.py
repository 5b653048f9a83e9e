import gc
import os
import platform
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest

from mlsctl import processes
from mlsctl.errors import MlsctlError
from mlsctl.processes import parallel_imap, parallel_map

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the jobs are inherited by fork")

SLEEPING_PARENT = """
import os, time
from mlsctl import processes

def sleep(seconds):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(seconds)

processes.available_cores = lambda: 2
processes.parallel_map(sleep, [120, 120], large=True)
"""


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(processes, "available_cores", lambda: 2)


def process_id(_):
    return os.getpid()


def refuse(_):
    raise MlsctlError("No.", "Try this.")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_containers_memory_limit_counts(monkeypatch, tmp_path):
    monkeypatch.setattr(processes, "_CONTAINER_MEMORY_FILE", limit := tmp_path / "memory.max")
    limit.write_text("123456\n")
    assert processes.total_memory() == 123456
    limit.write_text("max\n")
    assert processes.total_memory() == psutil.virtual_memory().total


def test_a_script_without_a_main_guard_spawns_a_worker_with_its_own_environment(tmp_path):
    (tmp_path / "pickle.py").write_text("raise SystemExit('The current folder was imported.')")
    (script := tmp_path / "scripts" / "script.py").parent.mkdir()
    script.write_text(
        "import os\n"
        "from mlsctl.processes import spawn\n"
        "spawn(os.system, 'echo $SHARE', environment={'SHARE': 'worker'}).join()\n"
        "print(os.environ.get('SHARE'))\n"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("worker\nNone\n", "")


def test_small_inputs_start_no_process():
    assert {pid for _, pid in parallel_imap(process_id, range(3))} == {os.getpid()}
    assert set(parallel_map(process_id, [1, 2], large=False)) == {os.getpid()}


def test_a_stream_keeps_its_order_and_reads_only_a_little_ahead():
    jobs = iter(range(50))
    for expected, (job, pid) in enumerate(parallel_imap(process_id, jobs)):
        assert (job, pid != os.getpid()) == (expected, True)
        assert 50 - jobs.__length_hint__() <= job + 6


def test_a_workers_error_arrives_whole():
    with pytest.raises(MlsctlError) as raised:
        parallel_map(refuse, [1, 2], large=True)
    assert (raised.value.cause, raised.value.remedy) == ("No.", "Try this.")


def test_a_killed_worker_is_a_message():
    with pytest.raises(MlsctlError, match="memory"):
        parallel_map(os._exit, [1, 1], large=True)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_their_parent(ending):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", script + SLEEPING_PARENT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        pids = [int(parent.stdout.readline()) for _ in range(2)]
        parent.send_signal(ending)
        deadline = time.monotonic() + 60
        while not all(map(has_ended, pids)) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert all(map(has_ended, pids))


FREED_BY = []


class Garbage:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        FREED_BY.append(os.getpid())


def frees_it(_):
    gc.collect()
    return os.getpid() in FREED_BY


def test_a_worker_leaves_its_parents_garbage_alone():
    gc.disable()
    try:
        Garbage()
        assert processes.parallel_map(frees_it, [1, 2], large=True) == [False, False]
    finally:
        gc.enable()
    assert frees_it(None)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The heap is tuned only with glibc.")
@pytest.mark.parametrize(
    ("overcommit", "limited", "is_free"),
    [
        ("0", None, True),
        ("2", None, False),
        (None, None, False),
        ("0", resource.RLIMIT_AS, False),
        ("1", resource.RLIMIT_DATA, False),
    ],
)
def test_no_heap_is_reserved_where_unused_addresses_count(
    overcommit, limited, is_free, tmp_path, monkeypatch
):
    def limits(_, kind):
        return (2**34 if kind == limited else resource.RLIM_INFINITY), resource.RLIM_INFINITY

    monkeypatch.setattr("psutil.Process.rlimit", limits)
    monkeypatch.setattr(processes, "_OVERCOMMIT_FILE", tmp_path / "overcommit")
    if overcommit:
        (tmp_path / "overcommit").write_text(f"{overcommit}\n")
    assert processes._are_addresses_free() == is_free
