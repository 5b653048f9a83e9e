import math

import pytest
from scipy import stats

from mlsctl.analysis.claims import Claim, Finding
from mlsctl.reports.claims import PaperClaims
from tests.reports.fabrication import LS, LS_VS, MLS, TRANSFORMER, VS, WLS, report


def claims(cli, *arguments):
    found = report(cli, "--claims", *arguments)["claims"]
    return {claim["name"]: claim for claim in found if claim["paper"] == "Masked Label Smoothing"}


def verdicts(cli):
    return {name: claim["verdict"] for name, claim in claims(cli).items()}


def test_without_runs_no_claim_is_run(prepared):
    assert list(verdicts(prepared).values()) == ["not run"] * 11


def test_one_corpus_answers_every_claim_but_the_multilingual_ones(cli, lab):
    for variant, errors in ((TRANSFORMER, 0.6), (VS, 0.6), (LS, 0.1), (WLS, 0.8)):
        lab.seeds(variant, errors)
    for alpha, errors in ((0.1, 0.45), (0.3, 0.25)):
        lab.seeds(LS_VS, errors, alpha=alpha), lab.seeds(MLS, errors - 0.2, alpha=alpha)

    found = claims(cli)

    assert {name: claim["verdict"] for name, claim in found.items()} == {
        "ls-helps": "supported",
        "vs-helps": "inconclusive",
        "ls-vs-conflict": "supported",
        "mls-helps": "supported",
        "mls-helps-at-each-alpha": "inconclusive",
        "mls-helps-multilingual": "not run",
        "higher-alpha-helps": "supported",
        "mls-offsets-imbalance": "not run",
        "wls-is-robust": "contradicted",
        "mls-lowers-ece": "supported",
        "mls-lowers-early-perplexity": "inconclusive",
    }
    each_alpha = [each["verdict"] for each in found["mls-helps-at-each-alpha"]["findings"]]
    assert each_alpha == ["supported", "supported", "not run"]
    assert found["wls-is-robust"]["findings"][0]["below_published"]
    assert not found["mls-helps"]["findings"][0]["below_published"]


@pytest.mark.parametrize("baseline_seeds", [1, 3])
def test_one_seed_decides_no_claim(cli, lab, baseline_seeds):
    lab.seeds(LS_VS, 0.6, count=baseline_seeds), lab.run(MLS, 0.1)
    [finding] = claims(cli)["mls-helps"]["findings"]
    assert finding["interval"][0] > 0
    assert finding["verdict"] == "inconclusive"
    assert f"{finding['effect']:+.2f}†" in cli("report", "--claims").out


@pytest.mark.parametrize(
    ("published", "interval", "is_below"),
    [(0.3, (-0.2, 0.2), True), (0.3, (0, 0.4), False), (-1, (-0.5, 2), True), (-1, (-2, 0), False)],
)
def test_an_interval_is_below_a_published_effect_in_its_direction(published, interval, is_below):
    measured = {"interval": interval, "counts_seed_noise": True}
    finding = Finding("data", "a - b", "bleu", published_effect=published, **measured)
    assert finding.is_below_published == is_below


def test_claims_are_judged_on_all_the_test_sets_that_both_sides_have(cli, lab):
    (
        lab.seeds(LS_VS, 0.4, count=2, more=["coco", "news"]),
        lab.seeds(MLS, 0.1, count=2, more=["coco"]),
    )

    [finding] = claims(cli)["mls-helps"]["findings"]

    [*_, joined] = report(cli, "--table=3", "--split=test", "--split=coco")["tables"][0]["blocks"][
        0
    ]["columns"]
    assert finding["data"].endswith("test + coco")
    assert finding["comparison"]["test_set"] == "demo/all"
    assert finding["interval"] == joined["cells"][-1]["comparison"]["interval"]


def test_datasets_that_disagree_leave_a_claim_inconclusive(cli, lab):
    lab.dataset("news")
    lab.seeds(LS_VS, 0.4), lab.seeds(MLS, 0.1)
    lab.seeds(LS_VS, 0.1, data="news"), lab.seeds(MLS, 0.4, data="news")

    assert verdicts(cli)["mls-helps"] == "inconclusive"
    assert claims(cli, "--data", "news")["mls-helps"]["verdict"] == "contradicted"


def test_the_claim_on_imbalance_compares_two_datasets_on_german(cli, lab):
    for name in ("dero-en", "dero-en-balanced"):
        lab.multilingual(name, recipe=name)
    masked = lab.run(MLS, 0.1, data="dero-en")
    balanced = lab.run(LS_VS, 0.4, data="dero-en-balanced")
    lab.run(LS_VS, 0.1, data="dero-en")
    lab.run(LS_VS, 0.9, data="dero-en-balanced", dropout=0.2)

    found = claims(cli)

    [finding] = found["mls-offsets-imbalance"]["findings"]
    ours, theirs = (run.reported().score("bleu_compound", "de-en") for run in (masked, balanced))
    assert finding["effect"] == pytest.approx(ours.value - theirs.value)
    assert len(found["mls-helps-multilingual"]["findings"]) == 3


@pytest.mark.parametrize("baseline", [[2.3, 2.4, 2.2], [2.3, 2.4, 2.2, 2.35]])
def test_early_perplexity_is_paired_if_the_seeds_are_the_same(cli, lab, baseline):
    sides = [(MLS, [2.0, 2.05, 2.02]), (LS_VS, baseline)]
    for variant, nlls in sides:
        for seed, nll in enumerate(nlls):
            lab.run(variant, seed=seed, nll=nll)

    [finding] = claims(cli)["mls-lowers-early-perplexity"]["findings"]

    values = [list(map(math.exp, nlls)) for _, nlls in sides]
    test = (
        stats.ttest_rel(*values)
        if len(baseline) == 3
        else stats.ttest_ind(*values, equal_var=False)
    )
    assert finding["interval"] == pytest.approx(test.confidence_interval())
    assert finding["verdict"] == "supported"


def test_only_the_highest_counts_at_the_limit_are_listed_and_only_for_effects():
    findings = [Finding("d", f"c{n}", "bleu", effect=1, reached_limit=n) for n in range(1, 7)]
    findings.append(Finding("d", "unjudged", "bleu", reached_limit=9, obstacle="of few cases"))
    table = PaperClaims("", "", [Claim("", "", "", "higher", findings)], []).table()
    [note] = [each for each in table.notes if each.startswith("§")]
    assert ": 6 in c6 on d; " in note
    assert note.endswith("3 in c3 on d; no more in any other.")
    assert [row[2].marks for row in table.grids[0].rows] == ["§"] * 6 + [""]
