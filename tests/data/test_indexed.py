import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlsctl.data.dictionary import Dictionary
from mlsctl.data.indexed import IndexedFile, write_indexed
from mlsctl.data.readers.lines import read_lines
from mlsctl.errors import DamagedFileError

SENTENCES = [[5, 6, 2], [2], [65_000, 2]]


def write(prefix, sentences=SENTENCES, size=65_499):
    write_indexed(prefix, map(np.array, sentences), np.array(list(map(len, sentences)), int), size)


@pytest.mark.parametrize(("size", "bytes_an_id"), [(65_499, 2), (65_500, 4)])
def test_sentences_come_back(tmp_path, size, bytes_an_id):
    write(tmp_path / "train.de-en.de", size=size)
    ids = IndexedFile(tmp_path / "train.de-en.de")
    assert [ids[at].tolist() for at in range(len(ids))] == SENTENCES
    assert (ids.starts.tolist(), ids.tokens.itemsize) == ([0, 3, 4], bytes_an_id)


def test_a_split_may_be_empty(tmp_path):
    write(tmp_path / "none", [])
    assert len(IndexedFile(tmp_path / "none")) == 0


def test_fairseqs_own_files_are_read(corpora):
    folder = corpora / "fairseq-tiny"
    dictionary = Dictionary.load(folder / "data-bin/dict.de.txt")
    ids = IndexedFile(folder / "data-bin/test.de-en.de")
    expected = [dictionary.encode(line.split()) for line in read_lines(folder / "test.bpe.de")]
    assert [ids[at].tolist() for at in range(len(ids))] == expected


@pytest.mark.parametrize("suffix", [".bin", ".idx"])
@pytest.mark.parametrize("kept", [0, 5, -2])
def test_a_file_that_was_cut_short_is_refused(tmp_path, suffix, kept):
    write(tmp_path / "ids")
    path = tmp_path / f"ids{suffix}"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DamagedFileError):
        IndexedFile(tmp_path / "ids")


@given(st.integers(0, 61), st.integers(0, 255))
def test_a_damaged_index_is_refused_or_stays_within_its_data(tmp_path_factory, place, byte):
    prefix = tmp_path_factory.mktemp("indexed") / "ids"
    write(prefix)
    index = bytearray(prefix.with_suffix(".idx").read_bytes())
    index[place] = byte
    prefix.with_suffix(".idx").write_bytes(index)
    try:
        ids = IndexedFile(prefix)
    except DamagedFileError:
        return
    assert [len(ids[at]) for at in range(len(ids))] == ids.lengths.tolist()
