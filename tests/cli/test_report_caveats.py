"""What stands with a table's scores, and which runs share a column."""

import csv
import io
import json
import shlex
import shutil
from pathlib import Path

import pytest

from mlsctl.runs.store import Run
from tests.conftest import Cli, sets
from tests.reports.fabrication import LS_VS, MLS, Lab, cells, only_column, table

RELEASED = Path(__file__).parents[1] / "compatibility" / "release-0.1.0" / "workspace"
LIMIT = 2


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    """Runs on text that has 3 of its 6 test pairs in training, with a limit that cuts outputs."""
    cli = Cli(tmp_path_factory.mktemp("leaky"))
    splits = {"train": range(80), "valid": range(90, 95), "test": range(77, 83)}
    for split, numbers in splits.items():
        for lang, words in {"de": "das kleine haus", "en": "the little house"}.items():
            (cli.home / f"{split}.{lang}").write_text("".join(f"{words} {n}\n" for n in numbers))
    files = [f"--{split}={cli.home / split}" for split in splits]
    cli("prepare", "leaky", "--src=de", "--tgt=en", *files, "--set=drop_overlap=false")
    sizes = sets("encoder_layers=1", "decoder_layers=1", "width=32", f"max_len_b={LIMIT}")
    for smoothing in ("ls", "mls"):
        named = ["--smoothing", smoothing, "--name", smoothing, "--preset", "tiny"]
        cli("train", *named, "--epochs", 2, *sizes)
    return cli


def cut_outputs(cli, name):
    lines = Run(cli.workspace, name).reported().lines()
    count = sum(len(line.translations[0].subwords) == LIMIT for line in lines)
    assert count
    return count


@pytest.mark.parametrize("form", ["text", "markdown", "latex"])
@pytest.mark.parametrize("what", ["--table=3", "--table=4", "--table=6", "--claims"])
def test_leaked_pairs_and_cut_outputs_are_counted_with_the_scores(leaky, what, form, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = " ".join(leaky("report", what, "--format", form).out.split())
    ls, mls = cut_outputs(leaky, "ls"), cut_outputs(leaky, "mls")
    assert "3 test pairs in training" in text
    assert "reached the length limit" in text
    assert (f"{ls + mls} in MLS - LS+VS" if what == "--claims" else f"{mls} of MLS") in text


def test_they_are_numbers_in_json_and_csv_and_on_the_page(leaky, tmp_path, monkeypatch):
    monkeypatch.setattr("mlsctl.papers.page.FIGURES", {})
    ls, mls = cut_outputs(leaky, "ls"), cut_outputs(leaky, "mls")
    command = ["report", "--table", 3, "--claims"]

    found = leaky(*command, "--json", "--html", tmp_path / "page.html").json
    rows = list(csv.DictReader(io.StringIO(leaky(*command, "--format", "csv").out)))

    column = only_column(found["tables"][0])
    assert (column["overlap"], cells(column)["MLS"]["reached_limit"]) == (3, mls)
    [finding] = next(each["findings"] for each in found["claims"] if each["name"] == "mls-helps")
    assert (finding["overlap"], finding["reached_limit"]) == (3, ls + mls)
    counts = {row["label"] or row["claim"]: (row["overlap"], row["reached_limit"]) for row in rows}
    assert (counts["LS+VS"], counts["mls-helps"]) == (("3", str(ls)), ("3", str(ls + mls)))
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "3 test pairs in training" in page
    assert f"{mls} of MLS" in page
    assert "in training" not in leaky("report", "--table", 3, "--split", "valid").out


def test_only_a_limit_that_an_output_reached_splits_a_column(prepared):
    lab = Lab(prepared.workspace)
    lab.run(LS_VS), lab.run(MLS, max_len_b=100)
    assert cells(only_column(table(prepared, 3)))["MLS"]["comparison"]
    assert "length limit" not in prepared("report", "--table", 3).out

    lab.run(LS_VS, seed=2, max_len_b=14), lab.run(MLS, seed=2, max_len_b=14, cut=2)
    whole, cut = table(prepared, 3)["blocks"][0]["columns"]
    assert (whole["decoding"], cut["decoding"]) == ("beam5", "beam5-max_len_b14")
    assert [cells(cut)[row]["reached_limit"] for row in ("LS+VS", "MLS")] == [0, 2]
    assert cells(cut)["MLS"]["comparison"]


def test_a_run_of_an_earlier_release_is_tested_against_a_new_one(cli):
    shutil.copytree(RELEASED, cli.workspace.root)
    cli("remove", "mls", "--yes")
    [command] = [each for each in table(cli, 6)["commands"] if "--smoothing mls" in each]
    cli(*shlex.split(command)[1:], "--name", "new")
    old, new = (Run(cli.workspace, name).reported() for name in ("ls", "new"))
    stored = (old.folder / "evaluation.json").read_bytes()

    for metric in ("bleu_compound", "ece"):
        signatures = {each.record["scores"][metric]["signature"] for each in (old, new)}
        assert len(signatures) == 2
        column = only_column(table(cli, 3, "--metric", metric))
        ls, mls = cells(column)["LS+VS"], cells(column)["MLS"]
        assert column["signature"] == new.record["scores"][metric]["signature"]
        assert mls[metric] == pytest.approx(new.values[metric])
        assert ls[metric] == pytest.approx(json.loads(stored)["scores"][metric]["value"])
        assert mls["comparison"]["difference"] == pytest.approx(mls[metric] - ls[metric])
    assert (old.folder / "evaluation.json").read_bytes() == stored
