"""The entry point: finds the commands, and turns expected failures into one message."""

import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence

from mlsctl.cli import commands
from mlsctl.cli.app import app
from mlsctl.cli.display import showing_progress
from mlsctl.cli.output import print_error, print_note
from mlsctl.cli.streams import checking_output
from mlsctl.engines.signals import interruptible
from mlsctl.errors import MlsctlError, StoppedError, explained

EXIT_STOPPED = 130


def load_commands(arguments: Sequence[str] = ()) -> None:
    """Commands attach themselves on import. If `arguments` name one, the rest need not load."""
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [name for name in names if name in arguments[:1]] or names:
        importlib.import_module(f"{commands.__name__}.{name}")


def main(arguments: Sequence[str] | None = None) -> None:
    load_commands(sys.argv[1:] if arguments is None else arguments)
    _escape_what_cannot_be_printed()
    try:
        with interruptible(), checking_output(), showing_progress():
            app(arguments, prog_name="mlsctl")
    except StoppedError as stop:
        print_note(str(stop))
        sys.exit(EXIT_STOPPED)
    except KeyboardInterrupt:
        sys.exit(EXIT_STOPPED)
    except (MlsctlError, OSError) as error:
        print_error(explained(error))
        sys.exit(1)


def _escape_what_cannot_be_printed() -> None:
    """Such as a file name that is not UTF-8, or Chinese in a terminal that lacks it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
