import json
import shutil
from collections import Counter

import pytest
from sacrebleu import corpus_bleu

from mlsctl.data.dataset import open_dataset
from mlsctl.metrics.diversity.buckets import compare_buckets
from mlsctl.metrics.diversity.discriminators import BertClassifier
from mlsctl.runs.diagnosis.diagnose import is_diagnosed
from mlsctl.runs.diagnosis.records import Diagnostics
from mlsctl.runs.diagnosis.settings import DiagnosisSettings
from mlsctl.runs.store import Run
from mlsctl.runs.translator import Translator
from tests.conftest import QUICK, Cli, sets

FEW = ("--temperatures", "0,1", "--beams", "1,2")


@pytest.fixture(scope="module")
def _diagnosed_once(trained, tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("diagnosed"))
    shutil.copytree(trained.workspace.root, cli.workspace.root)
    cli("train", "--name", "early", "--seed", 2, "--epochs", 4, *QUICK, *sets("snapshots=2"))
    return cli, diagnosis(cli, "early", *FEW)


@pytest.fixture
def first(_diagnosed_once):
    return _diagnosed_once[1]


@pytest.fixture
def diagnosed(_diagnosed_once, cli):
    """`early` has snapshots and a diagnosis. `ls` and `mls` have neither."""
    shutil.copytree(_diagnosed_once[0].workspace.root, cli.workspace.root)
    return cli


@pytest.fixture
def decodings(monkeypatch):
    """The label of each decoding that is carried out."""
    labels, translate_ids = [], Translator.translate_ids

    def counted(self, sources, decoding, **more):
        labels.append(decoding.label)
        return translate_ids(self, sources, decoding, **more)

    monkeypatch.setattr(Translator, "translate_ids", counted)
    return labels


def diagnosis(cli, *arguments):
    [found] = cli("diagnose", *arguments, "--json").json["runs"]
    return found


def places(found):
    return [(point["temperature"], point["beam"]) for point in found["points"]]


def outputs(cli, panel):
    evaluation = Run(cli.workspace, "early").evaluation(panel["evaluation"])
    return [line.translations[0] for line in evaluation.lines()]


def test_the_default_sweep_has_twenty_decodings_from_hottest_to_widest():
    labels = [point.label for point in DiagnosisSettings().points]
    hot = [f"T={tenths / 10:g}" for tenths in range(10, 0, -1)]
    assert labels == [*hot, "greedy", *(f"beam {width}" for width in range(2, 11))]


@pytest.mark.parametrize(
    ("asked", "added"),
    [
        ({"unsmooth": "10,1,0"}, ["unsmooth 1", "unsmooth 10"]),
        ({"mbr": 16}, ["MBR 16, ε=0.02"]),
        ({"mbr": 4, "epsilon": [0, 0.1]}, ["ε=0.1", "MBR 4", "MBR 4, ε=0.1"]),
    ],
)
def test_other_decodings_are_added_to_the_default_sweep(asked, added):
    assert [point.label for point in DiagnosisSettings.parse(asked).points][20:] == added


def test_other_decodings_are_ordinary_evaluations_too(diagnosed, decodings):
    asked = "--beams", 1, "--unsmooth", 2, "--epsilon", 0.1, "--mbr", 2, "--no-match"
    found = diagnosis(diagnosed, "early", *asked)
    assert len(decodings) == 3
    flags = [("--unsmooth", 2), ("--epsilon", 0.1), ("--epsilon", 0.1, "--mbr", 2)]
    for point, flag in zip(found["points"][1:], flags, strict=True):
        same = "early", "--split", "valid", "--temperature", 1, *flag, "--json"
        assert diagnosed("evaluate", *same).json["key"] == point["evaluation"]
        words = {word for output in outputs(diagnosed, point) for word in output.tokenized.split()}
        assert point["distinct_words"] == len(words)
    assert diagnosis(diagnosed, "early", *asked) == found
    assert len(decodings) == 3


def test_unsmoothing_passes_over_a_run_without_smoothing(copy_of_trained):
    cli, asked = copy_of_trained, ("--beams", 1, "--unsmooth", 1, "--no-match")
    cli("train", "--name", "plain", "--smoothing", "none", "--epochs", 1, *QUICK)
    assert "plain has no label smoothing" in cli.refuses("diagnose", "plain", *asked)
    result = cli("diagnose", "plain", "ls", *asked, "--json")
    assert "un-smoothing is skipped" in " ".join(result.err.split())
    assert [len(run["points"]) for run in result.json["runs"]] == [1, 2]
    settings = DiagnosisSettings(beams=[1], unsmooth=[1], match=False)
    run = Run(cli.workspace, "plain")
    assert is_diagnosed(run, settings, run.decoding().limit)


def test_each_point_is_an_ordinary_evaluation(diagnosed, first, decodings):
    assert places(first) == [(1, None), (0, 1), (None, 2)]
    references = list(open_dataset(diagnosed.workspace, None).sentences("valid", "target", "plain"))
    flags = [("--temperature", 1), ("--temperature", 0), ("--beam", 2)]
    for point, flag in zip(first["points"], flags, strict=True):
        evaluated = diagnosed("evaluate", "early", "--split", "valid", *flag, "--json").json
        assert evaluated["key"] == point["evaluation"]
        texts = [output.text for output in outputs(diagnosed, point)]
        assert point["bleu"] == pytest.approx(corpus_bleu(texts, [references]).score)
        low, high = point["intervals"]["bleu"]
        assert low <= point["bleu"] <= high
    assert not decodings


def test_leakage_counts_subwords_that_only_the_source_language_has(diagnosed, first):
    source, target = open_dataset(diagnosed.workspace, None).dictionaries("separate")
    foreign = {word for word in source.symbols if word not in target and "madeup" not in word}
    sampled = first["points"][0]
    subwords = [output.subwords for output in outputs(diagnosed, sampled)]
    leaked = [sum(word in foreign for word in line) for line in subwords]
    assert sum(leaked) > 0
    assert sampled["counts"]["leakage_tokens"] == [sum(leaked), sum(map(len, subwords))]
    assert sampled["counts"]["leakage_sentences"] == [sum(map(bool, leaked)), len(subwords)]


def test_the_training_baseline_counts_the_training_text(diagnosed, first):
    text = open_dataset(diagnosed.workspace, None).sentences("train", "target", "tokenized")
    words = Counter(word.lower() for line in text for word in line.split())
    female = sum(words[word] for word in ("she", "her", "hers", "herself"))
    male = sum(words[word] for word in ("he", "him", "his", "himself"))
    assert first["training"]["counts"]["female_share"] == [female, female + male]


def test_the_match_is_chosen_on_valid_and_compared_on_test(diagnosed, first):
    matched, dataset = first["matched"], open_dataset(diagnosed.workspace, None)
    match, target = matched["match"], first["points"][0]["bleu"]
    nearest = min(match["tried"], key=lambda name: abs(match["tried"][name] - target))
    assert match["checkpoint"] == matched["early"]["checkpoint"] == nearest
    flags = ("--split", "valid", "--checkpoint", nearest, "--json")
    searched = diagnosed("evaluate", "early", *flags).json["bleu"]
    assert match["gap"]["difference"] == pytest.approx(searched - target)

    training = dataset.sentences("train", "target", "tokenized")
    frequencies = Counter(word for line in training for word in line.split())
    references = list(dataset.sentences("test", "target", "tokenized"))
    for name in ("early", "sampled", "searched"):
        assert matched[name]["evaluation"].startswith("test-")
        lines = [output.tokenized for output in outputs(diagnosed, matched[name])]
        assert matched[name]["buckets"] == compare_buckets(lines, references, frequencies)


def test_a_second_call_only_reads(diagnosed, first, decodings):
    measures = Diagnostics(Run(diagnosed.workspace, "early")).folder / "measures"
    before = {path: path.stat().st_mtime_ns for path in measures.iterdir()}
    assert diagnosis(diagnosed, "early", *FEW) == first
    assert {path: path.stat().st_mtime_ns for path in measures.iterdir()} == before
    assert not decodings


def test_a_stopped_sweep_resumes_where_it_was(copy_of_trained, decodings, monkeypatch):
    counted = Translator.translate_ids

    def stopping(self, sources, decoding, **more):
        if len(decodings) == 2:
            raise KeyboardInterrupt
        return counted(self, sources, decoding, **more)

    with monkeypatch.context() as patched:
        patched.setattr(Translator, "translate_ids", stopping)
        copy_of_trained.refuses("diagnose", "ls", *FEW, "--no-match")
    assert len(diagnosis(copy_of_trained, "ls", *FEW, "--no-match")["points"]) == 3
    assert [label.partition("-")[0] for label in decodings] == ["sample1", "beam1", "beam2"]


def test_more_points_join_the_stored_sweep(diagnosed, decodings):
    found = diagnosis(diagnosed, "early", "--beams", "1,2", "--length-penalty", 0, "--no-match")
    assert places(found) == [(0, 1), (None, 2)]
    [label] = decodings
    assert label.startswith("beam2-length_penalty0")
    stored = Diagnostics(Run(diagnosed.workspace, "early")).sweep("valid")
    assert [point["length_penalty"] for point in stored.points] == [None, None, 1, 0]


def test_damaged_measures_are_made_again(diagnosed, first, decodings):
    for path in Diagnostics(Run(diagnosed.workspace, "early")).folder.rglob("*.json"):
        path.write_text("{")
    assert diagnosis(diagnosed, "early", *FEW) == first
    assert not decodings


@pytest.mark.parametrize("pattern", ["sweep-valid.json", "measures/valid-final-sample1*.json"])
def test_an_edited_value_fails_verify_and_is_measured_again(diagnosed, first, decodings, pattern):
    path = next(Diagnostics(Run(diagnosed.workspace, "early")).folder.glob(pattern))
    record = json.loads(path.read_text())
    record.get("points", [record])[0]["bleu"] += 1
    path.write_text(json.dumps(record))
    refusal = diagnosed.run("verify", "early", "--json")
    assert refusal.code == 1
    assert f"{path.name} is damaged" in refusal.out
    assert diagnosis(diagnosed, "early", *FEW) == first
    assert not list(Diagnostics(Run(diagnosed.workspace, "early")).problems())
    assert not decodings


def test_extra_pronouns_apply_to_every_point_and_are_remembered(diagnosed, tmp_path, decodings):
    run, path = Run(diagnosed.workspace, "early"), tmp_path / "more.yaml"
    path.write_text("female: [the]")
    limit = run.decoding().limit
    assert is_diagnosed(run, DiagnosisSettings(beams=[2]), limit)
    assert not is_diagnosed(run, DiagnosisSettings(beams=[3]), limit)
    assert not is_diagnosed(run, DiagnosisSettings(beams=[2], pronouns=path), limit)
    diagnosed("diagnose", "early", "--beams", 2, "--pronouns", path)
    later = diagnosis(diagnosed, "early", *FEW)
    assert all("the" in panel["pronouns"] for panel in later["points"])
    assert later["training"]["female_share"] > 70
    assert not decodings


def test_bert_is_added_later_to_the_points_asked_for(
    diagnosed, first, tmp_path, decodings, monkeypatch
):
    fine_tunings = []

    def always_generated(self, train, labels, test):
        fine_tunings.append(self.model)
        return [True] * len(test)

    monkeypatch.setattr(BertClassifier, "__call__", always_generated)
    (folder := tmp_path / "encoder").mkdir()
    for _ in range(2):
        diagnosed("diagnose", "early", "--beams", 2, "--bert", folder)
    assert fine_tunings == [str(folder)] * 2  # The references, and one point.
    later = diagnosis(diagnosed, "early", *FEW)
    assert [point.get("bert_accuracy") for point in later["points"]] == [None, None, 50]
    assert later["human"]["bert_accuracy"] == 50
    assert later["points"][0] == first["points"][0]
    assert str(tmp_path) not in json.dumps(later)
    assert not decodings

    other = diagnosis(diagnosed, "early", "--beams", 1, "--bert")
    assert other["bert"]["model"] == "google-bert/bert-base-cased"
    assert "bert_accuracy" not in diagnosis(diagnosed, "early", "--beams", 2)["points"][0]


def test_without_snapshots_the_final_model_is_still_compared(prepared):
    prepared("train", "--name", "apart", "--vocab", "separate", "--epochs", 1, *QUICK)
    result = prepared("diagnose", "apart", "--beams", 1, "--json")
    assert "--name apart-snapshots --set snapshots=8" in result.err
    [found] = result.json["runs"]
    assert found["matched"]["match"] is found["matched"]["early"] is None
    assert found["matched"]["sampled"]["buckets"] and found["matched"]["searched"]["buckets"]
    assert "leakage_tokens" not in found["points"][0]
    assert "BLEU is not matched" in " ".join(
        prepared("diagnose", "apart", "--beams", 1).out.split()
    )


def test_the_tables_fit_80_columns_and_show_few_cases_as_counts(diagnosed, first):
    lines = diagnosed("diagnose", "early", *FEW).out.splitlines()
    assert max(map(len, lines)) <= 80
    counts = "{} of {}".format(*first["human"]["counts"]["female_share"])
    assert ["references", *counts.split()] in [line.split() for line in lines]


def test_the_evaluations_of_a_diagnosis_can_be_told_from_others(diagnosed):
    own = diagnosed("evaluate", "early", "--beam", 3, "--json").json["key"]
    run = Run(diagnosed.workspace, "early")
    others = {evaluation.key for evaluation in run.evaluations()} - {*run.outcome.reported.values()}
    assert others - Diagnostics(run).evaluation_keys() == {own}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--temperatures", "0.5,hot"], "cannot be 'hot'"),
        (["--temperatures=-1"], "cannot be '-1'"),
        (["--beams", "0"], "cannot be '0'"),
        (["--epsilon", "2"], "cannot be '2'"),
        (["--mbr", "0"], "cannot be '0'"),
        (["--split", "vaild"], "Did you mean 'valid'?"),
        (["--pronouns", "absent.yaml"], "absent.yaml"),
        (["nobody"], "There is no run 'nobody'"),
    ],
)
def test_mistakes_are_refused_before_any_decoding(copy_of_trained, decodings, arguments, message):
    assert message in copy_of_trained.refuses("diagnose", "ls", *arguments)
    assert not decodings


def test_an_unfinished_run_is_refused_before_the_others_start(copy_of_trained, decodings):
    Run(copy_of_trained.workspace, "mls").update_outcome(status="interrupted")
    assert "mls is not finished" in copy_of_trained.refuses("diagnose", "ls", "mls")
    assert not decodings


def test_reports_need_only_the_folder_of_the_run(diagnosed, tmp_path, blank_figures):
    shutil.rmtree(diagnosed.workspace.datasets)
    diagnosed("report", "--where", "name=early", "--claims", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for name in ("diversity", "pronouns", "matched-bleu"):
        assert f"--figure {name}<" in page
    assert "The early model is" in page
    assert "Beam search scores a higher BLEU than sampling." in page
