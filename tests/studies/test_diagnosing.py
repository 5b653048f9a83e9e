from mlsctl.runs.diagnosis.records import Diagnostics
from mlsctl.runs.diagnosis.settings import DiagnosisSettings
from mlsctl.runs.evaluate import evaluate
from mlsctl.runs.store import Run
from mlsctl.studies.study import load_study
from mlsctl.studies.trials import find_corpora, find_trials, is_done, run_trial
from tests.conftest import QUICK


def trials_of(workspace, study):
    return find_trials(workspace, study, find_corpora(workspace, study))


def test_the_shipped_study_trains_convolutional_models_with_snapshots(cli):
    study = load_study("diversity-paper")
    trials = trials_of(cli.workspace, study)
    assert {(each.corpus.name, each.preset) for each in trials} == {
        ("wmt17-ende", "fconv-ende"),
        ("wmt17-deen", "fconv-ende"),
        ("wmt14-fren", "fconv-enfr"),
    }
    assert sorted(each.configuration.settings.alpha for each in trials) == [0] * 3 + [0.1] * 3
    assert all(each.configuration.runtime.snapshots for each in trials)
    assert [grid.diagnose for grid in study.grids] == [DiagnosisSettings()]


def test_a_finished_run_is_done_only_once_it_is_diagnosed(copy_of_trained, tmp_path):
    settings = ", ".join(each.replace("=", ": ") for each in [*QUICK[1::2], "epochs=4"])
    (tmp_path / "more.yaml").write_text("male: [man]")
    (tmp_path / "study.yaml").write_text(
        f"settings: {{{settings}}}\n"
        "grids:\n"
        "  - {variants: [LS+VS, MLS], diagnose: false}\n"
        "  - {variants: MLS, diagnose: {beams: 2, match: false, pronouns: more.yaml}}\n"
    )
    workspace = copy_of_trained.workspace
    trials = trials_of(workspace, load_study(str(tmp_path / "study.yaml")))
    plans = {trial.plan.run.name: trial.plan for trial in trials}
    assert {name: is_done(plan) for name, plan in plans.items()} == {"ls": True, "mls": False}
    assert run_trial(plans["mls"]).status == "finished"
    assert is_done(plans["mls"])
    sweep = Diagnostics(Run(workspace, "mls")).sweep("valid")
    assert [point["beam"] for point in sweep.points] == [2]
    assert "man" in sweep.pronouns["male"]


def test_a_finished_run_is_diagnosed_within_the_studys_length_limit(copy_of_trained, tmp_path):
    workspace = copy_of_trained.workspace
    settings = dict(each.split("=") for each in [*QUICK[1::2], "epochs=4"])
    longest = []
    for limit in (20, 1):
        (tmp_path / "study.yaml").write_text(
            f"settings: {settings | {'max_len_b': limit}}\n"
            "variants: MLS\ndiagnose: {beams: 2, match: false}\n"
        )
        [trial] = trials_of(workspace, load_study(str(tmp_path / "study.yaml")))
        run = trial.plan.run
        for split in ("valid", "test"):
            evaluate(run, split, trial.plan.decoding)
        assert (run.name, is_done(trial.plan)) == ("mls", False)
        assert run_trial(trial.plan).status == "finished"
        assert is_done(trial.plan)
        [panel] = Diagnostics(run).sweep("valid").points
        lines = run.evaluation(panel["evaluation"]).lines()
        longest.append(max(len(line.translations[0].subwords) for line in lines))
    assert longest[0] > longest[1] == 1
    copy_of_trained("diagnose", "mls", "--temperatures", 1, "--no-match")
    assert is_done(trial.plan)
    claims = copy_of_trained("report", "--claims", "--json").json["claims"]
    [claim] = [each for each in claims if each["name"] == "search-raises-bleu"]
    keys = [panel["evaluation"] for panel in Diagnostics(run).sweep("valid").points]
    cut = sum(run.evaluation(key).count_at_limit for key in keys)
    assert claim["findings"][0]["reached_limit"] == cut > 0


def test_a_missing_extra_is_refused_before_any_work(cli, monkeypatch):
    monkeypatch.setattr("mlsctl.errors.find_spec", lambda package: None)
    assert "needs the package transformers" in cli.refuses(
        "reproduce", "tatoeba-deen", "--data", "demo"
    )
    assert not cli.workspace.datasets.exists()
