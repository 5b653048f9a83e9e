"""Write a very small workspace, and what the release that wrote it made of it.

    python -m tests.compatibility.write_workspace tests/compatibility/release-X.Y.Z

Run it once, with that release's code and MLSCTL_FAIRSEQ_PYTHON set. See CONTRIBUTING.md.
"""

import json
import os
import shutil
import signal
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from mlsctl.data.synthetic import generate_pairs
from mlsctl.training.native import NativeEngine
from tests.conftest import Cli, sets

# Without dropout, a later release that resumes differs from this one only by rounding.
_LEARNING = sets("width=8", "dropout=0", "batch_tokens=400", "average=1")
TRAIN = [
    *("train", "--epochs", "8", *_LEARNING),
    *sets("encoder_layers=1", "decoder_layers=1", "ffn_width=16", "heads=2", "tie=all"),
    *sets("lr=0.03", "warmup=10", "max_len_b=12"),
]
_FCONV = [
    *("train", "--preset", "fconv-tiny", "--epochs", "24", *_LEARNING, *sets("max_positions=80")),
    *sets("encoder_convolutions=8:3x1", "decoder_convolutions=8:3x1", "output_width=8", "lr=0.3"),
]
_SMALL = ["--preset", "demo", "--epochs", "16", *TRAIN[3:]]
_BRIEF = ["--data", "own", "--preset", "demo", "--epochs", "1", *TRAIN[3:]]
_FILES = "--tgt en --merges 40 --train text/train --valid text/valid --test text/test"

# Later releases repeat these in a folder that has `text`, and must find their work done.
_COMMANDS = [
    f"prepare own --src sy {_FILES} --test more=text/more".split(),
    f"prepare other --src zz {_FILES} --set limit.train=20".split(),
    ["prepare", "both", "--combine", "own", "--combine", "other", "--merges", "40"],
    [*_FCONV, "--data", "own", "--name", "fconv"],
    ["train", *_SMALL, "--data", "both", "--name", "multilingual"],
    [
        "train",
        *_SMALL,
        *["--data", "own", "--name", "fairseq", "--engine", "fairseq", "--smoothing", "mls"],
    ],
    ["evaluate", "fconv", "--split", "more"],
    ["evaluate", "fconv", "--temperature", "0.7", "--length-penalty", "0"],
    ["export", "fairseq", "--to", "fairseq", "--output", "exported"],
    [
        "import",
        "exported/model.pt",
        "--data-bin",
        "exported",
        "--test",
        "text/test",
        "--name",
        "imported",
    ],
    ["evaluate", "fconv", "--test", "added=text/added"],
    ["train", "--init", "fairseq", "--epochs", "1", "--name", "tuned"],
    [
        "train",
        *_BRIEF,
        "--smoothing",
        "text/my.py:prior",
        "--loss",
        "text/my.py:loss",
        "--name",
        "mine",
    ],
    ["diagnose", "mine", "--temperatures", "1", "--unsmooth", "1", "--no-match"],
    ["reproduce", "text/study.yaml", *_BRIEF, "--jobs", "1"],
]
_OWN_FILES = {
    "my.py": """\
def prior(vocab):
    return vocab.target_counts + 1


def loss(step):
    return step.smoothed(step.logits())
""",
    "study.yaml": "looks: [2]\narms: {base: {}, greedy: {decode: {beam: 1}}}\n",
}
_UNFINISHED = ["train", *_SMALL, "--data", "own", "--smoothing", "wls"]
_STOP_AFTER_UPDATE = 100

# And must answer these as the release did.
_QUESTIONS = [
    "runs",
    *(f"show {name}" for name in ("fconv", "multilingual", "fairseq", "imported", "tuned", "mine")),
    *(f"vocab {name}" for name in ("own", "both")),
    "report --table 3 --metric chrf",
    "report --table 3 --metric chrf --split more --data own",
    "compare fconv fairseq --metric bleu --metric chrf",
    "compare fconv fairseq --metric chrf --split more",
    *(f"translate {name} --set max_len_b=12 < text/test.sy" for name in ("fconv", "imported")),
    "translate fairseq < text/test.sy",
    "translate multilingual --lang zz < text/test.zz",
]
# Wording is free to change, and so is the name of a metric's definition. Disk use counts the log.
_UNPINNED = {"title", "notes", "commands", "signature", "signatures", "sample_size", "disk_bytes"}


def write(folder):
    with (
        TemporaryDirectory() as home,
        chdir(home),
        mock.patch("platform.platform", return_value="Linux"),
    ):
        cli = Cli(Path(home))
        _write_text(cli.home / "text")
        for command in _COMMANDS:
            cli(*command)
        unbroken = cli(*_UNFINISHED, "--name", "unbroken", "--json").json
        cli("remove", "unbroken", "--yes")
        _interrupt(cli, *_UNFINISHED, "--name", "wls")
        # For size: a fallback, and what the other runs' checkpoints show as well.
        min(cli.workspace.runs.glob("wls/checkpoints/state-*")).unlink()
        shutil.rmtree(cli.workspace.runs / "multilingual" / "checkpoints")
        cli("remove", "--checkpoints", "own-*", "tuned", "mine", "--yes")

        expected = {
            "commands": _COMMANDS,
            "unfinished": _UNFINISHED,
            "unbroken_validation": unbroken["validation"],
            "answers": {question: _pinned(ask(cli, question)) for question in _QUESTIONS},
        }
        # The log has paths, and the page is large.
        left_out = shutil.ignore_patterns(
            "stages", "locks", "fairseq.log", "report.html", "__pycache__"
        )
        shutil.copytree(cli.workspace.root, folder / "workspace", ignore=left_out)
        shutil.copytree(cli.home / "text", folder / "text", ignore=left_out)
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")
        (folder / ".gitattributes").write_text("* -text\n")


def ask(cli, question):
    """A command's JSON. With `< FILE`, a list of the objects that it prints for those lines."""
    command, _, source = question.partition(" < ")
    if not source:
        return cli(*command.split(), "--json").json
    printed = cli(*command.split(), "--json", stdin=(cli.home / source).read_bytes()).out
    return list(map(json.loads, printed.splitlines()))


def _write_text(folder):
    """Generated pairs, of which one test pair is in training too. `zz` is `sy` backwards."""
    splits = generate_pairs({"train": 60, "valid": 4, "test": 4, "more": 4, "added": 4}, seed=1)
    splits["train"].append(splits["test"][0])
    folder.mkdir()
    for name, content in _OWN_FILES.items():
        (folder / name).write_text(content)
    for split, pairs in splits.items():
        sources, targets = zip(*pairs, strict=True)
        backwards = [" ".join(reversed(source.split())) for source in sources]
        for lang, lines in {"sy": sources, "zz": backwards, "en": targets}.items():
            (folder / f"{split}.{lang}").write_bytes("\n".join([*lines, ""]).encode())


def _interrupt(cli, *arguments):
    real = NativeEngine.update

    def signalling(self, corpus, batches, updates_done):
        if updates_done + 1 == _STOP_AFTER_UPDATE:
            os.kill(os.getpid(), signal.SIGTERM)
        return real(self, corpus, batches, updates_done)

    with mock.patch.object(NativeEngine, "update", signalling):
        assert cli.run(*arguments).code == 130


def _pinned(value):
    if isinstance(value, dict):
        return {key: _pinned(item) for key, item in value.items() if key not in _UNPINNED}
    return list(map(_pinned, value)) if isinstance(value, list) else value


if __name__ == "__main__":
    write(Path(sys.argv[1]).absolute())
