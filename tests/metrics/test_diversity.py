import json
import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mlsctl.data.dictionary import TokenClass
from mlsctl.errors import MlsctlError
from mlsctl.metrics.diversity.buckets import compare_buckets
from mlsctl.metrics.diversity.discriminators import BertClassifier, split_lines
from mlsctl.metrics.diversity.estimates import estimate_in, rate
from mlsctl.metrics.diversity.measures import (
    MEASURES,
    is_copy,
    length_l1,
    ngram_l1,
    punctuation_rate,
    words_of,
)
from mlsctl.metrics.diversity.panel import DiversityPanel, training_baselines
from mlsctl.metrics.diversity.pronouns import PronounErrors, female_share, load_pronouns
from mlsctl.metrics.scores import split_compounds

RELEASED = "mls-paper-outputs/ro-en.{}.en"
WMT17_REFERENCE = "wmt17-de-en-systems/ref.tok.en"
ONLINE_F = "wmt17-de-en-systems/newstest2017.online-F.0.de-en"
LINES = st.lists(st.sampled_from(["she", "He", "a", "cat", "&quot;", "1"]), max_size=6).map(
    " ".join
)


@pytest.fixture(scope="module")
def english():
    return load_pronouns("en")


def test_buckets_equal_compare_mts(lines_of):
    texts = ([*map(split_compounds, lines_of(RELEASED.format(n)))] for n in ("ls.hyp", "ref"))
    f1, lengths, histogram = compare_buckets(*texts).values()
    assert [row["f1"] for row in f1] == pytest.approx(
        [0, 0.3773, 0.4434, 0.4915, 0.5106, 0.5486, 0.5706, 0.5783, 0.7643], abs=5e-5
    )
    assert [row["sentences"] for row in lengths] == [221, 619, 544, 350, 159, 73, 33]
    assert [row["bleu_tok"] for row in lengths] == pytest.approx(
        [16.7015, 21.8048, 22.4329, 22.6762, 23.6441, 22.2885, 24.7254], abs=5e-5
    )
    assert [row["sentences"] for row in histogram] == [167, 728, 489, 308, 164, 71, 34, 16, 12, 10]


def test_word_buckets_follow_the_given_frequencies():
    rows = compare_buckets(["new old x"], ["new old old"], {"old": 7})["word_f1"]
    filled = {row["bucket"]: row["f1"] for row in rows if row["f1"] is not None}
    assert filled == pytest.approx({"<1": 2 / 3, "[5,10)": 2 / 3})


@pytest.mark.parametrize(
    ("name", "female", "male"), [("ref", 127, 563), ("ls.hyp", 28, 505), ("mls.hyp", 43, 454)]
)
def test_pronoun_counts_of_the_released_outputs(words_in, english, name, female, male):
    assert female_share(words_in(RELEASED.format(name)), english).counts == (female, female + male)


def test_punctuation_counts_escaped_quotes(lines_of):
    sentences = [words_of(split_compounds(line)) for line in lines_of(RELEASED.format("ref"))]
    assert punctuation_rate(sentences).value == pytest.approx(10.15, abs=0.005)


def test_five_gram_distance_between_halves_of_real_references(words_in):
    references = words_in(RELEASED.format("ref"))
    assert ngram_l1(references, references, 5).value == pytest.approx(1.98, abs=0.005)


def test_distances_of_known_histograms():
    outputs, references = [["a", "b", "b", "b"]] * 4, [["a", "b"]] * 4
    assert ngram_l1(outputs, references, 1).value == pytest.approx(0.5)
    assert length_l1(outputs, references).value == 2
    assert length_l1(references, references).value == 0
    assert ngram_l1(outputs, references, 5).value is None


@pytest.mark.parametrize(
    ("output", "source", "expected"),
    [
        ("a b x", "a b c", True),
        ("a b x y", "a b c", False),
        ("a a a x", "a b", False),
        ("x , 12 3.5 .", "y , 12 3.5 .", False),
        ("12 .", "12 .", False),
    ],
)
def test_what_counts_as_a_copy(output, source, expected):
    assert is_copy(output.split(), source.split()) is expected


def test_a_surplus_pronoun_explains_one_missing_pronoun_of_its_sentence(english):
    references = [["She", "took", "her", "hat"], ["she", "and", "he"], ["his"], ["her"]]
    outputs = [["He", "took", "a", "hat"], ["he"], ["his", "him"], ["her", "her"]]
    errors = PronounErrors(outputs, references, english)

    def counts(*words):
        return [estimate.counts for estimate in errors.of(words).values()]

    assert counts("she") == [(0, 2), (1, 2)]
    assert counts("her") == [(1, 2), (0, 2)]
    assert counts(*english.male) == [(2, 2), (0, 2)]


def test_pronoun_lists_can_be_extended(tmp_path, caplog):
    path = tmp_path / "more.yaml"
    path.write_text("female: [Elle, sie]\nmale: [il]\n")
    assert load_pronouns("de", path).words == ("sie", "elle", "er", "il")
    with caplog.at_level(logging.INFO, "mlsctl"):
        assert load_pronouns("fr") is None
    assert "no pronoun list for 'fr'" in caplog.text
    path.write_text("male: [sie]\n")
    with pytest.raises(MlsctlError, match=r"more\.yaml: 'sie' is listed as both"):
        load_pronouns("de", path)


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_a_rate_of_sentences_has_wilsons_interval(hits):
    truth = stats.binomtest(hits, 40).proportion_ci(method="wilson")
    assert rate(np.arange(40) < hits).interval == pytest.approx(100 * np.array(truth), abs=1e-9)


def test_cases_that_go_together_count_as_one():
    assert rate([5] * 7 + [0] * 33, [5] * 40).interval == pytest.approx(
        rate(np.arange(40) < 7).interval
    )


@given(st.lists(st.tuples(LINES, LINES), max_size=30))
def test_no_sentence_is_in_two_parts_of_the_split(pairs):
    references, sources = ([pair[side].split() for pair in pairs] for side in (0, 1))
    split = split_lines(references, sources)
    lines = [line for part in split for line in part]
    assert len({len(part) for part in split}) == 1
    for side in (0, 1):
        assert len({pairs[line][side] for line in lines}) == len(lines)


def test_tfidf_tells_a_poor_system_but_not_humans_from_humans(lines_of):
    panel = DiversityPanel(lines_of(WMT17_REFERENCE))
    assert panel.measure(lines_of(ONLINE_F))["tfidf_accuracy"] >= 70
    assert panel.human()["tfidf_accuracy"] == pytest.approx(50, abs=3)


@pytest.mark.slow
def test_bert_tells_a_poor_system_but_not_humans_from_humans(lines_of):
    bert = BertClassifier("google/bert_uncased_L-2_H-128_A-2", device="cpu")
    panel = DiversityPanel(lines_of(WMT17_REFERENCE), bert=bert)
    assert panel.measure(lines_of(ONLINE_F))["bert_accuracy"] >= 70
    assert panel.human()["bert_accuracy"] == pytest.approx(50, abs=3)


@pytest.mark.slow
def test_a_folder_without_a_model_is_a_clear_error(tmp_path):
    with pytest.raises(MlsctlError, match="Cannot load the model"):
        BertClassifier(str(tmp_path))(["a", "b"], [True, False], ["c"])


def test_leakage_counts_tokens_and_sentences():
    source, common, target = TokenClass.SOURCE, TokenClass.COMMON, TokenClass.TARGET
    classes = [[source, common, source], np.array([target, target], dtype=np.int8), []]
    panel = DiversityPanel(["a", "b", "c"]).measure(["a", "b", ""], classes)
    assert estimate_in(panel, "leakage_tokens").counts == (2, 5)
    assert estimate_in(panel, "leakage_sentences").counts == (1, 3)
    assert estimate_in(panel, "leakage_sentences").too_few


@given(st.lists(st.tuples(LINES, LINES, LINES), min_size=1, max_size=6))
def test_any_text_gives_a_panel_that_is_valid_json(english, triples):
    outputs, references, sources = zip(*triples, strict=True)
    panel = DiversityPanel(references, sources, pronouns=english).measure(
        outputs, [[]] * len(outputs)
    )
    assert json.loads(json.dumps(panel, allow_nan=False)) == panel
    assert MEASURES.keys() - panel.keys() == {"bert_accuracy"}
    assert all(
        low - 1e-9 <= panel[key] <= high + 1e-9 for key, (low, high) in panel["intervals"].items()
    )


def test_training_baselines_read_a_stream(english):
    pairs = [("sie singt", "she sings"), ("New York", "New York"), ("er und er", "he and he")]
    counts = training_baselines(iter(pairs * 4000), english)["counts"]
    assert counts == {"copy_rate": [4000, 12_000], "female_share": [4000, 12_000]}
