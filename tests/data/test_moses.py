"""The shortcuts around sacremoses must never change its output."""

from functools import cache
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacremoses import MosesPunctNormalizer, MosesTokenizer

from mlsctl.data import moses
from mlsctl.data.moses import Normalizer, Tokenizer
from mlsctl.data.readers.lines import read_lines

REAL_TEXT = [
    ("en", "wmt16-ro-en/newstest2016.en"),
    ("ro", "wmt16-ro-en/newstest2016.ro"),
    ("de", "wmt17-de-en-systems/src.raw.de"),
    ("fr", "multi30k/train.fr.gz"),
    ("zh", "wmt-zh-en/newstest2017.zh"),
    ("en", "iwslt14-de-en-xml/IWSLT14.TED.tst2010.de-en.en.xml"),
]
PIECES = [
    *"   ..,,''aAs1é-&\"`(<%:;’«»„\t\xa0\x01\x03\x85",
    "Mr",
    "No",
    "u.s",
    "No. 1",
    "DOTMULTI",
    "' '",
]
awkward_lines = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@cache
def tokenizers(lang, hyphens):
    theirs = MosesTokenizer(lang)
    return (
        Tokenizer(lang, aggressive_hyphens=hyphens),
        lambda line: " ".join(theirs.tokenize(line, aggressive_dash_splits=hyphens)),
    )


@cache
def normalizers(lang):
    theirs = MosesPunctNormalizer(lang, perl_parity=True)
    return Normalizer(lang), lambda line: theirs.normalize(f"{line}\n")


@pytest.mark.parametrize("most", [250, pytest.param(4000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("lang", "name"), REAL_TEXT)
def test_real_text_comes_out_as_from_sacremoses(corpora, lang, name, most):
    lines = list(islice(read_lines(corpora / name), most))
    for ours, theirs in (tokenizers(lang, lang == "de"), normalizers(lang)):
        assert list(map(ours, lines)) == list(map(theirs, lines))


@settings(max_examples=150)
@given(st.lists(awkward_lines, max_size=6), st.sampled_from(["en", "fr", "de"]), st.booleans())
def test_awkward_text_comes_out_as_from_sacremoses(lines, lang, hyphens):
    for ours, theirs in (tokenizers(lang, hyphens), normalizers(lang)):
        assert list(map(ours, lines)) == list(map(theirs, lines))


def test_the_tokenizer_forgets_words_to_bound_its_memory(monkeypatch):
    monkeypatch.setattr(moses, "_CACHE_WORDS", 3)
    tokenizer = Tokenizer("en")
    assert tokenizer("One, two, three, four, five.") == "One , two , three , four , five ."
    assert len(tokenizer) <= 3
