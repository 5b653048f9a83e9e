"""YAML whose scalars stay text, so that each setting's type decides what they mean.

YAML's own guesses read `no` (Norwegian) as false, `7e-4` as text and `1:1:0` as 3660.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from mlsctl.errors import MlsctlError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
_NULLS = ("", "~", "null")


def is_yaml_file(name: str) -> bool:
    """Whether a name is a path, where it could also be that of something shipped."""
    return name.lower().endswith((".yaml", ".yml"))


def load_yaml(path: Path) -> dict[str, Any]:
    """Read a file of `key: value` settings."""
    if path.is_dir():
        raise MlsctlError(f"{path} is a folder, not a YAML file.")
    if not path.is_file():
        raise MlsctlError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise MlsctlError(f"{path} is over the {MAX_BYTES:,} bytes allowed for a YAML file.")
    content = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(content, dict | None):
        raise MlsctlError(f"{path} does not hold settings.", "Write one `key: value` a line.")
    return content or {}


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Dictionaries, lists, strings and None. Bytes may be UTF-8, or UTF-16 with a mark."""
    try:
        events = yaml.parse(text, Loader=yaml.BaseLoader)
        documents = [
            _build(next(events), events, origin, depth=0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise MlsctlError(f"{origin}, line {line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise MlsctlError(f"{origin} is not readable text.", "Save it as UTF-8.") from None
    if len(documents) > 1:
        raise MlsctlError(f"{origin} holds several YAML documents.", "Remove the `---` line.")
    return documents[0] if documents else None


def _build(event: Any, events: Iterator[Any], origin: str, depth: int) -> Any:
    """The value that `event` opens, consuming the events inside it."""
    if depth > MAX_DEPTH:
        raise _fault(origin, event, f"nested more than {MAX_DEPTH} levels deep.")
    if isinstance(event, yaml.AliasEvent):  # A few lines of aliases can expand to gigabytes.
        raise _fault(origin, event, "YAML aliases are not read.", "Write the value out.")
    if isinstance(event, yaml.ScalarEvent):
        if "\0" in event.value:
            remedy = "Put a Windows path in single quotes, or write it with /."
            raise _fault(origin, event, "\\0 in double quotes is a NUL character.", remedy)
        return None if event.style is None and event.value in _NULLS else event.value
    if isinstance(event, yaml.SequenceStartEvent):
        return [_build(item, events, origin, depth + 1) for item in _until_end(events)]
    mapping: dict[str, Any] = {}
    for key in _until_end(events):
        if not isinstance(key, yaml.ScalarEvent):
            raise _fault(origin, key, "a key must be plain text.")
        if key.value in mapping:
            raise _fault(origin, key, f"'{key.value}' is set twice.", "Keep one.")
        mapping[key.value] = _build(next(events), events, origin, depth + 1)
    return mapping


def _until_end(events: Iterator[Any]) -> Iterator[Any]:
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        yield event


def _fault(origin: str, event: Any, cause: str, remedy: str = "") -> MlsctlError:
    return MlsctlError(f"{origin}, line {event.start_mark.line + 1}: {cause}", remedy)
