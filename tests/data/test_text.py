import sys
from importlib.metadata import version

import pytest

from mlsctl.data.readers.lines import read_lines
from mlsctl.data.text import TextProcessor, TextSettings
from mlsctl.data.text_checks import looks_tokenized
from mlsctl.errors import MlsctlError


def processor(lang="en", **settings):
    return TextProcessor(lang, TextSettings(**settings))


def test_no_entity_survives_detokenizing():
    tokenized = processor("en").tokenize('[4] it\'s A&B <i> "a|b"')
    assert tokenized == "&#91; 4 &#93; it &apos;s A &amp; B &lt; i &gt; &quot; a &#124; b &quot;"
    assert processor("en").detokenize(tokenized) == '[4] it\'s A & B < i > "a | b"'


def test_a_combining_accent_does_not_split_its_word():
    assert processor("fr").tokenize("Cafe\u0301s.") == "Cafés ."


@pytest.mark.parametrize(
    ("settings", "raw", "expected"),
    [
        ({"lowercase": True}, "Go. Now", "go . now"),
        ({"lowercase": True, "lowercase_first": True}, "Go. Now", "go. now"),
        ({"normalize_punctuation": True}, "a – „b“", "a - &quot; b &quot;"),
        ({"remove_non_printing": True}, "a\u200cb", "a b"),
        ({}, "a\u200cb", "a \u200c b"),
        ({"straighten_apostrophes": True}, "it’s", "it &apos;s"),
        ({"aggressive_hyphens": True}, "well-kept", "well @-@ kept"),
        ({"split_final_stop": True}, "in the U.S.", "in the U.S ."),
        ({"split_final_stop": True}, "and so...", "and so ..."),
        ({"escape": False}, "it's", "it 's"),
    ],
)
def test_each_setting(settings, raw, expected):
    assert processor(**settings).tokenize(raw) == expected


def test_cedillas_are_folded_in_romanian_only():
    assert processor("ro", fold_cedillas=True).tokenize("Şi ţara") == "Și țara"
    assert processor("tr", fold_cedillas=True).tokenize("Şimdi") == "Şimdi"


def test_a_regional_code_is_tokenized_as_its_language():
    assert processor("fr-CA").tokenize("l'eau") == "l&apos; eau"


def test_a_tokenized_corpus_is_left_alone_but_new_input_is_tokenized():
    given = processor(tokenized=True, lowercase=True)
    assert given.corpus_tokens("It  &apos;s\u2028done .") == "it &apos;s done ."
    assert given.corpus_plain("It &apos;s done .") == "It's done."
    assert given.tokenize("It's done.") == "it &apos;s done ."


def test_signatures_tell_tokenizers_apart():
    moses = f"moses-{version('sacremoses')}"
    alike = processor(), processor("English", lowercase=True), processor(lowercase_first=True)
    assert {each.tokenizer_signature for each in alike} == {f"{moses}+en"}
    unusual = processor("de", aggressive_hyphens=True, lowercase=True, lowercase_first=True)
    assert unusual.tokenizer_signature == f"{moses}+de+hyphens+lcfirst"
    assert unusual.detokenizer_signature == f"{moses}+de"
    assert processor(escape=False).detokenizer_signature == f"{moses}+en+noescape"


def test_chinese_is_split_into_words_and_joined_again():
    raw = "我们在北京学习中文，已经3年了。"
    words = processor("zh").tokenize(raw)
    assert {"我们", "北京", "学习", "，"} <= set(words.split())
    assert processor("zh").detokenize(words) == raw


def test_a_missing_chinese_segmenter_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "jieba", None)
    with pytest.raises(MlsctlError, match=r"pip install 'jieba"):
        processor("zh").tokenize("中文")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("iwslt14-de-en/test.de", True),
        ("iwslt15-en-vi/tst2013.vi", True),
        ("multi30k/test_2016_flickr.lc.norm.tok.fr", True),
        ("multi30k/test_2016_flickr.fr.gz", False),
        ("wmt16-ro-en/train.ro", False),
        ("wmt-zh-en/newstest2017.zh", False),
    ],
)
def test_tokenized_text_is_told_from_raw(corpora, name, expected):
    assert looks_tokenized(list(read_lines(corpora / name))) is expected
