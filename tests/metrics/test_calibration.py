import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlsctl.errors import MlsctlError
from mlsctl.metrics.calibration import Bin, calibration_score, reliability
from mlsctl.metrics.ter import EditTable, label_tokens, match_masks

WORDS = st.lists(st.sampled_from("abcde"), max_size=80)


def levenshtein(first, second):
    row = list(range(len(second) + 1))
    for word in first:
        above, row = row, [row[0] + 1]
        for place, other in enumerate(second):
            row.append(min(above[place] + (word != other), above[place + 1] + 1, row[-1] + 1))
    return row[-1]


@settings(max_examples=100)
@given(WORDS, WORDS)
def test_the_bit_parallel_table_gives_a_cheapest_path(hypothesis, reference):
    table = EditTable(match_masks(hypothesis, reference), len(reference))
    edits = table.edits()
    assert table.distance == levenshtein(hypothesis, reference) == len(edits) - edits.count("C")
    assert len(edits) - edits.count("D") == len(hypothesis)
    assert len(edits) - edits.count("I") == len(reference)


@given(WORDS.filter(lambda words: len(words) > 3), WORDS)
def test_a_changed_window_is_measured_as_from_scratch(hypothesis, reference):
    changed = [hypothesis[0], hypothesis[2], hypothesis[1], *hypothesis[3:]]
    table = EditTable(match_masks(hypothesis, reference), len(reference))
    window = match_masks(changed[1:3], reference)
    assert table.distance_with(1, window) == levenshtein(changed, reference)


@given(WORDS, WORDS)
def test_no_word_is_right_more_often_than_the_reference_has_it(hypothesis, reference):
    labelled = zip(hypothesis, label_tokens(hypothesis, reference), strict=True)
    right = [word for word, label in labelled if label == "C"]
    assert all(right.count(word) <= reference.count(word) for word in right)


@pytest.mark.parametrize(
    ("hypothesis", "reference", "labels"),
    [
        ("abd", "abcd", "CCD"),
        ("ab", "abc", "CC"),
        ("cdab", "abcd", "CCCC"),
        ("axb", "ab", "CIC"),
        ("bc", "abc", "DC"),
        ("axd", "abcd", "CDC"),
        ("aB", "ab", "CS"),
        ("ab", "", "II"),
        ("", "ab", ""),
    ],
)
def test_labels_of_small_cases(hypothesis, reference, labels):
    assert "".join(label_tokens(hypothesis, reference)) == labels


def test_the_right_tokens_are_those_that_tercom_and_infece_find(words_in):
    files = (words_in(f"inference-ece/ls_all.{kind}") for kind in ("hyp", "ref", "hyp.label"))
    agreed = [
        (ours == "C") == (theirs == "C")
        for hypothesis, reference, labels in zip(*files, strict=True)
        for ours, theirs in zip(label_tokens(hypothesis, reference), labels, strict=True)
    ]
    assert len(agreed) == 51_152
    assert sum(agreed) / len(agreed) >= 0.999


def test_ece_equals_infeces(words_in):
    confidences = [list(map(float, line)) for line in words_in("inference-ece/ls.hyp.conf")]
    hypotheses, references = words_in("inference-ece/ls.hyp"), words_in("inference-ece/ls.ref")
    score = calibration_score(hypotheses, confidences, references)
    bins = reliability(score)
    assert score.value == pytest.approx(18.5898, abs=1e-4)
    assert sum(each.tokens for each in bins) == 6937
    assert sum(each.tokens * each.accuracy for each in bins) / 6937 == pytest.approx(
        0.5675, abs=1e-4
    )


def test_bins_are_closed_below_and_the_last_holds_certainty():
    score = calibration_score([[*"abx"], []], [[0.5, 1.0, 0.96], []], [[*"abc"], ["d"]])
    assert reliability(score) == [Bin(0.5, 0.55, 1, 0.5, 1.0), Bin(0.95, 1.0, 2, 0.98, 0.5)]
    assert score.value == pytest.approx(100 * (0.5 + 0.96) / 3)


def test_a_confidence_is_needed_for_each_token():
    with pytest.raises(MlsctlError, match="Sentence 1 has 2 tokens but 3 confidences"):
        calibration_score([["a", "b"]], [[0.5] * 3], [["a", "b"]])
