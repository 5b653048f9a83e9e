import json

import pytest

from mlsctl.files import file_sha256
from mlsctl.models.weights import load_weights, save_weights
from mlsctl.runs.store import Run
from tests.cli.test_stored_evaluations import as_in_0_2_0
from tests.reports.fabrication import rewrite


@pytest.fixture
def run(copy_of_trained):
    return Run(copy_of_trained.workspace, "ls")


def failures(cli):
    result = cli.run("verify", "ls", "--json")
    assert (result.code, result.json["passed"]) == (1, False)
    failed = (check for check in result.json["checks"] if not check["passed"])
    return {check["subject"].partition("-")[0]: " ".join(check["problems"]) for check in failed}


def test_an_intact_run_passes_every_check(trained):
    found = trained("verify", "mls", "--json").json
    subjects = [check["subject"].partition("-")[0] for check in found["checks"]]
    assert subjects == ["records", "data", "weights", "checkpoints", "test", "valid"]
    assert "its scores follow from its translations" in trained("verify", "mls").out


def test_one_changed_weight_fails(cli, run):
    weights = {name: tensor.clone() for name, tensor in load_weights(run.model_file).items()}
    next(iter(weights.values())).view(-1)[0] += 1e-3
    save_weights(run.model_file, weights)
    assert failures(cli).keys() == {"weights"}
    shown = cli.run("verify", "ls")
    assert "FAILED  weights" in shown.out
    assert "failed 1 of 6" in shown.err


def test_a_cut_checkpoint_fails(cli, run):
    path = run.folder / "checkpoints" / "epoch-4.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    assert "epoch-4" in failures(cli)["checkpoints"]


def test_changed_data_fails_even_with_its_hash_brought_up_to_date(cli, run):
    folder, name = run.dataset().folder, "text/train.tokenized.en"
    (folder / name).write_text("Another text.\n")
    assert name in failures(cli)["data"]
    new_hash = {name: file_sha256(folder / name)}
    rewrite(folder / "dataset.json", lambda record: record["files"].update(new_hash))
    assert "dataset.json is missing or damaged" in failures(cli)["data"]


def test_changed_settings_fail(cli, run):
    rewrite(run.folder / "run.json", lambda record: record["settings"].update(alpha=0.3))
    assert failures(cli).keys() == {"records"}


def test_a_changed_score_fails(cli, run):
    path = run.reported().folder / "evaluation.json"
    rewrite(path, lambda record: record["scores"]["chrf"].update(value=99))
    [(subject, problem)] = failures(cli).items()
    assert subject == "test"
    assert "evaluation.json is damaged or was edited" in problem


def test_changed_translations_fail_even_with_their_hash_brought_up_to_date(cli, run):
    path = run.reported().folder / "hypotheses.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    rows[0]["translations"][0]["text"] = rows[0]["reference"]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "hypotheses.jsonl is missing or damaged" in failures(cli)["test"]

    new_hash = {path.name: file_sha256(path)}
    as_in_0_2_0(run.reported())  # Its record has no hash of its own.
    rewrite(path.with_name("evaluation.json"), lambda record: record["files"].update(new_hash))
    problems = failures(cli)["test"]
    assert "hypotheses.txt is not the text that was scored" in problems
    assert "chrf is recorded as" in problems


def test_a_lost_evaluation_fails(cli, run):
    run.reported().folder.rename(cli.home / "elsewhere")
    assert failures(cli).keys() == {"test"}
