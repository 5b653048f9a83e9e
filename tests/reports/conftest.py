import pytest

from tests.reports.fabrication import Lab


@pytest.fixture
def lab(prepared):
    """Makes runs in the workspace of `cli`, which has the dataset `demo`."""
    return Lab(prepared.workspace)
