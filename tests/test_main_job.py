"""The four commands that the README opens with, on real text from a server on loopback."""

import pytest

from mlsctl.data.readers.lines import read_lines
from tests.conftest import sets
from tests.data.test_recipes import local_recipe, sgm, text
from tests.loopback import serving


@pytest.mark.slow
def test_prepare_train_twice_and_report(cli, corpora, tmp_path):
    folder, packed = corpora / "wmt16-ro-en", {"training-parallel-ep-v8": {}, "dev": {}}
    for role, lang in [("src", "ro"), ("ref", "en")]:
        europarl = f"training-parallel-ep-v8/europarl-v8.ro-en.{lang}"
        packed["training-parallel-ep-v8"][europarl] = text(read_lines(folder / f"train.{lang}"))
        for name in ("newsdev2016", "newstest2016"):
            lines = list(read_lines(folder / f"{name}.{lang}"))
            packed["dev"][f"dev/{name}-roen-{role}.{lang}.sgm"] = sgm(lines)
    with serving() as server:
        recipe = local_recipe(tmp_path, "wmt16-roen", server, packed, expected={"raw": 10_000})
        prepared = cli("prepare", recipe, "--json").json
    assert prepared["pairs"] == {"train": 9999, "valid": 1999, "test": 1999}

    briefly = ["--preset", "tiny", *sets("max_updates=3", "beam=1", "max_len_b=5")]
    briefly += sets("encoder_layers=1", "decoder_layers=1", "width=32")
    for smoothing in ("ls", "mls"):
        cli("train", "--smoothing", smoothing, "--alpha", 0.3, *briefly)

    (table,) = cli("report", "--table", 3, "--json").json["tables"]
    (block,) = table["blocks"]
    cells = {cell["label"]: cell for cell in block["columns"][0]["cells"]}
    assert (block["alpha"], block["columns"][0]["sample"]) == (0.3, True)
    assert cells["MLS"]["comparison"]["baseline"] == "LS+VS"
    assert len(table["commands"]) == 3
