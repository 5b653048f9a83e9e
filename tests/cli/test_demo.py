import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.compatibility import interface
from tests.conftest import QUICK, sets

SMALL = [*QUICK[:-2], *sets("max_len_b=3", "beam=1", "max_updates=1", "device=cpu")]


@pytest.fixture
def cli_with_small_corpus(prepared, monkeypatch):
    monkeypatch.chdir(prepared.home)
    monkeypatch.setattr("mlsctl.studies.local.executor.available_cores", lambda: 1)
    shutil.move(prepared.workspace.root, "mlsctl-demo")
    return prepared


def test_the_demo_fills_table_3_in_its_own_workspace_and_a_second_call_reuses_it(
    cli_with_small_corpus,
):
    cli = cli_with_small_corpus
    shown = cli("demo", *SMALL).out
    assert shown.index("Table 2") < shown.index("Table 3") < shown.index("report.html")
    assert "synthetic" in shown
    assert not cli.workspace.root.exists()

    again = cli("demo", *SMALL, "--json").json
    assert [run["label"] for run in again["runs"]] == ["Transformer", "VS", "LS", "LS+VS", "MLS"]
    assert all(run["reused"] for run in again["runs"])
    assert "<html" in Path(again["page"]).read_text()
    assert all(f"  {command}\n" in shown for command in again["next_commands"])
    promised = interface.pinned()["json"]
    assert again.keys() >= {*promised["reproduce"], "workspace", "next_commands"}
    assert again["runs"][0].keys() >= set(promised["reproduce .runs[]"])


@pytest.mark.slow
def test_the_next_commands_work_as_printed(cli_with_small_corpus):
    cli = cli_with_small_corpus
    commands = re.findall(r"^  ([^#\s].*)$", cli("demo", *SMALL).out.split("Try next")[1], re.M)
    assert len(commands) == 5
    for command in commands:
        done = subprocess.run(command, shell=True, env=cli.env, capture_output=True, text=True)
        assert (done.returncode, bool(done.stdout)) == (0, True), (command, done.stderr)
