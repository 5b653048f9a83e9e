import shutil

import pytest

from tests.conftest import QUICK
from tests.loopback import serving

ONE_WORKER = ["--jobs", 1, "--device", "cpu", "--epochs", 1, *QUICK]


def test_a_study_trains_what_is_missing_as_train_would_and_reports_only_its_own_runs(
    copy_of_trained,
):
    cli = copy_of_trained
    study = cli.home / "pair.yaml"
    study.write_text("variants: [VS, LS+VS, MLS]\nreport: {tables: [2, 3], claims: true}")
    cli("remove", "mls", "--yes")
    cli("train", "--smoothing", "wls", "--epochs", 1, *QUICK)
    command = ["reproduce", study, "--jobs", 1, "--device", "cpu", "--epochs", 4, *QUICK]

    first = cli(*command, "--json").json
    runs = {run["label"]: run for run in first["runs"]}
    assert {label: run["reused"] for label, run in runs.items()} == {
        "VS": False,
        "LS+VS": True,
        "MLS": False,
    }
    assert {run["status"] for run in runs.values()} == {"finished"}
    assert runs["LS+VS"]["name"] == "ls"
    assert (len(first["tables"]), bool(first["claims"])) == (2, True)
    page = cli.workspace.studies / "pair" / "report.html"
    assert first["page"] == str(page)
    assert runs["MLS"]["name"] in page.read_text()
    assert "-wls" not in page.read_text()

    again = cli(*command)
    assert "0 run(s) to do, and 3 done already" in again.err
    assert f"{runs['MLS']['bleu_compound']:.2f}" in again.out
    for file in cli.workspace.root.rglob("*"):
        assert file.is_dir() or str(cli.home).encode() not in file.read_bytes(), file

    cli("remove", runs["MLS"]["name"], "--yes")
    alone = cli("train", "--smoothing", "mls", "--epochs", 4, *QUICK, "--json").json
    assert alone["weights_sha256"] == runs["MLS"]["weights_sha256"]


def test_a_failed_dataset_or_run_does_not_stop_the_others(prepared):
    (prepared.home / "study.yaml").write_text(
        "variants: MLS\n"
        "grids: [{data: gone.yaml}, {data: demo}, {data: demo, settings: {max_positions: 4}}]"
    )
    with serving() as server:
        (prepared.home / "gone.yaml").write_text(
            f"src: de\ntgt: en\ndownloads: {{all: {{mirrors: ['{server.url('all.tsv')}']}}}}\n"
            "train: [{download: all}]"
        )
        result = prepared.run("reproduce", prepared.home / "study.yaml", *ONE_WORKER, "--json")
    gone, good, bad = result.json["runs"]
    assert result.code == 1
    assert [run["status"] for run in (gone, good, bad)] == ["failed", "finished", "failed"]
    assert "404" in gone["error"]
    assert "within 4 subwords" in bad["error"]
    assert "2 of 3 runs did not finish" in result.err
    assert "Traceback" not in result.err


def test_a_study_without_runs_prepares_from_a_folder_and_prints_table_2(cli):
    downloads = cli.home / "downloads"
    downloads.mkdir()
    (downloads / "all.tsv").write_text("".join(f"haus {n}\thouse {n}\n" for n in range(60)))
    with serving() as server:
        (cli.home / "houses.yaml").write_text(
            f"src: de\ntgt: en\ndownloads: {{all: {{mirrors: ['{server.url('all.tsv')}']}}}}\n"
            "train: [{download: all}]\nmerges: 10"
        )
        command = ["reproduce", "mls-table2", "--data", cli.home / "houses.yaml"]
        assert "houses" in cli(*command, "--from", downloads).out
        shutil.rmtree(downloads)
        assert "Preparing" not in cli(*command).err
        assert server.requests == []


def test_a_dry_run_of_the_paper_needs_nothing_and_writes_nothing(cli, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("It used the network."))
    outline = cli("reproduce", "mls-paper", "--dry-run", "--json").json
    assert len(outline["runs"]) == 62
    assert len(outline["datasets"]) == 9
    assert all(run["status"] == "new" and run["estimated_seconds"] > 0 for run in outline["runs"])
    assert outline["estimated_disk_bytes"] == sum(
        run["estimated_disk_bytes"] for run in outline["runs"]
    )
    assert list(cli.home.iterdir()) == []


def test_a_dry_run_costs_only_what_is_left(trained):
    command = ["reproduce", "mls-table6", "--data", "demo", "--seeds", 2, "--epochs", 4, *QUICK]
    runs = trained(*command, "--dry-run", "--json").json["runs"]
    assert [(run["status"], run["estimated_seconds"] is None) for run in runs] == [
        *[("finished", True)] * 2,
        *[("new", False)] * 2,
    ]
    assert "4 (2 finished, 2 new)" in trained(*command, "--dry-run").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "epoch=1"], "Did you mean 'epochs'"),
        (["--set", "smoothing=mls"], "variants choose 'smoothing'"),
        (["--set", "seed=2", "--seeds", 2], "Keep one"),
        (["--preset", "tniy"], "Did you mean 'tiny'"),
        (["--device", "gpu"], "'gpu' is not a device"),
        (["--data", "dmeo"], "Did you mean 'demo'"),
        (["--resources", "cluster.yaml"], "Add --executor slurm"),
        (["--executor", "slurm", "--resources", "absent.yaml"], "no such file"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_prepared(cli, arguments, message):
    assert message in cli.refuses("reproduce", "demo", *arguments)
    assert not cli.workspace.root.exists()


def test_without_slurm_nothing_is_prepared(cli, monkeypatch):
    monkeypatch.setenv("PATH", str(cli.home))
    assert "--executor local" in cli.refuses("reproduce", "demo", "--executor", "slurm")
    assert not cli.workspace.root.exists()


def test_a_damaged_run_is_only_its_own_failure(prepared):
    command = ["reproduce", "mls-table6", "--data", "demo", "--dry-run", "--json"]
    damaged = prepared.workspace.runs / prepared(*command).json["runs"][0]["name"]
    damaged.mkdir(parents=True)
    (damaged / "run.json").write_text("{")
    assert [run["status"] for run in prepared(*command).json["runs"]] == ["failed", "new"]
