"""mlsctl is not on PyPI, so no message may send pip there for it."""

import sys
import tomllib
from pathlib import Path

import pytest

from mlsctl.errors import EXTRAS, MlsctlError, require_extra

ROOT = Path(__file__).parents[1]
DECLARED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", sorted(DECLARED.keys() - {"dev"}))
def test_the_remedy_installs_what_the_extra_declares(extra, monkeypatch):
    monkeypatch.setitem(sys.modules, EXTRAS[extra], None)
    with pytest.raises(MlsctlError) as refusal:
        require_extra(extra, "This")
    [requirement] = DECLARED[extra]
    assert refusal.value.remedy == f"Install it with: pip install '{requirement}'"


def test_doctor_names_the_package_of_a_missing_extra(cli, monkeypatch):
    monkeypatch.setitem(EXTRAS, "zh", "not-installed-here")
    assert "not installed: pip install 'jieba>=" in cli("doctor").out


def test_no_source_names_an_extra_of_a_package_called_mlsctl():
    assert [path for path in ROOT.glob("mlsctl/**/*.py") if b"mlsctl[" in path.read_bytes()] == []
