"""What `mlsctl doctor` finds on this machine: versions, devices, folders and fairseq."""

import os
import platform
import shutil
import warnings
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil
import torch

from mlsctl import __version__
from mlsctl.errors import EXTRAS, MlsctlError
from mlsctl.files import nearest_existing
from mlsctl.models.devices import (
    choose_device,
    default_threads,
    device_name,
    has_bf16,
    present_devices,
)
from mlsctl.runs.environment import LIBRARIES
from mlsctl.training.fairseq import install
from mlsctl.workspace import Workspace, cache_folder


def describe_machine(workspace: Workspace) -> dict[str, Any]:
    """It writes nothing. The version of an extra that is not installed is None."""
    with warnings.catch_warnings(action="ignore"):  # torch's, of a driver, is in `problem`.
        problem = _cuda_problem()
    usable = [device for device in present_devices() if not (problem and device.type == "cuda")]
    return {
        "versions": {"mlsctl": __version__, "python": platform.python_version()}
        | {library: _installed(library) for library in LIBRARIES},
        "extras": {extra: _installed(library) for extra, library in EXTRAS.items()},
        "system": platform.platform(),
        "devices": [_describe_device(device) for device in usable],
        "cuda_problem": problem,
        "default_device": str(choose_device()),
        "threads": default_threads(),
        "workspace": _describe_folder(workspace.root),
        "cache": _describe_folder(cache_folder()),
        "fairseq": _describe_fairseq(),
    }


def _installed(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:
        return None


def _cuda_problem() -> str | None:
    """Why torch cannot use the cards that it counts."""
    if not torch.cuda.is_available() and not torch.cuda.device_count():
        return None
    try:
        torch.cuda.init()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return " ".join(str(error).split())
    return None


def _describe_device(device: torch.device) -> dict[str, Any]:
    is_cuda = device.type == "cuda"
    return {
        "device": str(device),
        "name": device_name(device),
        "memory_bytes": torch.cuda.get_device_properties(device).total_memory
        if is_cuda
        else psutil.virtual_memory().total,
        "bf16": has_bf16(device),
    }


def _describe_folder(folder: Path) -> dict[str, Any]:
    folder = folder.absolute()
    nearest = nearest_existing(folder)
    return {
        "path": str(folder),
        "exists": folder.is_dir(),
        "writable": nearest.is_dir() and os.access(nearest, os.W_OK),
        "free_bytes": shutil.disk_usage(nearest).free,
    }


def _describe_fairseq() -> dict[str, Any]:
    try:
        python = install.find_python()
        return {"ready": True, "path": str(python), **asdict(install.examine(python))}
    except MlsctlError as error:
        return {"ready": False, "problem": str(error)}
