"""The second paper's claims and figures, from diagnoses whose numbers are made up."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from mlsctl.analysis.diversity import compare_terms
from mlsctl.metrics.diversity.discriminators import accuracy, split_lines
from mlsctl.metrics.diversity.estimates import Estimate, estimates_json, rate
from mlsctl.metrics.diversity.measures import distinct_words, ngram_l1
from mlsctl.papers.figures.registry import FIGURES
from mlsctl.reports.diagnosis import describe_best
from mlsctl.reports.report import build_report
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


def diagnose(run, sampled, searched, *, training=None, human=None, split="valid", more=()):
    points = [panel(SAMPLED, **sampled), panel(GREEDY, **searched), panel(BEAM, **searched)]
    points += more
    baselines = panel(**human or {}), panel(**training or {})
    Diagnostics(run).save(Sweep(split, 100, points, *baselines, None, None))
    return run


def match(run, gap, *, early, sampled, searched, split="test"):
    found = Match("update-5", 0.5, Gap("valid", 20 + gap, 20, gap, [gap - 1, gap + 1]), {})
    panels = panel(SAMPLED, **sampled), panel(BEAM, **searched), panel(BEAM, **early)
    Diagnostics(run).save(Matched(split, 100, *panels, found, "training"))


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
    def about(**values):
        return {key: Estimate(value, (value - 0.02, value + 0.02)) for key, value in values.items()}

    human = about(bigram_l1=1.3, trigram_l1=1.8, fourgram_l1=1.93, fivegram_l1=1.97)
    moved = {key: each.value + sign / 100 for key, each in human.items()}
    searched = about(**moved) | {"copy_rate": share(2 + sign, 100)}
    for run in lab.seeds(VS, 0.3, count=2):
        diagnose(run, human | {"copy_rate": share(2, 100)}, searched, human=human)
    found = claims(prepared)
    assert [each["metric"] for each in found["search-distorts-ngrams"]["findings"]] == [
        "trigram_l1"
    ]
    assert found["search-copies"]["verdict"] == "cannot be judged"


def test_a_distance_that_rewards_repetition_contradicts_nothing(prepared, lab):
    """As measured on 300 sentences of Multi30k, where beam search has 26% too few words."""
    human, sampled, searched = (
        {"trigram_l1": Estimate(value, (value - 0.017, value + 0.017))}
        for value in (1.831, 1.863, 1.787)
    )
    for run in lab.seeds(VS, 0.3, count=2):
        diagnose(run, sampled, searched, human=human)
    assert claims(prepared)["search-distorts-ngrams"]["verdict"] == "cannot be judged"


def test_an_edited_diagnosis_is_refused_by_name_where_it_is_asked_for(prepared, lab, tmp_path):
    path = (
        Diagnostics(diagnose(lab.run(VS), {"bleu": 20}, {"bleu": 30})).folder / "sweep-valid.json"
    )
    rewrite(path, lambda sweep: sweep["points"][0].update(bleu=21))
    for asked in (["--claims"], ["--figure", "diversity"]):
        assert "sweep-valid.json" in "".join(prepared.refuses("report", *asked).split())
    warned = prepared("report", "--html", tmp_path / "page.html").err
    assert "sweep-valid.json" in "".join(warned.split())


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
    assert found["search-is-detectable"]["verdict"] == "cannot be judged"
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


@pytest.mark.parametrize(("looks", "is_tested"), [([2, 4], True), ([4, 8], False)])
def test_no_claim_is_tested_before_the_first_look(prepared, lab, looks, is_tested):
    for variant, errors in ((LS_VS, 0.4), (MLS, 0.2)):
        for run in lab.seeds(variant, errors):
            diagnose(run, {"bleu": 20}, {"bleu": 30})
    selection = replace(select(prepared.workspace), looks=looks)
    found = build_report(selection, claims=True).to_json()["claims"]
    tested = {claim["name"] for claim in found if claim["verdict"] != "not run"}
    of_each_kind = {"mls-helps", "mls-lowers-early-perplexity", "search-raises-bleu"}
    assert tested >= of_each_kind if is_tested else not tested


def test_sweeps_of_different_splits_are_never_mixed(prepared, lab):
    diagnose(lab.run(VS), {"bleu": 20}, {"bleu": 30})
    diagnose(lab.run(LS_VS), {"bleu": 10}, {"bleu": 35}, split="test")
    assert effects(claims(prepared)["smoothing-lowers-sampled-bleu"]) == []
    assert effects(claims(prepared, "--split", "test")["search-raises-bleu"]) == [25]


def test_variants_with_other_seeds_get_welchs_interval_over_all_of_them(prepared, lab):
    plain, smoothed = [20, 21, 23], [12, 15]
    for variant, values in ((VS, plain), (LS_VS, smoothed)):
        for run, bleu in zip(lab.seeds(variant, 0.3, count=len(values)), values, strict=True):
            diagnose(run, {"bleu": Estimate(bleu, (bleu, bleu))}, {"bleu": 30})
    [finding] = claims(prepared)["smoothing-lowers-sampled-bleu"]["findings"]
    expected = stats.ttest_ind(smoothed, plain, equal_var=False).confidence_interval()
    assert finding["interval"] == pytest.approx(list(expected))


def test_one_seed_against_several_gives_no_verdict(prepared, lab):
    for variant, values in ((VS, [20, 20.1, 20.2]), (LS_VS, [10])):
        for run, bleu in zip(lab.seeds(variant, 0.3, count=len(values)), values, strict=True):
            diagnose(run, {"bleu": Estimate(bleu, (bleu, bleu))}, {"bleu": 30})
    [finding] = claims(prepared)["smoothing-lowers-sampled-bleu"]["findings"]
    assert finding["interval"][1] < 0
    assert (finding["verdict"], finding["counts_seed_noise"]) == ("inconclusive", False)


def test_matches_on_different_sentences_are_not_seeds_of_one_effect(prepared, lab):
    sides = {name: {"rare_word_f1": 30} for name in ("early", "sampled", "searched")}
    for run, split in zip(lab.seeds(VS, 0.3, count=2), ("test", "valid"), strict=True):
        match(diagnose(run, {"bleu": 20}, {"bleu": 30}), 0, split=split, **sides)
    findings = claims(prepared)["matched-search-loses-rare-words"]["findings"]
    assert [each["counts_seed_noise"] for each in findings] == [False, False]


def test_a_discriminators_lean_toward_one_class_is_not_noise():
    lines = [[str(number)] for number in range(1000)]
    first, second = (
        accuracy(lines, lines, split_lines(lines), lambda *_, guess=guess: [guess] * 500)
        for guess in (True, False)
    )
    found = compare_terms([[(1, first), (-1, second)]], "tfidf_accuracy")
    assert found.interval == pytest.approx((0, 0), abs=1e-6)


def test_the_interval_of_distinct_words_is_that_of_a_simulation():
    draws = np.random.default_rng(0).zipf(1.5, (100, 200, 8)).tolist()
    found = list(map(distinct_words, draws))
    error = np.mean([(each.interval[1] - each.value) / 1.96 for each in found])
    assert 0.85 < error / np.std([each.value for each in found]) < 1.3


UNSMOOTHED, MBR = Point.improved_sampling(unsmooth=10), Point.improved_sampling(mbr=16)


@pytest.mark.parametrize(
    ("human", "named"),
    [(1000, ": unsmooth 10, at 25.0. It leads T=1 by +5.00"), (500, "The nearest is MBR 16")],
)
def test_the_best_decoding_is_sought_only_at_the_references_diversity(human, named):
    measured = [(SAMPLED, 20, 1100), (UNSMOOTHED, 25, 900), (MBR, 33, 899)]
    points = [panel(point, bleu=bleu, distinct_words=words) for point, bleu, words in measured]
    sweep = Sweep("valid", 100, points, panel(distinct_words=human), panel(), None, None)
    assert named in describe_best(sweep)


def test_the_claims_name_the_best_decoding_over_seeds(prepared, lab):
    leads = [1, 2, 6]
    for run, lead, words in zip(lab.seeds(LS_VS, 0.3), leads, (850, 950, 1000), strict=True):
        sides = [{"bleu": Estimate(20, (20, 20)), "distinct_words": n} for n in (1050, 500)]
        bleu = Estimate(20 + lead, (20 + lead, 20 + lead))
        more = [panel(UNSMOOTHED, bleu=bleu, distinct_words=words)]
        diagnose(run, *sides, human={"distinct_words": 1000}, more=more)
    low, high = stats.ttest_1samp(leads, 0).confidence_interval()
    shown = " ".join(prepared("report", "--claims").out.split())
    assert f"unsmooth 10, at 23.0. It leads T=1 by +3.00 [{low:+.2f}, {high:+.2f}]" in shown


def test_other_decodings_are_drawn_and_bear_on_no_claim(prepared, lab):
    def measures(bleu, words):
        return {"bleu": bleu, "distinct_words": words, "copy_rate": 0}

    more = [panel(UNSMOOTHED, **measures(25, 950)), panel(MBR, **measures(33, 700))]
    sides = measures(20, 1400), measures(30, 600)
    diagnose(lab.run(LS_VS), *sides, human={"distinct_words": 1000}, more=more)
    assert effects(claims(prepared)["search-raises-bleu"]) == [10]
    [axes] = FIGURES["diversity"].draw(select(prepared.workspace)).axes
    places = {text.get_text(): getattr(text, "xy", None) for text in axes.texts}
    assert (places["unsmooth 10"], places["MBR 16"]) == ((25, 950), (33, 700))


def test_the_figure_plots_seed_means_against_bleu_and_the_human_level(prepared, lab):
    for run, copies in zip(lab.seeds(VS, 0.3, count=2), (2, 4), strict=True):
        sides = {"bleu": 20, "copy_rate": copies}, {"bleu": 30, "copy_rate": 7}
        diagnose(run, *sides, human={"copy_rate": 1.5})
    figure = FIGURES["diversity"].draw(select(prepared.workspace))
    [axes] = [axes for axes in figure.axes if "Copies" in axes.get_title("left")]
    assert axes.lines[0].get_xydata().tolist() == [[20, 3], [30, 7]]
    [level] = [line for line in axes.lines if line.get_linestyle() == ":"]
    assert level.get_ydata() == [1.5, 1.5]
