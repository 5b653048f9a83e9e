"""The Typer application that commands attach to."""

from enum import StrEnum
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from mlsctl import __version__


class HelpPanel(StrEnum):
    """The sections of `mlsctl --help`."""

    START = "Start here"
    DATA = "Data"
    RUNS = "Train and translate"
    RESULTS = "Results"
    MANAGE = "Manage"
    TOOLKITS = "Other toolkits"


class _Commands(TyperGroup):
    """Lists commands by panel, and shows no type beside flags, which take no value."""

    def list_commands(self, ctx: Any) -> list[str]:
        def position(name: str) -> int:
            return list(HelpPanel).index(HelpPanel(vars(self.commands[name])["rich_help_panel"]))

        return sorted(sorted(self.commands), key=position)

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if command := super().get_command(ctx, cmd_name):
            _with_bare_flags(command.get_params(ctx))
        return command


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


app = typer.Typer(
    name="mlsctl",
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mlsctl {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Machine-translation experiments, from a download to a significance-tested table.

    Work is kept in ./experiments, or in the folder that MLSCTL_WORKSPACE names.
    """
