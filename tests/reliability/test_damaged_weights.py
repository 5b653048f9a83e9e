"""No command computes with weights or settings that are not the run's own."""

import shutil
from pathlib import Path

import pytest
import torch

from mlsctl.errors import DamagedFileError
from mlsctl.models.weights import load_notes, load_weights, save_weights
from mlsctl.runs.store import Run
from mlsctl.runs.translator import find_checkpoint
from mlsctl.training.checkpoints import Checkpoints
from tests.conftest import QUICK
from tests.reports.fabrication import rewrite

RELEASED = Path(__file__).parents[1] / "compatibility" / "release-0.1.0" / "workspace"


def flip_bit(path):
    """The lowest of the last weight."""
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)


@pytest.fixture
def run(copy_of_trained):
    return Run(copy_of_trained.workspace, "ls")


def assert_every_reader_refuses(cli, run, words):
    evaluations = run.evaluations()
    for command in (
        ["translate", "ls"],
        ["evaluate", "ls", "--beam", 2],
        ["diagnose", "ls"],
        ["export", "ls", "--to", "fairseq", "--output", cli.home / "exported"],
    ):
        result = cli.run(*command, stdin=b"a\n")
        assert (result.code, result.out) == (1, "")
        assert words in result.err
    run.update_outcome(status="interrupted")
    assert words in cli.refuses("train", "--name", "ls", "--epochs", 4, *QUICK, "--set", "beam=2")
    assert run.evaluations() == evaluations
    assert not (cli.home / "exported").exists()


def test_a_flipped_bit_in_the_model_is_refused(cli, run):
    flip_bit(run.model_file)
    assert_every_reader_refuses(cli, run, f"{run.model_file} does not hold the weights")


def test_the_model_of_another_run_is_refused(cli, run):
    shutil.copyfile(Run(cli.workspace, "mls").model_file, run.model_file)
    assert_every_reader_refuses(cli, run, f"{run.model_file} does not hold the weights")


def test_edited_settings_that_the_weights_would_fit_are_refused(cli, run):
    rewrite(run.folder / "run.json", lambda record: record["settings"].update(heads=2))
    assert_every_reader_refuses(cli, run, "run.json does not describe the run")


def test_a_model_without_a_hash_of_its_own_is_checked_against_the_outcome(cli):
    shutil.copytree(RELEASED, cli.workspace.root)
    cli("translate", "ls", "--checkpoint", "last", stdin=b"a\n")
    flip_bit(Run(cli.workspace, "ls").model_file)
    assert "model.safetensors does not hold" in cli.refuses("translate", "ls", stdin=b"a\n")


def test_a_changed_or_exchanged_epoch_is_refused(cli, run):
    checkpoints = Checkpoints(run.folder)
    flip_bit(checkpoints.epoch(2))
    shutil.copyfile(checkpoints.epoch(4), checkpoints.epoch(3))
    for epoch in 2, 3:
        message = cli.refuses("translate", "ls", "--checkpoint", epoch, stdin=b"a\n")
        assert f"{checkpoints.epoch(epoch)} does not hold the weights" in message
    assert "epoch-2.safetensors does not hold" in cli.run("verify", "ls", "--json").out


def test_an_edited_log_does_not_change_the_best_epoch(run):
    best, loss = find_checkpoint(run, "best"), run.history.validations()[1].loss
    run.history.path.write_text(run.history.path.read_text().replace(str(loss), "0.1"))
    assert find_checkpoint(run, "best") == best != Checkpoints(run.folder).epoch(2)


def test_no_flipped_bit_of_a_file_changes_what_is_read(tmp_path):
    path, weights = tmp_path / "state.safetensors", {"a": torch.ones(2), "b": torch.tensor(3.0)}
    save_weights(path, weights, {"position": {"update": 7}})
    content, notes = path.read_bytes(), load_notes(path)
    for bit in range(8 * len(content)):
        changed = bytearray(content)
        changed[bit // 8] ^= 1 << bit % 8
        path.write_bytes(changed)
        try:
            found = load_weights(path), load_notes(path)
        except DamagedFileError:
            continue
        torch.testing.assert_close(found[0], weights, rtol=0, atol=0)
        assert found[1] == notes
