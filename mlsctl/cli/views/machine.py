"""What `doctor` prints."""

from collections.abc import Iterator
from typing import Any

from rich.filesize import decimal

from mlsctl.cli.output import print_fields, print_line
from mlsctl.extras import install_command


def print_machine(machine: dict[str, Any]) -> None:
    sections = {
        "Devices": _devices(machine),
        "Versions": _versions(machine),
        "Disk": [(place, _folder(machine[place])) for place in ("workspace", "cache")],
        "fairseq": _fairseq(machine["fairseq"]),
    }
    for index, (title, fields) in enumerate(sections.items()):
        if index:
            print_line()
        print_fields(fields, title=title)


def _devices(machine: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for device in machine["devices"]:
        facts = [device["name"], f"{decimal(device['memory_bytes'])} of memory"]
        if device["device"] == "cpu":
            facts.append(f"{machine['threads']} thread(s)")
        if device["bf16"]:
            facts.append("bf16")
        yield device["device"], ", ".join(facts)
    yield "default", machine["default_device"]


def _versions(machine: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "system", machine["system"]
    yield from ((name, found or "missing") for name, found in machine["versions"].items())
    for extra, found in machine["extras"].items():
        yield f"extra {extra}", found or f"not installed: {install_command(extra)}"


def _folder(folder: dict[str, Any]) -> str:
    facts = [f"{decimal(folder['free_bytes'])} free"]
    if not folder["exists"]:
        facts.append("not made yet")
    if not folder["writable"]:
        facts.append("cannot be written to")
    return f"{folder['path']} ({', '.join(facts)})"


def _fairseq(found: dict[str, Any]) -> list[tuple[str, str]]:
    if not found["ready"]:
        return [("status", found["problem"]), ("needed for", "--engine fairseq only")]
    versions = f"fairseq {found['fairseq']}, Python {found['python']}, torch {found['torch']}"
    return [("status", f"ready: {versions}, {found['gpus']} GPU(s)"), ("python", found["path"])]
