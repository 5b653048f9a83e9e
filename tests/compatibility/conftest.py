import pytest

from tests.compatibility.formats import FORMATS, Released


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def released(request, tmp_path):
    """A copy of a workspace that a release wrote, at a path that is awkward on purpose."""
    return Released.copy(request.param, tmp_path / "Mes expériences [1] 100%")
