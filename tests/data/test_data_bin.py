import shutil

import numpy as np
import pytest

from mlsctl.data.data_bin import DataBin
from mlsctl.data.layout import SIDES
from mlsctl.data.prepare import prepare
from mlsctl.data.text import TextSettings
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "experiments")


@pytest.fixture
def made(workspace):
    sizes = {"generate": {"train": 60, "valid": 5, "test": 7}, "merges": 50}
    return prepare(workspace, "demo", overrides=sizes)


def test_a_joint_data_bin_with_training_data_gets_its_classes_back(workspace, made, caplog):
    codes = made.subword_model("source").file, made.subword_model("target").file
    references = {
        "test": made.folder / "text/test.plain",
        "extra": made.folder / "text/valid.plain",
    }
    adopted = DataBin(
        made.bin_folder("shared"), "sy", "en", codes=codes, references=references
    ).adopt(workspace)
    assert adopted.splits == ("test", "extra")
    assert adopted.vocabulary == made.vocabulary
    assert np.array_equal(adopted.token_classes(), made.token_classes())
    assert adopted.files["shared/extra.sy-en.sy.bin"] == made.files["shared/valid.sy-en.sy.bin"]
    assert not caplog.records
    with pytest.raises(MlsctlError, match="without a separate vocabulary"):
        adopted.dictionaries("separate")


def test_a_data_bin_is_copied_and_may_be_read_in_the_opposite_direction(workspace, made, tmp_path):
    data_bin = shutil.copytree(made.bin_folder("separate"), tmp_path / "data-bin")
    adopted = DataBin(data_bin, "en", "sy").adopt(workspace)
    (data_bin / "test.sy-en.en.bin").write_bytes(b"")
    assert not adopted.damaged_files()
    assert adopted.dictionaries("separate") == made.dictionaries("separate")[::-1]
    assert (adopted.splits, adopted.pairs) == ((), made.pairs)
    assert adopted.subword_model("source").file is None
    with pytest.raises(MlsctlError, match=r"classes .* are unknown"):
        adopted.token_classes()


def test_text_that_gets_other_ids_is_refused(workspace, made):
    with pytest.raises(MlsctlError, match="of the 7 source sentences"):
        DataBin(
            made.bin_folder("shared"),
            "sy",
            "en",
            codes=(made.subword_model("target").file,),
            references={"test": made.folder / "text/test.plain"},
        ).adopt(workspace)


def test_the_dictionaries_tell_how_each_side_was_prepared(workspace, tmp_path):
    def settings(source, target, **given):
        for lang, tokens in (("de", source), ("en", target)):
            (tmp_path / f"dict.{lang}.txt").write_text(" 1\n".join([*tokens.split(), ""]))
        dataset = DataBin(tmp_path, "de", "en", text=TextSettings(**given)).adopt(workspace)
        return [
            dataset.processor(side).settings.model_dump(exclude_defaults=True) for side in SIDES
        ]

    assert settings("ein hund <URL> @-@", 'A dog "') == [
        {"lowercase": True, "aggressive_hyphens": True},
        {"escape": False},
    ]
    assert settings("狗 一只", "A &quot; '") == [{}, {}]
    assert settings("ein", "a", lowercase=False) == [{}, {}]
    with pytest.raises(MlsctlError, match=r"dict\.en\.txt has 1 tokens with capitals"):
        settings("ein", "A dog", lowercase=True)


def test_what_does_not_belong_together_is_refused(workspace, made, tmp_path):
    data_bin = shutil.copytree(made.bin_folder("shared"), tmp_path / "data-bin")
    references = {"test": made.folder / "text/valid.plain"}
    with pytest.raises(MlsctlError, match=r"has 5 sentences, but 'test' .* has 7"):
        DataBin(data_bin, "sy", "en", references=references).adopt(workspace)
    with pytest.raises(MlsctlError, match=r"dict\.de\.txt: no such file"):
        DataBin(data_bin, "de", "en").adopt(workspace)
    (data_bin / "dict.en.txt").write_text("only 1\n")
    with pytest.raises(MlsctlError, match="was not made with"):
        DataBin(data_bin, "sy", "en").adopt(workspace)
