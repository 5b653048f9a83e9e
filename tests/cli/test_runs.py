"""`runs`, `show` and `remove`."""

import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from mlsctl.runs.store import Run
from tests.conftest import sets
from tests.reports.fabrication import MLS, Lab, rewrite, rewrite_record


def names(cli):
    return [run["name"] for run in cli("runs", "--json").json]


def test_runs_are_listed_with_their_scores(trained):
    listed = trained("runs", "--json").json
    assert [(run["label"], run["status"]) for run in listed] == [
        ("LS+VS", "finished"),
        ("MLS", "finished"),
    ]
    assert f"{listed[1]['bleu']:.2f}" in trained("runs").out.splitlines()[-1]
    assert trained("runs", "--data", "other", "--json").json == []


def test_runs_shows_what_differs_and_disk_use(prepared):
    lab = Lab(prepared.workspace)
    first = lab.run(MLS, name="a1", dropout=0.1)
    lab.run(MLS, name="a2", dropout=0.1, seed=2)
    lab.run(MLS, name="b", dropout=0.25)
    header, _, *rows = (line.split() for line in prepared("runs").out.splitlines())
    assert header[3:6] == ["dropout", "seed", "bleu"]
    assert [row[3:5] for row in rows] == [["0.1", "1"], ["0.1", "2"], ["0.25", "1"]]
    listed = prepared("runs", "a*", "a1", "--json").json
    assert [run["differs"] for run in listed] == [{"seed": 1}, {"seed": 2}]
    files = [path for path in first.folder.rglob("*") if path.is_file()]
    assert listed[0]["disk_bytes"] == sum(path.stat().st_size for path in files)
    assert "No run matches 'c*'" in prepared.refuses("runs", "c*")


@pytest.mark.parametrize("arguments", [["--help"], ["runs"]])
def test_quick_commands_import_nothing_heavy(trained, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "mlsctl", *arguments]
    result = subprocess.run(command, env=trained.env, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "sacrebleu", "httpx", "matplotlib"}


def test_show_takes_the_start_of_a_name(trained):
    shown = trained("show", "ml").out
    assert "smoothing=mls" in shown
    assert Run(trained.workspace, "mls").outcome.weights_sha256 in shown


def test_a_name_stays_text(copy_of_trained):
    runs = copy_of_trained.workspace.runs
    (runs / "ls").rename(runs / "[red]é & <b>")
    assert "[red]é & <b>" in copy_of_trained("runs").out
    assert "[red]é & <b>" in copy_of_trained("compare", "[red]", "mls").out


def test_a_damaged_or_newer_run_hides_no_other(copy_of_trained):
    record = Run(copy_of_trained.workspace, "ls").folder / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 99}))
    assert "Upgrade mlsctl" in copy_of_trained.refuses("show", "ls")
    record.write_text('{"format": 1, "id"')
    assert "Leaving out the run ls" in copy_of_trained("runs").err
    assert names(copy_of_trained) == ["mls"]
    copy_of_trained("remove", "ls", "--yes")
    assert not record.parent.exists()


def test_remove_asks_first(copy_of_trained):
    cli = copy_of_trained
    assert "--yes" in cli.refuses("remove", "ls")
    cli.refuses("remove", "ls", stdin=b"n\n")
    cli.refuses("remove", "ls", "ml", "--yes")
    cli.refuses("remove", "..", "--yes")
    assert names(cli) == ["ls", "mls"]
    cli("remove", "ls", stdin=b"y\n")
    assert names(cli) == ["mls"]


def test_a_dataset_goes_only_with_its_runs(copy_of_trained):
    cli = copy_of_trained
    assert "is used by mls" in cli.refuses("remove", "demo", "ls", "--yes")
    removed = cli("remove", "demo", "ls", "mls", "--yes", "--json").json["removed"]
    assert [thing["kind"] for thing in removed] == ["run", "run", "dataset"]
    assert "There is no dataset" in cli.refuses("train")


def test_preparing_again_leaves_runs_their_own_version(copy_of_trained):
    cli = copy_of_trained
    before = cli("translate", "ls", stdin=b"Sentence 7.\n").out
    cli("prepare", "demo", "--merges", 20, *sets("generate.train=100"))
    assert cli("translate", "ls", stdin=b"Sentence 7.\n").out == before


def test_a_damaged_dataset_is_not_reported_as_removed(prepared):
    (record,) = prepared.workspace.datasets.glob("demo/*/dataset.json")
    record.write_text("{")
    assert "delete the folder" in prepared.refuses("remove", "demo", "--yes")


def test_a_runs_folder_leads_to_its_name(trained):
    assert "Did you mean 'mls'?" in trained.refuses("show", Run(trained.workspace, "mls").folder)


def test_show_folds_the_evaluations_of_a_diagnosis(copy_of_trained):
    cli = copy_of_trained
    cli("diagnose", "ls", "--temperatures", 1, "--beams", "2,5", "--no-match")
    cli("evaluate", "ls", "--beam", 3)
    shown = cli("show", "ls").out
    assert [line.split("-max")[0] for line in shown.splitlines() if "-final-" in line] == [
        "test-final-beam3",
        "test-final-beam5",
        "valid-final-beam5",
    ]
    assert "And 2 more from `mlsctl diagnose`" in shown


def test_a_pattern_shows_what_it_would_remove(copy_of_trained):
    cli = copy_of_trained
    assert "Delete the run ls, the run mls?" in cli.refuses("remove", "*", stdin=b"n\n")
    assert "No run matches" in cli.refuses("remove", "dem*", "--yes")
    cli("remove", "m*", stdin=b"y\n")
    assert names(cli) == ["ls"]


def test_a_run_works_without_its_checkpoints(copy_of_trained):
    cli, run = copy_of_trained, Run(copy_of_trained.workspace, "ls")
    early = ["evaluate", "ls", "--checkpoint", "epoch-4", "--beam", 1, "--json"]
    stored, text = cli(*early).json, cli("translate", "ls", stdin=b"Sentence 7.\n").out
    size = sum(path.stat().st_size for path in run.checkpoints_folder.iterdir())
    Run(cli.workspace, "mls").update_outcome(status="interrupted")
    assert "not finished" in cli.refuses("remove", "--checkpoints", "mls", "--yes")
    assert "the checkpoints of ls (" in cli.refuses("remove", "--checkpoints", "*")

    assert cli("remove", "--checkpoints", "*", "--yes", "--json").json["freed_bytes"] == size

    assert [path.parent.name for path in cli.workspace.runs.glob("*/checkpoints")] == ["mls"]
    assert cli(*early).json == stored
    assert cli("translate", "ls", stdin=b"Sentence 7.\n").out == text
    cli("verify", "ls")
    assert "checkpoints of ls were removed" in cli.refuses("translate", "ls", "--checkpoint", 4)


def test_checkpoints_stay_if_the_final_model_is_damaged(copy_of_trained):
    run = Run(copy_of_trained.workspace, "ls")
    run.model_file.write_bytes(b"")
    assert "model.safetensors" in copy_of_trained.refuses("remove", "--checkpoints", "ls", "--yes")
    assert run.checkpoints_folder.exists()


@pytest.mark.parametrize(
    ("change", "is_old"),
    [
        (lambda record: record["settings"].update(alpha=0.3), True),
        (lambda record: record.update(label="WLS"), True),
        (lambda record: record["data"]["overlap"].update(test=7), False),
    ],
)
def test_an_edited_record_is_not_believed(copy_of_trained, change, is_old):
    cli, run = copy_of_trained, Run(copy_of_trained.workspace, "mls")
    rewrite_record(run, change) if is_old else rewrite(run.folder / "run.json", change)
    for command in (["show", "mls"], ["compare", "ls", "mls"]):
        assert "run.json does not describe the run" in cli.refuses(*command)
    assert "Leaving out the run mls" in cli.run("report", "--table", 4).err


def test_verify_compares_an_old_record_with_its_dataset(copy_of_trained):
    run = Run(copy_of_trained.workspace, "ls")
    rewrite_record(run, lambda record: record["data"]["overlap"].update(test=7))
    assert "disagree on: overlap" in copy_of_trained.run("verify", "ls").out


def test_an_edited_log_is_not_believed(copy_of_trained):
    history = Run(copy_of_trained.workspace, "ls").history
    history.path.write_text(history.path.read_text().replace(str(history.rows()[-1].nll), "0.1"))
    assert "metrics.jsonl is not the log" in copy_of_trained.refuses("show", "ls")
    assert "metrics.jsonl is not the log" in copy_of_trained("report", "--claims").err


@pytest.mark.parametrize(
    "study", ["multi30k-deen", "multi30k-ende", "multi30k-mls", "tatoeba-deen"]
)
def test_show_takes_a_published_record(cli, study):
    record = min((Path(__file__).parents[2] / "docs" / "records" / study).iterdir())
    with tarfile.open(record) as archive:
        archive.extractall(cli.workspace.root, filter="data")
    [name] = names(cli)
    shown = cli("show", name).out
    for evaluation in cli("show", name, "--json").json["evaluations"]:
        assert re.search(rf"{evaluation['key']} .* {evaluation['bleu']:.2f} ", shown)
