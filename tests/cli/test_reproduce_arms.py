"""A study of the user's own arms, from its file to its verdicts."""

import pytest

from mlsctl.data.dataset import open_dataset
from mlsctl.metrics.significance import look_levels
from mlsctl.runs.store import Run, run_names
from mlsctl.studies.local.executor import LocalExecutor
from mlsctl.studies.monitor import Ended
from mlsctl.studies.trials import run_trial
from tests.cli.test_reproduce_again import reproduce, write_corpus
from tests.conftest import QUICK

# The outputs of `same` are the baseline's, so any margin decides it at the first look.
LOOKS = """
looks: [2, 3]
margin: 0.001
report: {metric: chrf}
settings: {beam: 1}
arms: {base: {}, same: {decode: {length_penalty: 2}}, other: {dropout: 0.3}}
"""


@pytest.fixture(autouse=True)
def failing(monkeypatch):
    """Runs are trained in this process. Those that one of these functions picks fail."""
    picks = []

    def execute(self, plans, reused, monitor):
        for plan in plans:
            fails = any(pick(plan.settings) for pick in picks)
            monitor.on_event(plan.run.name, Ended("failed", "No.") if fails else run_trial(plan))

    monkeypatch.setattr(LocalExecutor, "execute", execute)
    monkeypatch.setattr("mlsctl.reports.page.html.render_html", lambda *_, **__: "")
    return picks


def seeds_of(found):
    [experiment] = found["experiments"]
    return {arm["name"]: arm["seeds"] for arm in experiment["arms"]}


def test_arms_of_every_kind_give_the_numbers_of_compare_on_every_test_set(copy_of_trained):
    cli = copy_of_trained
    write_corpus(cli.home / "mine", merges=10)
    (cli.home / "mine" / "test.de").rename(cli.home / "mine" / "test.sy")
    before = open_dataset(cli.workspace, "demo")
    study = """
    tests: [test, houses: mine/test]
    baseline: base
    arms:
      mls: {smoothing: mls}
      base: {}
      greedy: {decode: {beam: 1}}
      small: {prepare: {merges: 100}, epochs: 1, decode: {beam: 1}}
    """
    result = reproduce(cli, study, epochs=4)
    assert result.code == 0, result.err
    found = result.json

    assert {tuple(run["arms"]): run["reused"] for run in found["runs"]} == {
        ("mls",): True,
        ("base", "greedy"): True,
        ("small",): False,
    }
    small = Run(cli.workspace, found["runs"][-1]["name"]).dataset()
    assert (small.settings["merges"], small.pairs) == (100, before.pairs)
    assert open_dataset(cli.workspace, "demo") == before
    assert (found["tables"], found["claims"]) == ([], [])
    splits = ["--split", "test", "--split", "houses"]
    expected = cli("compare", "base=ls", "mls=mls", *splits, "--json").json["comparisons"]
    ours = [each for each in found["comparisons"] if each["arm"] == "mls"]
    keys = ("metric", "test_set", "difference", "interval", "p_value", "verdict")
    assert [[each[key] for key in keys] for each in ours] == [
        [each[key] for key in keys] for each in expected
    ]
    [experiment] = found["experiments"]
    [greedy] = [arm for arm in experiment["arms"] if arm["name"] == "greedy"]
    scores = {(each["metric"], each["test_set"]): each["mean"] for each in greedy["scores"]}
    assert scores["chrf", "test"] == cli("evaluate", "ls", "--beam", 1, "--json").json["chrf"]
    [command] = experiment["commands"]
    assert command.startswith("mlsctl reproduce ")
    assert command.endswith("--seeds 3")
    assert "--set epochs=4" in command

    same = ["reproduce", cli.home / "study.yaml", "--epochs", 4, *QUICK]
    again = cli(*same, "--output", cli.home / "t.tex", "--caption", "100% mine")
    assert "0 run(s) to do" in again.err
    assert "Preparing" not in again.err
    assert "Verdict" in again.out
    latex = (cli.home / "t.tex").read_text()
    assert r"\caption{100\% mine" in latex
    assert "Synthetic: generated text" in latex
    stored = (cli.workspace.studies / "study" / "tables.tex").read_text()
    assert stored == latex.replace(f"{cli.home}/", "")
    cli(*same, "--output", cli.home / "page.html")
    page = (cli.workspace.studies / "study" / "report.html").read_text()
    assert (cli.home / "page.html").read_text() == page

    # `prepare` itself makes the same data of the same settings.
    sizes = [f"--set=generate.{split}={count}" for split, count in before.pairs.items()]
    cli("prepare", "demo", "--merges", 100, *sizes)
    assert open_dataset(cli.workspace, "demo").sha256 == small.sha256


def test_looks_add_seeds_only_to_undecided_arms_and_hold_to_their_plan(prepared, failing):
    cli = prepared
    failing.append(lambda settings: settings.dropout > 0 and settings.seed == 2)
    cut_short = reproduce(cli, LOOKS)
    assert cut_short.code == 1
    assert seeds_of(cut_short.json) == {"base": [1, 2], "same": [1, 2]}
    assert "other is left out" in cut_short.json["experiments"][0]["caveats"][0]
    assert "study: 3 of 4 runs finished, 1 waiting" in cli("runs").out
    *started, waiting = cli("runs", "--json").json
    assert [waiting[key] for key in ("status", "study", "seed")] == ["waiting", "study", 2]
    assert waiting.keys() - {"study"} <= started[0].keys()
    assert [run["seed"] for run in cli("runs", "*-s1-*", "--json").json] == [1, 1]
    for pattern in (waiting["name"], f"*{waiting['name'][-6:]}"):
        assert cli("runs", pattern, "--json").json == [waiting]
        assert cli("runs", pattern).out == f"{waiting['name']}  waiting in the study study\n"
    assert "No run matches" in cli.refuses("runs", waiting["name"], "*-s9-*")

    failing.clear()
    found = reproduce(cli, LOOKS).json
    assert seeds_of(found) == {"base": [1, 2, 3], "same": [1, 2], "other": [1, 2, 3]}
    same, other = found["comparisons"]
    assert (same["verdict"], same["seeds"], other["seeds"]) == ("equivalent", 2, 3)
    assert same["level"] < other["level"] < 0.05
    assert found["experiments"][0]["caveats"] == found["experiments"][0]["commands"] == []
    assert "waiting" not in cli("runs").out

    again = reproduce(cli, LOOKS).json
    assert again["comparisons"] == found["comparisons"]
    assert all(run["reused"] for run in again["runs"])
    for old, new, named in [
        ("[2, 3]", "[2, 3, 4]", "looks from 2, 3 to 2, 3, 4"),
        ("looks: [2, 3]", "seeds: 3", "looks from 2, 3 to none"),
        ("0.001", "5", "margin from 0.001 to 5"),
        ("chrf", "bleu", "metric from chrf to bleu"),
        ("looks:", "tests: valid\nlooks:", "tests from test to valid"),
        ("looks:", "baseline: other\nlooks:", "baseline from base to other"),
    ]:
        assert named in " ".join(reproduce(cli, LOOKS.replace(old, new)).err.split())

    # With a wide margin it stops at the first look, and says that it had seen those runs.
    (cli.home / "new.yaml").write_text(LOOKS.replace("0.001", "99"))
    new = cli("reproduce", cli.home / "new.yaml", "--epochs", 1, *QUICK, "--json").json
    assert seeds_of(new) == {"base": [1, 2], "same": [1, 2], "other": [1, 2]}
    assert "4 of these runs are older than the plan" in new["experiments"][0]["caveats"][0]
    assert len(run_names(cli.workspace)) == 6


def test_each_dataset_has_its_own_table_and_a_recipes_file_keeps_its_name(cli):
    write_corpus(cli.home / "a", 10, "one"), write_corpus(cli.home / "b", 12, "two")
    study = "data: [a/one.yaml, b/two.yaml]\narms: {base: {}, few: {prepare: {merges: 5}}}"
    found = reproduce(cli, study).json
    current = [open_dataset(cli.workspace, name) for name in ("one", "two")]
    assert [each.settings["merges"] for each in current] == [10, 12]
    assert [each["data"] for each in found["experiments"]] == [each.ref for each in current]
    differences = found["experiments"][0]["arms"][1]["differences"]
    assert differences == {"prepare.merges": {"baseline": 10, "arm": 5}}
    # A version tells them apart, as the message about an arm that mixes them suggests.
    kept = cli("compare", "all=*", "--where", f"data={current[0].ref}", "--json").json
    assert kept["arms"][0]["members"] == found["experiments"][0]["arms"][0]["members"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: demo\ntests: tset\nvariants: MLS", "no test set 'tset' for demo"),
        ("data: demo\ntests: {x: absent}\nvariants: MLS", "'x' has no files"),
        ("data: demo\narms: {a: {prepare: {lowercase: true}}}", "recipe's file"),
        ("data: demo\narms: {a: {}, b: {prepare: {merges: 200}}}", "'a' and 'b' are the same"),
        ("data: a/corpus.yaml\narms: {a: {prepare: {limit: {test: 2}}}}", "the text of 'test'"),
        ("data: a/corpus.yaml\ntests: [test, x: a/test]\nvariants: MLS", "are the same text"),
    ],
)
def test_a_mistake_is_refused_before_any_training(prepared, text, message):
    write_corpus(prepared.home / "a", merges=10)
    result = reproduce(prepared, text)
    assert (result.code, run_names(prepared.workspace)) == (1, [])
    assert message in " ".join(result.err.split())


def test_a_dry_run_shows_what_differs_and_the_looks(cli):
    (cli.home / "idea.yaml").write_text(
        "data: multi30k-deen\nlooks: [4, 8, 12]\ntests: [test, flickr2017]\n"
        "arms: {base: {}, more: {dropout: 0.35}, bpe2k: {prepare: {merges: 2000}}}"
    )
    shown = cli("reproduce", cli.home / "idea.yaml", "--dry-run").out
    assert "dropout=0.35" in shown
    assert "prepare.merges=2000" in shown
    found = cli("reproduce", cli.home / "idea.yaml", "--dry-run", "--json").json
    # O'Brien and Fleming's published levels for three equal looks.
    assert [round(look["level"], 3) for look in found["looks"]] == [0.001, 0.014, 0.045]
    assert (len(found["runs"]), found["most_runs"]) == (12, 36)
    assert not cli.workspace.root.exists()


def test_the_papers_tables_and_claims_keep_to_the_looks(prepared):
    study = """
    looks: [2, 3]
    margin: 99
    variants: [LS+VS, MLS]
    settings: {beam: 1}
    report: {tables: [3], claims: true, metric: chrf}
    """
    found = reproduce(prepared, study).json
    [own] = found["experiments"][0]["comparisons"]
    [block, *_] = found["tables"][0]["blocks"]
    [cell] = filter(None, (cell["comparison"] for cell in block["columns"][0]["cells"]))
    [claim] = (each for each in found["claims"] if each["name"] == "mls-helps")
    assert own["level"] == look_levels([2, 3])[0]
    for test in (cell, claim["findings"][0]["comparison"]):
        for key in ("level", "seeds", "interval", "verdict"):
            assert test[key] == own[key]
    latex = (prepared.workspace.studies / "study" / "tables.tex").read_text()
    assert "planned look" in latex
    assert "95" not in "".join(line for line in latex.splitlines() if "nterval &" in line)
