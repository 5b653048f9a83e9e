import pytest

from mlsctl.studies.local.executor import Machine, share
from mlsctl.training.settings import Runtime

GB = 10**9
CPUS = Machine(cores=8, memory_bytes=100 * GB)
GPUS = Machine(cores=8, memory_bytes=100 * GB, device="cuda", gpus=("4", "5", "6", "7"))


@pytest.fixture(autouse=True)
def _no_thread_limit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")


@pytest.mark.parametrize(
    ("runs", "memory", "jobs", "expected"),
    [
        ([Runtime()] * 20, GB, None, (8, 1)),
        ([Runtime()] * 2, GB, None, (2, 4)),
        ([Runtime()] * 20, 30 * GB, None, (2, 4)),
        ([Runtime()] * 20, 500 * GB, None, (1, 8)),
        ([Runtime()] * 20, GB, 3, (3, 2)),
        ([Runtime()] * 20, GB, 12, (12, 1)),
        ([Runtime(threads=2)] * 20, GB, None, (4, 2)),
        ([Runtime(devices=4)] * 20, GB, None, (2, 4)),
    ],
)
def test_cores_are_shared_within_memory(runs, memory, jobs, expected):
    sharing = share(CPUS, runs, memory, jobs)
    assert (sharing.jobs, sharing.threads) == expected
    assert [each["OMP_NUM_THREADS"] for each in sharing.environments()] == [
        str(sharing.threads)
    ] * sharing.jobs


def test_the_users_thread_limit_holds(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert share(CPUS, [Runtime()], GB, None).threads == 2


@pytest.mark.parametrize(
    ("devices", "jobs", "cards"),
    [
        (1, None, ["4", "5", "6", "7"]),
        (1, 2, ["4", "5"]),
        (1, 6, ["4", "5", "6", "7", "4", "5"]),
        (2, None, ["4,5", "6,7"]),
        (3, None, ["4,5,6"]),
    ],
)
def test_gpus_are_dealt_out_in_turn(devices, jobs, cards):
    sharing = share(GPUS, [Runtime(devices=devices)] * 20, GB, jobs)
    assert [each["CUDA_VISIBLE_DEVICES"] for each in sharing.environments()] == cards


def test_a_device_that_cannot_be_divided_takes_one_run_at_a_time():
    sharing = share(Machine(8, 100 * GB, "mps"), [Runtime()] * 20, GB, None)
    assert [set(each) for each in sharing.environments()] == [
        {"OMP_NUM_THREADS", "MKL_NUM_THREADS"}
    ]
