"""A disk that fills up, or turns read-only, at a chosen write. Permissions do not bind root."""

import builtins
import errno
import io
import os
import re
from contextlib import contextmanager

import pytest

# The functions that change a folder, and which of their arguments is the path that changes.
_CHANGES = {"mkdir": 0, "link": 1, "replace": 1, "rename": 1, "unlink": 0, "rmdir": 0}
_NEEDS_ROOM = {"open", "mkdir", "link"}
_ASIDE = re.compile(r"(?<![^/])\.([^/]+?)\.\d+\.partial")


class Disk:
    """It breaks at the first change under `home` that `breaks_at` accepts, and stays broken.

    When it is full, files can still be renamed and deleted, and writes go to /dev/full, so that
    they fail when and how real ones do.
    """

    def __init__(self, home, number, breaks_at=lambda place: True):
        self._home, self._number, self._breaks_at = f"{home}{os.sep}", number, breaks_at
        self.broke_at = None

    @contextmanager
    def mounted(self):
        with pytest.MonkeyPatch.context() as patch:
            for name in _CHANGES:
                patch.setattr(os, name, self._change(name, getattr(os, name)))
            patch.setattr(os, "open", self._open_descriptor(os.open))
            opening = self._open_file(io.open)
            patch.setattr(io, "open", opening)
            patch.setattr(builtins, "open", opening)
            yield self

    def _change(self, name, real):
        def change(*arguments, **options):
            path = arguments[_CHANGES[name]]
            if not (name == "mkdir" and os.path.lexists(path)) and self._refuses(name, path):
                raise self._error(path)
            return real(*arguments, **options)

        return change

    def _open_descriptor(self, real):
        def open_descriptor(path, flags, *arguments, **options):
            is_write = flags & (os.O_WRONLY | os.O_RDWR)
            needs_nothing = self._number == errno.ENOSPC and os.path.lexists(path)
            if is_write and not needs_nothing and self._refuses("open", path):
                raise self._error(path)
            return real(path, flags, *arguments, **options)

        return open_descriptor

    def _open_file(self, real):
        def open_file(path, mode="r", *arguments, **options):
            if set(mode) & set("wax+") and self._refuses("open", path):
                if self._number != errno.ENOSPC:
                    raise self._error(path)
                real(path, mode, *arguments, **options).close()
                path = "/dev/full"
            return real(path, mode, *arguments, **options)

        return open_file

    def _refuses(self, change, path):
        if isinstance(path, int) or not (path := os.fsdecode(path)).startswith(self._home):
            return False
        if self._number == errno.ENOSPC and change not in _NEEDS_ROOM:
            return False
        place = _ASIDE.sub(r"\1", path.removeprefix(self._home))
        if self.broke_at is None and self._breaks_at(place):
            self.broke_at = place
        return self.broke_at is not None

    def _error(self, path):
        return OSError(self._number, os.strerror(self._number), os.fspath(path))
