"""The workspace that each released format left here."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.conftest import Cli

FORMATS = sorted(Path(__file__).parent.glob("format-*"))


@dataclass
class Released(Cli):
    expected: dict

    @classmethod
    def copy(cls, folder, home):
        released = cls(home, json.loads((folder / "expected.json").read_text()))
        shutil.copytree(folder / "workspace", released.workspace.root)
        return released

    def file(self, pattern):
        """The first of the workspace's files that match."""
        return min(self.workspace.root.glob(pattern))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}
