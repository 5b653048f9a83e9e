"""The hardware and versions behind a table."""

import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from mlsctl import __version__
from mlsctl.errors import MlsctlError
from mlsctl.models.devices import device_name
from mlsctl.training.fairseq.install import fairseq_versions

_LIBRARIES = ("torch", "ctranslate2", "sacremoses", "subword-nmt")


def describe_machine(device: torch.device, threads: int) -> dict[str, Any]:
    facts: dict[str, Any] = {"processor": _processor(), "threads": threads}
    facts |= {"device": device_name(device), "system": platform.system()}
    facts |= {"python": platform.python_version(), "mlsctl": __version__}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            facts[library] = version(library)
    with suppress(MlsctlError):
        facts |= fairseq_versions()
    return facts


def _processor() -> str:
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return named[1]
    return platform.processor()
