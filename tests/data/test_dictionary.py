from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlsctl.data.dictionary import EOS, SPECIALS, UNK, Dictionary, classify, describe_classes
from mlsctl.errors import MlsctlError


def test_order_threshold_and_padding_are_fairseqs(tmp_path):
    dictionary = Dictionary.from_counts({"b": 2, "é": 5, "B": 2, "rare": 1}, min_count=2)
    dictionary.save(tmp_path / "dict")
    assert (tmp_path / "dict").read_text("utf-8") == "é 5\nB 2\nb 2\nmadeupword0000 0\n"
    assert Dictionary.load(tmp_path / "dict") == dictionary
    assert dictionary.encode(["b", "rare"]) == [6, UNK, EOS]
    assert dictionary.decode([0, 1, 2, 3, 4]) == [*SPECIALS, "é"]


@pytest.mark.parametrize("line", [b"b", b"b x", b"a 2", b"<unk> 2", b"\xff 1", b""])
def test_a_bad_entry_is_named_by_its_line(tmp_path, line):
    (tmp_path / "dict").write_bytes(b"a 3\n" + line + b"\n")
    with pytest.raises(MlsctlError, match="line 2"):
        Dictionary.load(tmp_path / "dict")


@given(st.lists(st.sampled_from([b"a", b" ", b"1", b"\n", b"\r", b"\xc3", b"\xa9", b"<s>", b"-"])))
def test_any_file_is_refused_or_survives_saving(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed-dictionary"
    path.write_bytes(b"".join(pieces))
    with suppress(MlsctlError):
        loaded = Dictionary.load(path)
        loaded.save(path)
        assert Dictionary.load(path) == loaded


def test_token_classes_follow_algorithm_1():
    joint = Dictionary.from_counts({"both": 40, "der": 30, "the": 20, "six+six": 12, "das": 10})
    classes = classify(joint, source={"both", "der", "das"}, target={"both", "the"})
    by_symbol = {symbol: kind.label for symbol, kind in zip(joint.symbols, classes, strict=True)}
    assert [by_symbol[special] for special in SPECIALS] == ["common"] * 4
    assert by_symbol["madeupword0000"] == "filler"
    source_text = [0, 0, 0, 0, 20, 30, 0, 0, 0, *[0] * 7]
    table = describe_classes(joint, classes, {"source": source_text})
    assert table["examples"] == {
        "source": ["der", "das"],
        "common": ["both"],
        "target": ["the", "six+six"],
    }
    assert table["shares"] == {"source": 40, "common": 20, "target": 40}
    assert table["running_text"]["source"] == {"source": 60, "common": 40, "target": 0}


def test_marked_repeats_and_negative_counts_are_read_as_fairseq_reads_them(tmp_path):
    text = "<unk> 1 #fairseq:overwrite\na -3\nb 2\na 0 #fairseq:overwrite\n"
    (tmp_path / "dict").write_text(text)
    dictionary = Dictionary.load(tmp_path / "dict")
    assert dictionary.encode(["<unk>", "a", "b", "c"]) == [4, 7, 6, UNK, EOS]
    assert dictionary.decode([5, 7]) == ["a", "a"]
    dictionary.save(tmp_path / "saved")
    assert (tmp_path / "saved").read_text() == text
