"""Write the command and settings reference from the code. Usage: write_reference.py FILE"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.main import get_command

from mlsctl.cli.main import app
from mlsctl.data.recipe import Recipe
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.training.settings import Runtime, TrainingSettings

SETTINGS = {
    "Training settings": TrainingSettings,
    "Runtime settings": Runtime,
    "Decoding settings": DecodingSettings,
    "Recipe settings": Recipe,
}
INTRODUCTION = """\
# Reference

Every [command](#commands) and [setting](#settings), generated from the code by `make reference`.
"""
ABOUT_SETTINGS = """\
## Settings

Give a setting with `--set KEY=VALUE` or in a YAML file. Each is shown with its default, which a
preset or recipe may replace; of several values, the first is the default. Training settings are
part of a run's identity, and runtime settings are not.
"""


class Item(NamedTuple):
    """An argument, option or setting."""

    spelling: str
    meaning: str


def reference() -> str:
    sections = [INTRODUCTION, *command_sections(), ABOUT_SETTINGS]
    for title, model in SETTINGS.items():
        bases = {base: "" for base in model.__mro__ if issubclass(base, BaseModel)}
        sections += [f"### {title}\n", bullets(list(settings_of(model, "", bases)))]
    return "\n".join(sections)


def command_sections() -> Iterator[str]:
    """An option that several commands have is described once, and each of them names it."""
    group: Any = get_command(app)
    commands = [group.commands[name] for name in group.list_commands(None)]
    items = {command.name: list(map(parameter_item, command.params)) for command in commands}
    uses = Counter(item for each in items.values() for item in each)
    shared = sorted(item for item in uses if uses[item] > 1 and item.spelling.startswith("-"))
    flags = Counter(item.spelling.split()[0] for item in shared)

    def mention(item: Item) -> str:
        flag = item.spelling.split()[0]
        return f"`{flag if flags[flag] == 1 else item.spelling}`"

    yield "## Commands\n"
    for command in commands:
        yield from (f"### mlsctl {command.name}\n", f"{one_line(command.help)}\n")
        if own := [item for item in items[command.name] if item not in shared]:
            yield bullets(own)
        if others := [mention(item) for item in items[command.name] if item in shared]:
            yield f"[Shared](#shared-options): {', '.join(others)}.\n"
    yield from ("### Shared options\n", bullets(shared))


def parameter_item(parameter: Any) -> Item:
    if parameter.param_type_name == "argument":
        return Item(parameter.metavar, parameter.help or "")
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    value = parameter.metavar or "|".join(choices_of(parameter.type_descriptor.annotation))
    return Item(f"{flags} {value}".strip(), parameter.help or "")


def choices_of(annotation: Any) -> list[str]:
    return list(get_args(annotation)) if get_origin(annotation) is Literal else []


def settings_of(
    model: type[BaseModel], prefix: str, listed: dict[type[BaseModel], str]
) -> Iterator[Item]:
    """`listed` has the prefix of each group that has its items, so that none is repeated."""
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        group, inner = group_in(field.annotation, f"{key}.")
        meaning = field.description or (group and group.__doc__) or ""
        if group is None:
            yield Item(key + values_of(field), meaning)
        elif group in listed:
            yield Item(f"{inner}KEY", f"{meaning} KEY is {keys_of(group, listed[group])}.")
        else:
            listed[group] = inner
            yield Item(key, meaning)
            yield from settings_of(group, inner, listed)


def group_in(annotation: Any, prefix: str) -> tuple[type[BaseModel] | None, str]:
    """The group of settings inside a type, and what the names of its keys start with."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation, prefix
    if get_origin(annotation) is dict:
        prefix += "NAME."
    elif get_origin(annotation) is tuple:
        prefix = prefix.removesuffix(".") + "[]."
    found = (group_in(argument, prefix) for argument in get_args(annotation))
    return next((each for each in found if each[0]), (None, prefix))


def keys_of(group: type[BaseModel], prefix: str) -> str:
    first, *_, last = group.model_fields
    return f"as in `{prefix}KEY`" if prefix else f"any of those from `{first}` to `{last}`"


def values_of(field: FieldInfo) -> str:
    """Its default, if it has one, and then its other choices."""
    if field.default == "" or not isinstance(field.default, bool | int | float | str):
        return ""
    default = str(field.default).lower() if isinstance(field.default, bool) else str(field.default)
    return "=" + "|".join(dict.fromkeys([default, *choices_of(field.annotation)]))


def bullets(items: Sequence[Item]) -> str:
    return "".join(f"- `{spelling}`: {one_line(meaning)}\n" for spelling, meaning in items)


def one_line(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(reference(), encoding="utf-8")
