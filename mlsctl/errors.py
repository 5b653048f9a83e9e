"""The errors that mlsctl raises on purpose. Any other exception is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class MlsctlError(Exception):
    """A fault that the user can mend: its cause, and what to do about it."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class BusyError(MlsctlError):
    """Another process is working on the same thing."""


class DamagedFileError(MlsctlError):
    """A file that mlsctl wrote can no longer be read."""


class StoppedError(MlsctlError):
    """A signal ended the work after its state was saved; the same command continues it."""


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A remedy for a mistyped word: the nearest choice, or else `otherwise` or all of them."""
    known = sorted(choices)
    if nearest := get_close_matches(word, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return otherwise or (f"Choose from: {', '.join(known)}." if known else "")
