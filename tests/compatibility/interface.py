"""What the manual shows: commands, flags, settings, JSON keys and Python names.

    python -m tests.compatibility.interface

adds new commands, flags and settings to interface.yaml, since the reference shows them all. It
never removes anything. Add a JSON key or a Python name by hand, when the manual comes to show it.
"""

import inspect
import pkgutil
from collections import defaultdict
from enum import EnumType
from pathlib import Path
from typing import Literal, get_args, get_origin

import yaml
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from typer.main import get_command

from mlsctl.cli.main import app
from mlsctl.data.recipe import Processing, Recipe
from mlsctl.training.settings import TrainingSettings
from tests.compatibility.formats import DIAGNOSE
from tests.compatibility.write_workspace import TRAIN

LIST = Path(__file__).with_name("interface.yaml")
HEADER = """\
# What the released manuals show, and the defaults that run ids depend on. None of it may go or
# change. A class's path only says where to look, unless the manual shows it: follow it if it moves.
# In `commands` and `python`, a number is an argument's position, a final `=` makes the argument
# optional, and `!` makes a flag required. In `json`, `[]` is any item.
"""


def pinned():
    return yaml.safe_load(LIST.read_text())


def commands():
    return dict(_commands(get_command(app), "mlsctl"))


def _commands(command, name):
    positional = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in positional]
    arguments = [
        f"{number}:{'VALUE' if each.nargs == 1 else 'VALUES'}{'' if each.required else '='}"
        for number, each in enumerate(positional, 1)
    ]
    flags = [
        spelling + ("" if each.is_flag else f"={value}") + "!" * each.required
        for each in options
        for spelling in (*each.opts, *each.secondary_opts)
        for value in _choices(each) or ["VALUES" if each.multiple else "VALUE"]
    ]
    yield name, [*arguments, *flags]
    for word, inner in sorted(getattr(command, "commands", {}).items()):
        yield from _commands(inner, f"{name} {word}")


def _choices(option):
    kind = option.type_descriptor.annotation
    if isinstance(kind, EnumType):
        return [member.value for member in kind]
    return get_args(kind) if get_origin(kind) is Literal else []


def settings(names):
    return {name: list(_keys(pkgutil.resolve_name(name))) for name in names}


def _keys(model):
    """With its default, each setting that goes into a run's id, itself or by the data's hash."""
    deciding = {TrainingSettings: model.model_fields, Recipe: {*Processing.model_fields, "read"}}
    for item in _defaults(model):
        key = item.partition("=")[0]
        yield item if key.partition(".")[0] in deciding.get(model, ()) else key


def _defaults(model, prefix=""):
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        kinds = (field.annotation, *get_args(field.annotation))
        groups = [kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, BaseModel)]
        if groups or field.is_required():
            yield key
        else:
            default = to_jsonable_python(field.get_default(call_default_factory=True))
            yield f"{key}={default}"
        for group in groups:
            yield from _defaults(group, f"{key}.")


def python(names):
    return {name: _usage(pkgutil.resolve_name(name)) for name in names}


def _usage(thing):
    """A function's parameters, or a class's attributes. Its constructor is `CLASS.__init__`."""
    if inspect.isclass(thing):
        ours = [base for base in thing.__mro__ if base.__module__.startswith("mlsctl")]
        names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
        return sorted(name for name in names if not name.startswith("_"))
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    return [_parameter(number, each) for number, each in enumerate(parameters, 1)]


def _parameter(number, parameter):
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return "*=" if parameter.kind is parameter.VAR_POSITIONAL else "**="
    position = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{number}:"
    return position + parameter.name + ("" if parameter.default is parameter.empty else "=")


def json_keys(cli):
    """The keys of each object in the JSON that the manual describes, on the first workspace."""
    found = defaultdict(dict)
    for command in _examples(cli):
        _add_keys(found, f"{command[0]} ", cli(*command, "--json").json)
    return {place.strip(): list(keys) for place, keys in found.items()}


def _add_keys(found, place, value):
    if isinstance(value, list):
        for item in value:
            _add_keys(found, f"{place}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            found[place][key] = None
            _add_keys(found, f"{place}.{key}", item)


def _examples(cli):
    texts = cli.file("datasets/demo/*/text")
    ours, theirs = (cli.file(f"runs/{name}/*/test*/hypotheses.txt") for name in ("ls", "mls"))
    study = cli.home / "study.yaml"
    study.write_text("data: demo\nvariants: [LS+VS, MLS]\n")
    tables = [word for number in range(1, 7) for word in ("--table", number)]
    return [
        DIAGNOSE,
        ["diagnose", "mls", "--temperatures", 1],
        ["report", *tables, "--claims", "--published", "--metric", "chrf"],
        [
            *("score", "--ref", texts / "test.plain.en", "--src", texts / "test.plain.sy"),
            *("--hyp", ours, "--hyp", theirs, "--lang", "en", "--diversity"),
        ],
        ["reproduce", study, *TRAIN[1:]],
        ["compare", "ls", "mls"],
        ["rerun", "ls"],
    ]


def add_what_is_new():
    promised = pinned()
    current = {"commands": commands(), "settings": settings(promised["settings"])}
    del current["commands"]["mlsctl"]  # The reference does not show the flags that typer adds.
    for section, subjects in current.items():
        for subject, items in subjects.items():
            earlier = promised[section].get(subject) or []
            promised[section][subject] = list(dict.fromkeys([*earlier, *items]))
    text = yaml.safe_dump(promised, default_flow_style=None, sort_keys=False, width=90)
    LIST.write_text(HEADER + text)


if __name__ == "__main__":
    add_what_is_new()
