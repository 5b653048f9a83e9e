from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlsctl.analysis.arms import Arm
from mlsctl.analysis.comparison import Experiment
from mlsctl.analysis.examples import differing_words
from mlsctl.analysis.observations import FileObservation
from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score
from mlsctl.reports.arms import ArmsTable

METRIC = "bleu_compound"
STATISTICS = Path(__file__).parents[1] / "metrics" / "multi30k_bleu_statistics.npz"
# Banerjee's interval and p on release 0.2.0's study, computed apart from this code.
PAIRED = [
    ("ls+vs", "mls", (-0.787, 1.318), 0.3937),
    ("transformer", "ls", (0.186, 2.312), 0.0369),
    ("vs", "ls+vs", (-0.684, 1.541), 0.2474),
]


def multi30k():
    with np.load(STATISTICS) as variants:
        return {name.lower(): seeds.astype(np.int32) for name, seeds in variants.items()}


def arm(name, seeds, *, first=1, pairing="same", parts=None, signature="", is_trained=True):
    observations = [
        FileObservation(
            name=f"{name}{seed}",
            seed=seed,
            test_set=test_set,
            scores={METRIC: Score(METRIC, signature, rows[lines])},
            pairing=pairing,
            is_trained=is_trained,
        )
        for seed, rows in enumerate(seeds, first)
        for test_set, lines in (parts or {"test": slice(None)}).items()
    ]
    return Arm.of(name, observations)


def simulated(accuracy, seeds, draw, sentences=200):
    """BLEU's statistics for sentences of 12 words."""
    rows = np.tile([12, 12, 0, 0, 0, 0, 12, 11, 10, 9], (seeds, sentences, 1))
    rows[..., 2:6] = np.random.default_rng(draw).binomial(rows[..., 6:], accuracy)
    return rows


def effect(baseline, other, **more):
    return Experiment([baseline, other], ["test"], [METRIC], **more).main_effect(other)


@pytest.mark.parametrize(("baseline", "other", "interval", "p_value"), PAIRED)
def test_paired_seeds_give_the_known_values(baseline, other, interval, p_value):
    found = effect(*(arm(name, multi30k()[name]) for name in (baseline, other)))
    assert found.comparison.interval == pytest.approx(interval, abs=1e-3)
    assert found.comparison.p_value == pytest.approx(p_value, abs=1e-4)
    assert (found.verdict, found.mark) == (
        ("better", "*") if p_value < 0.05 else ("inconclusive", "")
    )


def test_joined_test_sets_are_tested_as_one():
    parts = {"a": slice(300), "b": slice(300, None)}
    arms = [arm(name, multi30k()[name], parts=parts) for name in ("transformer", "ls")]
    found = Experiment(arms, ["a", "b"], [METRIC]).main_effect(arms[1])
    assert (found.test_set, round(found.comparison.p_value, 4)) == ("all", 0.0369)


@pytest.mark.parametrize(
    ("design", "is_paired"),
    [({}, True), ({"first": 2}, False), ({"pairing": "other"}, False), ({"pairing": None}, False)],
)
def test_the_design_alone_decides_the_pairing(design, is_paired):
    found = effect(arm("a", simulated(0.4, 3, 0)), arm("b", simulated(0.4, 3, 1), **design))
    assert found.comparison.paired == is_paired


@pytest.mark.parametrize(("seeds", "is_trained"), [(1, True), (3, True), (1, False)])
def test_one_trained_seed_gets_no_star_and_no_verdict(seeds, is_trained):
    found = effect(
        arm("a", simulated(0.3, seeds, 0), is_trained=is_trained),
        arm("b", simulated(0.6, 1, 1), is_trained=is_trained),
    )
    expected = ("†", "", "inconclusive") if is_trained else ("**", "**", "better")
    assert (found.mark, found.stars, found.verdict) == expected


def test_a_margin_allows_equivalence():
    arms = arm("a", simulated(0.4, 6, 0)), arm("b", simulated(0.4, 6, 1))
    verdicts = [effect(*arms, margin=margin).verdict for margin in (None, 0.01, 3)]
    assert verdicts == ["inconclusive", "inconclusive", "equivalent"]


@pytest.mark.parametrize(
    ("seeds", "accuracy", "tested", "level"),
    [(5, 0.4, 4, 0.0005), (9, 0.4, 8, 0.0141), (13, 0.4, 12, 0.0451), (13, 0.7, 4, 0.0005)],
)
def test_looks_stop_at_a_verdict_and_spend_the_level(seeds, accuracy, tested, level):
    arms = [arm("a", simulated(0.4, seeds, 0)), arm("b", simulated(accuracy, seeds, 1))]
    experiment = Experiment(arms, ["test"], [METRIC], looks=[4, 8, 12])
    found = experiment.main_effect(arms[1]).comparison
    assert (found.seeds, round(found.level, 4)) == ((tested, tested), level)
    text = " ".join(str(ArmsTable(experiment)).split())
    assert f"b is tested on its first {tested} seeds" in text
    assert "95% interval" not in text


def test_an_arm_that_stopped_early_is_given_the_baselines_mean_on_its_seeds():
    arms = [arm("base", simulated(0.5, 8, 1)), arm("early", simulated(0.7, 4, 2))]
    experiment = Experiment(arms, ["test"], [METRIC], looks=[4, 8])
    own = experiment.result(arms[1], METRIC, "test").mean
    theirs = own - experiment.main_effect(arms[1]).comparison.difference
    assert f"On those seeds base has {theirs:.2f}." in " ".join(str(ArmsTable(experiment)).split())


def test_there_is_no_test_before_the_first_look():
    arms = [arm("a", simulated(0.3, 3, 0)), arm("b", simulated(0.7, 3, 1))]
    experiment = Experiment(arms, ["test"], [METRIC], looks=[4, 8])
    assert experiment.effects() == []
    assert "first planned look is at 4 seeds" in " ".join(str(ArmsTable(experiment)).split())


@given(st.integers(1, 4), st.integers(1, 4), st.floats(0.4, 0.46), st.integers(1, 999))
def test_an_interval_and_its_p_never_disagree(first, second, accuracy, draw):
    found = effect(
        arm("a", simulated(0.4, first, 0, 40)), arm("b", simulated(accuracy, second, draw, 40))
    )
    low, high = found.comparison.interval
    assert (low > 0 or high < 0) == (found.comparison.p_value < 0.05) == bool(found.mark)


def test_scores_of_two_signatures_are_neither_tested_nor_averaged():
    first, second = (arm(c, simulated(0.4, 2, 0), signature=f"case:{c}") for c in ("lc", "mixed"))
    experiment = Experiment([first, second], ["test"], [METRIC])
    assert "case:mixed against case:lc" in experiment.untested(second)[METRIC]
    mixed = Arm.of("both", [first.on("test")[0], second.on("test")[1]])
    with pytest.raises(MlsctlError, match="'both' mixes signatures"):
        Experiment([mixed], ["test"], [METRIC]).require_one_signature()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("a big dog runs", "a dog runs off", [["big"], ["off"]]),
        ("天气很好", "天气非常好", [["很"], ["非常"]]),
        ("", "a b", [[], ["a b"]]),
    ],
)
def test_the_words_that_differ_are_marked(first, second, expected):
    sides = differing_words(first, second)
    assert [[text for text, differs in spans if differs] for spans in sides] == expected
