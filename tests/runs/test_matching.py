import math

from hypothesis import given
from hypothesis import strategies as st

from mlsctl.runs.diagnosis.diagnose import nearest
from mlsctl.runs.diagnosis.records import Gap

scores = st.floats(0, 100)


@given(st.lists(scores, min_size=1, max_size=60), scores)
def test_bisection_finds_the_nearest_of_rising_scores_with_few_decodings(values, target):
    by_name = {f"update-{at}": value for at, value in enumerate(sorted(values))}
    chosen, tried = nearest(list(by_name), by_name.__getitem__, target)
    assert abs(by_name[chosen] - target) == min(abs(value - target) for value in values)
    assert len(tried) <= math.log2(len(values)) + 1
    assert list(tried) == [name for name in by_name if name in tried]


def test_a_gap_is_close_if_it_is_small_or_within_noise():
    gaps = [(0.8, [0.3, 1.3]), (-3, [-7, 1]), (3, [2, 4])]
    found = [Gap("valid", 20 + gap, 20, gap, interval) for gap, interval in gaps]
    assert [gap.is_close for gap in found] == [True, True, False]
    assert len({gap.closeness for gap in found}) == 3
