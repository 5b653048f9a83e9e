import re
import shutil

import pytest

from mlsctl.data.recipe import recipe_names
from mlsctl.papers.published import load_paper
from tests.reports.fabrication import LS_VS, MLS, cells, table


def test_every_published_number_is_in_the_paper_in_its_row(corpora):
    path = corpora.parent / "papers" / "masked-label-smoothing.txt"
    if not path.exists():
        pytest.skip("needs the paper's text")
    printed = [
        [float(number) for number in re.findall(r"\d+\.\d+|\d+(?=%)", line)]
        for line in path.read_text().splitlines()
    ]
    for published in load_paper().tables.values():
        rows = {}
        for column in published.columns:
            part = len(column.values), column.metric == "chrf_pp"
            for label, value in column.values.items():
                corpus = column.recipe if column.title.startswith("α") else ""
                rows.setdefault((part, corpus, label), []).append(value)
        for values in rows.values():
            assert any(values in (line, line[::2], line[1::2]) for line in printed), values


def test_published_columns_name_shipped_recipes():
    tables = load_paper().tables.values()
    assert {column.recipe for each in tables for column in each.columns} <= set(recipe_names())


@pytest.mark.parametrize(
    ("data", "settings", "obstacle"),
    [
        ({}, {}, None),
        ({}, {"engine": "fairseq"}, None),
        ({"is_sample": True}, {}, "the data is a sample"),
        ({"changed_settings": ["merges"]}, {}, "prepared with other merges"),
        ({}, {"epochs": 50}, "trained with other epochs"),
        ({}, {"beam": 4}, "decoded with beam4"),
    ],
)
def test_only_the_papers_data_and_settings_are_comparable(cli, lab, data, settings, obstacle):
    languages = {"de": {}, "en": {}}
    training = {"base": {"epochs": 20}}
    lab.dataset("talks", recipe="iwslt14-deen", text=languages, training=training, **data)
    lab.run(MLS, data="talks", preset="base", **settings)

    found = table(cli, 3, "--published")

    ours, papers = found["blocks"][0]["columns"]
    assert (ours["published"], papers["published"]) == (False, True)
    assert cells(papers)["MLS"]["published_value"] == 35.04
    assert papers["comparable"] == (obstacle is None)
    assert obstacle is None or any(obstacle in note for note in found["notes"])


def test_published_numbers_appear_only_when_asked_for_and_never_beside_other_data(cli, lab):
    lab.run(LS_VS)

    ours, *papers = table(cli, 3, "--published")["blocks"]

    assert len(table(cli, 3)["blocks"]) == len(ours["columns"]) == 1
    assert [len(block["columns"]) for block in papers] == [7, 6]
    assert all(column["published"] for block in papers for column in block["columns"])


def test_runs_are_reported_without_their_dataset(cli, lab):
    lab.run(LS_VS), lab.run(MLS)
    with_data = table(cli, 3, "--published")["blocks"]
    shutil.rmtree(cli.workspace.datasets)
    without = table(cli, 3, "--published")["blocks"]
    assert [block["columns"] for block in without] == [block["columns"] for block in with_data]
    # Only the dataset can tell that these epochs are its default.
    assert without[0]["settings"] == with_data[0]["settings"] | {"epochs": 14}
