"""`mlsctl setup fairseq` and `mlsctl doctor`, with a conda client that only pretends."""

import json
import os

import pytest
import torch

from mlsctl.training.fairseq.install import PYTHON_VARIABLE

CONTENTS = {"python": "3.10.0", "fairseq": "0.12.3", "torch": "2.10.0", "gpus": 0}


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def client(without_fairseq, tmp_path, monkeypatch):
    """Makes an environment whose Python answers as fairseq's would. `$4` is the prefix."""
    python = script(tmp_path / "python", f"echo '{json.dumps(CONTENTS)}'")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    body = f'echo "$@" >> {tmp_path}/calls; mkdir -p "$4/bin"; cp {python} "$4/bin"'
    return script(tmp_path / "bin/micromamba", body)


def test_it_builds_once_from_conda_forge_alone(cli, client, tmp_path):
    assert cli("doctor", "--json").json["fairseq"]["ready"] is False
    assert CONTENTS.items() <= cli("setup", "fairseq", "--json").json.items()
    assert "already set up" in cli("setup", "fairseq").err
    [call] = (tmp_path / "calls").read_text().splitlines()
    assert "--override-channels --channel conda-forge python=3.10 fairseq=0.12.3" in call
    assert "ready: fairseq 0.12.3" in cli("doctor").out

    cli("setup", "fairseq", "--force")
    assert len((tmp_path / "calls").read_text().splitlines()) == 2


def test_half_an_environment_is_never_used(cli, client):
    working = client.read_text()
    client.write_text(f"{working}echo no space >&2; exit 1\n")
    log = cli.home / "cache/fairseq/setup.log"
    assert str(log) in cli.refuses("setup", "fairseq")
    assert "no space" in log.read_text()
    assert "not set up" in cli("doctor").out

    client.write_text(working)
    assert "0.12.3" in cli("setup", "fairseq").out


def test_a_named_python_is_checked_and_nothing_is_built(cli, client, tmp_path, monkeypatch):
    monkeypatch.setenv(PYTHON_VARIABLE, str(tmp_path / "python"))
    assert str(tmp_path / "python") in cli("setup", "fairseq").out
    script(tmp_path / "python", "echo \"No module named 'fairseq'\" >&2; exit 1")
    assert "No module named 'fairseq'" in cli.refuses("setup", "fairseq")
    monkeypatch.setenv(PYTHON_VARIABLE, str(tmp_path / "absent"))
    assert "not a file" in cli("doctor", "--json").json["fairseq"]["problem"]
    assert not (tmp_path / "calls").exists()


def test_a_machine_with_no_client_and_no_compiler_is_told_so(without_fairseq, cli, monkeypatch):
    monkeypatch.setenv("PATH", str(cli.home))
    assert "With pip, fairseq needs" in cli.refuses("setup", "fairseq")
    assert "none of micromamba" in cli.refuses("setup", "fairseq", "--with", "conda")


def test_doctor_reports_the_machine_and_writes_nothing(without_fairseq, cli):
    machine = cli("doctor", "--json").json
    assert machine["devices"][0]["device"] == "cpu"
    assert machine["versions"]["torch"].startswith(torch.__version__.partition("+")[0])
    assert machine["workspace"]["free_bytes"] > 0
    assert list(cli.home.iterdir()) == []
