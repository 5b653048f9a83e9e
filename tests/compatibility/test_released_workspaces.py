"""A workspace that an earlier release wrote keeps working, wherever it is moved to."""

import json
import re

import pytest

from mlsctl import __version__
from mlsctl.files import FORMAT_VERSION
from tests.compatibility.formats import FORMATS, contents
from tests.compatibility.write_workspace import DIAGNOSE, PREPARE, TRAIN, UNFINISHED, results


def assert_keeps(found, expected, where=""):
    """`found` may have more keys, and its numbers may be rounded otherwise."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_keeps(found[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_keeps(*pair, f"{where}[{index}]")
    else:
        assert found == pytest.approx(expected, abs=1e-4), where


def test_every_format_has_a_workspace_without_a_machines_paths():
    assert [folder.name for folder in FORMATS] == [f"format-{n + 1}" for n in range(FORMAT_VERSION)]
    for folder in FORMATS:
        for name, content in contents(folder).items():
            assert not re.search(rb"/(tmp|home|work|Users)/", content), name


def test_it_lists_reports_and_translates_as_it_did(released):
    before = contents(released.workspace.root)
    found = results(released)
    assert_keeps(found["runs"], released.expected["runs"])
    assert_keeps(found["translations"], released.expected["translations"])
    assert_keeps(found["table"]["blocks"], released.expected["table"]["blocks"])

    for run in found["runs"]:
        assert run["status"] in released("show", run["name"]).out
        assert released("verify", run["name"], "--json").json["passed"]
    assert contents(released.workspace.root) == before


def test_its_commands_find_their_work_done(released):
    folders = released.workspace.runs, released.workspace.datasets
    before = [contents(folder) for folder in folders]
    released(*PREPARE)
    assert "mls is already done" in released(*TRAIN, "--smoothing", "mls").err
    released(*DIAGNOSE)
    assert [contents(folder) for folder in folders] == before


def test_its_interrupted_run_ends_where_an_unbroken_one_did(released):
    resumed = released(*UNFINISHED, "--json")
    assert (resumed.json["name"], resumed.json["status"]) == ("wls", "finished")
    assert "Continuing from update" in resumed.err
    assert_keeps(resumed.json["validation"], released.expected["unbroken_validation"])
    first = resumed.json["environment"][0]["versions"]["mlsctl"]
    assert first == __version__ or f"mlsctl was {first} and is now {__version__}" in resumed.err
    released("verify", "wls")


@pytest.mark.parametrize(
    ("record", "command"),
    [
        ("datasets/demo/current.json", ["vocab"]),
        ("datasets/demo/*/dataset.json", ["translate", "ls"]),
        ("datasets/demo/*/dataset.json", PREPARE),
        ("runs/ls/run.json", ["show", "ls"]),
        ("runs/ls/run.json", ["verify", "ls"]),
        ("runs/ls/outcome.json", [*TRAIN, "--name", "ls"]),
        ("runs/wls/environment.json", UNFINISHED),
        ("runs/ls/evaluations/test*/evaluation.json", ["compare", "ls", "mls"]),
        ("runs/ls/diagnostics/sweep-valid.json", DIAGNOSE),
        ("runs/ls/diagnostics/measures/*panel*.json", DIAGNOSE),
        ("stages/*/done/stage.json", PREPARE),
    ],
)
def test_a_newer_record_is_refused_and_left_alone(released, record, command):
    if record.startswith("stages"):
        released(*PREPARE)
    path = released.file(record)
    newer = json.dumps({"format": FORMAT_VERSION + 1, "laid out": "otherwise"})
    path.write_text(newer)

    refusal = released.run(*command)
    assert refusal.code == 1
    assert f"{path.name} has format {FORMAT_VERSION + 1}" in refusal.out + refusal.err
    assert "Upgrade mlsctl" in refusal.out + refusal.err
    assert path.read_text() == newer
    assert "mls" in released("runs").out
    assert "MLS" in released("report", "--table", 3).out
