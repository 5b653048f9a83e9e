import re
import shlex

import pytest

from mlsctl.runs.comparison import compare_runs
from mlsctl.runs.store import Run
from tests.cli.test_stored_evaluations import as_in_0_2_0
from tests.compatibility.formats import contents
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
        return re.search(r"[+-]\d+\.\d\d +\[.*\] +\S+", result.out)[0].split()

    for metric in ("bleu", "chrf"):
        runs = trained("compare", "ls", "mls", "--metric", metric)
        assert row(runs) == row(trained("score", *files, "--lang", "en", "--metric", metric))


def test_different_test_sets_are_not_compared(copy_of_trained):
    cli = copy_of_trained
    cli("prepare", "demo", *sets("generate.train=200", "generate.valid=9", "generate.test=30"))
    cli("train", *QUICK, "--epochs", 1, "--name", "other")
    assert "different 'test' sets" in cli.refuses("compare", "ls", "other")


def test_one_run_is_not_enough(trained):
    assert "two runs" in trained.refuses("compare", "ls")


def test_ece_is_not_tested_across_subword_models(copy_of_trained):
    cli = copy_of_trained
    sizes = sets("generate.train=400", "generate.valid=20", "generate.test=30")
    cli("prepare", "demo", "--merges", 50, *sizes)
    cli("train", *QUICK, "--epochs", 1, "--name", "other")
    for signed_as_in_0_2_0 in (False, True):
        if signed_as_in_0_2_0:
            for name in ("ls", "other"):
                as_in_0_2_0(Run(cli.workspace, name).reported())
        result = cli("compare", "ls", "other", "--metric", "ece", "--metric", "chrf", "--json")
        assert "other is not tested on ece:" in result.err
        assert [test["metric"] for test in result.json["runs"][0]["comparisons"]] == ["chrf"]
        assert "signatures differ" in cli.refuses("compare", "ls", "other", "--metric", "ece")


def test_an_old_run_is_scored_again_to_be_compared_with_a_new_one(copy_of_trained):
    cli = copy_of_trained
    asked = "compare", "ls", "mls", "--metric", "ece", "--metric", "bleu_tok", "--json"
    expected = cli(*asked).json
    old = Run(cli.workspace, "ls").reported()
    as_in_0_2_0(old)
    before = contents(old.run.folder)
    result = cli(*asked)
    assert "Warning" not in result.err
    assert result.json["runs"] == expected["runs"]
    assert result.json["baseline"]["signatures"]["ece"] == expected["runs"][0]["signatures"]["ece"]
    assert contents(old.run.folder) == before
    cli("verify", "ls")


def test_the_commands_under_one_seed_add_seeds_to_its_arms(copy_of_trained):
    cli = copy_of_trained
    commands = cli("compare", "ls", "mls", "--json").json["commands"]
    assert len(commands) == 4
    for command in commands[::2]:
        cli(*shlex.split(command)[1:])
    found = cli("compare", "--by", "smoothing", "--json").json
    assert [arm["seeds"] for arm in found["arms"]] == [[1, 2], [1, 2]]
    assert found["commands"] == []


def test_another_decoding_is_made_once_and_then_read(copy_of_trained):
    cli = copy_of_trained
    greedy = cli("evaluate", "ls", "--beam", 1, "--json").json
    found = cli("compare", "ls", "mls", "--beam", 1, "--json").json
    assert (found["baseline"]["key"], found["baseline"]["chrf"]) == (greedy["key"], greedy["chrf"])
    assert found["runs"][0]["key"] == greedy["key"]
    for name in ("ls", "mls"):
        Run(cli.workspace, name).model_file.unlink()
    assert cli("compare", "ls", "mls", "--beam", 1, "--json").json == found


def test_compare_runs_gives_the_commands_tests(trained):
    result = compare_runs(*(Run(trained.workspace, name) for name in ("ls", "mls")))
    expected = trained("compare", "ls", "mls", "--json").json["runs"][0]["comparisons"]
    assert {t.metric: t.p_value for t in result.tests} == {
        t["metric"]: t["p_value"] for t in expected
    }


def test_claims_do_not_count_a_part_of_the_test_set_twice(copy_of_trained):
    cli = copy_of_trained
    before = cli("report", "--claims", "--json").json["claims"]
    dataset = Run(cli.workspace, "ls").dataset()
    for side, lang in (("source", dataset.src), ("target", dataset.tgt)):
        lines = list(dataset.sentences("test", side, "plain"))[:4]
        (cli.home / f"part.{lang}").write_text("\n".join(lines) + "\n")
    cli("evaluate", "ls", "mls", "--test", f"part={cli.home / 'part'}")
    after = cli("report", "--claims", "--json")
    assert "Claims leave out 'part'" in after.err
    assert after.json["claims"] == before
    both = "--split", "test", "--split", "part"
    assert "share 4 sentence pairs" in cli.refuses("compare", "ls", "mls", *both)
