import pytest

from mlsctl.runs.store import Run
from tests.conftest import QUICK, sets


def test_other_decodings_are_kept_beside_the_reported_one(copy_of_trained):
    cli = copy_of_trained
    reported = cli("show", "ls", "--json").json["bleu"]
    ways = [["--beam", 2], ["--temperature", 0.7, "--top-k", 5], ["--checkpoint", "last"], []]
    keys = [cli("evaluate", "ls", *way, "--json").json["key"] for way in ways]
    assert keys == [
        "test-final-beam2-max_len_b20",
        "test-final-sample0.7-top_k5-max_len_b20",
        "test-epoch-4-beam5-max_len_b20",
        "test-final-beam5-max_len_b20",
    ]
    shown = cli("show", "ls", "--json").json
    assert shown["bleu"] == reported
    assert len(shown["evaluations"]) == 5
    assert sum(evaluation["reported"] for evaluation in shown["evaluations"]) == 2


def test_hypotheses_are_stored_with_a_probability_for_each_token(copy_of_trained):
    key = copy_of_trained("evaluate", "ls", "--split", "valid", "--nbest", 3, "--json").json["key"]
    lines = Run(copy_of_trained.workspace, "ls").evaluation(key).lines()
    assert [len(line.translations) for line in lines] == [3] * 20
    for line in lines:
        scores = [translation.score for translation in line.translations]
        assert scores == sorted(scores, reverse=True)
        assert all(len(each.log_probs) == len(each.subwords) + 1 for each in line.translations)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["lss"], "Did you mean 'ls'?"),
        (["ls", "--split", "tset"], "Did you mean 'test'?"),
        (["ls", "--checkpoint", 1], "It has: epoch-2"),
        (["ls", "--beam", 0], "'beam'"),
        (["ls", "--top-p", 0.5], "need a 'temperature'"),
        (["ls", "--beam", 2, "--temperature", 1], "Give one of them"),
        (["ls", "--beam", 2, "--nbest", 3], "cannot exceed"),
    ],
)
def test_mistakes(trained, arguments, words):
    assert words in trained.refuses("evaluate", *arguments)


def test_train_says_when_a_finished_run_was_decoded_in_another_way(copy_of_trained):
    command = "train", "--name", "ls", "--epochs", 4, *QUICK
    assert "Warning" not in copy_of_trained(*command).err
    assert "with beam5-max_len_b20, not beam2" in copy_of_trained(*command, "--set", "beam=2").err


def test_any_finite_temperature_samples(trained):
    assert trained("translate", "ls", "--temperature", 1e300, stdin=b"a\n").out.count("\n") == 1


def test_a_signature_tells_how_its_own_split_was_processed(cli):
    sizes = "generate.train=50", "generate.valid=3", "generate.test=3"
    cli("prepare", "demo", *sets(*sizes, "test_text.straighten_apostrophes=true"))
    evaluations = cli("train", *QUICK, "--epochs", 1, "--json").json["evaluations"]
    texts = {each["split"]: each["signatures"]["bleu_tok"].split("|")[-1] for each in evaluations}
    assert texts == {"valid": texts["valid"], "test": texts["valid"] + "+apos"}
