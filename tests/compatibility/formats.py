"""The workspace that each release left here, oldest first."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.compatibility.write_workspace import TRAIN
from tests.conftest import Cli, sets

FORMATS = sorted(Path(__file__).parent.glob("release-*"))

# What wrote the first. Each later one lists its own commands in expected.json.
PREPARE = [
    *("prepare", "demo", "--merges", "40"),
    *sets("generate.train=100", "generate.valid=6", "generate.test=6"),
]
UNFINISHED = [*TRAIN, "--smoothing", "wls"]
DIAGNOSE = ["diagnose", "ls", "--temperatures", "1", "--no-match"]


@dataclass
class Released(Cli):
    expected: dict

    @classmethod
    def copy(cls, folder, home):
        expected = json.loads((folder / "expected.json").read_text())
        released = cls(home, _as_later_ones(expected) if folder == FORMATS[0] else expected)
        shutil.copytree(folder / "workspace", released.workspace.root)
        if (folder / "text").exists():
            shutil.copytree(folder / "text", home / "text")
        return released

    def file(self, pattern):
        """The first of the workspace's files that match."""
        return min(self.workspace.root.glob(pattern))


def _as_later_ones(expected):
    """The first release's expected.json, in the form that write_workspace gives it."""
    source = "experiments/datasets/demo/7d406d84/text/test.plain.sy"
    blocks = expected["table"]["blocks"]
    [[tested]] = [
        [cell["comparison"] for cell in column["cells"] if cell.get("comparison")]
        for column in blocks[0]["columns"]
    ]
    comparison = {key: tested[key] for key in ("metric", "difference", "interval", "p_value")}
    return {
        "commands": [PREPARE, TRAIN, [*TRAIN, "--smoothing", "mls"], DIAGNOSE],
        "unfinished": UNFINISHED,
        "unbroken_validation": expected["unbroken_validation"],
        "answers": {
            "runs": expected["runs"],
            **{f"show {run['name']}": run for run in expected["runs"]},
            "report --table 3 --metric chrf": {"tables": [{"blocks": blocks}]},
            "compare ls mls --metric chrf": {"runs": [{"comparisons": [comparison]}]},
            **{
                f"translate {name} < {source}": lines
                for name, lines in expected["translations"].items()
            },
        },
    }


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}
