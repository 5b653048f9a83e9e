"""A workspace that an earlier release wrote keeps working, wherever it is moved to."""

import json
import re

import pytest

from mlsctl import __version__
from mlsctl.files import FORMAT_VERSION
from tests.compatibility.formats import DIAGNOSE, FORMATS, PREPARE, UNFINISHED, contents
from tests.compatibility.write_workspace import TRAIN, ask


def assert_keeps(found, expected, where=""):
    """`found` may have more keys, and its numbers may be rounded otherwise."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            if key == "interval" and "p_value" in expected:
                assert_follows_from_the_test(found[key], expected, where)
            else:
                assert_keeps(found[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_keeps(*pair, f"{where}[{index}]")
    else:
        assert found == pytest.approx(expected, abs=1e-4), where


def assert_follows_from_the_test(interval, released, where):
    """Up to 0.2.0, one seed had a bootstrap interval, which could disagree with its p-value."""
    low, high = interval
    assert (low + high) / 2 == pytest.approx(released["difference"], abs=1e-4), where
    assert (low > 0 or high < 0) == (released["p_value"] < 0.05), where


def test_every_format_has_a_workspace_without_a_machines_paths():
    records = [path for folder in FORMATS for path in folder.glob("workspace/runs/*/run.json")]
    formats = {json.loads(path.read_bytes())["format"] for path in records}
    assert formats == set(range(1, FORMAT_VERSION + 1))
    for folder in FORMATS:
        for name, content in contents(folder).items():
            assert not re.search(rb"/(tmp|home|root|work|Users)/", content), name


def test_it_answers_as_its_release_did_and_nothing_is_written(each_release):
    cli, answers = each_release, each_release.expected["answers"]
    before = contents(cli.workspace.root)
    for question, answer in answers.items():
        assert_keeps(ask(cli, question), answer, question)
    for run in answers["runs"]:
        assert run["status"] in cli("show", run["name"]).out
        assert cli("verify", run["name"], "--json").json["passed"]
    assert contents(cli.workspace.root) == before


def test_its_commands_find_their_work_done(each_release):
    cli = each_release
    folders = cli.workspace.runs, cli.workspace.datasets
    before = [contents(folder) for folder in folders]
    for command in cli.expected["commands"]:
        notes = cli(*command).err
        assert command[0] not in ("train", "import") or "is already" in notes, command
        after = [contents(folder) for folder in folders]
        for name in before[0] if command[0] == "diagnose" else ():
            if "diagnostics" in name.parts:  # They gain hashes and influences.
                assert_keeps(json.loads(after[0][name]), json.loads(before[0][name]), str(name))
                before[0][name] = after[0][name]
        assert after == before, command


def test_its_interrupted_run_ends_where_an_unbroken_one_did(each_release):
    cli = each_release
    resumed = cli(*cli.expected["unfinished"], "--json")
    assert (resumed.json["name"], resumed.json["status"]) == ("wls", "finished")
    assert "Continuing from update" in resumed.err
    assert_keeps(resumed.json["validation"], cli.expected["unbroken_validation"])
    first = resumed.json["environment"][0]["versions"]["mlsctl"]
    assert first == __version__ or f"mlsctl was {first} and is now {__version__}" in resumed.err
    cli("verify", "wls")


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
