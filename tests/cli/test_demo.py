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


def test_the_demo_fills_table_3_ends_with_a_verdict_and_reuses_its_own_workspace(
    cli_with_small_corpus,
):
    cli = cli_with_small_corpus
    shown = cli("demo", *SMALL).out
    assert shown.index("Table 2") < shown.index("Table 3") < shown.index("report.html")
    assert "synthetic" in shown
    assert not cli.workspace.root.exists()

    again = cli("demo", *SMALL, "--json").json
    variants = ["Transformer", "VS", "LS", "LS+VS", "MLS"]
    assert [run["label"] for run in again["runs"]] == variants + variants[3:] * 2
    [mls] = (each for each in again["comparisons"] if each["arm"] == "MLS")
    assert (mls["baseline"], mls["paired"], mls["margin"]) == ("LS+VS", True, 0.3)
    assert f"{mls['difference']:+.2f} sacreBLEU, over 3 seeds" in shown
    assert shown.split()[-2:] == ["Verdict", mls["verdict"]]
    assert all(run["reused"] for run in again["runs"])
    assert "<html" in Path(again["page"]).read_text()
    assert all(f"  {command}\n" in shown for command in again["next_commands"])
    promised = interface.pinned()["json"]
    assert again.keys() >= {*promised["reproduce"], "workspace", "next_commands"}
    assert again["runs"][0].keys() >= set(promised["reproduce .runs[]"])

    one_seed = cli("demo", *SMALL, "--set", "seed=1")
    assert "0 run(s) to do" in one_seed.err
    assert "over 1 seed\n" in one_seed.out
    assert one_seed.out.split()[-2:] == ["Verdict", "inconclusive"]


@pytest.mark.slow
def test_the_next_commands_work_as_printed(cli_with_small_corpus):
    cli = cli_with_small_corpus
    commands = re.findall(r"^  ([^#\s].*)$", cli("demo", *SMALL).out.split("Try next")[1], re.M)
    assert len(commands) == 4
    for command in commands:
        done = subprocess.run(command, shell=True, env=cli.env, capture_output=True, text=True)
        assert (done.returncode, bool(done.stdout)) == (0, True), (command, done.stderr)
