import pytest
import torch

from mlsctl.models.dropout import Dropout


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.9])
def test_drops_at_its_rate_in_each_element_of_a_draw_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    out = Dropout(rate)(torch.ones(200_001, 4)[1:])
    torch.testing.assert_close(
        (out == 0).float().mean(0), torch.full((4,), rate), atol=4e-3, rtol=0
    )
    assert out.max() == pytest.approx(1 / (1 - rate), rel=1e-3)


def test_the_four_elements_of_one_draw_are_independent():
    torch.manual_seed(0)
    correlations = torch.corrcoef(Dropout(0.5)(torch.ones(200_000, 4)).T)
    torch.testing.assert_close(correlations, torch.eye(4), atol=0.01, rtol=0)


def test_does_nothing_in_evaluation():
    x = torch.ones(7)
    assert Dropout(0.5).eval()(x) is x
