"""Where work is kept, and that no name can lead out of it."""

from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace, cache_folder, check_name


def test_the_environment_chooses_the_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("MLSCTL_WORKSPACE", str(tmp_path / "work"))
    monkeypatch.setenv("MLSCTL_CACHE", "~/corpora")
    assert Workspace.default().runs == tmp_path / "work" / "runs"
    assert cache_folder() == Path.home() / "corpora"


def test_empty_variables_mean_the_defaults(monkeypatch):
    monkeypatch.setenv("MLSCTL_WORKSPACE", "")
    monkeypatch.setenv("MLSCTL_CACHE", "")
    assert Workspace.default().root == Path("experiments")
    assert "mlsctl" in cache_folder().parts


@pytest.mark.parametrize("name", ["mls-0.3", "a_b&c%", "<b>[red]", "=1+1", "Zürich 中文"])
def test_unusual_names_are_allowed(name):
    assert check_name(name, "run") == name


@pytest.mark.parametrize(
    "name",
    [
        "",
        ".",
        "..",
        "../x",
        "a/b",
        "/x",
        "a\\b",
        "C:x",
        "-x",
        "x ",
        "a\nb",
        "a@1",
        "\udcff",
        "é" * 76,
    ],
    ids=ascii,
)
def test_unsafe_names_are_refused(name):
    with pytest.raises(MlsctlError, match="cannot be the name of a run"):
        check_name(name, "run")


@given(st.text("a./\\: \0", max_size=5))
def test_an_allowed_name_is_one_folder_on_any_system(name):
    with suppress(MlsctlError):
        check_name(name, "run")
        assert name != ".."
        assert PurePosixPath(name).parts == PureWindowsPath(name).parts == (name,)
