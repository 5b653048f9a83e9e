from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

from benchmarks.seed_test_simulation import SEED_DEVIATIONS, World, one_seed_test, rejections
from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score
from mlsctl.metrics.scores import Texts, score_corpus
from mlsctl.metrics.significance import compare, holm, seeds_needed


def run(*matched):
    """A run whose BLEU is the mean of these percentages, one for each sentence."""
    rows = [[100, 100, *[share] * 4, *[100] * 4] for share in matched]
    return Score("bleu_tok", "", np.array(rows, dtype=float))


def steady_runs(*scores):
    """Runs that do equally well on every sentence, so that only seeds vary."""
    return [run(*[score] * 10) for score in scores]


@pytest.fixture(scope="module")
def released(lines_of):
    reference, *outputs = (
        Texts([], lines_of(f"mls-paper-outputs/ro-en.{name}.en"))
        for name in ("ref", "ls.hyp", "mls.hyp")
    )
    options = {"lang": "en", "lowercase": False, "tokenizer": "", "metrics": ["bleu_compound"]}
    return [[score_corpus(output, [reference], **options)["bleu_compound"]] for output in outputs]


def test_both_one_seed_tests_give_sacrebleus_p_values(released):
    result = compare(*released)
    assert result.p_value == pytest.approx(0.117, abs=0.001)
    assert result.interval[0] < 0 < result.difference < result.interval[1]
    assert (result.stars, result.seeds_needed(0.3)) == ("", None)
    assert compare(*released, test="sacrebleu-bootstrap").p_value == pytest.approx(0.048, abs=0.001)


def test_without_seed_noise_the_interval_is_the_bootstraps(released):
    baseline, system = released
    interval = compare(baseline * 2, system * 2).interval
    assert interval == pytest.approx(compare(baseline, system).interval, abs=0.05)


def test_randomisation_approaches_the_exact_permutation_test():
    gains = np.array([5, 3, -2, 4, 1, 6, -1, 2])
    exact = np.mean([abs(gains @ signs) >= gains.sum() for signs in product((1, -1), repeat=8)])
    assert compare([run(*[20] * 8)], [run(*(20 + gains))]).p_value == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    ("seeds", "test"), [(1, "randomisation"), (1, "sacrebleu-bootstrap"), (3, "randomisation")]
)
def test_identical_systems_do_not_differ(seeds, test):
    result = compare([run(10, 20, 30)] * seeds, [run(10, 20, 30)] * seeds, test=test)
    assert (result.p_value, result.difference) == (1, 0)
    assert result.interval == pytest.approx((0, 0))


def test_one_changed_sentence_is_no_evidence():
    assert compare([run(10, 20, 30)], [run(10, 20, 90)]).p_value == 1


def test_without_test_set_noise_the_seed_test_is_welchs():
    first, second = (20.1, 20.5, 20.2), (20.9, 21.4, 20.6, 21.0, 21.9)
    truth = stats.ttest_ind(second, first, equal_var=False)
    result = compare(steady_runs(*first), steady_runs(*second))
    assert result.p_value == pytest.approx(truth.pvalue)
    assert result.interval == pytest.approx(tuple(truth.confidence_interval()))
    assert result.seeds == (3, 5)


def test_a_lone_run_borrows_the_variance_of_the_others():
    several = (20.1, 20.5, 20.2, 20.4)
    truth = stats.ttest_ind([21.0], several, equal_var=True)
    assert compare(steady_runs(*several), steady_runs(21)).p_value == pytest.approx(truth.pvalue)
    assert compare(steady_runs(21), steady_runs(*several)).p_value == pytest.approx(truth.pvalue)


def test_a_gain_on_one_sentence_is_not_confirmed_by_more_seeds():
    seeds = (20, 20.1, 20.2, 20.3, 20.4)
    result = compare(steady_runs(*seeds), [run(score + 30, *[score] * 9) for score in seeds])
    assert result.difference == pytest.approx(3)
    assert result.p_value > 0.3
    assert result.seeds_needed(3) is None


@pytest.mark.parametrize("deviation", SEED_DEVIATIONS)
def test_with_no_effect_three_seeds_are_seldom_fooled(deviation):
    assert 2 <= rejections(World(deviation), trials=2000) <= 7


def test_one_seed_is_often_fooled():
    assert rejections(World(0.4, seeds=(1, 1)), one_seed_test, trials=60) > 30


def test_the_seeds_said_to_be_needed_find_the_effect_four_times_in_five():
    noise = compare(*next(World(0.3, seeds=(200, 200), shared_luck=0.2).trials(1)))
    seeds = noise.seeds_needed(0.6)
    world = World(0.3, effect=0.6, seeds=(seeds, seeds), shared_luck=0.2)
    assert 75 <= rejections(world, trials=300) <= 90


@pytest.mark.parametrize(("effect", "seeds"), [(0.5, 64), (0.8, 26), (1, 17), (-1, 17), (0, None)])
def test_seeds_needed_are_those_of_the_two_sample_t_test(effect, seeds):
    assert seeds_needed(effect, seed_deviation=1) == seeds


def test_holm_keeps_the_order_and_never_falls():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.6]) == [1, 1]
    assert holm([]) == []


def test_stars_and_json():
    result = compare(steady_runs(20, 21), steady_runs(30, 31, 32))
    assert [replace(result, p_value=p).stars for p in (0.009, 0.01, 0.05)] == ["**", "*", ""]
    expected = {"metric": "bleu_tok", "baseline": "ls", "test_set": "valid", "seeds": 3}
    assert result.to_json("ls", "valid").items() >= expected.items()


def test_different_test_sets_are_refused():
    with pytest.raises(MlsctlError, match="on 2 sentences and bleu_tok on 3 sentences"):
        compare([run(1, 2)], [run(1, 2, 3)])
