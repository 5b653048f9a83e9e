"""The entry point: finds the commands, and turns expected failures into one message."""

import errno
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

from mlsctl.cli import commands
from mlsctl.cli.app import app
from mlsctl.cli.display import showing_progress
from mlsctl.cli.output import print_error, print_note
from mlsctl.errors import MlsctlError, StoppedError

EXIT_STOPPED = 130

_FULL = "Make room, then run the same command again."
_FORBIDDEN = "Check the permissions there, then run the same command again."
_OS_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EACCES: _FORBIDDEN,
    errno.EROFS: _FORBIDDEN,
}


def load_commands(arguments: Sequence[str] = ()) -> None:
    """Commands attach themselves on import. If `arguments` name one, the rest need not load."""
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [name for name in names if name in arguments[:1]] or names:
        importlib.import_module(f"{commands.__name__}.{name}")


def main(arguments: Sequence[str] | None = None) -> None:
    load_commands(sys.argv[1:] if arguments is None else arguments)
    _escape_what_cannot_be_printed()
    try:
        with showing_progress():
            app(arguments, prog_name="mlsctl")
    except StoppedError as stop:
        print_note(str(stop))
        sys.exit(EXIT_STOPPED)
    except MlsctlError as error:
        _fail(error)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str) else ""
        _fail(MlsctlError(f"{place}{error.strerror or error}.", _OS_REMEDIES.get(error.errno, "")))


def _escape_what_cannot_be_printed() -> None:
    """Such as a file name that is not UTF-8, or Chinese in a terminal that lacks it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _fail(error: MlsctlError) -> NoReturn:
    print_error(error)
    sys.exit(1)
