import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlsctl.errors import MlsctlError
from mlsctl.training.settings import Variant, format_betas, parse_betas


@pytest.mark.parametrize("written", ["1/2,1/2,0", "1:1:0", "0.5, 0.5, 0", ["2", "2", "-0"], None])
def test_spellings_of_the_same_betas(written):
    assert str(Variant.parse({"smoothing": "wls", "betas": written}).betas) == "(0.5, 0.5, 0.0)"


@given(st.lists(st.integers(0, 10_000), min_size=3, max_size=3).filter(any))
def test_betas_read_back_unchanged(weights):
    betas = parse_betas(weights)
    assert parse_betas(betas) == parse_betas(format_betas(betas)) == betas
    assert sum(betas) == pytest.approx(1)


@given(st.text() | st.text("0123456789,:/.-einfa ", max_size=12))
def test_any_text_gives_betas_or_our_error(text):
    try:
        betas = Variant.parse({"smoothing": "wls", "betas": text}).betas
    except MlsctlError as error:
        assert "betas" in str(error)
    else:
        assert sum(betas) == pytest.approx(1)


def test_thirds_are_shown_as_in_the_paper():
    assert format_betas(parse_betas("0.333,0.333,0.333")) == "1/3,1/3,1/3"
