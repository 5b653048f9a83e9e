import re

import pytest

from mlsctl.runs.store import Run
from tests.conftest import QUICK, sets


def test_runs_are_tested_against_the_first(trained):
    result = trained("compare", "ls", "mls", "ls", "--metric", "chrf", "--json").json
    other, itself = result["runs"]
    assert other["differences"] == {"smoothing": {"baseline": "ls", "run": "mls"}}
    (test,) = other["comparisons"]
    assert test["difference"] == pytest.approx(other["chrf"] - result["baseline"]["chrf"])
    described = [test[key] for key in ("metric", "test", "baseline", "test_set", "seeds")]
    assert described == ["chrf", "randomisation", "ls", "demo/test", 1]
    assert itself["comparisons"][0]["p_value"] == 1


def test_score_agrees_on_the_same_files(trained, tmp_path):
    first, second = (Run(trained.workspace, name).reported() for name in ("ls", "mls"))
    reference = tmp_path / "reference.txt"
    reference.write_text("".join(f"{line.reference}\n" for line in first.lines()))
    files = ["--ref", reference, "--hyp", first.text_file, "--hyp", second.text_file]

    def row(result):
        return next(
            line.split() for line in result.out.splitlines() if re.match(r"chrf .*\[", line)
        )

    assert row(trained("compare", "ls", "mls")) == row(trained("score", *files, "--lang", "en"))


def test_different_test_sets_are_not_compared(copy_of_trained):
    cli = copy_of_trained
    cli("prepare", "demo", *sets("generate.train=200", "generate.valid=9", "generate.test=30"))
    cli("train", *QUICK, "--epochs", 1, "--name", "other")
    assert "different 'test' sets" in cli.refuses("compare", "ls", "other")


def test_one_run_is_not_enough(trained):
    assert "two runs" in trained.refuses("compare", "ls")


def test_a_metric_with_another_signature_is_left_out_with_a_warning(copy_of_trained):
    record = Run(copy_of_trained.workspace, "mls").reported().folder / "evaluation.json"
    record.write_text(record.read_text().replace("tok:13a", "tok:intl"))
    result = copy_of_trained("compare", "ls", "mls", "--metric", "bleu", "--metric", "chrf")
    assert "mls is not tested on bleu:" in result.err
