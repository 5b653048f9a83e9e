"""`--where key=value`: which runs a report is about."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from pydantic import TypeAdapter, ValidationError

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError, suggest
from mlsctl.runs.store import Run
from mlsctl.training.settings import TrainingSettings

Condition = Callable[[Run], bool]

_FIELDS = TrainingSettings.model_fields | DecodingSettings.model_fields
_NAMES: dict[str, Callable[[Run], str]] = {
    "name": lambda run: run.name,
    "preset": lambda run: run.record.preset or "",
    "data": lambda run: run.record.data.name,
    "status": lambda run: run.status,
}


def parse_where(assignments: Iterable[str]) -> Condition:
    """A run must match every key, and for a key that is given twice, either value."""
    choices = defaultdict(list)
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise MlsctlError(f"--where {assignment}: expected key=value.")
        choices[key].append(_condition(key, text))
    return lambda run: all(any(is_met(run) for is_met in each) for each in choices.values())


def _condition(key: str, text: str) -> Condition:
    if key in _NAMES:
        return lambda run: (name := _NAMES[key](run)) == text or fnmatchcase(name, text)
    if key not in _FIELDS:
        raise MlsctlError(f"--where: unknown key '{key}'.", suggest(key, [*_FIELDS, *_NAMES]))
    wanted = _typed(key, text)
    return lambda run: _has_value(run, key, wanted)


def _typed(key: str, text: str) -> Any:
    adapter: TypeAdapter[Any] = TypeAdapter(_FIELDS[key].rebuild_annotation())
    try:
        return adapter.validate_python(None if text == "null" else text)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        reason = reason.replace("Input should", "it should")
        raise MlsctlError(f"--where: '{key}' cannot be '{text}': {reason}.") from None


def _has_value(run: Run, key: str, wanted: Any) -> bool:
    """A run that has no α, betas or decoding to compare is kept: its row is still needed."""
    if key in DecodingSettings.model_fields:
        with suppress(MlsctlError, OSError):
            if evaluation := run.any_reported():
                return bool(evaluation.record["decoding"].get(key) == wanted)
        return True
    value = getattr(run.settings, key)
    has_none = (key == "alpha" and run.settings.smoothing == "none") or (
        key == "betas" and not value
    )
    return has_none or value == wanted
