"""WMT's XML gives each reference and system under its name, matched by id."""

from types import SimpleNamespace

import pytest
import sacrebleu

from mlsctl.data.dataset import open_dataset
from mlsctl.data.readers import wmt_xml
from mlsctl.data.readers.source import ReadOptions, Source
from mlsctl.errors import MlsctlError
from mlsctl.metrics.systems.scoring import score_files
from mlsctl.training.scoring import score_translations, scores_as_stored

SOURCE = ["The baker opens his shop early.", "Rain fell on the roof all night."]
FIRST = ["Der Bäcker öffnet seinen Laden früh.", "Die ganze Nacht fiel Regen auf das Dach."]
SECOND = ["Der Bäcker macht sein Geschäft früh auf.", "Es regnete die ganze Nacht aufs Dach."]
MIXED = ["Der Bäcker macht sein Geschäft zeitig auf.", FIRST[1]]
PARTS = {
    'src lang="en"': SOURCE,
    'ref lang="de" translator="A"': FIRST,
    'ref lang="de" translator="B"': SECOND,
}
SUITE = '<doc id="s" testsuite="idioms"><src lang="en"><p><seg id="1">Hm.</seg></p></src></doc>'


def xml(parts, order=(0, 1)):
    """One document for each sentence."""
    documents = [
        f'<doc id="d{index}">'
        + "".join(
            f'<{tag}><p><seg id="1">{lines[index]}</seg></p></{tag[:3]}>'
            for tag, lines in parts.items()
            if index < len(lines)
        )
        + "</doc>"
        for index in order
    ]
    return f'<dataset id="t"><collection>{SUITE}{"".join(documents)}</collection></dataset>'


def read(content):
    return wmt_xml.read_wmt_xml(Source.of_lines("a.xml", [content]), ReadOptions())


def saved(path, content):
    path.write_text(content, encoding="utf-8")
    return path


def test_every_system_is_scored_against_every_reference_by_id(tmp_path):
    outputs = {
        'src lang="en"': SOURCE,
        'hyp language="de" system="one"': MIXED,
        'hyp lang="de" system="two"': SOURCE,
    }
    hypotheses = saved(tmp_path / "hyp.xml", xml(outputs, order=(1, 0)))
    scored = score_files([hypotheses], [saved(tmp_path / "ref.xml", xml(PARTS))])
    assert (scored.lang, scored.sentences) == ("de", 2)
    assert [name[-9:] for name in scored.references] == ["ref.xml:A", "ref.xml:B"]
    assert {each.name[-11:]: each.scores["bleu"].value for each in scored.systems} == {
        name: pytest.approx(sacrebleu.corpus_bleu(lines, [FIRST, SECOND]).score)
        for name, lines in (("hyp.xml:one", MIXED), ("hyp.xml:two", SOURCE))
    }


def test_a_system_that_lacks_a_document_is_refused(tmp_path):
    path = saved(tmp_path / "all.xml", xml(PARTS | {'hyp lang="de" system="one"': MIXED[:1]}))
    with pytest.raises(MlsctlError, match="one lacks segment '1' of document 'd1'"):
        score_files([path], [path])


def test_a_partial_reference_and_an_untranslated_segment_are_left_out(caplog):
    partial = read(xml(PARTS | {'ref lang="de" translator="A"': FIRST[:1]}))
    assert [text.name for text in partial.references] == ["B"]
    assert "reference 'A' lacks 1" in caplog.text
    untranslated = read(xml({'src lang="en"': SOURCE, 'ref lang="de"': FIRST[:1]}))
    assert [segment.text for segment in untranslated.source.segments] == SOURCE[:1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (xml(PARTS, order=(0, 0)), "document 'd0' comes a second time"),
        (xml(PARTS | {'src lang="fr"': SOURCE}), "one source language.*en, fr"),
        (xml(PARTS)[:-5], "not valid XML"),
        ('<!DOCTYPE dataset [<!ENTITY a "b">]>' + xml(PARTS), "DTD entities"),
        (xml({'src lang="en"': ["a" * 1_000_001]}), "limit of 1,000,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_file_is_refused(content, message):
    with pytest.raises(MlsctlError, match=message):
        read(content)


def test_the_limit_on_a_test_set(monkeypatch):
    monkeypatch.setattr(wmt_xml, "MAX_CHARACTERS", 100)
    with pytest.raises(MlsctlError, match="the test set is over the limit of 100"):
        read(xml(PARTS))


def test_prepare_takes_it_as_a_test_set(cli, tmp_path):
    train = saved(tmp_path / "train.tsv", "en\tde\nThe dog, the dog.\tDer Hund, der Hund.\n")
    test = saved(tmp_path / "test.xml", xml(PARTS))
    files = ["--train", train, "--valid", test, "--test", test]
    cli("prepare", "x", "--src", "en", "--tgt", "de", *files)
    dataset = open_dataset(cli.workspace, "x")
    assert list(dataset.sentences("test", "source", "plain")) == SOURCE
    assert dataset.references("test", "plain") == [FIRST, SECOND]
    tokens = [line.replace(".", " .") for line in MIXED]
    outputs = [
        SimpleNamespace(text=text, tokenized=line, subwords=["a"], log_probs=[-1, -1])
        for text, line in zip(MIXED, tokens, strict=True)
    ]
    scores = score_translations(dataset, "test", outputs)
    expected = sacrebleu.corpus_bleu(MIXED, [FIRST, SECOND]).score
    assert [scores[name].value for name in ("bleu", "bleu_tok")] == pytest.approx([expected] * 2)
    assert (
        scores_as_stored(dataset, "test", outputs, {"bleu": scores["bleu"].signature})["bleu"].value
        == scores["bleu"].value
    )
    assert "references in de" in cli.refuses("prepare", "y", "--src", "en", "--tgt", "fr", *files)


def test_the_real_sample(corpora):
    folder = corpora / "wmt-xml"
    scored = score_files([folder / "sample-hyp.xml"], [folder / "sample-src-ref.xml"])
    scores = scored.systems[0].scores
    assert scored.sentences == 1000
    assert [round(scores[metric].value, 2) for metric in ("bleu", "chrf")] == [82.75, 90.06]
