"""The versions and hardware that a run is trained with. Weights repeat only if these do."""

import logging
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import torch

from mlsctl import __version__
from mlsctl.engines.fairseq.environment import fairseq_versions
from mlsctl.engines.settings import Runtime
from mlsctl.engines.team import torchrun_size
from mlsctl.errors import MlsctlError
from mlsctl.files import write_json
from mlsctl.models.devices import choose_device, default_threads, device_name, has_bf16
from mlsctl.runs.store import ENVIRONMENT_FILE, Run

log = logging.getLogger(__name__)

_LIBRARIES = ("torch", "numpy", "sacrebleu", "sacremoses", "subword-nmt")
_DECIDES_BITS = ("devices", "threads", "precision", "micro_batch_tokens")


def settle_runtime(run: Run, asked: Runtime) -> Runtime:
    """Decide what `asked` leaves open. A resumed run keeps its earlier choices where it can."""
    device = choose_device(asked.device)
    given = asked.model_dump(exclude_unset=True, exclude_none=True)
    chosen: dict[str, Any] = _reusable_choices(run, device) | given | {"device": str(device)}
    devices = chosen["devices"] = torchrun_size() or chosen.get("devices", 1)
    if not torchrun_size() and devices > _room_for_processes(device):
        raise MlsctlError(
            f"There are not {devices} {device.type} devices here.", "Lower --devices."
        )
    chosen.setdefault("threads", max(default_threads() // devices, 1))
    if chosen.get("precision", "auto") == "auto":
        chosen["precision"] = "bf16" if has_bf16(device) else "fp32"
    return Runtime.parse(chosen)


def record_environment(run: Run, runtime: Runtime) -> None:
    earlier = run.sittings()
    current: dict[str, Any] = {
        "versions": {"mlsctl": __version__, "python": platform.python_version()}
        | {library: version(library) for library in _LIBRARIES}
        | (fairseq_versions() if run.settings.engine == "fairseq" else {}),
        "hardware": device_name(torch.device(runtime.device)),
        "system": platform.platform(),
        "runtime": runtime.model_dump(),
    }
    if earlier and all(earlier[-1][key] == value for key, value in current.items()):
        return
    if earlier and (changes := _changes(earlier[-1], current)):
        log.warning("The weights may differ from an unbroken run's, since %s.", "; ".join(changes))
    current["started"] = datetime.now(UTC).isoformat(timespec="seconds")
    write_json(run.folder / ENVIRONMENT_FILE, {"sittings": [*earlier, current]})


def _reusable_choices(run: Run, device: torch.device) -> dict[str, Any]:
    if not (earlier := run.sittings()):
        return {}
    choices = earlier[-1]["runtime"]
    same_hardware = earlier[-1]["hardware"] == device_name(device)
    if same_hardware and choices["devices"] <= _room_for_processes(device):
        return choices
    return {key: value for key, value in choices.items() if key not in _DECIDES_BITS}


def _room_for_processes(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.device_count() - (device.index or 0)
    return float("inf") if device.type == "cpu" else 1


def _changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    def facts(sitting: dict[str, Any]) -> dict[str, Any]:
        choices = {key: sitting["runtime"][key] for key in _DECIDES_BITS}
        return {"torch": sitting["versions"]["torch"], "hardware": sitting["hardware"], **choices}

    old, new = facts(before), facts(after)
    return [f"{key} was {old[key]} and is now {new[key]}" for key in new if old[key] != new[key]]
