"""Write a very small workspace, and what the release that wrote it made of it.

    python -m tests.compatibility.write_workspace tests/compatibility/format-N

Run it once for each format, with the code that releases that format. See docs/formats.md.
"""

import json
import os
import shutil
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from mlsctl.engines.native.learner import Learner
from tests.conftest import Cli, sets

PREPARE = [
    *("prepare", "demo", "--merges", "40"),
    *sets("generate.train=100", "generate.valid=6", "generate.test=6"),
]
# Without dropout, a later release that resumes differs from this one only by rounding.
TRAIN = [
    *("train", "--epochs", "8"),
    *sets("encoder_layers=1", "decoder_layers=1", "width=8", "ffn_width=16", "heads=2", "tie=all"),
    *sets("dropout=0", "lr=0.03", "warmup=10", "batch_tokens=400", "average=1", "max_len_b=12"),
]
UNFINISHED = [*TRAIN, "--smoothing", "wls"]
DIAGNOSE = ["diagnose", "ls", "--temperatures", "1", "--no-match"]
STOP_AFTER_UPDATE = 72


def write(folder):
    with TemporaryDirectory() as home, mock.patch("platform.platform", return_value="Linux"):
        cli = Cli(Path(home))
        cli(*PREPARE)
        for smoothing in ("ls", "mls"):
            cli(*TRAIN, "--smoothing", smoothing, "--name", smoothing)
        cli(*DIAGNOSE)
        unbroken = cli(*UNFINISHED, "--name", "unbroken", "--json").json
        cli("remove", "unbroken", "--yes")
        interrupt(cli, *UNFINISHED, "--name", "wls")
        # Only a fallback, and an eighth of the whole size.
        min(cli.workspace.runs.glob("wls/checkpoints/state-*")).unlink()

        expected = {"unbroken_validation": unbroken["validation"], **results(cli)}
        left_out = shutil.ignore_patterns("stages", "locks")
        shutil.copytree(cli.workspace.root, folder / "workspace", ignore=left_out)
        (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def interrupt(cli, *arguments):
    real = Learner.update

    def signalling(self, corpus, batches, updates_done):
        if updates_done + 1 == STOP_AFTER_UPDATE:
            os.kill(os.getpid(), signal.SIGTERM)
        return real(self, corpus, batches, updates_done)

    with mock.patch.object(Learner, "update", signalling):
        assert cli.run(*arguments).code == 130


def results(cli):
    [source] = cli.workspace.datasets.glob("demo/*/text/test.plain.sy")
    translated = {
        name: cli("translate", name, "--json", stdin=source.read_bytes()).out.splitlines()
        for name in ("ls", "mls")
    }
    return {
        "runs": cli("runs", "--json").json,
        "table": cli("report", "--table", "3", "--metric", "chrf", "--json").json["tables"][0],
        "translations": {name: list(map(json.loads, rows)) for name, rows in translated.items()},
    }


if __name__ == "__main__":
    write(Path(sys.argv[1]))
