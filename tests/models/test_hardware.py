"""What depends on hardware that is not here, with torch's answers about it replaced."""

import os
import platform
import weakref
from dataclasses import replace

import pytest
import torch

from mlsctl.data.dataset import open_dataset
from mlsctl.files import write_json
from mlsctl.models.devices import choose_device, default_threads, has_bf16, suppress_out_of_memory
from mlsctl.runs import cost
from mlsctl.runs.environment import recorded_runtime, settle_runtime
from mlsctl.runs.plan import plan_run
from mlsctl.runs.store import ENVIRONMENT_FILE
from mlsctl.runs.train import create_run, train
from mlsctl.training.settings import Runtime
from tests.conftest import QUICK
from tests.training.fairseq.conftest import without_fairseq  # noqa: F401

CPU = torch.device("cpu")


@pytest.fixture
def cpu_with(monkeypatch):
    def give(*features):
        monkeypatch.setattr(platform, "machine", lambda: "x86_64")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        for name in ("avx512", "avx512_bf16", "amx_tile"):
            monkeypatch.setattr(torch.cpu, f"_is_{name}_supported", lambda n=name: n in features)

    return give


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    os.environ.pop("CUBLAS_WORKSPACE_CONFIG", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "A card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))


@pytest.mark.parametrize("name", [None, "cuda:0"])
def test_the_cublas_workspace_is_set_before_a_card_can_be_used(card, name):
    assert choose_device(name).type == "cuda"
    assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        MemoryError(),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"),
    ],
)
def test_running_out_of_memory_frees_the_tensors_and_then_the_cache(error, monkeypatch):
    held, was_freed = [], []

    def compute():
        tensor = torch.ones(1)
        held.append(weakref.ref(tensor))
        raise error

    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: was_freed.append(held[0]() is None))
    with suppress_out_of_memory():
        compute()
    assert was_freed == [True]


def test_the_cpus_own_error_is_known_and_no_other_is_hidden():
    with suppress_out_of_memory():
        torch.empty(1 << 60, dtype=torch.uint8)
        pytest.fail("An exabyte was allocated.")
    with pytest.raises(RuntimeError, match="shapes"), suppress_out_of_memory():
        torch.ones(2, 3) @ torch.ones(2, 3)


@pytest.mark.usefixtures("without_fairseq")
def test_doctor_names_a_driver_that_is_too_old(cli, cpu_with, monkeypatch):
    def fail(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).")

    cpu_with()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "_lazy_init", fail)
    machine = cli("doctor", "--json").json
    assert [device["device"] for device in machine["devices"]] == ["cpu"]
    assert machine["default_device"] == "cpu"
    assert "cannot be used: The NVIDIA driver" in cli("doctor").out


@pytest.mark.usefixtures("without_fairseq")
@pytest.mark.parametrize(
    ("feature", "expected"), [("avx512", False), ("avx512_bf16", True), ("amx_tile", True)]
)
def test_bf16_on_a_cpu_is_offered_and_not_chosen(prepared, cpu_with, feature, expected):
    cpu_with(feature)
    assert has_bf16(CPU) is expected
    assert ("precision=bf16" in prepared("doctor").out) is expected
    plan = plan_run(prepared.workspace, open_dataset(prepared.workspace, None))
    assert settle_runtime(plan).runtime.precision == "fp32"


@pytest.mark.parametrize(
    ("began_on", "precision", "now_on", "kept"),
    [
        ("cpu", "bf16", "cpu", "bf16"),
        ("cuda", "fp32", "cuda", "fp32"),
        ("cpu", "fp32", "cuda", "fp32"),
        ("cuda", "bf16", "cuda", "bf16"),
        ("cuda", "bf16", "cpu", "fp32"),
    ],
)
def test_a_resume_and_a_rerun_keep_the_precision_on_other_hardware(
    prepared, cpu_with, request, began_on, precision, now_on, kept
):
    cpu_with()
    request.getfixturevalue("card")
    plan = plan_run(prepared.workspace, open_dataset(prepared.workspace, None))
    create_run(plan)
    runtime = Runtime(device=began_on, precision=precision, threads=1).model_dump()
    attempt = {"versions": {}, "hardware": "Another", "system": "", "runtime": runtime}
    write_json(plan.run.folder / ENVIRONMENT_FILE, {"sittings": [attempt | {"started": ""}]})
    resumed = replace(plan, runtime=Runtime(device=now_on, precision="auto"))
    assert settle_runtime(resumed).runtime.precision == kept
    assert recorded_runtime(attempt, now_on)["precision"] == kept


def test_a_resume_times_no_products(prepared, monkeypatch):
    brief = dict(each.split("=") for each in QUICK[1::2]) | {"max_updates": 1, "beam": 1}
    plan = plan_run(prepared.workspace, open_dataset(prepared.workspace, None), brief)
    create_run(plan)
    monkeypatch.delattr(cost, "_operations_per_second")
    assert train(plan).status == "finished"


def test_threads_stay_within_a_containers_cpu_quota(monkeypatch):
    monkeypatch.setattr("mlsctl.models.devices._TORCH_THREADS", 64)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    assert default_threads() == 3
