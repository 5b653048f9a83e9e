import pytest

from mlsctl.decoding.settings import DecodingSettings


def label(**settings):
    return DecodingSettings(**settings).label


def test_each_setting_that_changes_a_result_changes_its_key():
    assert label(temperature=1, length_penalty=0) == "sample1-length_penalty0.0"
    assert label(temperature=0.1234561) != label(temperature=0.1234562)
    assert label(max_len_b=200) != label() == "beam5"

    class Extended(DecodingSettings):
        min_length: int = 1

    assert Extended().label == "beam5"
    assert Extended(min_length=0).label == "beam5-min_length0"
    assert Extended(min_length=3, temperature=1).label == "sample1-min_length3"


def test_equal_decodings_have_one_key():
    assert label(temperature=0, top_k=3) == label(beam=1, sampling_seed=2) == "beam1"
    assert label(max_len_a=0) == label(max_len_b=200) == label(max_len_a=0, max_len_b=200)
    assert label(max_len_a=1.5) == label(max_len_a=1.5, max_len_b=200) == "beam5-max_len_a1.5"
    assert label(length_penalty=-0.0) == label(length_penalty=0)


@pytest.mark.parametrize(
    ("settings", "limits"),
    [
        ({}, [200, 200, 300, 1023]),
        ({"max_len_b": 200}, [200] * 4),
        ({"max_len_a": 0}, [200] * 4),
        ({"max_len_a": 1.5}, [215, 299, 350, 950]),
        ({"max_len_a": 1.2, "max_len_b": 10}, [22, 89, 130, 610]),
    ],
)
def test_only_a_limit_that_nobody_set_grows_by_itself(settings, limits):
    assert DecodingSettings(**settings).length_limits([10, 66, 100, 500], 1024) == limits


def test_labels_name_the_steps_around_a_search():
    assert label(unsmooth=10) == "beam5-unsmooth10.0"
    assert label(mbr=16, epsilon=0.02) == "sample1-epsilon0.02-mbr16"
    assert label(mbr=4, temperature=0.5) == "sample0.5-mbr4"
    assert label(unsmooth=0, epsilon=0) == label(temperature=1) == "sample1"
    assert label(temperature=0, epsilon=0.1, mbr=4) == "beam1"
