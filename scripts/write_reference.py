"""Write the command and settings reference from the code. Usage: write_reference.py FILE"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.main import get_command

from mlsctl.cli.main import app
from mlsctl.data.recipe import Recipe
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.training.settings import Runtime, TrainingSettings

SETTINGS = {
    "Settings that make a run what it is": TrainingSettings,
    "Settings for how a run is carried out": Runtime,
    "Decoding settings": DecodingSettings,
    "Recipe settings": Recipe,
}


def reference() -> str:
    lines = ["# Reference", "", "Generated from the code by `make reference`.", "", "## Commands"]
    lines += describe_commands(get_command(app), "mlsctl")
    for title, model in SETTINGS.items():
        bases = {base: "" for base in model.__mro__ if issubclass(base, BaseModel)}
        rows = settings_rows(model, "", bases)
        lines += ["", f"## {title}", "", *table(["Key", "Default", "Meaning"], rows)]
    return "\n".join(lines) + "\n"


def describe_commands(group: Any, prefix: str) -> Iterator[str]:
    for name in group.list_commands(None):
        command = group.commands[name]
        if hasattr(command, "commands"):
            yield from describe_commands(command, f"{prefix} {name}")
            continue
        yield from ["", f"### {prefix} {name}", "", one_line(command.help), ""]
        rows = [[f"`{spelling(each)}`", each.help or ""] for each in command.params]
        yield from table(["Argument or option", "Meaning"], rows)


def spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return " ".join(filter(None, [flags, parameter.metavar]))


def settings_rows(
    model: type[BaseModel], prefix: str, listed: dict[type[BaseModel], str]
) -> Iterator[list[str]]:
    """`listed` has the prefix of each group that has its rows, so that none is repeated."""
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        group, inner = group_in(field.annotation, f"{key}.")
        meaning = field.description or (group and group.__doc__) or ""
        if group is None:
            yield [f"`{key}`", default_of(field), meaning]
        elif group in listed:
            yield [f"`{inner}KEY`", "", f"{meaning} KEY is {keys_of(group, listed[group])}."]
        else:
            listed[group] = inner
            yield [f"`{key}`", "", meaning]
            yield from settings_rows(group, inner, listed)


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


def default_of(field: FieldInfo) -> str:
    if isinstance(field.default, bool):
        return f"`{str(field.default).lower()}`"
    return (
        f"`{field.default}`"
        if field.default != "" and type(field.default) in (int, float, str)
        else ""
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    for row in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(one_line(cell).replace("|", r"\|") for cell in row) + " |"


def one_line(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(reference(), encoding="utf-8")
