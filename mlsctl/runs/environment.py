"""The versions, hardware and runtime of a run. Weights repeat only if these do."""

import logging
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import torch

from mlsctl import __version__
from mlsctl.errors import MlsctlError
from mlsctl.files import write_json
from mlsctl.models.devices import (
    choose_device,
    default_threads,
    device_name,
    has_bf16,
    settle_precision,
)
from mlsctl.runs.identity import format_value
from mlsctl.runs.plan import Plan
from mlsctl.runs.records import Attempt
from mlsctl.runs.store import ENVIRONMENT_FILE, Run
from mlsctl.training.distributed import torchrun_world_size
from mlsctl.training.fairseq.install import fairseq_versions
from mlsctl.training.settings import Runtime, check_limits

log = logging.getLogger(__name__)

LIBRARIES = ("torch", "numpy", "sacrebleu", "sacremoses", "subword-nmt")
_DECIDES_BITS = ("devices", "threads", "precision", "micro_batch_tokens")


@dataclass(frozen=True)
class Change:
    """Each side has several values if it was trained in attempts that differed."""

    key: str
    before: list[Any]
    after: list[Any]

    def __str__(self) -> str:
        before, after = (
            ", then ".join(format_value(self.key, value) for value in values)
            for values in (self.before, self.after)
        )
        return f"{self.key} was {before} and is now {after}"


def settle_runtime(plan: Plan) -> Plan:
    """Decide the device, threads and precision. A resumed run keeps its choices where it can."""
    run, asked = plan.run, plan.runtime
    check_limits(asked)
    device = choose_device(asked.device)
    given = asked.model_dump(exclude_unset=True, exclude_none=True)
    if asked.precision == "auto":
        given.pop("precision", None)
    chosen: dict[str, Any] = _reusable_choices(run, device) | given | {"device": str(device)}
    devices = chosen["devices"] = torchrun_world_size() or chosen.get("devices", 1)
    if not torchrun_world_size() and devices > _room_for_processes(device):
        raise MlsctlError(
            f"There are not {devices} {device.type} devices here.", "Lower --devices."
        )
    chosen.setdefault("threads", max(default_threads() // devices, 1))
    chosen["precision"] = settle_precision(chosen.get("precision", "auto"), device)
    return replace(plan, runtime=Runtime.parse(chosen))


def recorded_runtime(attempt: Attempt, device: str | None = None) -> dict[str, Any]:
    """The choices of an attempt, without those that this machine, or `device`, cannot follow."""
    choices = attempt["runtime"]
    here = choose_device(device) if device else _present_or_best(choices["device"])
    if here.type != choices["device"].partition(":")[0]:
        return _on_other_hardware(choices, here) | {"device": str(here)}
    return choices | {
        "device": str(here),
        "devices": min(choices["devices"], _room_for_processes(here)),
        "precision": _kept_precision(choices, here),
    }


def record_environment(run: Run, runtime: Runtime) -> None:
    earlier = run.attempts()
    current: Attempt = {
        "versions": {"mlsctl": __version__, "python": platform.python_version()}
        | {library: version(library) for library in LIBRARIES}
        | (fairseq_versions() if run.settings.engine == "fairseq" else {}),
        "hardware": device_name(torch.device(runtime.device)),
        "system": platform.platform(),
        "runtime": runtime.model_dump(),
    }
    if earlier and all(earlier[-1].get(key) == value for key, value in current.items()):
        return
    # A cluster's nodes often differ in their kernels, which is no reason for a warning.
    changes = [
        str(each) for each in changes_between(earlier[-1:], [current]) if each.key != "system"
    ]
    if earlier and changes:
        log.warning("The weights may differ from an unbroken run's, since %s.", "; ".join(changes))
    started = {"started": datetime.now(UTC).isoformat(timespec="seconds")}
    write_json(run.folder / ENVIRONMENT_FILE, {"sittings": [*earlier, {**current, **started}]})


def changes_between(before: Sequence[Attempt], after: Sequence[Attempt]) -> list[Change]:
    """The versions, hardware and choices that can change the weights, where they differ."""
    old, new = _conditions(before), _conditions(after)
    changes = (Change(key, old.get(key, [None]), new.get(key, [None])) for key in new | old)
    return [each for each in changes if each.before != each.after or len(each.before) > 1]


def _conditions(attempts: Sequence[Attempt]) -> dict[str, list[Any]]:
    """The values that each has had, in order."""
    found: dict[str, list[Any]] = {}
    for attempt in attempts:
        runtime = Runtime().model_dump() | attempt["runtime"]
        machine = {"hardware": attempt["hardware"], "system": attempt["system"]}
        choices = {key: runtime[key] for key in (*_DECIDES_BITS, "deterministic")}
        for key, value in (attempt["versions"] | machine | choices).items():
            if value not in found.setdefault(key, []):
                found[key].append(value)
    return found


def _present_or_best(name: str) -> torch.device:
    try:
        return choose_device(name)
    except MlsctlError:
        return choose_device()


def _reusable_choices(run: Run, device: torch.device) -> dict[str, Any]:
    if not (earlier := run.attempts()):
        return {}
    choices = earlier[-1]["runtime"]
    same_hardware = earlier[-1]["hardware"] == device_name(device)
    if same_hardware and choices["devices"] <= _room_for_processes(device):
        return choices
    return _on_other_hardware(choices, device)


def _on_other_hardware(choices: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """The bits cannot repeat there, so it makes its own choices, but for the precision."""
    kept = {key: value for key, value in choices.items() if key not in _DECIDES_BITS}
    return kept | {"precision": _kept_precision(choices, device)}


def _kept_precision(choices: dict[str, Any], device: torch.device) -> str:
    """On a CPU, bf16 was the user's own choice, so any other CPU follows it."""
    can_follow = has_bf16(device) or device.type == choices["device"] == "cpu"
    return str(choices["precision"]) if can_follow else "fp32"


def _room_for_processes(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.device_count() - (device.index or 0)
    return float("inf") if device.type == "cpu" else 1
