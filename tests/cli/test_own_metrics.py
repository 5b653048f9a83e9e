"""Further metrics and systems in `score`, `compare`, `evaluate`, `report` and studies."""

import json
import re
import shutil
from pathlib import Path
from statistics import fmean

import pytest

import mlsctl
from mlsctl.errors import MlsctlError
from mlsctl.files import read_json, write_json
from mlsctl.runs.records import record_sha256
from mlsctl.runs.store import Run
from tests.conftest import QUICK, Cli

METRICS = """\
from pathlib import Path

def length(sources, hypotheses, references, unit=1000):
    with Path("calls").open("a") as calls:
        calls.write("x")
    return [len(line) / unit for line in hypotheses]

length.higher_is_better = False
"""
LINES = 40


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my.py").write_text(METRICS)
    write("ref.en", [f"The dog number {n} runs home." for n in range(LINES)])
    write("a.en", [f"A dog, number {n}, is running home." for n in range(LINES)])
    write("b.en", [f"Dog {n} runs home." for n in range(LINES)])
    write("a.txt", [0.5 + n % 3 / 100 for n in range(LINES)])
    write("b.txt", [0.503 + n % 3 / 100 + n % 2 / 1000 for n in range(LINES)])


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def read(name):
    return Path(name).read_text().splitlines()


def means(table, metric):
    return [it["mean"] for arm in table["arms"] for it in arm["scores"] if it["metric"] == metric]


SCORE = ("score", "--ref", "ref.en", "--hyp", "a.en", "--hyp", "b.en")
COLUMNS = [0.5 + 0.39 / 40, 0.5035 + 0.39 / 40]


def test_a_function_is_scored_and_tested(cli):
    table = cli(*SCORE, "--metric", "my.py:length", "--set", "options.unit=100", "--json").json
    lengths = [fmean(map(len, read(name))) / 100 for name in ("a.en", "b.en")]
    assert [system["length"] for system in table["systems"]] == pytest.approx(lengths)
    assert table["arms"][1]["verdict"] == "better"
    signature = table["systems"][0]["signatures"]["length"]
    assert re.fullmatch(r"case:mixed\|function:length@\w{12}\(unit=100\)", signature)
    text = cli(*SCORE, "--metric", "my.py:length").out
    assert "-0.01700" in text
    assert "Lower is better for length." in text


def test_an_edited_function_leaves_an_earlier_table_as_it_was():
    def words(sources, hypotheses, references, extra=0):
        return (len(line.split()) + extra for line in hypotheses)

    first = mlsctl.score(["a.en", "b.en"], ["ref.en"], metrics=[words])
    words.higher_is_better = False
    second = mlsctl.score(["a.en", "b.en"], ["ref.en"], metrics=[words], options={"extra": 1})
    assert [means(it.to_json(), "words") for it in (first, second)] == [[7, 4], [8, 5]]
    assert [it.to_json()["arms"][1]["verdict"] for it in (first, second)] == ["worse", "better"]
    with pytest.raises(MlsctlError, match="no name"):
        mlsctl.score(["a.en"], ["ref.en"], metrics=[lambda *_: []])


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("mine", "[1, 2]", "mine returned 2 values for 40 sentences"),
        ("mine", "0.5", "returned 0.5, which is no list"),
        ("mine", "[1, float('nan')] * 20", "mine is nan for sentence 2"),
        ("mine", "['1'] * 40", "mine is '1' for sentence 1"),
        ("mine", "[1 / 0]", "line 2, in mine"),
        ("mine", "list(map(len, s))", "None without --src"),
        ("BLEU", "[]", "'BLEU' is a built-in metric"),
    ],
)
def test_a_mistake_in_a_function_is_named(cli, name, body, message):
    Path("bad.py").write_text(f"def {name}(s, h, r):\n    return {body}\n")
    assert message in " ".join(cli.refuses(*SCORE, "--metric", f"bad.py:{name}").split())


def test_a_run_gains_a_metric_once_and_still_verifies(copy_of_trained, blank_figures):
    cli, own = copy_of_trained, ("--metric", "my.py:length")
    evaluation = Run(cli.workspace, "ls").reported("test")
    expected = pytest.approx(fmean(map(len, evaluation.texts())) / 1000)
    assert cli("evaluate", "ls", *own, "--json").json["length"] == expected
    assert means(cli("compare", "ls", "mls", *own, "--json").json, "length")[0] == expected
    shown = cli("report", "--table", 3, *own).out
    [score, difference] = re.findall(r"^MLS +[+-]?0\.(\d+)", shown, re.MULTILINE)
    assert len(difference) == len(score) > 2
    assert read("calls") == ["xx"]
    cli("verify", "ls")

    [kept] = (evaluation.folder / "metrics").iterdir()
    write_json(kept, read_json(kept) | {"values": [9] * 30})
    assert cli("evaluate", "ls", *own, "--json").json["length"] == expected
    Path("my.py").write_text(METRICS.replace("1000", "500"))
    assert cli("evaluate", "ls", *own, "--json").json["length"] / 2 == expected
    cli("report")
    assert read("calls") == ["xxxx"]
    cli("report", *own, "--html", "page.html")
    assert "function:length@" in Path("page.html").read_text()


def test_a_run_gains_a_built_in_metric_that_it_was_stored_without(copy_of_trained):
    cli = copy_of_trained
    before = means(cli("compare", "ls", "mls", "--json").json, "chrf_pp")
    path = Run(cli.workspace, "ls").reported("test").folder / "evaluation.json"
    record = read_json(path)
    del record["scores"]["chrf_pp"]
    write_json(path, record | {"sha256": record_sha256(record)})
    table = cli("compare", "ls", "mls", "--metric", "chrf_pp", "--json").json
    assert means(table, "chrf_pp") == before
    cli("verify", "ls")


def comet_text(*systems):
    columns = {name: read(name.replace(".en", ".txt")) for name in systems}
    lines = [f"{s}\tSegment {n}\tscore: {columns[s][n]}" for n in range(LINES) for s in systems]
    write("comet.out", ["Seed set to 1", *lines, *(f"{name}\tscore: 0.5" for name in systems)])


def comet_json(*systems):
    rows = {
        f"/elsewhere/{at}": [
            {"src": "", "mt": line, "ref": "", "COMET": float(value)}
            for line, value in zip(read(name), read(name.replace(".en", ".txt")), strict=True)
        ]
        for at, name in enumerate(systems)
    }
    Path("comet.json").write_text(json.dumps(rows, indent=4))


def scores(*files):
    return [word for name in files for word in ("--scores", f"m={name}")]


@pytest.mark.parametrize(
    "given", [["a.txt", "b.txt"], ["{stem}.txt"], ["comet.out"], ["comet.json"]]
)
def test_outside_scores_find_their_systems(cli, given):
    comet_text("b.en", "a.en")
    comet_json("b.en", "a.en")
    table = cli(*SCORE, *scores(*given), "--json").json
    assert means(table, "m") == pytest.approx(COLUMNS)
    assert table["metrics"][:3] == ["bleu", "chrf", "m"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["a.txt"], "Found 1 --scores m for 2 system(s)"),
        (["b.txt", "a.txt"], "b.txt is given for a.en, but is named after b.en"),
        (["a.txt", "short"], "short has 1 scores for the 40 sentences of b.en"),
        (["a.txt", "ref.en"], "ref.en, line 1: 'The dog number 0 runs home.' is not a number"),
        (["{hyp}.txt"], "a.en.txt for a.en"),
        (["comet.out"], "Cannot tell which scores are those of b.en"),
        (["a.txt", "comet.out"], "comet.out has the scores of a.en, not of b.en"),
        (["a.txt", "comet.json"], "scores other text than b.en, first in sentence 1"),
    ],
)
def test_outside_scores_that_do_not_fit_are_refused(cli, given, message):
    comet_text("a.en")
    comet_json("a.en")
    write("short", [1])
    assert message in " ".join(cli.refuses(*SCORE, *scores(*given)).split())


def test_scores_alone_are_systems_or_seeds(cli):
    table = cli("score", *scores("a.txt", "b.txt"), "--lower-is-better", "m", "--json").json
    assert (means(table, "m"), table["arms"][1]["verdict"]) == (pytest.approx(COLUMNS), "worse")
    for name in "ab":
        write(f"{name}2.txt", reversed(read(f"{name}.txt")))
    text = cli("score", *scores("old=a*.txt", "new=b*.txt"), "--margin", 0.01).out
    assert re.search(r"new +0\.513\d ± 0\.0000 \(2\)\S* +\+0\.0035", text)
    cli("score", *scores("a.txt", "b.txt"), "--output", "page.html")


def test_runs_take_outside_scores_by_a_pattern(trained):
    command = ("compare", "ls", "mls", *scores("{run}.{split}"))
    evaluation = Run(trained.workspace, "mls").reported("test")
    assert f"mls.test for {evaluation.text_file}" in trained.refuses(*command)
    write("ls.test", [1] * 30)
    write("mls.test", [3] * 30)
    assert means(trained(*command, "--json").json, "m") == [1, 3]
    assert "which run" in trained.refuses("compare", "ls", "mls", *scores("ls.test", "mls.test"))
    assert "Put {decoding}" in trained.refuses(*command, "--beam", 5)


def test_gender_accuracy_counts_words_of_the_other_gender_alone(cli):
    write("f.de", ["Sie ist Ärztin."] * 4)
    write("m.de", ["Er ist Arzt."] * 4)
    write("out.de", ["Sie ist Doktorin.", "Sie ist Chef-ARZT!", "Hier.", "„Er ist da"])
    arguments = ("--ref", "f.de", "--hyp", "out.de", "--contrastive")
    assert cli("score", *arguments, "m.de", "--json").json["systems"][0]["gender_accuracy"] == 75
    assert "no word that the reference lacks" in cli.refuses("score", *arguments, "f.de")


@pytest.fixture(scope="module")
def study(_prepared_once, tmp_path_factory):
    """Two seeds and their ensemble, judged by a function."""
    cli = Cli(tmp_path_factory.mktemp("ensemble"))
    shutil.copytree(_prepared_once.workspace.root, cli.workspace.root)
    (cli.home / "own.py").write_text(
        "def size(s, h, r, by=1):\n    return [by * len(x) for x in h]"
    )
    (cli.home / "both.yaml").write_text(
        "data: demo\nseeds: 2\narms: {base: {}, both: {ensemble: true}}\n"
        "report: {metric: 'own.py:size', options: {by: 2}}"
    )
    return cli, cli("reproduce", cli.home / "both.yaml", *QUICK, "--set", "epochs=6").out


def test_an_ensemble_is_one_system_and_is_decoded_once(study, monkeypatch):
    cli, printed = study
    names = [run["name"] for run in cli("runs", "--json").json]
    [stored] = cli.workspace.runs.glob("*/ensembles/*/*/hypotheses.txt")
    run = Run(cli.workspace, names[0])
    sources = [line.source for line in run.reported("test").lines()]
    model = mlsctl.load(names, workspace=cli.workspace)
    assert read(stored) == model.translate(sources, max_len_b=20) != run.reported("test").texts()
    assert re.search(rf"both +{2 * fmean(map(len, read(stored))):.2f}", printed)

    monkeypatch.setattr("mlsctl.runs.evaluate.Translator", None)
    table = cli("compare", "base=*", "--ensemble", "base", "--json").json
    assert [(arm["name"], len(arm["seeds"])) for arm in table["arms"]] == [
        ("base", 2),
        ("base-ensemble", 1),
    ]
    assert {(it["stars"], it["verdict"]) for it in table["comparisons"]} == {("", "inconclusive")}
    assert table["commands"] == []
    cli("compare", "base=*", "--ensemble", "base", "--output", "page.html")
    assert "</span>base, base-ensemble</span>" in Path("page.html").read_text()  # One curve.
    cli("verify", *names)
    assert "has one seed" in cli.refuses("compare", f"x={names[0]}", "--ensemble", "x")


def test_runs_with_different_dictionaries_are_not_ensembled(copy_of_trained):
    copy_of_trained("train", "--vocab", "separate", "--name", "ls2", "--epochs", 1, *QUICK)
    message = copy_of_trained.refuses("compare", "x=ls*", "--ensemble", "x")
    assert "different dictionaries" in " ".join(message.split())


@pytest.mark.slow
def test_the_example_tells_meaning_from_wording_and_judges_a_study(prepared):
    pytest.importorskip("transformers")
    examples = Path(__file__).parents[2] / "examples"
    write("src.de", ["Ein Hund läuft über die Wiese.", "Zwei Kinder essen Eis."])
    write("ref.en", ["A dog runs across the meadow.", "Two children are eating ice cream."])
    write("a.en", ["A dog sleeps under the table.", "Two children are reading a book."])
    write("b.en", ["The hound is running over grass.", "A couple of kids eat gelato."])
    metric = ("--metric", f"{examples / 'similarity.py'}:similarity", "--src", "src.de")
    for to_source in ("false", "true"):
        table = prepared(*SCORE, *metric, "--set", f"options.to_source={to_source}", "--json").json
        same_words, same_meaning = table["systems"]
        assert same_words["bleu"] > same_meaning["bleu"]
        assert same_words["similarity"] < same_meaning["similarity"] < 1
    toy = ("--data", "demo", "--seeds", 2, "--set", "epochs=1", *QUICK)
    text = prepared("reproduce", examples / "similarity.yaml", *toy).out
    assert re.search(r"mls +0\.\d{4,} ± 0\.\d{4,} \(2\)", text)
    assert "an ensemble of 2 seeds" in " ".join(text.split())


def test_no_own_name_displaces_another_key(copy_of_trained):
    cli = copy_of_trained
    Path("my.py").write_text("def overlap(s, h, r): return [0.25] * len(h)")
    plain = cli("evaluate", "ls", "--json").json
    compared = cli("compare", "ls", "mls", "--metric", "my.py:overlap", "--json").json
    evaluated = cli("evaluate", "ls", "--metric", "my.py:overlap", "--json").json
    for found in (evaluated, compared["baseline"], *compared["runs"]):
        assert (found["overlap"], found["scores"]["overlap"]) == (plain["overlap"], 0.25)
        assert found["chrf"] == found["scores"]["chrf"]

    [block] = cli("report", "--table", 3, "--json").json["tables"][0]["blocks"]
    beside_scores = [compared["runs"][0], *block["columns"][0]["cells"]]
    for key in {key for each in beside_scores for key in each} - {"overlap"}:
        Path("my.py").write_text(f"def {key}(s, h, r): return [0.25] * len(h)")
        assert "another name" in cli.refuses("evaluate", "ls", "--metric", f"my.py:{key}")


@pytest.mark.parametrize("margin", ["0.3", [0.3], True])
def test_a_margin_that_is_no_number_is_named(margin):
    with pytest.raises(MlsctlError, match=re.escape(f"positive number, not {margin!r}")):
        mlsctl.score(["a.en", "b.en"], ["ref.en"], margin=margin)
