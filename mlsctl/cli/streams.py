"""Noticing that results did not reach standard output, as when its file is on a full disk."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlsctl.files import writing_to

STANDARD_OUTPUT = "standard output"


@contextmanager
def checking_output() -> Iterator[None]:
    """Python would flush only as it exits, where an error gets no message of ours."""
    try:
        yield
    finally:
        if sys.stdout is not None:
            _flush()


def _flush() -> None:
    try:
        with writing_to(STANDARD_OUTPUT):
            sys.stdout.flush()
    except OSError as error:
        # The text stays in the buffer, and would fail once more at the exit.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # The reader has had enough, as `head` does.
            raise
