"""The entry point: turns expected failures into one message."""

import io
import sys
from collections.abc import Sequence

from mlsctl.cli import data, manage, results, runs, start, toolkits  # noqa: F401 (they add commands)
from mlsctl.cli.app import app
from mlsctl.cli.output import checking_output, print_error, print_note, stderr
from mlsctl.display import showing_progress
from mlsctl.errors import MlsctlError, StoppedError, explained
from mlsctl.processes import interruptible

EXIT_STOPPED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    _escape_what_cannot_be_printed()
    try:
        with interruptible(), checking_output(), showing_progress(stderr):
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
