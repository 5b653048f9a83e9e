import io
from collections import Counter
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from subword_nmt.learn_bpe import learn_bpe

from mlsctl.data.bpe import MosesBpe, learn_merges
from mlsctl.data.dictionary import SPECIALS, is_vocabulary_padding
from mlsctl.data.readers.lines import read_lines
from mlsctl.errors import MlsctlError

RESERVED = [*SPECIALS, "madeupword0000", "@@", "a@@", "@", "@@@", "</w>", "a</w>b"]


def subword_nmt_merges(counts, most):
    codes = io.StringIO()
    learn_bpe([f"{word} {count}\n" for word, count in counts.items()], codes, most, is_dict=True)
    return [tuple(line.split(" ")) for line in codes.getvalue().splitlines()[1:]]


@settings(max_examples=150)
@given(st.dictionaries(st.text("aab<ß中", min_size=2, max_size=9), st.integers(1, 4), min_size=1))
def test_merges_equal_subword_nmts_among_ties_and_repeated_letters(counts):
    assert learn_merges(counts, 60) == subword_nmt_merges(counts, 60)


@pytest.mark.parametrize(
    ("lines", "most"), [(250, 1000), pytest.param(10_000, 16_000, marks=pytest.mark.slow)]
)
def test_merges_equal_subword_nmts_on_real_text(corpora, lines, most):
    text = islice(read_lines(corpora / "wmt16-ro-en/train.ro"), lines)
    counts = Counter(word for line in text for word in line.split())
    assert learn_merges(counts, most) == subword_nmt_merges(counts, most)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One that keeps words whole, and one whose merges rebuild the reserved strings."""
    codes = tmp_path_factory.mktemp("bpe") / "codes"
    merges = learn_merges(dict.fromkeys(RESERVED, 2), 100)
    codes.write_text("#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in merges))
    return MosesBpe(None, "en"), MosesBpe(codes, "en")


@given(words=st.lists(st.sampled_from(RESERVED) | st.text("a@<>", min_size=1)))
def test_text_that_looks_reserved_stays_text(models, words):
    for model in models:
        subwords = model.split(" ".join(words))
        assert MosesBpe.join(subwords) == " ".join(words)
        assert not [each for each in subwords if each in SPECIALS or is_vocabulary_padding(each)]


def test_a_hypothesis_may_stop_inside_a_word():
    assert MosesBpe.join(["a", "lo@@", "ng@@"]) == "a long"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no BPE merges"),
        ("#version: 0.2\n", "no BPE merges"),
        ("#version: 0.2\na b\nc d 17\n", "line 3"),
        ("#version: 9\na b\n", "line 1"),
        ("a b 9\nc d\n", "line 2"),
    ],
)
def test_bad_codes_are_refused(tmp_path, content, message):
    (tmp_path / "codes").write_text(content)
    with pytest.raises(MlsctlError, match=message):
        MosesBpe.read(tmp_path / "codes")


def test_codes_without_a_header_are_read_in_the_first_format(tmp_path):
    (tmp_path / "codes").write_bytes(b"a b\r\nab </w>\r\n")
    assert MosesBpe(tmp_path / "codes", "en").split("ab abc") == ["ab", "ab@@", "c"]


def test_fastbpe_codes_split_as_version_two_does(tmp_path):
    (tmp_path / "codes").write_text("a b</w> 90\nb c 41\n")
    assert MosesBpe(tmp_path / "codes", "en").split("ab abcd") == ["ab", "a@@", "bc@@", "d"]
