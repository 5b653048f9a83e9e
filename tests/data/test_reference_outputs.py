"""Real corpora, against what their makers and fairseq made of them."""

import pytest

from mlsctl.data.prepare import prepare
from mlsctl.data.readers.lines import read_lines
from mlsctl.data.recipe import load_recipe
from mlsctl.data.text import TextProcessor
from mlsctl.workspace import Workspace


@pytest.fixture(scope="module")
def multi30k(corpora, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("multi30k"))
    return prepare(workspace, "multi30k-deen", source_folder=corpora / "multi30k")


def test_multi30k_gives_fairseqs_data_bin_and_subword_nmts_codes(multi30k, corpora):
    theirs = corpora / "fairseq-tiny"
    expected = {f"shared/{path.name}": path for path in (theirs / "data-bin").iterdir()}
    expected |= {name: theirs / name for name in ("codes.de", "codes.en")}
    assert len(expected) == 12
    for name, path in expected.items():
        assert (multi30k.folder / name).read_bytes() == path.read_bytes(), name


def test_multi30k_is_recognized_as_the_whole_corpus(multi30k):
    assert (multi30k.is_sample, multi30k.changed_settings) == (False, [])
    assert multi30k.summary["warnings"] == []
    assert [multi30k.vocabulary[key] for key in ("source", "common", "target")] == [3268, 757, 3151]


def test_references_are_the_original_text(multi30k, corpora):
    original = read_lines(corpora / "multi30k/test_2016_flickr.en.gz")
    assert list(multi30k.sentences("test", "target", "plain")) == list(original)


@pytest.mark.parametrize("lang", ["de", "en", "fr"])
def test_multi30k_is_tokenized_as_its_makers_did(corpora, lang):
    processor = TextProcessor(lang, load_recipe("multi30k-fren").text_settings(lang, "test"))
    raw = read_lines(corpora / f"multi30k/test_2016_flickr.{lang}.gz")
    official = read_lines(corpora / f"multi30k/test_2016_flickr.lc.norm.tok.{lang}")
    assert list(map(processor.corpus_tokens, raw)) == list(official)


def test_iwslt14s_xml_gives_fairseqs_test_set_before_and_after_bpe(corpora, tmp_path):
    for path in (corpora / "iwslt14-de-en-xml").glob("*.xml"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    for lang in ("de", "en"):
        (tmp_path / f"train.tags.de-en.{lang}").write_text("Some text.\n" * 23)
    codes = corpora / "iwslt14-de-en-bpe10k/bpe.codes"
    workspace = Workspace(tmp_path / "experiments")
    dataset = prepare(workspace, "iwslt14-deen", source_folder=tmp_path, overrides={"codes": codes})
    for side, lang in [("source", "de"), ("target", "en")]:
        tokenized = dataset.layout.text("test", side)
        assert tokenized.read_bytes() == (corpora / f"iwslt14-de-en/test.{lang}").read_bytes()
        segment, lines = (
            dataset.subword_model(side).split,
            dataset.sentences("test", side, "tokenized"),
        )
        segmented = "".join(" ".join(segment(line)) + "\n" for line in lines)
        assert segmented.encode() == (corpora / f"iwslt14-de-en-bpe10k/test.{lang}").read_bytes()
