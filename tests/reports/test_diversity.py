"""The second paper's claims and figures, from diagnoses whose numbers are made up."""

import numpy as np
import pytest
from scipy import stats

from mlsctl.analysis.diversity import compare_terms
from mlsctl.metrics.diversity.estimates import Estimate, estimates_json, rate
from mlsctl.metrics.diversity.measures import ngram_l1
from mlsctl.papers.figures.registry import FIGURES
from mlsctl.reports.selection import select
from mlsctl.runs.diagnosis.records import Diagnostics, Gap, Match, Matched, Sweep
from mlsctl.runs.diagnosis.settings import GREEDY, SAMPLED, Point
from tests.reports.fabrication import LS_VS, MLS, VS, Lab, report, rewrite

BEAM = Point.search(5, 1.0)


@pytest.fixture
def lab(prepared):
    return Lab(prepared.workspace)


def share(hits, cases):
    return rate([True] * hits + [False] * (cases - hits))


def panel(point=None, **values):
    """A bare number gets an interval of ±1."""
    estimates = {
        key: value if isinstance(value, Estimate) else Estimate(value, (value - 1, value + 1))
        for key, value in values.items()
    }
    return (point._asdict() if point else {}) | estimates_json(estimates)


def diagnose(run, sampled, searched, *, training=None, human=None, split="valid"):
    points = [panel(SAMPLED, **sampled), panel(GREEDY, **searched), panel(BEAM, **searched)]
    baselines = panel(**human or {}), panel(**training or {})
    Diagnostics(run).save(Sweep(split, 100, points, *baselines, None, None))
    return run


def match(run, gap, *, early, sampled, searched):
    found = Match("update-5", 0.5, Gap("valid", 20 + gap, 20, gap, [gap - 1, gap + 1]), {})
    panels = panel(SAMPLED, **sampled), panel(BEAM, **searched), panel(BEAM, **early)
    Diagnostics(run).save(Matched("test", 100, *panels, found, "training"))


def claims(cli, *arguments):
    found = report(cli, "--claims", *arguments)["claims"]
    return {claim["name"]: claim for claim in found if claim["paper"].startswith("Decoding")}


def effects(claim):
    return [finding["effect"] for finding in claim["findings"]]


def test_two_decodings_of_the_same_sentences_are_paired():
    first = np.random.default_rng(0).random(50) < 0.5
    second = first | (np.arange(50) < 12)
    found = compare_terms([[(1, rate(second)), (-1, rate(first))]], "copy_rate")
    expected = stats.ttest_rel(100.0 * second, 100.0 * first).confidence_interval()
    assert found.interval == pytest.approx(tuple(expected), abs=1e-3)


def test_without_noise_from_sentences_seeds_give_students_interval():
    values = [1.0, 2.5, 4.5]
    found = compare_terms([[(1, Estimate(value, (value, value)))] for value in values], "bleu")
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert found.interval == pytest.approx(tuple(expected))


def test_an_old_diagnosis_allows_for_any_correlation_however_many_seeds_agree():
    terms = [(1, Estimate(5, (4, 6))), (-1, Estimate(2, (0, 4)))]
    half_width = 3 * stats.t.ppf(0.975, 49) / stats.norm.ppf(0.975)
    found = compare_terms([terms] * 3, "bleu")
    assert found.interval == pytest.approx((3 - half_width, 3 + half_width))


@pytest.mark.parametrize("order", [1, 2])
def test_the_standard_error_of_a_distance_is_that_of_a_simulation(order):
    draw, effects, errors = np.random.default_rng(0), [], []
    for _ in range(40):
        references, noise, other = draw.zipf(1.5, (3, 100, 8))
        sides = (np.where(draw.random(noise.shape) < 0.3, n, references) for n in (noise, other))
        first, second = (ngram_l1(side.tolist(), references.tolist(), order) for side in sides)
        low, high = compare_terms([[(1, first), (-1, second)]], "unigram_l1").interval
        effects.append((low + high) / 2)
        errors.append((high - low) / 4)
    assert 0.8 < np.mean(errors) / np.std(effects) < 1.6


@pytest.mark.parametrize("sign", [1, -1])
def test_a_measure_that_cannot_move_bears_on_no_claim_whatever_its_sign(prepared, lab, sign):
    def exactly(**values):
        return {key: Estimate(value, (value, value)) for key, value in values.items()}

    human = exactly(bigram_l1=1.3, trigram_l1=1.8, fourgram_l1=1.93, fivegram_l1=1.97)
    moved = {key: each.value + sign / 100 for key, each in human.items()}
    searched = exactly(**moved) | {"copy_rate": share(2 + sign, 100)}
    for run in lab.seeds(VS, 0.3, count=2):
        diagnose(run, human | {"copy_rate": share(2, 100)}, searched, human=human)
    found = claims(prepared)
    assert [each["metric"] for each in found["search-distorts-ngrams"]["findings"]] == [
        "trigram_l1"
    ]
    assert found["search-copies"]["verdict"] == "cannot be judged"


def test_an_edited_diagnosis_is_left_out_by_name(prepared, lab):
    path = (
        Diagnostics(diagnose(lab.run(VS), {"bleu": 20}, {"bleu": 30})).folder / "sweep-valid.json"
    )
    rewrite(path, lambda sweep: sweep["points"][0].update(bleu=21))
    assert "sweep-valid.json" in "".join(prepared("report", "--claims").err.split())
    assert effects(claims(prepared)["search-raises-bleu"]) == []


def test_nothing_is_judged_or_drawn_without_a_diagnosis(prepared, lab):
    lab.run(VS)
    assert {claim["verdict"] for claim in claims(prepared).values()} == {"not run"}
    for name in ("diversity", "pronouns", "matched-bleu"):
        assert "mlsctl diagnose" in prepared.refuses("report", "--figure", name)


def test_verdicts_follow_the_intervals(prepared, lab):
    sampled = {"bleu": 20, "copy_rate": 9, "punctuation_rate": 5, "tfidf_accuracy": share(3, 10)}
    searched = {"bleu": 30, "copy_rate": 2, "punctuation_rate": 4, "tfidf_accuracy": share(9, 10)}
    for run in lab.seeds(VS, 0.3, count=2):
        diagnose(run, sampled, searched)
    found = claims(prepared)
    assert found["search-raises-bleu"]["verdict"] == "supported"
    assert found["search-copies"]["verdict"] == "contradicted"
    assert found["search-drops-punctuation"]["verdict"] == "inconclusive"
    assert found["search-is-detectable"]["verdict"] == "not run"
    assert found["smoothing-lowers-sampled-bleu"]["verdict"] == "not run"


def test_a_run_that_was_repeated_for_its_snapshots_stands_for_its_seed(prepared, lab):
    lab.run(VS, name="undiagnosed")
    runs = [lab.run(VS, name=name) for name in ("no-snapshots", "too-few", "enough")]
    for run in runs:
        diagnose(run, {"bleu": 20}, {"bleu": 30})
    final = {"sampled": {"rare_word_f1": 30}, "searched": {"rare_word_f1": 40}}
    match(runs[1], 5, early={"rare_word_f1": 35}, **final)
    match(runs[2], -0.5, early={"rare_word_f1": 22}, **final)

    found = claims(prepared)

    assert effects(found["matched-search-loses-rare-words"]) == [-8]
    assert not found["search-raises-bleu"]["findings"][0]["counts_seed_noise"]


def test_variants_are_set_against_their_own_baselines(prepared, lab):
    for variant, bleu, leakage in ((VS, 20, 1), (LS_VS, 12, 40), (MLS, 14, 6)):
        diagnose(lab.run(variant), {"bleu": bleu, "leakage_sentences": leakage}, {"bleu": 30})
    found = claims(prepared)
    assert effects(found["search-raises-bleu"]) == [10]
    assert effects(found["smoothing-lowers-sampled-bleu"]) == [-8]
    assert effects(found["search-hides-smoothing"]) == [8]
    assert effects(found["smoothing-leaks-source"]) == [39]
    assert effects(found["mls-stops-leakage"]) == [-34]


@pytest.mark.parametrize(("in_training", "verdict"), [(20, "supported"), (80, "contradicted")])
def test_the_commoner_gender_is_that_of_the_training_text(prepared, lab, in_training, verdict):
    sides = {"bleu": 20, "female_share": 30}, {"bleu": 30, "female_share": 20}
    for run in lab.seeds(VS, 0.3, count=2):
        diagnose(run, *sides, training={"female_share": in_training})
    assert claims(prepared)["search-favours-commoner-gender"]["verdict"] == verdict


@pytest.mark.parametrize(("gap", "at_matched_bleu"), [(0.5, [20]), (5, [])])
def test_only_a_close_match_bears_on_a_claim(prepared, lab, gap, at_matched_bleu):
    run = diagnose(lab.run(VS), {"bleu": 20}, {"bleu": 30}, training={"female_share": 20})
    rates = {"early": 30, "sampled": 10, "searched": 11}
    match(run, gap, **{name: {"female_misgendering": value} for name, value in rates.items()})
    found = claims(prepared)
    assert effects(found["matched-search-misgenders"]) == at_matched_bleu
    assert effects(found["search-alone-misgenders"]) == [1]


def test_seeds_that_disagree_leave_a_claim_open(prepared, lab):
    for run, bleu in zip(lab.seeds(VS, 0.3), (22, 23, 39), strict=True):
        diagnose(run, {"bleu": 20}, {"bleu": bleu})
    [finding] = claims(prepared)["search-raises-bleu"]["findings"]
    assert finding["effect"] == 8
    assert (finding["verdict"], finding["counts_seed_noise"]) == ("inconclusive", True)


def test_sweeps_of_different_splits_are_never_mixed(prepared, lab):
    diagnose(lab.run(VS), {"bleu": 20}, {"bleu": 30})
    diagnose(lab.run(LS_VS), {"bleu": 10}, {"bleu": 35}, split="test")
    assert effects(claims(prepared)["smoothing-lowers-sampled-bleu"]) == []
    assert effects(claims(prepared, "--split", "test")["search-raises-bleu"]) == [25]


def test_a_damaged_diagnosis_costs_only_its_own_run(prepared, lab):
    _, bad = (diagnose(run, {"bleu": 20}, {"bleu": 30}) for run in lab.seeds(VS, 0.3, count=2))
    (Diagnostics(bad).folder / "sweep-valid.json").write_text('{"format": 1, "points": 3}')
    assert "is damaged" in prepared("report", "--claims").err
    assert effects(claims(prepared)["search-raises-bleu"]) == [10]


def test_the_figure_plots_seed_means_against_bleu_and_the_human_level(prepared, lab):
    for run, copies in zip(lab.seeds(VS, 0.3, count=2), (2, 4), strict=True):
        sides = {"bleu": 20, "copy_rate": copies}, {"bleu": 30, "copy_rate": 7}
        diagnose(run, *sides, human={"copy_rate": 1.5})
    figure = FIGURES["diversity"].draw(select(prepared.workspace))
    [axes] = [axes for axes in figure.axes if "Copies" in axes.get_title("left")]
    assert axes.lines[0].get_xydata().tolist() == [[20, 3], [30, 7]]
    [level] = [line for line in axes.lines if line.get_linestyle() == ":"]
    assert level.get_ydata() == [1.5, 1.5]
