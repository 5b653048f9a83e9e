import math

import pytest
from scipy import stats

from tests.reports.fabrication import LS, LS_VS, MLS, TRANSFORMER, VS, WLS, report


def claims(cli, *arguments):
    found = report(cli, "--claims", *arguments)["claims"]
    return {claim["name"]: claim for claim in found if claim["paper"] == "Masked Label Smoothing"}


def verdicts(cli):
    return {name: claim["verdict"] for name, claim in claims(cli).items()}


def test_without_runs_no_claim_is_run(prepared):
    assert list(verdicts(prepared).values()) == ["not run"] * 11


def test_one_corpus_answers_every_claim_but_the_multilingual_ones(cli, lab):
    lab.run(TRANSFORMER, 0.6), lab.run(VS, 0.6), lab.run(LS, 0.2), lab.run(WLS, 0.7)
    for alpha, errors in ((0.1, 0.45), (0.3, 0.25), (0.5, 0.25)):
        lab.run(LS_VS, errors, alpha=alpha), lab.run(MLS, errors - 0.2, alpha=alpha)

    assert verdicts(cli) == {
        "ls-helps": "supported",
        "vs-helps": "inconclusive",
        "ls-vs-conflict": "supported",
        "mls-helps": "supported",
        "mls-helps-at-each-alpha": "supported",
        "mls-helps-multilingual": "not run",
        "higher-alpha-helps": "supported",
        "mls-offsets-imbalance": "not run",
        "wls-is-robust": "contradicted",
        "mls-lowers-ece": "supported",
        "mls-lowers-early-perplexity": "inconclusive",
    }
    text = cli("report", "--claims").out
    assert "Supported†: MLS improves on LS+VS." in text
    assert "† One seed a side" in text


def test_a_claim_on_each_alpha_is_not_supported_by_some(cli, lab):
    for alpha in (0.1, 0.3):
        lab.run(LS_VS, 0.4, alpha=alpha), lab.run(MLS, 0.1, alpha=alpha)

    claim = claims(cli)["mls-helps-at-each-alpha"]

    assert [each["verdict"] for each in claim["findings"]] == ["supported", "supported", "not run"]
    assert claim["verdict"] == "inconclusive"


def test_datasets_that_disagree_leave_a_claim_inconclusive(cli, lab):
    lab.dataset("news")
    lab.run(LS_VS, 0.4), lab.run(MLS, 0.1)
    lab.run(LS_VS, 0.1, data="news"), lab.run(MLS, 0.4, data="news")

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
    assert finding["verdict"] == "supported"
    assert len(found["mls-helps-multilingual"]["findings"]) == 3


def test_early_perplexity_has_welchs_interval_over_seeds(cli, lab):
    sides = [(MLS, [2.0, 2.05, 2.02]), (LS_VS, [2.3, 2.4, 2.2, 2.35])]
    for variant, nlls in sides:
        for seed, nll in enumerate(nlls):
            lab.run(variant, seed=seed, nll=nll)

    [finding] = claims(cli)["mls-lowers-early-perplexity"]["findings"]

    welch = stats.ttest_ind(*(list(map(math.exp, nlls)) for _, nlls in sides), equal_var=False)
    assert finding["interval"] == pytest.approx(welch.confidence_interval())
    assert finding["verdict"] == "supported"
