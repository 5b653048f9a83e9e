"""What a folder holds, less the dates and timings that differ between any two runs."""

import hashlib
import json
import re
from pathlib import Path

_TIMINGS = {"created", "started", "seconds", "training_seconds", "tokens_per_second"}
_TIMINGS |= {"history_sha256"}  # The log has the seconds of each row.
_DATE = re.compile(rb"\d{4}-\d\d-\d\d")
# The first pattern that a path matches gives its kind.
_KINDS = {
    "lock": r"\.lock(\.holder)?$|/locks$",
    "download": r"^cache(/downloads|$)",
    "stage": r"/stages\b",
    "dataset": r"/datasets\b",
    "state": r"/\.?state-\d",
    "checkpoint": r"/checkpoints\b",
    "log": r"metrics\.jsonl|/tensorboard",
    "model": r"model\.safetensors",
    "evaluation": r"/evaluations\b",
    "diagnosis": r"/diagnostics\b",
    "record": r"/runs\b",
    "report": r"/studies\b",
}


def contents(home: Path) -> dict[str, object]:
    """Every file and folder, hidden ones too. A log's rows are in order, with any repeats."""
    return {path.relative_to(home).as_posix(): _content(path) for path in home.rglob("*")}


def differences(found: dict[str, object], expected: dict[str, object]) -> list[str]:
    return [
        *(f"{name} is stray" for name in sorted(found.keys() - expected)),
        *(f"{name} is missing" for name in sorted(expected.keys() - found)),
        *(f"{name} differs" for name in found if found[name] != expected.get(name, found[name])),
    ]


def without_timings(text: str, *more: str) -> object:
    """A JSON text's value. `more` are further keys to leave out."""
    left_out = {*_TIMINGS, *more}
    return json.loads(
        text, object_pairs_hook=lambda pairs: {k: v for k, v in pairs if k not in left_out}
    )


def kind_of(path: str) -> str:
    """What sort of thing a path within a home is, or is being written aside for."""
    return next((kind for kind, sign in _KINDS.items() if re.search(sign, path)), "other")


def _content(path: Path) -> object:
    if path.is_dir():
        return "a folder"
    if path.name == "run.json":  # Its own hash covers its date.
        return _parsed(re.sub(r',\n  "sha256": "\w+"', "", path.read_text()))
    if path.suffix == ".json":
        return _parsed(path.read_text())
    if path.name == "metrics.jsonl":
        return list(map(_parsed, path.read_text().splitlines()))
    stored = path.read_bytes()
    return hashlib.sha256(_DATE.sub(b"", stored) if path.suffix == ".html" else stored).hexdigest()


def _parsed(text: str) -> object:
    try:
        return without_timings(text)
    except ValueError:
        return text
