import json
import shlex
import subprocess
import sys

import pytest

from tests.reports.fabrication import LS_VS, MLS, VS, WLS, Lab, cells, only_column, report, table


@pytest.fixture
def lab(prepared):
    return Lab(prepared.workspace)


def names(found):
    columns = [column for block in found["blocks"] for column in block["columns"]]
    return {run["name"] for column in columns for cell in column["cells"] for run in cell["runs"]}


def test_real_runs_are_reported_and_a_printed_command_fills_its_row(copy_of_trained):
    cli = copy_of_trained
    before = table(cli, 3)

    trained = cli(*shlex.split(before["commands"][1])[1:], "--json").json

    after = table(cli, 3)
    found = cells(only_column(after))
    assert found["VS"]["runs"][0]["name"] == trained["name"]
    assert 0 < found["MLS"]["comparison"]["p_value"] <= 1
    assert after["commands"] == [before["commands"][0], before["commands"][2]]


def test_a_bare_report_shows_what_has_results(cli, lab):
    def shown():
        return [each["table"] for each in report(cli)["tables"]]

    assert shown() == [2]
    lab.run(LS_VS), lab.run(MLS)
    assert shown() == [2, 3, 6]
    assert report(cli)["claims"] == []
    assert [*cells(only_column(report(cli)["tables"][1]))] == ["LS+VS", "MLS"]
    assert "mlsctl train" not in cli("report").out
    lab.run(VS), lab.run(WLS), lab.run(MLS, alpha=0.3)
    assert shown() == [1, 2, 3, 4, 5, 6]


def test_a_bare_report_tests_the_users_own_arms(cli, lab):
    lab.seeds(LS_VS, 0.5, dropout=0.1), lab.seeds(LS_VS, 0.2, dropout=0.3)

    found, text = report(cli), cli("report").out

    [own] = found["experiments"]
    assert (found["tables"], found["claims"]) == ([], [])
    assert own["comparisons"] == cli("compare", "--by", "dropout", "--json").json["comparisons"]
    assert own["comparisons"][0]["verdict"] == "better"
    assert "mlsctl train" not in text
    assert r"\caption{Dropout" in cli("report", "--format=latex", "--caption=Dropout").out


def test_own_arms_never_mix_settings_decodings_or_test_sets(cli, lab):
    lab.run(MLS), lab.run(MLS, seed=2), lab.run(MLS, seed=3, beam=1), lab.run(MLS, alpha=0.2)
    lab.run(MLS, seed=4, source="other")

    first, second = report(cli)["experiments"]

    assert [arm["seeds"] for arm in first["arms"]] == [[1, 2], [3], [1]]
    assert [arm["seeds"] for arm in second["arms"]] == [[4]]


def test_only_a_few_commands_are_printed_and_json_has_all(cli, lab):
    lab.seeds(LS_VS, 0.3, count=2)
    assert cli("report", "--table", 3).out.count("mlsctl train") == 6
    assert len(table(cli, 3)["commands"]) == 8


def test_an_empty_workspace_says_where_to_start_and_stays_empty(cli):
    assert "mlsctl prepare" in cli("report").out
    for form in ("text", "markdown", "latex"):
        assert "mls-table3" in cli("report", "--table", 3, "--format", form).out
    assert not cli.workspace.root.exists()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (["lr=7e-4"], {"slow"}),
        (["alpha=0.30"], {"high", "plain"}),
        (["seed=2", "seed=3"], {"seed2", "seed3"}),
        (["name=seed*", "seed=3"], {"seed3"}),
        (["preset=tiny"], {"tiny"}),
        (["beam=1"], {"greedy"}),
    ],
)
def test_where_takes_any_setting_preset_or_name(cli, lab, where, expected):
    lab.run(VS, name="plain"), lab.run(MLS, name="high", alpha=0.3)
    lab.run(MLS, name="slow", lr=0.0007), lab.run(MLS, name="tiny", preset="tiny")
    lab.run(MLS, name="seed2", seed=2), lab.run(MLS, name="seed3", seed=3)
    lab.run(LS_VS, name="greedy", beam=1)

    assert names(table(cli, 3, *(f"--where={each}" for each in where))) == expected


def test_where_reads_betas_in_any_spelling_and_keeps_their_baseline(cli, lab):
    lab.run(LS_VS, name="ls"), lab.run(WLS, name="halves"), lab.run(WLS, betas="1,1,1")
    assert names(table(cli, 5, "--where", "betas=1:1:0")) == {"ls", "halves"}


def test_metric_split_and_data_choose_what_is_shown(cli, lab):
    lab.dataset("news")
    lab.run(MLS)
    run = lab.run(MLS, 0.1, data="news")

    found = table(cli, 3, "--metric", "chrf", "--split", "valid", "--data", "news")

    assert cells(only_column(found))["MLS"]["chrf"] == run.reported("valid").values["chrf"]


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.md", "## Table 3"), ("a.tex", "% Needs"), ("a.csv", "table,"), ("a.txt", "Table 3.")],
)
def test_output_takes_its_format_from_its_name(cli, lab, tmp_path, name, start):
    lab.run(MLS)
    assert cli("report", "--table", 3, "--output", tmp_path / name).out == ""
    assert (tmp_path / name).read_text(encoding="utf-8").startswith(start)


@pytest.mark.parametrize(
    "arguments",
    [
        "--table 3 --html x --output x",
        "--table 3 --html x --output folder/../x",
        "--table 3 --html x --output X",
        "--table 3 --html x --output x/table.md",
        "--table 3 --html x --output link-to-x",
        "--table 3 --html folder/x --output link-to-folder/x",
        "--table 3 --html old --output hard-link --json",
        "--figure venn --html venn.png",
        "--figure venn --html x.svg --output x.svg",
    ],
)
def test_two_outputs_in_one_file_are_refused_and_nothing_is_written(
    cli, lab, monkeypatch, arguments
):
    here = cli.home / "here"
    (here / "folder").mkdir(parents=True)
    (here / "link-to-x").symlink_to("x")
    (here / "link-to-folder").symlink_to("folder")
    (here / "old").write_text("kept")
    (here / "hard-link").hardlink_to(here / "old")
    monkeypatch.chdir(here)
    before = set(here.rglob("*"))

    assert "would both write to" in cli.refuses("report", *arguments.split())

    assert set(here.rglob("*")) == before
    assert (here / "old").read_text() == "kept"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--table 7", "There is no table 7."),
        ("--figure ven", "Did you mean 'venn'?"),
        ("--figure venn --output venn.jpg", ".png, .svg or .pdf"),
        ("--figure alpha", "needs a finished run"),
        ("--figure venn --format latex", "--format is for tables"),
        ("--figure venn --table 2 --output a.png", "--output names one file"),
        ("--metric blue", "Did you mean 'bleu'?"),
        ("--data dmo", "Did you mean 'demo'?"),
        ("--split tset", "Did you mean 'test'?"),
        ("--where alfa=0.1", "Did you mean 'alpha'?"),
        ("--where alpha=much", "'alpha' cannot be 'much'"),
        ("--where alpha", "expected key=value"),
        ("--where seed=9", "No run matches"),
        ("--json --format csv", "Keep one."),
        ("--html .", "not an ordinary file"),
    ],
)
def test_a_mistake_gets_one_message(cli, lab, arguments, message):
    lab.run(VS)
    assert message in cli.refuses("report", *arguments.split())


@pytest.mark.parametrize(
    "name", ["run.json", "outcome.json", "evaluation.json", "statistics.safetensors"]
)
def test_one_damaged_run_does_not_break_a_report(cli, lab, name):
    lab.run(LS_VS), lab.run(VS, 0.4)
    damaged = lab.run(MLS, 0.2, name="unlucky")
    paths = list(damaged.folder.rglob(name))
    original = paths[0].read_bytes()
    contents = [original[: len(original) // 2], b"[]", b'{"format": 99}', b'{"format": 1, "x": 1}']
    if name.endswith(".json"):
        record = json.loads(original)
        contents += [json.dumps(record | {key: 5}).encode() for key in record if key != "format"]

    for index, content in enumerate(contents):
        for path in paths:
            path.write_bytes(content)
        result = cli("report", "--table", 3, "--claims", "--json")

        columns = [
            column for each in result.json["tables"][0]["blocks"] for column in each["columns"]
        ]
        assert cells(columns[0])["VS"]["comparison"]["p_value"] < 1
        assert index >= 4 or "unlucky" in result.err


def test_reports_need_no_torch_and_tables_no_matplotlib(cli, lab):
    lab.run(LS_VS), lab.run(MLS, 0.2)
    program = (
        "import sys, runpy\n"
        "sys.modules['torch'] = sys.modules['matplotlib'] = None\n"
        "runpy.run_module('mlsctl', run_name='__main__')"
    )

    command = [sys.executable, "-c", program, "report", "--published"]
    done = subprocess.run(command, env=cli.env, capture_output=True, check=False)

    assert done.returncode == 0, done.stderr
