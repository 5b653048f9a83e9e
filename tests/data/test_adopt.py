import shutil

import numpy as np
import pytest

from mlsctl.data.data_bin import adopt_data_bin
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
    codes = made.codes("source"), made.codes("target")
    references = {
        "test": made.folder / "text/test.plain",
        "extra": made.folder / "text/valid.plain",
    }
    adopted = adopt_data_bin(
        workspace, "old", made.bin_folder("shared"), "sy", "en", codes=codes, references=references
    )
    assert adopted.splits == ("test", "extra")
    assert adopted.vocabulary == made.vocabulary
    assert np.array_equal(adopted.token_classes(), made.token_classes())
    assert adopted.files["shared/extra.sy-en.sy.bin"] == made.files["shared/valid.sy-en.sy.bin"]
    assert not caplog.records
    with pytest.raises(MlsctlError, match="without a separate vocabulary"):
        adopted.dictionaries("separate")


def test_a_data_bin_is_copied_and_may_be_read_in_the_opposite_direction(workspace, made, tmp_path):
    data_bin = shutil.copytree(made.bin_folder("separate"), tmp_path / "data-bin")
    adopted = adopt_data_bin(workspace, "old", data_bin, "en", "sy")
    (data_bin / "test.sy-en.en.bin").write_bytes(b"")
    assert not adopted.damaged_files()
    assert adopted.dictionaries("separate") == made.dictionaries("separate")[::-1]
    assert (adopted.splits, adopted.pairs, adopted.codes("source")) == ((), made.pairs, None)
    with pytest.raises(MlsctlError, match=r"classes .* are unknown"):
        adopted.token_classes()


def test_wrong_text_settings_are_refused(workspace, made):
    with pytest.raises(MlsctlError, match="of the 7 source sentences"):
        adopt_data_bin(
            *(workspace, "old", made.bin_folder("shared"), "sy", "en"),
            codes=(made.codes("source"), made.codes("target")),
            text=TextSettings(lowercase=True),
            references={"test": made.folder / "text/test.plain"},
        )


def test_what_does_not_belong_together_is_refused(workspace, made, tmp_path):
    data_bin = shutil.copytree(made.bin_folder("shared"), tmp_path / "data-bin")
    references = {"test": made.folder / "text/valid.plain"}
    with pytest.raises(MlsctlError, match=r"has 5 sentences, but 'test' .* has 7"):
        adopt_data_bin(workspace, "old", data_bin, "sy", "en", references=references)
    with pytest.raises(MlsctlError, match=r"dict\.de\.txt: no such file"):
        adopt_data_bin(workspace, "old", data_bin, "de", "en")
    (data_bin / "dict.en.txt").write_text("only 1\n")
    with pytest.raises(MlsctlError, match="was not made with"):
        adopt_data_bin(workspace, "old", data_bin, "sy", "en")
