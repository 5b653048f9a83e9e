import pytest

from tests.compatibility.formats import FORMATS, Released

AWKWARD = "Mes expériences [1] 100%"


@pytest.fixture
def released(tmp_path):
    """A copy of the first release's workspace, at a path that is awkward on purpose."""
    return Released.copy(FORMATS[0], tmp_path / AWKWARD)


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def each_release(request, tmp_path, monkeypatch):
    """Likewise for every release. Its commands name files from the folder that it is in."""
    released = Released.copy(request.param, tmp_path / AWKWARD)
    monkeypatch.chdir(released.home)
    monkeypatch.delenv("MLSCTL_FAIRSEQ_PYTHON", raising=False)
    return released
