import os
import signal

import pytest

from mlsctl import __version__
from mlsctl.runs.repetition import rerun
from mlsctl.runs.store import Run, run_names
from mlsctl.training.native import NativeEngine
from tests.compatibility.formats import FORMATS, Released, contents
from tests.compatibility.write_workspace import TRAIN
from tests.conftest import sets
from tests.reports.fabrication import rewrite, table

SHORT = ["train", *TRAIN[3:], "--epochs"]


@pytest.fixture
def cli(tmp_path):
    """The smallest workspace that there is."""
    return Released.copy(FORMATS[0], tmp_path)


def test_a_stopped_rerun_resumes_with_the_recorded_choices_and_changes_nothing_else(
    cli, monkeypatch
):
    monkeypatch.setattr("mlsctl.runs.environment.default_threads", lambda: 2)
    cli(*SHORT, 1, "--name", "short", *sets("threads=1", "micro_batch_tokens=100"))
    original = Run(cli.workspace, "short")
    before, table_before, real = contents(original.folder), table(cli, 3), NativeEngine.update

    def signalling(*arguments):
        os.kill(os.getpid(), signal.SIGTERM)
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NativeEngine, "update", signalling)
        assert cli.run("rerun", "short").code == 130
    assert table(cli, 3) == table_before

    resumed = cli("rerun", "short", "--json")
    assert "Continuing from update 1." in resumed.err
    assert (resumed.json["identical"], resumed.json["differences"]) == (True, [])
    repeat = Run(cli.workspace, resumed.json["repeat"]["name"])
    assert repeat.attempts()[0]["runtime"] == original.attempts()[0]["runtime"]
    assert contents(repeat.folder).keys() == before.keys()
    assert contents(original.folder) == before
    assert table(cli, 3) == table_before

    again = cli("rerun", "short")
    assert "already done" in again.err
    assert "The weights are identical." in again.out


def test_a_continued_run_is_repeated_from_its_start(cli):
    cli(*SHORT, 1)
    cli(*SHORT, 2, "--name", "longer")
    found = rerun(Run(cli.workspace, "longer"), name="again")
    assert found.original.record.continues
    assert (found.repeat.record.continues, found.identical) == (None, True)


def test_other_weights_come_with_what_was_different(cli):
    cli(*SHORT, 1, "--name", "short")

    def as_if_elsewhere(record):
        [attempt] = record["sittings"]
        attempt["versions"]["mlsctl"] = "0.0.1"
        attempt["hardware"] = "Another GPU"
        attempt["runtime"].update(device="cuda:99", threads=64, precision="bf16")

    rewrite(cli.file("runs/short/environment.json"), as_if_elsewhere)
    shown = cli(
        "rerun", "short", "--device", "cpu", *sets("threads=1", "micro_batch_tokens=50")
    ).out
    assert "The weights differ." in shown
    for change in (
        f"mlsctl was 0.0.1 and is now {__version__}",
        "hardware was Another GPU and is now",
        "threads was 64 and is now 1",
        "precision was bf16 and is now fp32",
        "micro_batch_tokens was null and is now 50",
    ):
        assert change in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wls", "no final weights"),
        ("ls --name ls", "the run itself"),
        ("ls --name mls", "belongs to another run"),
        ("ls --set seed=2", "would not be a repeat"),
        ("ls --set thread=2", "Did you mean 'threads'?"),
        ("ls --device abacus", "not a device"),
    ],
)
def test_what_cannot_be_repeated_is_refused(cli, arguments, message):
    before = run_names(cli.workspace)
    assert message in cli.refuses("rerun", *arguments.split())
    assert run_names(cli.workspace) == before


def test_an_imported_run_can_be_verified_but_not_repeated(cli):
    cli("export", "mls", "--to", "fairseq", "--output", cli.home / "exported")
    cli("import", cli.home / "exported" / "model.pt", "--data", "demo", "--name", "imported")
    assert "was imported" in cli.refuses("rerun", "imported")
    assert "its scores follow" in cli("verify", "imported").out


def test_changed_data_is_refused(cli):
    cli.file("datasets/demo/*/shared/train*.bin").write_bytes(b"")
    assert "Prepare the dataset again" in cli.refuses("rerun", "ls")
