"""Write the command and settings reference from the code. Usage: write_reference.py FILE"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.main import get_command

from mlsctl.cli.app import app
from mlsctl.cli.main import load_commands
from mlsctl.data.recipe import Recipe
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.engines.settings import Runtime, TrainingSettings

SETTINGS = {
    "Settings that make a run what it is": TrainingSettings,
    "Settings for how a run is carried out": Runtime,
    "Decoding settings": DecodingSettings,
    "Recipe settings": Recipe,
}


def reference() -> str:
    load_commands()
    lines = ["# Reference", "", "Generated from the code by `make reference`.", "", "## Commands"]
    lines += describe_commands(get_command(app), "mlsctl")
    for title, model in SETTINGS.items():
        lines += [
            "",
            f"## {title}",
            "",
            *table(["Key", "Default", "Meaning"], settings_rows(model)),
        ]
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
    return " ".join(filter(None, [", ".join(parameter.opts), parameter.metavar]))


def settings_rows(model: type[BaseModel], prefix: str = "") -> Iterator[list[str]]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield [f"`{key}`", default_of(field), field.description or ""]
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                is_list = Ellipsis in get_args(field.annotation)
                yield from settings_rows(kind, key + ("[]." if is_list else "."))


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
