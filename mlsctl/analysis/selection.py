"""Which runs or files make each arm: names, NAME=PATTERN, `--where` and `--by`."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from mlsctl.analysis.arms import baseline_first
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.runs.identity import format_value
from mlsctl.runs.store import Run
from mlsctl.training.settings import TrainingSettings

T = TypeVar("T", bound=Hashable)
RunFilter = Callable[[Run], bool]

_FIELDS = TrainingSettings.model_fields | DecodingSettings.model_fields
_NAMES: dict[str, Callable[[Run], str]] = {
    "name": lambda run: run.name,
    "preset": lambda run: run.record.preset or "",
    "data": lambda run: run.record.data.name,
    "status": lambda run: run.status,
    "variant": lambda run: run.settings.label,
}


class ArmMembers(NamedTuple, Generic[T]):
    """An arm's runs or files. One that the user did not name is a single run or file."""

    name: str
    members: list[T]
    is_named: bool = True


def parse_arms(
    arms: Mapping[str, Any] | Iterable[Any], find: Callable[[Any], list[T]]
) -> list[ArmMembers[T]]:
    """From a mapping of names to patterns, or from arguments: `PATTERN` or `NAME=PATTERN`.

    `find` gives what a pattern matches, and raises if that is nothing. A repeated NAME joins.
    """
    found: list[tuple[str | None, list[T]]] = []
    if isinstance(arms, Mapping):
        for name, given in arms.items():
            is_one = isinstance(given, str) or not isinstance(given, Iterable)
            found.append((str(name), _of_arm(str(name), [given] if is_one else given, find)))
    else:
        found = [_of_argument(argument, find) for argument in arms]
    groups: list[ArmMembers[T]] = []
    named: dict[str, list[T]] = {}
    for label, members in found:
        if label is None:
            groups += [ArmMembers(_name(member), [member], is_named=False) for member in members]
            continue
        if label not in named:
            groups.append(ArmMembers(label, named.setdefault(label, [])))
        named[label] += members
    return _distinct(groups)


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    """A file that exists is itself, whatever its name holds. Numbers sort as numbers."""
    if not isinstance(pattern, str | os.PathLike):
        remedy = "Write the sentences to a file, one on each line, and give its path."
        raise MlsctlError(f"A {type(pattern).__name__} is not the path of a file.", remedy)
    if not isinstance(pattern, str) or os.path.lexists(pattern):
        return [Path(pattern)]
    # After NAME=, a shell leaves ~ as it is.
    matches = map(Path, glob.iglob(os.path.expanduser(pattern), recursive=True))  # noqa: PTH111, PTH207
    if files := [path for path in matches if not path.is_dir()]:
        return sorted(files, key=lambda path: _natural(str(path)))
    if glob.escape(pattern) == pattern:
        raise MlsctlError(f"{pattern}: No such file or directory.")
    raise MlsctlError(f"No file matches '{pattern}'.")


def group_by(runs: Iterable[Run], keys: Sequence[str]) -> list[ArmMembers[Run]]:
    """An arm for each value: numbers in their order, and others with the preset's first."""
    known = [*TrainingSettings.model_fields, *_NAMES]
    for key in keys:
        if key not in known:
            raise MlsctlError(f"--by: unknown key '{key}'.", suggest(key, known))

    def value(run: Run, key: str) -> Any:
        if key == "data":
            return run.record.data.ref if has_versions else run.record.data.name
        return _NAMES[key](run) if key in _NAMES else getattr(run.settings, key)

    def order(run: Run) -> list[float]:
        values = (value(run, key) for key in keys)
        return [each if isinstance(each, int | float) else 0 for each in values]

    runs = baseline_first(set(runs))
    datasets = {(run.record.data.name, run.record.data.ref) for run in runs}
    has_versions = len(dict(datasets)) < len(datasets)
    groups = defaultdict(list)
    for run in sorted(runs, key=order):
        groups[", ".join(format_value(key, value(run, key)) for key in keys)].append(run)
    return [ArmMembers(*each) for each in groups.items()]


def parse_where(assignments: Iterable[str]) -> RunFilter:
    """A run must match every key, and for a key that is given twice, either value."""
    choices = defaultdict(list)
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise MlsctlError(f"--where {assignment}: expected key=value.")
        choices[key].append(_filter(key, text))
    return lambda run: all(any(is_met(run) for is_met in each) for each in choices.values())


def _of_argument(argument: Any, find: Callable[[Any], list[T]]) -> tuple[str | None, list[T]]:
    """The whole is tried first, and then each `=` in turn, since names and paths may hold one."""
    try:
        return None, find(argument)
    except MlsctlError:
        if "=" not in str(argument)[1:]:
            raise
    for sign in re.finditer("(?<=.)=", argument):
        with suppress(MlsctlError):
            return argument[: sign.start()], find(argument[sign.end() :])
    name, _, pattern = argument.partition("=")
    return name, _of_arm(name, [pattern], find)


def _of_arm(name: str, patterns: Iterable[Any], find: Callable[[Any], list[T]]) -> list[T]:
    try:
        members = [member for pattern in patterns for member in find(pattern)]
    except MlsctlError as error:
        raise MlsctlError(f"In the arm '{name}': {error.cause}", error.remedy) from None
    if not members:
        raise MlsctlError(f"The arm '{name}' is empty.")
    return members


def _distinct(groups: Sequence[ArmMembers[T]]) -> list[ArmMembers[T]]:
    """A seed counts once. A run or file that stands alone may be given twice, and gets a number."""
    owners: dict[Hashable, ArmMembers[T]] = {}
    distinct: list[ArmMembers[T]] = []
    for group in groups:
        members: dict[Hashable, T] = {}
        for member in group.members:
            identity = member.resolve() if isinstance(member, Path) else member
            owner = owners.setdefault(identity, group)
            if owner is not group and (owner.is_named or group.is_named):
                raise MlsctlError(
                    f"{_name(member)} is in two arms, '{owner.name}' and '{group.name}'.",
                    "Narrow one of their patterns.",
                )
            members.setdefault(identity, member)
        is_taken = any(other.name == group.name for other in distinct)
        name = f"{group.name} ({len(distinct) + 1})" if is_taken else group.name
        distinct.append(ArmMembers(name, list(members.values()), group.is_named))
    return distinct


def _name(member: object) -> str:
    return member.name if isinstance(member, Run) else str(member)


def _natural(text: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", text))]


def _filter(key: str, text: str) -> RunFilter:
    if key == "data" and "@" in text:
        return lambda run: fnmatchcase(run.record.data.ref, text)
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
        with suppress(DamagedFileError):
            if evaluation := run.any_reported():
                return bool(evaluation.record["decoding"].get(key) == wanted)
        return True
    value = getattr(run.settings, key)
    is_unsmoothed = run.settings.smoothing == "none"
    return (key == "alpha" and is_unsmoothed) or (key == "betas" and not value) or value == wanted
