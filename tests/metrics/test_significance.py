import json
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.seed_test_simulation import (
    LOOKS,
    World,
    error_rates,
    one_seed_errors,
    paired_errors,
    percent,
    rejects,
)
from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score, value_of
from mlsctl.metrics.scores import Texts, score_corpus
from mlsctl.metrics.significance import (
    Sample,
    compare,
    compare_samples,
    format_interval,
    format_p,
    holm,
    jackknife,
    look_levels,
    sample_size,
    seeds_needed,
    verdict,
)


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


@pytest.fixture(scope="module")
def multi30k():
    """Release 0.2.0's study: five variants, three seeds each, on the 2016 test set."""
    with np.load(Path(__file__).with_name("multi30k_bleu_statistics.npz")) as variants:
        return {
            name: [Score("bleu_compound", "", rows.astype(np.int32)) for rows in seeds]
            for name, seeds in variants.items()
        }


def mean_of(values):
    return jackknife(np.column_stack([values, np.ones(len(values))]), lambda t: t.T[0] / t.T[1])


def monte_carlo_error(trials):
    """Three standard errors of a rate of 5%, in points."""
    return 300 * (0.05 * 0.95 / trials) ** 0.5


def test_both_one_seed_tests_give_sacrebleus_p_values(released):
    result = compare(*released)
    assert result.p_value == pytest.approx(0.117, abs=0.001)
    assert result.interval[0] < 0 < result.difference < result.interval[1]
    assert (result.stars, result.seeds_needed(0.3)) == ("", None)
    assert compare(*released, test="sacrebleu-bootstrap").p_value == pytest.approx(0.048, abs=0.001)


def test_without_seed_noise_the_interval_is_the_randomizations(released):
    baseline, system = released
    interval = compare(baseline * 2, system * 2).interval
    assert interval == pytest.approx(compare(baseline, system).interval, abs=0.05)


def test_randomization_approaches_the_exact_permutation_test():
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


@pytest.mark.parametrize(
    ("baseline", "system", "variances", "interval", "p_value"),
    [
        ("ls+vs", "mls", (0.0414, 0.0611, 0.0595), (-0.787, 1.318), 0.3937),
        ("transformer", "ls", (0.0299, 0.0640, 0.0603), (0.186, 2.312), 0.0369),
        ("vs", "ls+vs", (0.0070, 0.0756, 0.0646), (-0.684, 1.541), 0.2474),
    ],
)
def test_paired_seeds_on_multi30k(multi30k, baseline, system, variances, interval, p_value):
    result = compare(multi30k[baseline], multi30k[system], paired=True)
    assert result.interval == pytest.approx(interval, abs=5e-4)
    assert result.p_value == pytest.approx(p_value, abs=5e-5)
    between_seeds = 2 * result.seed_deviation**2 / 3
    interaction = 2 * result.interaction_deviation**2 / 3
    measured = (between_seeds, result.test_set_deviation**2 + interaction, interaction)
    assert measured == pytest.approx(variances, abs=5e-5)
    assert result.paired
    assert result.counts_seed_noise


def test_unpaired_seeds_on_multi30k_give_what_was_released(multi30k):
    result = compare(multi30k["ls+vs"], multi30k["mls"])
    assert (*result.interval, result.p_value) == pytest.approx((-0.8761064, 1.4065627, 0.5426947))
    assert result.seeds_needed(0.31) == 40


def test_without_test_set_noise_paired_seeds_get_the_paired_t_test():
    first, second = (20.1, 22.5, 19.2, 21.0), (20.4, 22.6, 19.9, 21.2)
    truth = stats.ttest_rel(second, first)
    result = compare(steady_runs(*first), steady_runs(*second), paired=True, level=0.0141)
    assert result.p_value == pytest.approx(truth.pvalue)
    assert result.interval == pytest.approx(tuple(truth.confidence_interval(1 - 0.0141)))
    assert result.equivalence_interval == pytest.approx(
        tuple(truth.confidence_interval(1 - 2 * 0.0141))
    )


def test_samples_without_sentences_get_welchs_test():
    first, second = (31.0, 35.5, 33.2), (24.9, 26.4, 25.6, 27.0)
    arms = [[*map(Sample, values)] for values in (first, second)]
    result = compare_samples(*arms, metric="perplexity", higher_is_better=False)
    assert result.p_value == pytest.approx(stats.ttest_ind(second, first, equal_var=False).pvalue)
    assert verdict(result) == "better"


@pytest.mark.parametrize("seeds", [1, 3])
def test_an_effect_against_a_constant_gets_the_t_test_over_sentences(seeds):
    generator = np.random.default_rng(0)
    a, b, c, d = generator.normal(0, 10, 30) + generator.normal(size=(4, 30))
    truth = stats.ttest_1samp((d - c) - (b - a) / 2, 0)
    effect = mean_of((d - c) - (b - a) / 2)
    result = compare_samples([Sample(0)] * seeds, [effect] * seeds, metric="rate", paired=True)
    assert result.p_value == pytest.approx(truth.pvalue)
    assert result.interval == pytest.approx(tuple(truth.confidence_interval()))
    assert result.counts_seed_noise == (seeds > 1)


def test_the_jackknife_leaves_out_each_sentence(multi30k):
    score = multi30k["mls"][0].part(range(40))
    left_out = [score.part([i for i in range(40) if i != out]).value for out in range(40)]
    sample = jackknife(score.statistics, partial(value_of, score.metric))
    assert sample.value == score.value
    assert np.square(sample.influence).sum() == pytest.approx(39 * np.var(left_out))


@st.composite
def small_experiments(draw):
    """Few sentences and few distinct scores, so that ties and zero variances are common."""
    sentences = draw(st.integers(1, 9))
    scores = st.lists(st.sampled_from([0, 20, 21, 50, 100]), min_size=sentences, max_size=sentences)
    seeds = draw(st.sampled_from([(1, 1), (1, 1), (1, 3), (2, 2), (3, 3)]))
    return [draw(st.lists(scores, min_size=count, max_size=count)) for count in seeds]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(small_experiments(), st.sampled_from(["randomisation", "sacrebleu-bootstrap"]))
@example([[[20]], [[50]]], "randomisation")
@example([[[20]], [[50]]], "sacrebleu-bootstrap")
@example([[[20], [21]], [[50], [100]]], "randomisation")
@example([[[0] * 9], [[100] * 9]], "randomisation")
@example([[[20, 50]] * 2, [[20, 50]] * 2], "randomisation")
@example([[[20, 20]] * 2, [[50, 50]] * 2], "randomisation")
def test_the_interval_excludes_zero_exactly_when_p_is_below_the_level(arms, test):
    baseline, system = ([run(*scores) for scores in arm] for arm in arms)
    for paired in {False, len(baseline) == len(system) > 1}:
        at = partial(compare, baseline, system, test=test, paired=paired)
        p_value = at().p_value
        on_the_edge = [p_value, np.nextafter(p_value, 1)] if 1e-100 < p_value < 0.49 else []
        for level in (0.05, 0.00005, *on_the_edge):
            result = at(level=level)
            low, high = result.interval
            assert result.p_value == pytest.approx(p_value)
            assert (low > 0 or high < 0) == (result.p_value < level)
            shown_low, shown_high = map(float, format_interval((low, high))[1:-1].split(","))
            assert (shown_low > 0 or shown_high < 0) == (result.p_value < level)
            json.dumps(result.to_json("", ""), allow_nan=False)


@pytest.mark.parametrize(
    ("p_value", "level", "text"),
    [
        (0.0441, 0.05, "0.044"),
        (0.04996, 0.05, "0.04996"),
        (0.05, 0.05, "0.050"),
        (0.0099, 0.05, "0.0099"),
        (0.0009, 0.05, "<0.001"),
        (0, 0.05, "<0.001"),
        (1, 0.05, "1.000"),
        (0.0143, 0.0141, "0.0143"),
        (0.0007, 0.00052, "0.0007"),
        (0.00053, 0.00052, "0.00053"),
        (0.00003, 0.00052, "<0.0001"),
    ],
)
def test_a_rounded_p_stays_on_its_side_of_the_level(p_value, level, text):
    assert format_p(p_value, level) == text


def test_a_rounded_interval_stays_on_its_side_of_zero():
    assert format_interval((-0.787, 1.318)) == "[-0.79, +1.32]"
    assert format_interval((0.0031, 2.02)) == "[+0.003, +2.02]"
    assert format_interval((-2.02, 0.0004)) == "[-2.02, +0.0004]"
    assert format_interval((-0.0, 2.02)) == "[0.00, +2.02]"
    assert format_interval((-0.1462, 0.29971), margin=0.3) == "[-0.1462, +0.2997]"
    assert format_interval((-0.298, 0.1), margin=0.3) == "[-0.298, +0.100]"


def test_verdicts(multi30k):
    gain = compare(multi30k["transformer"], multi30k["ls"], paired=True)
    assert verdict(gain) == verdict(gain, margin=5) == "better"
    assert verdict(compare(multi30k["ls"], multi30k["transformer"], paired=True)) == "worse"
    at_a_look = compare(multi30k["transformer"], multi30k["ls"], paired=True, level=0.0141)
    assert verdict(at_a_look) == "inconclusive"
    # The 90% interval ends at +0.98 and the 95% interval at +1.32.
    tie = compare(multi30k["ls+vs"], multi30k["mls"], paired=True)
    verdicts = [verdict(tie, margin=margin) for margin in (None, 0.95, 1)]
    assert verdicts == ["inconclusive", "inconclusive", "equivalent"]


def test_a_lower_calibration_error_is_better():
    def runs(*confidences):
        return [Score("ece", "", np.array([[10, 5, each]] * 4)) for each in confidences]

    assert verdict(compare(runs(9, 9.1, 9.2), runs(6, 6.1, 6.2))) == "better"


@pytest.mark.parametrize("baseline", [(20,), (20, 20.1, 20.2)])
def test_one_seed_decides_only_between_fixed_systems(baseline):
    result = compare(steady_runs(*baseline), steady_runs(30))
    assert verdict(result, margin=50) == "inconclusive"
    assert "seeds" in sample_size(result).text
    assert verdict(result, trained=False) == "better"
    assert sample_size(result, trained=False) is None


def test_look_levels_are_obrien_and_flemings():
    assert look_levels([4, 8, 12]) == pytest.approx([0.0005, 0.0141, 0.0451], abs=5e-5)
    assert look_levels([5]) == [0.05]


@pytest.mark.parametrize("looks", [(3, 10), (2, 3, 12), (10, 11, 12)])
def test_unequal_looks_spend_five_percent(looks):
    critical = stats.norm.isf(np.array(look_levels(looks)) / 2) * np.sqrt(looks)
    assert critical == pytest.approx(critical[0])
    walk = stats.multivariate_normal(cov=np.minimum.outer(looks, looks), seed=0)
    assert walk.cdf(critical, lower_limit=-critical) == pytest.approx(0.95, abs=1e-4)


@pytest.mark.parametrize(
    ("seed_deviation", "shared_noise", "seeds"),
    [(0, 0, 2), (0.4, 0.5, 2), (0, 0.9, 3), (0.1, 0.5, 5), (0.1, 0.9, 12)],
)
def test_paired_seeds_hold_their_level(seed_deviation, shared_noise, seeds):
    [rates] = paired_errors(World(seed_deviation, shared_noise), [(seeds,)], trials=600)
    assert max(rates) <= 5.2 + monte_carlo_error(600)


def test_looks_hold_their_level():
    [rates] = paired_errors(World(0.4, 0.1), [LOOKS], trials=800)
    assert rates == pytest.approx((5, 5), abs=monte_carlo_error(800))


def test_unpaired_seeds_hold_their_level():
    rates = error_rates(World(0.2).comparisons(600, paired=False))
    assert rates == pytest.approx((5, 5), abs=monte_carlo_error(600))


def test_equivalence_is_found_at_no_difference_and_seldom_at_the_margin():
    results = World(0.2, 0.1, effect=0.48, seeds=(8, 8)).comparisons(500, paired=True)
    assert percent(verdict(each, margin=0.48) == "equivalent" for each in results) <= 5
    results = World(0.2, 0.1, seeds=(8, 8)).comparisons(100, paired=True)
    assert percent(verdict(each, margin=0.48) == "equivalent" for each in results) > 70


def test_one_seed_is_often_fooled():
    assert one_seed_errors(0.4, "randomisation", trials=40) > 30


@pytest.mark.parametrize("paired", [False, True])
def test_the_seeds_needed_give_80_percent_power(paired):
    [noise] = World(0.3, 0.2, seeds=(200, 200)).comparisons(1, paired=paired)
    seeds = noise.seeds_needed(0.6)
    results = World(0.3, 0.2, 0.6, (seeds, seeds)).comparisons(300, paired=paired)
    assert 73 <= percent(map(rejects, results)) <= 90


def test_three_seeds_leave_a_wide_range_of_seeds_needed(multi30k):
    result = compare(multi30k["ls+vs"], multi30k["mls"])
    size = sample_size(result, margin=0.31)
    deviations = result.seed_deviation * np.sqrt(4 / stats.chi2.ppf([0.975, 0.025], df=4))
    assert size.seeds_range == tuple(seeds_needed(0.31, each) for each in deviations)
    assert size.text == (
        "To detect a difference of 0.31 with 80% power takes about 40 seeds per system "
        "(95% range: 15 to 318)."
    )
    assert sample_size(result).effect == result.difference


def test_a_difference_far_beyond_the_margin_needs_few_seeds():
    system = [run(*[20 + gain] * 100) for gain in (6, 8)]
    result = compare([run(*[20] * 100)] * 2, system, paired=True)
    size = sample_size(result, margin=0.3)
    assert (size.effect, size.seeds) == (result.difference, 3)


def test_the_sentences_needed_are_those_of_the_t_test_over_sentences():
    gains = np.tile([-1.0, 1.0], 50) + 0.1  # An effect of 0.1 deviations takes 785 observations.
    one_seed = compare([run(*[20] * 100)], [run(*(20 + gains))])
    assert sample_size(one_seed, trained=False).sentences == pytest.approx(785, rel=0.1)
    seeds = compare([run(*[20] * 100)] * 3, [run(*(20 + gains))] * 3, paired=True)
    size = sample_size(seeds)
    assert (size.seeds, size.sentences) == (None, 800)
    assert size.text.endswith("800 test sentences in place of 100; more seeds alone would not do.")


def test_where_the_noise_is_interaction_a_larger_test_set_is_offered(multi30k):
    result = compare(multi30k["ls+vs"], multi30k["mls"], paired=True)
    size = sample_size(result, margin=0.31)
    assert (size.seeds, size.sentences, size.needs_both) == (19, 18_000, False)


def test_some_differences_need_both_seeds_and_sentences():
    gains = np.tile([-1.0, 1.0], 50)
    system = [run(*(20 + quality + gains)) for quality in (-0.3, 0, 0.3)]
    result = compare([run(*[20] * 100)] * 3, system, paired=True)
    size = sample_size(result, margin=0.2)
    assert size.needs_both
    test_set = result.test_set_deviation * (100 / size.sentences) ** 0.5
    assert size.seeds == seeds_needed(0.2, result.seed_deviation, test_set, paired=True)
    assert sample_size(result).text.startswith("No practical experiment")


@pytest.mark.parametrize(("effect", "seeds"), [(0.5, 34), (0.8, 15), (1, 10)])
def test_paired_seeds_needed_are_those_of_the_one_sample_t_test(effect, seeds):
    assert seeds_needed(effect, seed_deviation=0.5**0.5, paired=True) == seeds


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


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: compare([], steady_runs(1)), "needs a score"),
        (lambda: compare(steady_runs(1, 2), steady_runs(1), paired=True), "Cannot pair 2"),
        (lambda: compare(steady_runs(1), steady_runs(1), test="t"), "Unknown test"),
        (lambda: compare(steady_runs(1), steady_runs(1), level=0.95), "level must be"),
        (lambda: verdict(compare(steady_runs(1), steady_runs(1)), margin=0), "margin must be"),
        (lambda: compare_samples([Sample(1)], [Sample(2)], metric="nll"), "no interval for nll"),
        (lambda: compare_samples([Sample(1)], [Sample(np.inf)] * 2, metric="nll"), "infinite"),
        (
            lambda: compare_samples([mean_of([1, 2])], [mean_of([1, 2, 3])], metric=""),
            "on 2 and 3 sentences",
        ),
        (lambda: look_levels([]), "increasing"),
        (lambda: look_levels([4, 4]), "increasing"),
        (lambda: look_levels([4, 10**9]), "from 1 to 1000"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(MlsctlError, match=cause):
        call()
