import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF

from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import SentenceMean, value_of
from mlsctl.metrics.calibration import calibration_score
from mlsctl.metrics.diversity.buckets import compare_buckets
from mlsctl.metrics.diversity.panel import DiversityPanel
from mlsctl.metrics.resampling import RANDOMIZATION_TRIALS, SEED, random_subset_totals
from mlsctl.metrics.scores import Texts, score_as_signed, score_corpus, split_compounds
from mlsctl.metrics.significance import compare

SENTENCE = st.lists(st.sampled_from(["a", "The", "the", "cat,", "well-fed", "é", "."]), max_size=8)
TRIPLES = st.lists(st.tuples(*[SENTENCE.map(" ".join)] * 3), min_size=1, max_size=4)


def score(hypotheses, *references, lang="en", lowercase=False, **options):
    return score_corpus(
        Texts(hypotheses, hypotheses),
        [Texts(lines, lines) for lines in references],
        lang=lang,
        lowercase=lowercase,
        tokenizer="moses",
        **options,
    )


@given(TRIPLES, st.booleans())
def test_every_value_is_what_sacrebleu_computes(triples, lowercase):
    texts = [list(lines) for lines in zip(*triples, strict=True)]
    split = [[split_compounds(line) for line in lines] for lines in texts]
    unsmoothed = BLEU(lowercase, tokenize="none", smooth_method="none")
    expected = {
        "bleu": (BLEU(lowercase), texts),
        "bleu_tok": (unsmoothed, texts),
        "bleu_compound": (unsmoothed, split),
        "chrf": (CHRF(lowercase=lowercase), texts),
        "chrf_pp": (CHRF(lowercase=lowercase, word_order=2, eps_smoothing=True), split),
    }
    scores = score(*texts, lowercase=lowercase)
    for metric, (tool, (hypotheses, *references)) in expected.items():
        truth = tool.corpus_score(hypotheses, references).score
        assert scores[metric].value == pytest.approx(truth, abs=1e-9), metric


BITS = [*"aaabİ 1 . ,-'(\t\n\xa0\0好😀", " a ", "&amp;", "&quot;", "<skipped>"]
LINE = st.lists(st.sampled_from(BITS), max_size=14).map("".join)


@settings(max_examples=150)
@given(
    st.integers(2, 4).flatmap(lambda n: st.lists(st.tuples(*[LINE] * n), min_size=1, max_size=4)),
    st.booleans(),
    st.sampled_from(["13a", "13a", "intl", "zh", "char"]),
)
def test_every_count_is_sacrebleus(rows, lowercase, tokenizer):
    texts = [list(lines) for lines in zip(*rows, strict=True)]
    split = [[split_compounds(line) for line in lines] for lines in texts]
    unsmoothed = BLEU(lowercase, tokenize="none", smooth_method="none")
    expected = {
        "bleu": (BLEU(lowercase, tokenize=tokenizer), texts),
        "bleu_tok": (unsmoothed, texts),
        "bleu_compound": (unsmoothed, split),
        "chrf": (CHRF(lowercase=lowercase), texts),
        "chrf_pp": (CHRF(lowercase=lowercase, word_order=2, eps_smoothing=True), split),
    }
    scores = score(*texts, lowercase=lowercase, bleu_tokenizer=tokenizer)
    for metric, (tool, (hypotheses, *references)) in expected.items():
        truth = tool._extract_corpus_statistics(hypotheses, references)
        assert scores[metric].statistics.tolist() == truth, metric
        assert scores[metric].signature.startswith(f"{tool.get_signature()}|")


@pytest.mark.parametrize(
    ("lang", "output", "reference", "tokenizer"),
    [
        ("kor_Hang", "나는 내일 바다로 갑니다.", "나는 내일 바다에 갑니다.", "ko-mecab"),
        ("ja", "私は明日海へ行きます。", "私は明日山へ行きます。", "ja-mecab"),
        ("th", "แมวนอนบนโต๊ะ", "แมวนอนใต้โต๊ะ", "char"),
        ("xx", "แมวนอนบนโต๊ะ", "แมวนอนใต้โต๊ะ", "char"),
        ("yue", "我哋聽日去海邊", "我哋聽日去山頂", "char"),
    ],
)
def test_bleu_is_tokenized_for_its_language(lang, output, reference, tokenizer):
    bleu, tool = score([output], [reference], lang=lang)["bleu"], BLEU(tokenize=tokenizer)
    assert bleu.value == pytest.approx(tool.corpus_score([output], [[reference]]).score)
    assert bleu.signature.startswith(str(tool.get_signature()))
    texts = Texts([output], [output]), [Texts([reference], [reference])]
    assert score_as_signed("bleu", bleu.signature, *texts).value == bleu.value


def test_a_mean_is_tested_like_any_metric_and_keeps_its_own_direction():
    metric = SentenceMean("errors", "Errors", higher_is_better=False)
    first, second = (metric.score([2, 4, shift] * 10, "by:test") for shift in (6, 0))
    edited = SentenceMean("errors", "Errors").score([1] * 30, "by:test")
    result = compare([first], [second])
    assert (first.value, result.difference, result.higher_is_better) == (4, -2, False)
    assert result.p_value == pytest.approx(2 / 2**10, abs=0.002)
    assert compare([edited], [edited]).higher_is_better
    assert not compare([first, second], [second, second]).higher_is_better


@pytest.mark.parametrize("sentences", [3, 1027])
def test_random_subsets_are_those_of_one_draw(sentences):
    statistics = np.arange(sentences)[:, None]
    shape = RANDOMIZATION_TRIALS, sentences
    picked = np.random.default_rng(SEED).integers(2, size=shape, dtype=bool)
    assert (random_subset_totals(statistics) == picked @ statistics).all()


def test_ngram_counts_equal_those_behind_the_published_score(lines_of):
    output, reference = (lines_of(f"mls-paper-outputs/ro-en.{n}.en") for n in ("ls.hyp", "ref"))
    result = score(output, reference, metrics=["bleu_compound"])["bleu_compound"]
    matches, ngrams = [28251, 13939, 7841, 4657], [51630, 49631, 47632, 45633]
    assert result.statistics.sum(axis=0).tolist() == [51630, 48972, *matches, *ngrams]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a-b-c", "a | b-c"),
        ("ab-cd-ef", "ab | cd | ef"),
        ("a-é-c", "a | é | c"),
        ("a - b -c", "a - b -c"),
    ],
)
def test_compounds_split_as_in_fairseqs_script(line, expected):
    assert split_compounds(line) == expected.replace("|", "##AT##-##AT##")


def test_each_metric_reads_its_own_form_of_the_text():
    reference = Texts(["It's a well-fed cat."], ["It &apos;s a well-fed cat ."])
    output = Texts(reference.plain, ["none of these"])
    scores = score_corpus(output, [reference], lang="en", lowercase=False, tokenizer="moses")
    assert {name for name, each in scores.items() if each.value > 99} == {"bleu", "chrf"}


@pytest.mark.parametrize("lang", ["zh", "zh-CN"])
def test_chinese_is_scored_by_characters(lang):
    output, reference = ["今天的天气非常好。"], ["今天的天气很好。"]
    bleu = score(output, reference, lang=lang)["bleu"]
    assert bleu.value == pytest.approx(BLEU(tokenize="zh").corpus_score(output, [reference]).score)
    assert bleu.value > 40
    assert "tok:zh" in bleu.signature


def test_signatures_state_the_processing():
    scores = score(["a"], ["a"], ["b"], lowercase=True)
    assert all("nrefs:2|case:lc" in each.signature for each in scores.values())
    assert scores["chrf"].signature.endswith("|hyp:detokenised|ref:original")
    assert "|hyp:compound-split|ref:compound-split|" in scores["chrf_pp"].signature
    assert "ref:detokenised" in score(["a"], ["a"], detokenized_references=True)["bleu"].signature


def test_a_part_scores_as_those_sentences_alone():
    output, reference = ["a b c d e", "f g h i j", "k l m n x"], ["a", "f g h i j", "k l m n o"]
    alone = score(output[1:], reference[1:])
    for metric, whole in score(output, reference).items():
        assert whole.part(range(1, 3)).value == alone[metric].value
        assert value_of(metric, np.zeros((2, 3, whole.statistics.shape[1]))).shape == (2, 3)


def test_blocks_of_a_large_test_set_count_as_the_whole(monkeypatch):
    texts = ["a b c d", "", "e f g h", "i j", "k"], ["a b c x", "y", "e f g h", "", "k l"]
    whole = score(*texts, texts[0][::-1])
    monkeypatch.setattr("mlsctl.metrics.scores._BLOCK_CHARACTERS", 9)
    for metric, blocked in score(*texts, texts[0][::-1]).items():
        assert blocked.statistics.tolist() == whole[metric].statistics.tolist()
        assert blocked.signature == whole[metric].signature


def test_unequal_lengths_and_unknown_metrics_are_refused():
    with pytest.raises(MlsctlError, match="2 hypotheses but 1 references"):
        score(["a", "b"], ["a"])
    with pytest.raises(MlsctlError, match="Did you mean 'bleu'"):
        score(["a"], ["a"], metrics=["blue"])


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: Texts("ab", ["ab"]), "plain"),
        (lambda: Texts(["ab"], "ab"), "tokenized"),
        (lambda: score_corpus("a", [], lang="en", lowercase=False, tokenizer=""), "hypotheses"),
        (lambda: calibration_score(["ab"], [[1, 1]], [["a", "b"]]), r"hypotheses\[0\]"),
        (lambda: calibration_score([["a"]], [[1]], "a"), "references"),
        (lambda: compare_buckets("ab", ["a", "b"]), "outputs"),
        (lambda: compare_buckets(["a", "b"], "ab"), "references"),
        (lambda: DiversityPanel("ab"), "references"),
        (lambda: DiversityPanel(["a", "b"], "ab"), "sources"),
        (lambda: DiversityPanel(["a", "b"]).measure("ab"), "outputs"),
    ],
)
def test_a_string_is_not_read_as_a_list_of_its_characters(call, name):
    with pytest.raises(MlsctlError, match=f"^`{name}` .*must be"):
        call()
