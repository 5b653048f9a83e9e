"""Commands that meet on one run or dataset, and what a killed removal leaves."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.faults.contents import contents
from mlsctl import files
from mlsctl.data.dataset import open_dataset
from mlsctl.data.prepare import prepare
from mlsctl.errors import BusyError, MlsctlError
from mlsctl.runs import records, removal, train
from mlsctl.runs.plan import plan_run
from mlsctl.runs.removal import find_removable, remove
from mlsctl.runs.store import Run
from tests.conftest import GREEDY, QUICK, sets


@pytest.mark.parametrize("command", ["evaluate ls --beam 2", "diagnose ls", "remove ls --yes"])
def test_a_run_that_is_held_is_refused_and_left_alone(copy_of_trained, command, monkeypatch):
    monkeypatch.setattr(files, "_GRACE_SECONDS", 0.01)
    run = Run(copy_of_trained.workspace, "ls")
    before = contents(run.folder)
    with run.lock():
        assert "The run ls is in use by process" in copy_of_trained.refuses(*command.split())
    assert contents(run.folder) == before


def test_two_preparations_at_once_make_one_dataset(cli, caplog):
    small = {"merges": 50, "generate": {"train": 100, "valid": 5, "test": 5}}
    with caplog.at_level("INFO", "mlsctl"), ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: prepare(cli.workspace, "demo", overrides=small), "ab")
    assert first.ref == second.ref
    assert not first.damaged_files()
    assert caplog.text.count("Reusing the stage") == 3


def test_preparing_again_changes_no_run_and_its_data_stays(copy_of_trained):
    cli, old = copy_of_trained, open_dataset(copy_of_trained.workspace, "demo")
    before = contents(cli.workspace.runs), contents(old.folder)
    cli("prepare", "demo", "--merges", 20, *sets("generate.train=100"))
    assert (contents(cli.workspace.runs), contents(old.folder)) == before
    assert "ls is already done" in cli("train", "--data", old.ref, "--epochs", 4, *QUICK).err
    assert "is used by ls, mls" in cli.refuses("remove", old.ref, "--yes")
    cli("remove", open_dataset(cli.workspace, "demo").ref, "--yes")
    assert not open_dataset(cli.workspace, "demo").damaged_files()


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("outcome.json", "{", "is used by ls"),
        ("run.json", "{", "ls may use the dataset"),
        ("run.json", json.dumps({"format": 99}), "Upgrade mlsctl"),
    ],
)
def test_a_run_that_cannot_be_read_keeps_its_dataset(copy_of_trained, file, text, words):
    (Run(copy_of_trained.workspace, "ls").folder / file).write_text(text)
    assert words in copy_of_trained.refuses("remove", "demo", "mls", "--yes")
    copy_of_trained("remove", "demo", "ls", "mls", "--yes")


def test_a_run_that_starts_while_the_user_is_asked_keeps_its_dataset(prepared, trained):
    (dataset,) = find_removable(prepared.workspace, ["demo"])
    shutil.copytree(trained.workspace.runs, prepared.workspace.runs)
    with pytest.raises(MlsctlError, match="is used by ls, mls"):
        remove(prepared.workspace, dataset)


def test_a_run_whose_folder_is_being_made_keeps_its_dataset(prepared, monkeypatch):
    dataset, write_json, refused = open_dataset(prepared.workspace, "demo"), records.write_json, []

    def removing_first(*arguments):
        with pytest.raises(BusyError, match="The dataset 'demo' is in use") as error:
            remove(prepared.workspace, dataset)
        refused.append(error)
        write_json(*arguments)

    monkeypatch.setattr(files, "_GRACE_SECONDS", 0.01)
    monkeypatch.setattr(records, "write_json", removing_first)
    prepared("train", "--epochs", 1, *QUICK, *GREEDY)
    assert refused


def test_no_run_is_made_between_the_last_check_and_the_deletion(prepared, monkeypatch):
    dataset, remove_dataset = open_dataset(prepared.workspace, "demo"), removal.remove_dataset
    plan = plan_run(prepared.workspace, dataset, {"max_updates": 1})
    is_waiting, training = threading.Event(), []

    def starting_a_run_first(*arguments):
        training.append(pool.submit(train.train, plan))
        training[0].add_done_callback(lambda _: is_waiting.set())
        is_waiting.wait()
        remove_dataset(*arguments)

    monkeypatch.setattr(files, "_GRACE_SECONDS", 0.01)
    monkeypatch.setattr(files.log, "info", lambda *_: is_waiting.set())
    monkeypatch.setattr(removal, "remove_dataset", starting_a_run_first)
    with ThreadPoolExecutor() as pool:
        remove(prepared.workspace, dataset)
    with pytest.raises(MlsctlError, match="has been removed"):
        training[0].result()
    assert not plan.run.exists


def test_the_same_command_frees_what_a_killed_removal_left(copy_of_trained, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        copy_of_trained("remove", "demo", "ls", "mls", "--yes")
    assert list(copy_of_trained.home.rglob("*.safetensors"))
    copy_of_trained.refuses("remove", "demo", "ls", "mls", "--yes")
    left = [path for path in copy_of_trained.home.rglob("*") if path.is_file()]
    assert {path.suffix for path in left} == {".lock"}
