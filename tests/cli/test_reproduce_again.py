"""A study does what its file says now, whatever the workspace holds from earlier calls."""

import pytest

from mlsctl.data.dataset import open_dataset
from mlsctl.runs.store import Run
from mlsctl.studies.local.executor import LocalExecutor
from mlsctl.studies.trials import run_trial
from tests.conftest import QUICK
from tests.reports.fabrication import cells, only_column

RECIPE = "src: de\ntgt: en\ntrain: train\nvalid: valid\ntest: test\npreset: tiny\nmerges: {}\n"


@pytest.fixture(autouse=True)
def _without_workers_and_figures(monkeypatch):
    """Starting a worker or drawing a page takes longer than all the training here."""

    def execute(self, plans, reused, monitor):
        for plan in plans:
            monitor.on_event(plan.run.name, run_trial(plan))

    monkeypatch.setattr(LocalExecutor, "execute", execute)
    monkeypatch.setattr("mlsctl.papers.page.FIGURES", {})


def write_corpus(folder, merges, name="corpus"):
    folder.mkdir(exist_ok=True)
    for split, numbers in {
        "train": range(80),
        "valid": range(80, 85),
        "test": range(85, 90),
    }.items():
        for lang, words in {"de": "das kleine haus", "en": "the little house"}.items():
            (folder / f"{split}.{lang}").write_text("".join(f"{words} {n}\n" for n in numbers))
    (folder / f"{name}.yaml").write_text(RECIPE.format(merges))
    return folder / f"{name}.yaml"


def reproduce(cli, text, *arguments, epochs=1):
    (cli.home / "study.yaml").write_text(text)
    quick = ["--device", "cpu", "--epochs", epochs, *QUICK]
    return cli.run("reproduce", cli.home / "study.yaml", *quick, "--json", *arguments)


def data_of(cli, run):
    return Run(cli.workspace, run["name"]).dataset()


def test_an_edited_recipe_or_text_is_prepared_again_and_trained_on(cli):
    recipe = write_corpus(cli.home / "a", merges=10)

    def only_run():
        found = reproduce(cli, "data: a/corpus.yaml\nvariants: MLS").json
        [run] = found["runs"]
        [shown] = cells(only_column(found["tables"][0]))["MLS"]["runs"]
        assert shown["name"] == run["name"]
        dataset = data_of(cli, run)
        return dataset.settings["merges"], dataset.pairs["train"], run["reused"]

    assert [only_run(), only_run()] == [(10, 80, False), (10, 80, True)]
    recipe.write_text(RECIPE.format(15))
    assert only_run() == (15, 80, False)
    recipe.write_text(RECIPE.format(10))
    assert only_run() == (10, 80, True)
    for lang in ("de", "en"):
        with recipe.with_name(f"train.{lang}").open("a") as text:
            text.write(f"{lang} 100\n")
    assert only_run() == (10, 81, False)
    recipe.write_text(RECIPE.format(10) + "training: {tiny: {lr: 0.0123}}")
    [run] = reproduce(cli, "data: a/corpus.yaml\nvariants: MLS").json["runs"]
    assert Run(cli.workspace, run["name"]).settings.lr == 0.0123


def test_two_recipe_files_of_one_name_keep_their_runs_and_columns_on_every_call(cli):
    write_corpus(cli.home / "a", merges=10), write_corpus(cli.home / "b", merges=15)
    study = "data: [a/corpus.yaml, b/corpus.yaml]\nvariants: MLS"
    outline = reproduce(cli, study, "--dry-run").json
    assert (len(outline["datasets"]), len(outline["runs"])) == (2, 2)

    for is_reused in (False, True, True):
        result = reproduce(cli, study)
        runs = result.json["runs"]
        assert [data_of(cli, run).settings["merges"] for run in runs] == [10, 15]
        assert [run["reused"] for run in runs] == [is_reused] * 2
        [block] = result.json["tables"][0]["blocks"]
        assert {
            column["title"]: [run["name"] for run in cells(column)["MLS"]["runs"]]
            for column in block["columns"]
        } == {data_of(cli, run).ref: [run["name"]] for run in runs}
        assert f"corpus.yaml is {data_of(cli, runs[0]).ref}" in " ".join(result.err.split())


def test_a_combination_follows_an_edit_to_what_it_combines_in_the_same_call(cli):
    first = write_corpus(cli.home / "a", merges=10, name="one")
    write_corpus(cli.home / "b", merges=15, name="two")
    (cli.home / "both.yaml").write_text("combine: [one, two]\nmerges: 10")
    for pairs in (160, 161):
        result = reproduce(cli, "data: [both.yaml, a/one.yaml, b/two.yaml]\nvariants: []")
        assert result.code == 0, result.err
        assert open_dataset(cli.workspace, "both").pairs["train"] == pairs
        for lang in ("de", "en"):
            with first.with_name(f"train.{lang}").open("a") as text:
                text.write(f"{lang} 100\n")


def test_a_bare_name_is_the_dataset_as_it_was_prepared_and_no_file_may_take_it(prepared):
    dataset = open_dataset(prepared.workspace, "demo")
    [found] = reproduce(prepared, "data: demo\nvariants: MLS", "--dry-run").json["datasets"]
    assert found == {"name": "demo", "prepared": True, "training_pairs": dataset.pairs["train"]}

    write_corpus(prepared.home / "a", merges=10, name="demo")
    refused = reproduce(prepared, "data: [demo, a/demo.yaml]\nvariants: MLS")
    assert refused.code == 1
    assert "another `name`" in " ".join(refused.err.split())
    assert open_dataset(prepared.workspace, "demo") == dataset


def test_another_decoding_is_decoded_and_shown_while_the_runs_keep_their_own(copy_of_trained):
    cli = copy_of_trained
    study = "variants: [LS+VS, MLS]\nsettings: {beam: 1}\n"
    study += "report: {tables: 3, claims: true, metric: chrf}"

    def listed():  # A further evaluation takes room.
        return [run | {"disk_bytes": None} for run in cli("runs", "--json").json]

    before = listed()
    outline = reproduce(cli, study, "--dry-run", epochs=4).json
    assert [run["needs_decoding"] for run in outline["runs"]] == [True, True]

    first = reproduce(cli, study, epochs=4)

    greedy = {
        name: cli("evaluate", name, "--beam", 1, "--json").json["chrf"] for name in ("ls", "mls")
    }
    own = {name: Run(cli.workspace, name).reported().values["chrf"] for name in greedy}
    assert all(greedy[name] != own[name] for name in greedy)
    again = reproduce(cli, study, epochs=4)
    assert "0 run(s) to do" in again.err
    for found in (first.json, again.json):
        assert {run["name"]: run["chrf"] for run in found["runs"]} == greedy
        assert all(run["reused"] for run in found["runs"])
        column = only_column(found["tables"][0])
        assert column["decoding"].startswith("beam1")
        assert [cells(column)[row]["chrf"] for row in ("LS+VS", "MLS")] == list(greedy.values())
        [claim] = [claim for claim in found["claims"] if claim["name"] == "mls-helps"]
        assert claim["findings"][0]["effect"] == pytest.approx(greedy["mls"] - greedy["ls"])
    page = (cli.workspace.studies / "study" / "report.html").read_text()
    assert f">{greedy['ls']:.2f}<" in page
    assert f">{own['ls']:.2f}<" not in page
    assert listed() == before
    back = reproduce(cli, "variants: [LS+VS, MLS]", epochs=4).json
    assert {run["name"]: run["chrf"] for run in back["runs"]} == own


def test_a_run_that_a_queued_job_decoded_otherwise_is_not_reported(copy_of_trained, monkeypatch):
    monkeypatch.setattr(LocalExecutor, "execute", lambda *_: None)
    result = reproduce(copy_of_trained, "variants: MLS\nsettings: {beam: 1}", epochs=4)
    assert (result.code, result.json["tables"]) == (1, [])
    assert "another decoding" in result.json["runs"][0]["error"]


def test_a_finished_run_does_not_stand_in_for_another_precision(copy_of_trained):
    def status(precision):
        study = f"variants: MLS\nsettings: {{precision: {precision}}}"
        return reproduce(copy_of_trained, study, "--dry-run", epochs=4).json["runs"][0]["status"]

    used = Run(copy_of_trained.workspace, "mls").attempts()[0]["runtime"]["precision"]
    assert status(used) == "finished"
    assert status({"fp32": "bf16", "bf16": "fp32"}[used]) == "failed"


def test_claims_rest_on_the_diagnosis_that_the_study_asks_for_now(copy_of_trained):
    def contrast(beam):
        study = (
            "variants: MLS\nreport: {claims: true}\n"
            f"diagnose: {{temperatures: 1, beams: {beam}, match: false}}"
        )
        claims = reproduce(copy_of_trained, study, epochs=4).json["claims"]
        [claim] = [claim for claim in claims if claim["name"] == "search-raises-bleu"]
        return claim["findings"][0]["contrast"]

    assert "beam 3 - T=1" in contrast(3)
    assert "beam 2 - T=1" in contrast(2)
