"""What the two commands have in common."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from mlsctl.errors import MlsctlError
from mlsctl.processes import tune_allocator


class Parser(argparse.ArgumentParser):
    def __init__(self, module: str, description: str) -> None:
        super().__init__(prog=f"python -m {module}", description=description)
        text = "where to work, and to write the results (%(default)s)"
        self.add_argument("--work", type=Path, default="build/bench", metavar="DIR", help=text)

    def add_count(self, flag: str, text: str, default: int | None = None) -> None:
        text += f" ({default:,})" if default else ""
        self.add_argument(flag, type=_positive, default=default, metavar="N", help=text)


def exit_with(main: Callable[[], int | None]) -> NoReturn:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    tune_allocator()  # As mlsctl's commands do.
    try:
        raise SystemExit(main())
    except MlsctlError as error:
        raise SystemExit(str(error)) from None


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("it should be a whole number above zero")
    return int(text)
