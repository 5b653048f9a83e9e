import pytest

from mlsctl.data.readers.lines import read_lines


@pytest.fixture(scope="session")
def lines_of(corpora):
    return lambda name: list(read_lines(corpora / name))


@pytest.fixture(scope="session")
def words_in(lines_of):
    return lambda name: [line.split() for line in lines_of(name)]
