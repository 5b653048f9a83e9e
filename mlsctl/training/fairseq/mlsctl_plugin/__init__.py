"""A folder for fairseq's `--user-dir`. It runs in fairseq's Python, which has no mlsctl."""

from . import criterion

__all__ = ["criterion"]
