"""Wherever the disk gives out: one message, nothing lost, and the same command finishes."""

import errno
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.faults.contents import contents, differences, kind_of
from mlsctl.runs.store import Run
from tests.conftest import GREEDY, QUICK, Cli, sets
from tests.loopback import serving
from tests.reliability.disks import Disk

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
either_fault = pytest.mark.parametrize(
    "fault",
    [errno.ENOSPC, pytest.param(errno.EROFS, marks=pytest.mark.slow)],
    ids=["full", "read-only"],
)

MOST_KINDS = 80
TRAIN = ["train", "--name", "run", "--epochs", 2, *QUICK, *GREEDY]
TRAIN += sets("dropout=0.2", "average=2")
STUDY = ["reproduce", "mls-table6", "--data", "demo", "--device", "cpu", "--epochs", 4, *QUICK]


def survives(cli, command, fault, kind=lambda place: place):
    """Break the disk at each `kind` of write in turn, then compare with an unbroken command.

    `{home}` in the command stands for the test's folder. Returns where the disk broke.
    """
    unbroken = Cli(cli.home.with_name(f"{cli.home.name}-unbroken"))
    shutil.copytree(cli.home, unbroken.home)
    unbroken(*(str(word).format(home=unbroken.home) for word in command))
    command = [str(word).format(home=cli.home) for word in command]
    broken = {}
    for _ in range(MOST_KINDS):
        before = visible(cli)
        with Disk(cli.home, fault, lambda place: kind(place) not in broken).mounted() as disk:
            result = cli.run(*command)
        if disk.broke_at is None:
            break
        broken[kind(disk.broke_at)] = disk.broke_at
        if result.code:
            assert_one_clear_message(cli, result, fault)
        assert_nothing_lost(cli, before)
        if fault == errno.ENOSPC:
            assert not list(cli.home.rglob("*.partial"))
    assert (result.code, disk.broke_at) == (0, None), result.err
    assert differences(contents(cli.home), contents(unbroken.home)) == []
    return set(broken.values())


def assert_one_clear_message(cli, result, fault):
    assert result.code == 1
    assert result.err.count("Error") == 1
    *_, cause, remedy = result.err.splitlines()
    assert re.fullmatch(rf"Error: {re.escape(str(cli.home))}\S+: {os.strerror(fault)}\.", cause)
    assert ".partial" not in cause
    assert remedy.endswith("run the same command again.")


def visible(cli):
    return {name: held for name, held in contents(cli.home).items() if "/." not in f"/{name}"}


def assert_nothing_lost(cli, before):
    """Every record still parses, and only what is meant to change has changed or gone."""
    after = visible(cli)
    assert all(isinstance(held, dict) for name, held in after.items() if name.endswith(".json"))
    changed = {Path(name).name for name in before if after.get(name) != before[name]}
    may_change = r"outcome\.json|metrics\.jsonl|state-.*|.*\.holder|.*\.part(\.json)?"
    assert all(re.fullmatch(may_change, name) for name in changed), changed
    assert newest_state(after) >= newest_state(before)


def newest_state(files):
    return max(
        map(int, re.findall(r"runs/run/checkpoints/state-(\d+)", " ".join(files))), default=0
    )


def kinds(places):
    return set(map(kind_of, places))


def folder_and_ending(place):
    """Of files that are written alike, one will do."""
    path = Path(re.sub(r"/tmp\w{8}\b", "/temporary", place))
    return path.parent, path.suffix


@either_fault
def test_preparing(cli, fault):
    with serving() as server:
        text = "".join(f"das Haus {n} ist rot\tthe house {n} is red\n" for n in range(60))
        (cli.home / "own.yaml").write_text(
            "{src: de, tgt: en, merges: 10, drop_overlap: false, train: [{download: all}],"
            " valid: [{download: all}], test: [{download: all}],"
            f" downloads: {{all: {{mirrors: ['{server.add('all.tsv', text.encode())}']}}}}}}"
        )
        places = survives(cli, ["prepare", "{home}/own.yaml"], fault, folder_and_ending)
    assert kinds(places) >= {"lock", "download", "stage", "dataset"}


@either_fault
def test_training(prepared, fault):
    places = survives(prepared, TRAIN, fault, lambda place: place.replace("valid-", "test-"))
    assert kinds(places) == {"lock", "record", "log", "state", "checkpoint", "model", "evaluation"}


@either_fault
def test_diagnosing(copy_of_trained, fault):
    command = ["diagnose", "ls", "--beams", 1, "--no-match"]
    places = survives(copy_of_trained, command, fault, folder_and_ending)
    assert kinds(places) == {"lock", "evaluation", "diagnosis"}


@either_fault
@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["report", "--table", 2, "--output"], "table.tex"),
        (["report", "--figure", "venn", "--output"], "venn.svg"),
        (["export", "ls", "--to", "fairseq", "--output"], "exported"),
    ],
    ids=["table", "figure", "export"],
)
def test_writing_for_the_user(copy_of_trained, fault, command, name):
    assert name in survives(copy_of_trained, [*command, f"{{home}}/{name}"], fault)


@pytest.mark.slow
def test_a_studys_page(copy_of_trained):
    places = survives(copy_of_trained, STUDY, errno.ENOSPC, folder_and_ending)
    assert "experiments/studies/mls-table6/report.html" in places


def test_a_run_that_ran_out_of_room_midway_is_interrupted_and_says_why(prepared):
    """A real limit, which lets the weights through and cuts the larger training state short."""
    unbroken = prepared(*TRAIN, "--json").json
    size = Run(prepared.workspace, "run").model_file.stat().st_size
    prepared("remove", "run", "--yes")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * size, limits[1]))
    try:
        message = prepared.refuses(*TRAIN)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert re.search(r"run/checkpoints/state-\d+\.safetensors: File too large.\n.*ulimit", message)
    shown = prepared("show", "run", "--json").json
    assert shown["status"] == "interrupted"
    assert shown["error"].startswith("runs/run/checkpoints/state-")
    assert prepared(*TRAIN, "--json").json["weights_sha256"] == unbroken["weights_sha256"]


def test_a_run_can_be_removed_from_a_full_disk(copy_of_trained):
    with Disk(copy_of_trained.home, errno.ENOSPC).mounted() as disk:
        copy_of_trained("remove", "ls", "--yes")
    assert disk.broke_at
    assert [path.name for path in copy_of_trained.workspace.runs.iterdir()] == ["mls"]


@pytest.mark.parametrize("command", ["runs", "show ls", "report", "compare ls mls", "translate ls"])
def test_reading_needs_no_write(copy_of_trained, command):
    with Disk(copy_of_trained.home, errno.EROFS).mounted():
        read_only = copy_of_trained(*command.split(), stdin=b"Sentence 7.\n")
    assert read_only == copy_of_trained(*command.split(), stdin=b"Sentence 7.\n")


@pytest.mark.parametrize(("command", "unbuffered"), [("runs", "1"), ("runs --json", "")])
def test_standard_output(trained, command, unbuffered):
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run(
            [sys.executable, "-m", "mlsctl", *command.split()],
            env=trained.env | {"PYTHONUNBUFFERED": unbuffered},
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert ended.returncode == 1
    assert ended.stderr.splitlines() == [
        "Error: standard output: No space left on device.",
        "Make room, then run the same command again.",
    ]


@pytest.fixture
def free(monkeypatch):
    usage = SimpleNamespace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    return usage


def test_a_run_that_may_not_fit_is_announced_and_its_estimate_holds(prepared, free, monkeypatch):
    free.free = peak = prepared(*TRAIN, "--dry-run", "--json").json["estimated_disk_bytes"]
    assert "needs up to" not in prepared(*TRAIN, "--dry-run").err
    free.free -= 1
    with Disk(prepared.home, errno.ENOSPC, lambda place: "epoch-2" in place).mounted():
        assert "This run needs up to" in prepared.refuses(*TRAIN)
    assert "needs up to" not in prepared(*TRAIN, "--dry-run").err  # It has some of that already.
    free.free = 0
    assert "This run needs up to" in prepared(*TRAIN).err
    files = Run(prepared.workspace, "run").folder.rglob("*")
    assert sum(path.stat().st_size for path in files if path.is_file()) < peak


def test_a_study_that_may_not_fit_is_announced_though_each_run_would(prepared, free, monkeypatch):
    def refuse(*_):
        raise KeyboardInterrupt

    free.free = prepared(*STUDY, "--dry-run", "--json").json["estimated_disk_bytes"]
    assert "needs up to" not in prepared(*STUDY, "--dry-run").err
    free.free -= 1
    monkeypatch.setattr("mlsctl.studies.local.executor.LocalExecutor.execute", refuse)
    assert "The study mls-table6 needs up to" in prepared.refuses(*STUDY)
