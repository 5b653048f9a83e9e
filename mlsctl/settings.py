"""What all settings share: YAML, frozen types, overrides and clear errors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import shipped, shipped_names

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
_NULLS = ("", "~", "null")

Overrides = dict[str, Any]
"""Settings as a user wrote them, before their types are applied."""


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
    content = deepcopy(_parse_file(path.read_bytes(), str(path)))
    if not isinstance(content, dict | None):
        raise MlsctlError(f"{path} does not hold settings.", "Write one `key: value` a line.")
    return content or {}


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Dictionaries, lists, strings and None. Bytes may be UTF-8, or UTF-16 with a mark."""
    try:
        documents = list(yaml.load_all(text, _TextLoader))
    except _RefusedError as error:
        raise MlsctlError(f"{origin}, {error.cause}", error.remedy) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise MlsctlError(f"{origin}, line {line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise MlsctlError(f"{origin} is not readable text.", "Save it as UTF-8.") from None
    if len(documents) > 1:
        raise MlsctlError(f"{origin} holds several YAML documents.", "Remove the `---` line.")
    return documents[0] if documents else None


# One command reads the same recipes and presets many times, and pyyaml is slow.
_parse_file = lru_cache(maxsize=64)(parse_yaml)


class _RefusedError(MlsctlError):
    """Valid YAML that settings may not use."""

    def __init__(self, where: Any, cause: str, remedy: str = "") -> None:
        super().__init__(f"line {where.start_mark.line + 1}: {cause}", remedy)


class _TextLoader(yaml.BaseLoader):
    """Leaves scalars as text, for each setting's own type to read.

    YAML's guesses read `no` (Norwegian) as false, `7e-4` as text and `1:1:0` as 3660.
    """

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if self._depth > MAX_DEPTH:
            raise _RefusedError(event, f"nested more than {MAX_DEPTH} levels deep.")
        if isinstance(event, yaml.AliasEvent):  # A few lines of aliases can expand to gigabytes.
            raise _RefusedError(event, "YAML aliases are not read.", "Write the value out.")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_scalar(self, node: Any) -> Any:
        if "\0" in node.value:
            remedy = "Put a Windows path in single quotes, or write it with /."
            raise _RefusedError(node, "\\0 in double quotes is a NUL character.", remedy)
        return None if node.style is None and node.value in _NULLS else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _RefusedError(key, "a key must be plain text.")
            if key.value in mapping:
                raise _RefusedError(key, f"'{key.value}' is set twice.", "Keep one.")
            mapping[key.value] = self.construct_object(value, deep)
        return mapping


class Settings(BaseModel):
    """A frozen group of settings. The docstring under a field is its documentation."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: str = "") -> Self:
        """Check `values`. An error names the setting, and `origin` (a file) if given.

        Values without an origin may be merged already. An empty one is then refused, since it may
        hide a preset's value that the default must not replace.
        """
        if origin:
            return cls.parse_layers([values], origin)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise _refusal(cls, error, origin) from None

    @classmethod
    def parse_layers(cls, layers: Sequence[Mapping[str, Any]], origin: str = "") -> Self:
        """Merge and check. An empty value counts as left out, unless it means "none" there."""
        while True:
            try:
                return cls.model_validate(merge(*layers))
            except ValidationError as error:
                kept = list(layers)
                for fault in error.errors():
                    if fault["input"] is None and fault["type"] != "extra_forbidden":
                        kept = [_without_empty(layer, fault["loc"]) for layer in kept]
                if kept == list(layers):
                    raise _refusal(cls, error, origin) from None
                layers = kept


def merge(*layers: Mapping[str, Any]) -> Overrides:
    """Later layers win. Groups merge key by key; lists are replaced whole."""
    merged: Overrides = {}
    for layer in layers:
        for key, value in layer.items():
            both_groups = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if both_groups else value
    return merged


def preset_names() -> list[str]:
    return shipped_names("presets")


def load_preset(name: str) -> Overrides:
    """A shipped preset by its name, or a user's by the path of its YAML file."""
    if name in preset_names():
        return load_yaml(shipped("presets") / f"{name}.yaml")
    if is_yaml_file(name):
        return load_yaml(Path(name))
    raise MlsctlError(f"There is no preset '{name}'.", suggest(name, preset_names()))


def parse_assignments(assignments: Iterable[str], flag: str = "--set") -> Overrides:
    """Read `key=value` and `group.key=value`. A value in [] or {} is YAML."""
    values: Overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals or key.count(".") >= MAX_DEPTH:
            raise MlsctlError(f"{flag} {assignment}: expected key=value.")
        if key in values:
            raise MlsctlError(f"{flag} sets '{key}' twice.", "Keep one.")
        is_yaml = text.startswith(("[", "{")) or text in ("", "null")
        values[key] = parse_yaml(text, f"{flag} {key}") if is_yaml else text
    return merge(*(_nest(key.split("."), value) for key, value in values.items()))


def command_line_overrides(
    config: Path | None, assignments: Iterable[str], **flags: Any
) -> Overrides:
    """What a command line says: `--config`, then `--set` and the flags that were given."""
    assigned = parse_assignments(assignments)
    given = {key: value for key, value in flags.items() if value is not None}
    if repeated := sorted(assigned.keys() & given.keys()):
        raise MlsctlError(f"'{repeated[0]}' is given both by its flag and by --set.", "Keep one.")
    return merge(load_yaml(config) if config else {}, assigned, given)


def take_text(values: Overrides, key: str) -> str | None:
    """Remove from `values` a name that picks what the other settings apply to."""
    value = values.pop(key, None)
    if not isinstance(value, str | None):
        raise MlsctlError(f"The setting '{key}' cannot be {value!r}: it should be one name.")
    return value


def listed(value: Any) -> Any:
    """One value stands for a list of it."""
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _nest(path: list[str], value: Any) -> Overrides:
    return {path[0]: _nest(path[1:], value) if path[1:] else value}


def _without_empty(values: Any, path: Sequence[str | int]) -> Any:
    """A copy without the key at the end of `path`, if its value is empty."""
    if not path:
        return values
    step, *rest = path
    if isinstance(values, Mapping) and step in values:
        if rest:
            return {**values, step: _without_empty(values[step], rest)}
        return {key: value for key, value in values.items() if key != step or value is not None}
    if isinstance(values, list):
        return [_without_empty(v, rest) if at == step else v for at, v in enumerate(values)]
    # One value may stand for a list of it.
    return _without_empty(values, rest) if step == 0 else values


def _refusal(model: type[BaseModel], error: ValidationError, origin: str) -> MlsctlError:
    # A mistyped key also makes the right one missing; the mistyping is the cause.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    cause, remedy = _explain(model, fault)
    return MlsctlError(f"{origin}: {cause}" if origin else cause, remedy)


def _explain(model: type[BaseModel], fault: Mapping[str, Any]) -> tuple[str, str]:
    key = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "extra_forbidden":
        return f"Unknown setting '{key}'.", suggest(key, set(_keys(model)))
    if fault["type"] == "missing":
        return f"The setting '{key}' is missing.", ""
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["loc"][-1:] == ("[key]",):
        group = ".".join(map(str, fault["loc"][:-2]))
        return f"Nothing in '{group}' can be called {fault['input']!r}: {reason}.", ""
    if not key:
        return f"{reason}.", ""
    return f"The setting '{key}' cannot be {fault['input']!r}: {reason}.", ""


def _keys(annotation: Any, prefix: str = "", depth: int = 0) -> Iterator[str]:
    """The dotted name of every setting inside a type."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel) and depth < MAX_DEPTH:
        for name, field in annotation.model_fields.items():
            name = prefix + (field.alias or name)
            yield name
            yield from _keys(field.annotation, f"{name}.", depth + 1)
    for argument in get_args(annotation):
        yield from _keys(argument, prefix, depth)
