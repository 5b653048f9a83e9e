"""A stored evaluation is checked when it is read, and reused only for its own decoding."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.runs.diagnosis.records import Diagnostics
from mlsctl.runs.store import Run
from tests.conftest import QUICK, sets
from tests.reports.fabrication import rewrite, rewrite_record

RELEASED = Path(__file__).parents[1] / "compatibility" / "release-0.2.0" / "workspace"


def as_in_0_2_0(evaluation, label=None, **decoding):
    """Lay its record out as that release did, and move it to the key of `label`."""

    def change(record):
        del record["sha256"], record["reached_limit"], record["run_id"], record["weights_sha256"]
        given = {key: value for key, value in record["decoding"].items() if value is not None}
        record["decoding"] |= {"max_len_a": 0.0, "max_len_b": 200} | given | decoding
        record["decoding_label"] = label or record["decoding_label"]
        ece = record["scores"].get("ece", {})
        ece["signature"] = "nrefs:1|unit:subword|align:ter|bins:20|eos:no"
        for score in record["scores"].values():
            score["signature"] = re.sub("text:.*", "text:moses", score["signature"])

    rewrite(evaluation.folder / "evaluation.json", change)
    key = evaluation.key if label is None else f"{evaluation.key.split('-')[0]}-final-{label}"
    evaluation.folder.rename(evaluation.folder.with_name(key))
    return evaluation.run.evaluation(key)


@pytest.fixture
def run(copy_of_trained):
    return Run(copy_of_trained.workspace, "ls")


@pytest.fixture
def released(cli):
    shutil.copytree(RELEASED, cli.workspace.root)
    return cli


def test_an_old_sampling_key_is_reused_only_for_its_own_length_penalty(cli, run):
    sampling = "evaluate", "ls", "--temperature", 1, "--json"
    stored = run.evaluation(cli(*sampling, "--length-penalty", 0).json["key"])
    old = as_in_0_2_0(stored, "sample1-max_len_b20")
    assert cli(*sampling, "--length-penalty", 0).json["key"] == old.key
    for _ in range(2):
        usual = cli(*sampling).json
        assert (usual["key"], usual["decoding"]["length_penalty"]) == (f"{old.key}-2", 1)


def test_an_old_run_gets_the_growing_limit_unless_its_user_set_one(released):
    assert Run(released.workspace, "fconv").decoding() == DecodingSettings()
    assert Run(released.workspace, "multilingual").decoding() == DecodingSettings(max_len_b=12)


def test_the_count_of_an_old_evaluation_is_that_of_its_translations(released):
    counts = []
    for name in ("fconv", "multilingual", "imported"):
        for evaluation in Run(released.workspace, name).evaluations():
            limit = evaluation.record["decoding"]["max_len_b"]
            lengths = [len(line.translations[0].subwords) for line in evaluation.lines()]
            (evaluation.folder / "hypotheses.jsonl").unlink()
            assert evaluation.count_at_limit == lengths.count(limit)
            counts.append(evaluation.count_at_limit)
    assert any(counts)


def test_a_published_record_without_its_other_files_is_still_read(released):
    run = Run(released.workspace, "fconv")
    expected = run.reported().values
    for name in run.reported().record["files"]:
        (run.reported().folder / name).unlink()
    alone = run.find_evaluation("test", run.decoding())
    assert (alone.values, alone.decoding_name) == (expected, "beam5")
    assert alone.to_json()["reached_limit"] is None


@pytest.fixture
def endless(monkeypatch):
    """A model that writes until it reaches its limit."""
    from mlsctl.data.dictionary import BOS, EOS
    from mlsctl.decoding.predictors import ModelPredictor

    predict = ModelPredictor.step

    def never_ending(self, tokens):
        log_probs = predict(self, tokens)
        log_probs[:, [BOS, EOS]] = -1e4
        return log_probs

    monkeypatch.setattr(ModelPredictor, "step", never_ending)


def test_the_count_stands_beside_every_score(cli, run, endless):
    run.update_outcome(status="interrupted")
    shutil.rmtree(run.folder / "evaluations")
    command = "train", "--name", "ls", "--epochs", 4, *QUICK
    assert "length limit: valid 20 of 20; test 30 of 30." in cli(*command).out
    assert cli("runs", "--json").json[0]["reached_limit"] == 30
    assert cli("evaluate", "ls", "--json").json["reached_limit"] == 30
    assert "30 of 30" in " ".join(cli("show", "ls").out.split())
    assert run.reported().decoding_name == "beam5-max_len_b20"
    assert as_in_0_2_0(run.reported()).count_at_limit == 30


@pytest.mark.parametrize(("words", "is_cut"), [(5, False), (80, True)])
def test_an_old_default_is_reused_unless_it_cut_a_long_sentence(cli, endless, words, is_cut):
    text = "a b c\nb c\n"
    for split, lines in {"train": text, "valid": "c a\n", "test": "a " * words + "\n"}.items():
        for lang in ("de", "en"):
            (cli.home / f"{split}.{lang}").write_text(lines.upper() if lang == "en" else lines)
    places = [word for s in ("train", "valid", "test") for word in (f"--{s}", cli.home / s)]
    cli("prepare", "own", "--src", "de", "--tgt", "en", *places, "--merges", 0)
    cli("train", "--name", "old", "--epochs", 1, *QUICK[:-2], *sets("beam=1", "max_len_b=200"))
    run = Run(cli.workspace, "old")
    old = {split: as_in_0_2_0(run.reported(split), "beam1") for split in ("valid", "test")}
    run.update_outcome(reported={split: each.key for split, each in old.items()})

    assert run.reported().decoding_name == ("beam1-max_len_b200" if is_cut else "beam1")
    assert run.find_evaluation("test", DecodingSettings(beam=1, max_len_b=200)) == old["test"]
    key = cli("evaluate", "old", "--beam", 1, "--json").json["key"]
    assert key == ("test-final-beam1-2" if is_cut else "test-final-beam1")
    [line] = run.evaluation(key).lines()
    assert len(line.translations[0].subwords) == (3 * 81 if is_cut else 200)


def test_a_limit_that_nothing_reached_is_not_in_a_decodings_name(cli, run):
    found = cli("evaluate", "ls", "--set", "max_len_b=150", "--temperature", 1, "--json").json
    assert (found["reached_limit"], found["key"]) == (0, "test-final-sample1-max_len_b150")
    assert run.evaluation(found["key"]).decoding_name == "sample1"


EDITS = {
    "value": lambda record: record["scores"]["chrf"].update(value=99),
    "test_set": lambda record: record.update(test_set="0" * 64),
    "decoding": lambda record: record["decoding"].update(beam=4),
    "count": lambda record: record.update(reached_limit=31),
    "hash": lambda record: record.pop("sha256"),
    "signature": lambda record: record["scores"]["chrf"].update(signature="other"),
}


@pytest.mark.parametrize(
    ("edit", "is_old"), [*((edit, False) for edit in EDITS), *((e, True) for e in [*EDITS][:4])]
)
def test_an_edited_record_is_refused_by_name_and_made_again(cli, run, edit, is_old):
    expected = run.reported().values
    path = (as_in_0_2_0(run.reported()) if is_old else run.reported()).folder / "evaluation.json"
    rewrite(path, EDITS[edit])
    listed = cli("runs", "--json")
    assert str(path) in listed.err
    assert "chrf" not in listed.json[0]
    assert str(path) in cli.refuses("compare", "ls", "mls")
    assert str(path) in (refusal := cli.refuses("show", "ls"))
    assert str(path) in cli(*shlex.split(re.search("`mlsctl (.*)`", refusal)[1])).err
    assert run.reported().values == expected


def test_scores_from_an_edited_reference_do_not_outlive_its_repair(released):
    run = Run(released.workspace, "fconv")
    rewrite(run.reported().folder / "evaluation.json", EDITS["test_set"])
    assert "has scores on other text than the 'test'" in released.refuses("show", "fconv")


def test_a_sweep_does_not_outlive_a_damaged_evaluation(cli, run):
    asked = "diagnose", "ls", "--beams", 2, "--no-match", "--json"
    [point] = cli(*asked).json["runs"][0]["points"]
    evaluation = run.evaluation(point["evaluation"])
    assert point["reached_limit"] == evaluation.count_at_limit
    rewrite(evaluation.folder / "evaluation.json", EDITS["test_set"])
    assert Diagnostics(run).sweep("valid") is None
    cli("evaluate", "ls", "--split", "valid", "--beam", 2)
    assert Diagnostics(run).sweep("valid") is None
    assert Diagnostics(run).evaluation_keys() == set()
    assert cli(*asked).json["runs"][0]["points"] == [point]


def test_damaged_translations_are_made_again(cli, run):
    expected = run.reported().texts()
    run.reported().text_file.write_text("other\n")
    assert "hypotheses.txt is missing or damaged" in cli("evaluate", "ls").err
    assert run.reported().texts() == expected


def test_the_overlap_with_training_stands_beside_the_score(cli, run):
    path = run.dataset().folder / "dataset.json"
    overlap = json.loads(path.read_text())["summary"]["overlap"]
    assert run.record.data.overlap == {split: each["pairs"] for split, each in overlap.items()}
    rewrite_record(run, lambda record: record["data"]["overlap"].update(test=7))
    assert cli("show", "ls", "--json").json["overlap"] == 7
    for command in (["show", "ls"], ["evaluate", "ls"], ["compare", "ls", "mls"]):
        assert re.search(r"training text: (test|ls) 7 of 30", cli(*command).out)

    rewrite_record(run, lambda record: record["data"].pop("overlap"))
    assert Run(cli.workspace, "ls").overlap("test") == overlap["test"]["pairs"]
    shutil.rmtree(cli.workspace.datasets)
    assert Run(cli.workspace, "ls").overlap("test") is None


def test_finding_and_scoring_again_need_no_torch(cli, run):
    as_in_0_2_0(run.reported())
    program = """
import sys
from mlsctl.runs.rescoring import comparable_scores
from mlsctl.runs.store import list_runs
from mlsctl.workspace import Workspace
found = [r.find_evaluation("test", r.decoding()) for r in list_runs(Workspace.default())]
first, second = comparable_scores(found, "ece")
assert first.signature == second.signature and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], env=cli.env, check=True)


@pytest.mark.parametrize(
    ("name", "split", "words"),
    [("mls", "test", "made by another run"), ("ls", "valid", "is the record of valid-final")],
)
def test_an_evaluation_counts_only_where_it_was_made(cli, run, name, split, words):
    expected, folder = run.reported().values, run.reported().folder
    shutil.copytree(Run(cli.workspace, name).reported(split).folder, folder, dirs_exist_ok=True)
    assert words in cli.run("verify", "ls").out
    assert words in cli.refuses("compare", "ls", "mls")
    assert "bleu" not in cli("runs", "--json").json[0]
    cli("evaluate", "ls")
    assert run.reported().values == expected


def test_a_repeat_with_other_weights_cannot_have_the_scores_of_its_original(cli, run):
    repeat = Run(cli.workspace, "repeat")
    shutil.copytree(run.folder, repeat.folder)
    assert repeat.reported().values == run.reported().values
    repeat.update_outcome(weights_sha256="0" * 64)
    assert "other weights" in cli.refuses("compare", "ls", "repeat")


def test_the_validation_score_cannot_be_reported_as_the_test_score(cli, run):
    run.update_outcome(reported=dict.fromkeys(("valid", "test"), run.reported("valid").key))
    assert "bleu" not in cli("runs", "--json").json[0]
    for command in (["compare", "ls", "mls"], ["verify", "ls"]):
        result = cli.run(*command)
        assert result.code == 1
        assert "outcome.json reports valid-final" in result.out + result.err
