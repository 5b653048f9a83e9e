"""`import mlsctl`, as a script or a notebook uses it."""

import inspect
import logging
import subprocess
import sys
from functools import partialmethod

import pytest
from rich.console import Console
from rich.live import Live

import mlsctl
from mlsctl import api, display, processes, progress
from mlsctl.data.synthetic import generate_pairs
from mlsctl.errors import MlsctlError
from mlsctl.runs.store import Run
from tests.conftest import QUICK, sets

SETTINGS = dict(assignment.split("=") for assignment in QUICK[1::2])
SENTENCES = ["Kato mi.", "", "Sentence 7."]


@pytest.fixture(autouse=True)
def _no_default_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("MLSCTL_WORKSPACE", str(tmp_path / "default"))
    monkeypatch.setenv("MLSCTL_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def model(trained):
    return mlsctl.load("ml", workspace=str(trained.workspace.root))


def test_the_import_loads_nothing_and_lists_the_functions():
    script = "import sys, mlsctl; print(*dir(mlsctl)); print(*sys.modules)"
    names, modules = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert set(names.split()) >= {"prepare", "train", "load", "report", *mlsctl.__all__}
    assert not {"mlsctl.api", "rich", "pydantic", "torch"} & set(modules.split())
    assert all(inspect.getdoc(getattr(mlsctl, name)) for name in mlsctl.__all__)
    assert not hasattr(mlsctl, "plan")


def test_train_makes_the_run_that_the_command_makes(trained, prepared):
    root = str(prepared.workspace.root)
    run = mlsctl.train("demo", smoothing="mls", epochs=4, workspace=root, **SETTINGS)
    theirs = Run(trained.workspace, "mls")
    assert run.record.id == theirs.record.id
    assert run.outcome.weights_sha256 == theirs.outcome.weights_sha256
    assert repr(run) == f"<Run {run.name}: MLS on {run.record.data.ref}, finished>"


def test_a_dataset_stands_for_its_own_version_and_workspace(cli, tmp_path):
    corpus = tmp_path / "own.tsv"
    pairs = generate_pairs({"train": 200}, seed=1)["train"]
    corpus.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-16")
    own = {"src": "sy", "tgt": "en", "train": corpus, "encoding": "utf-16"}
    first = mlsctl.prepare("own", merges=50, workspace=cli.workspace.root, **own)
    assert repr(first).startswith(f"<Dataset {first.ref}: sy to en, ")
    flags = ["--src", "sy", "--tgt", "en", "--train", corpus, "--encoding", "utf-16", "--json"]
    assert cli("prepare", "own", "--merges", 50, *flags).json["version"] == first.version
    assert cli("prepare", "own", "--merges", 60, *flags).json["version"] != first.version
    with api.plan(first) as planned:
        assert (planned.dataset.ref, planned.run.workspace) == (first.ref, cli.workspace)
    with pytest.raises(MlsctlError, match="two workspaces"):
        mlsctl.train(first, workspace=tmp_path / "other")


def test_keywords_override_a_config_file(trained, tmp_path):
    (tmp_path / "mine.yaml").write_text("seed: 5\nalpha: 0.3\nname: mine\n")
    with api.plan(config=str(tmp_path / "mine.yaml"), seed=6, workspace=trained.workspace) as plan:
        assert (plan.settings.seed, plan.settings.alpha, plan.run.name) == (6, 0.3, "mine")


def test_a_model_translates_as_the_command_does(model, trained):
    stdin = "".join(f"{line}\n" for line in SENTENCES).encode()
    expected = trained("translate", "mls", "--beam", 2, stdin=stdin).out.splitlines()
    assert model.translate(SENTENCES, beam=2) == expected
    assert model.translate([]) == []
    [(best, second)] = model.translate_nbest(SENTENCES[:1], beam=2, nbest=2)
    assert best.text == expected[0]
    assert best.score >= second.score


def test_a_model_evaluates_to_the_reported_scores(model, trained):
    evaluation, bleu = model.evaluate(), trained("show", "mls", "--json").json["bleu"]
    assert evaluation.values["bleu"] == bleu
    assert f"bleu {bleu:.2f}" in repr(evaluation)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda model: model.translate("Kato mi."), "must be a list"),
        (lambda model: model.translate(["Kato mi.", None]), "Sentence 2"),
        (lambda model: model.translate(SENTENCES, nbest=2), "translate_nbest"),
        (lambda model: model.translate(SENTENCES, beam=2, temperature=1), "one of them"),
        (lambda model: model.translate(SENTENCES, baem=2), "Did you mean 'beam'"),
        (lambda model: mlsctl.load(model.run, "epoch-9"), "no checkpoint"),
        (lambda model: mlsctl.load("mls"), "no run 'mls'"),
        (lambda model: mlsctl.verify([model.run]), "not a run"),
        (lambda model: mlsctl.train(model.run), "not a dataset"),
        (lambda model: mlsctl.train(model.run.dataset(), sede=2), "Did you mean 'seed'"),
        (lambda model: mlsctl.diagnose(model.run, beams="25"), "must be a list"),
        (lambda model: mlsctl.rerun(model.run, seed=2), "would not be a repeat"),
        (lambda model: mlsctl.report("mls"), "must be a list"),
        (lambda model: mlsctl.report(tables=3), "must be a list"),
        (lambda model: mlsctl.report(where="seed=1"), "must be a list"),
        (lambda model: mlsctl.reproduce("demo", data="demo"), "must be a list"),
        (lambda model: mlsctl.reproduce("demo", executor="slrum"), "Did you mean 'slurm'"),
    ],
)
def test_a_mistake_is_refused_by_name(model, call, complaint):
    with pytest.raises(MlsctlError, match=complaint):
        call(model)


@pytest.mark.parametrize("key", ["workspace", "config"])
def test_a_commands_settings_cannot_reach_the_functions_other_arguments(trained, key):
    for command in (["train"], ["evaluate", "ls"], ["rerun", "ls"], ["prepare", "demo"]):
        assert f"Unknown setting '{key}'" in trained.refuses(*command, *sets(f"{key}=x"))


def test_verify_rerun_and_diagnose(copy_of_trained):
    run = Run(copy_of_trained.workspace, "ls")
    repetition = mlsctl.rerun(run, name="again")
    assert repr(repetition) == "<Repetition again of ls: identical weights>"
    diagnosis = mlsctl.diagnose(run, beams=[5], match=False)
    assert f"beam 5 {run.reported('valid').values['bleu']:.2f}" in repr(diagnosis)
    assert mlsctl.verify(run).passed
    run.model_file.write_bytes(b"")
    assert repr(mlsctl.verify(run)) == "<Verification ls: FAILED weights>"


def test_report_gives_the_commands_table(trained, tmp_path):
    page = tmp_path / "page.html"
    report = mlsctl.report(tables=[3], html=str(page), workspace=trained.workspace)
    assert report.to_json()["tables"] == trained("report", "--table", 3, "--json").json["tables"]
    assert "LS+VS" in repr(report)
    assert "<html" in page.read_text()


def test_reproduce_returns_its_runs_and_raises_if_some_are_missing(copy_of_trained, tmp_path):
    study, workspace = tmp_path / "mine.yaml", copy_of_trained.workspace
    study.write_text("variants: [LS+VS, MLS]\n")
    options = {"workspace": workspace, "epochs": 4, **SETTINGS}
    done = mlsctl.reproduce(str(study), data=["demo"], **options)
    assert [run.name for run in done.runs] == ["ls", "mls"]
    assert "2 of 2 runs finished" in repr(done)
    assert done.page.exists()

    (tmp_path / "lost.yaml").write_text("src: de\ntgt: en\ntrain: nowhere\n")
    with pytest.raises(MlsctlError, match="2 of 2 runs did not finish"):
        mlsctl.reproduce(study, data=[tmp_path / "lost.yaml"], **options)


def test_only_commands_tune_the_allocator(copy_of_trained):
    cli, tune = copy_of_trained, processes.tune_allocator
    tune.cache_clear()
    run = mlsctl.train(workspace=cli.workspace, epochs=1, **SETTINGS)
    mlsctl.load(run).translate(SENTENCES)
    mlsctl.load(run).evaluate("valid", beam=1)
    assert tune.cache_info().currsize == 0
    for command in (["train", "--epochs", 1, *QUICK], ["translate", "ls"], ["evaluate", "ls"]):
        tune.cache_clear()
        cli(*command)
        assert tune.cache_info().currsize == 1, command


@pytest.mark.parametrize("place", ["pipe", "terminal", "notebook"])
def test_progress_shows_in_a_terminal_or_a_notebook_only(model, monkeypatch, capsys, place):
    def console(**options):
        made = Console(force_terminal=place == "terminal", **options)
        made.is_jupyter = place == "notebook"
        return made

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(display, "Console", console)
    # The first bar is otherwise drawn after a quarter of a second.
    monkeypatch.setattr(Live, "start", partialmethod(Live.start, refresh=True))
    model.translate(SENTENCES)
    out, err = capsys.readouterr()
    assert out == ""
    assert err == "" if place == "pipe" else "Translating" in err
    assert not progress.has_display()
    assert logging.getLogger("mlsctl").handlers == []
