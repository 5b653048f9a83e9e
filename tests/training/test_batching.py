import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mlsctl.training.batching import cut_into_batches


@given(st.lists(st.integers(1, 30), max_size=200), st.integers(30, 400))
def test_every_pair_is_in_one_batch_that_fits(costs, max_tokens):
    costs = np.array(costs, dtype=np.int32)
    batches = cut_into_batches(np.arange(len(costs)), costs, max_tokens)
    assert [pair for batch in batches for pair in batch] == list(range(len(costs)))
    assert all(len(batch) * costs[batch].max() <= max_tokens for batch in batches)
    assert all(len(batch) < 8 or len(batch) % 8 == 0 for batch in batches)


def test_the_rest_of_a_batch_is_carried_forward():
    costs = np.array([5] * 21 + [60])
    assert list(map(len, cut_into_batches(np.arange(22), costs, 100))) == [16, 5, 1]
