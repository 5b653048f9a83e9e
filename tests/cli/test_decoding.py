"""Un-smoothing, epsilon sampling, MBR, ensembles and forced scoring, as users reach them."""

import gzip
import json
import shutil

import numpy as np
import pytest

import mlsctl
from mlsctl.data.dictionary import TokenClass
from mlsctl.errors import MlsctlError
from mlsctl.runs.diagnosis.records import Diagnostics
from mlsctl.runs.store import Run
from tests.conftest import GREEDY, QUICK


@pytest.fixture(scope="module")
def sources(trained):
    return [line.source for line in Run(trained.workspace, "mls").reported().lines()[:5]]


def test_each_is_a_decoding_of_its_own(copy_of_trained, sources):
    cli, flags = copy_of_trained, ["--mbr", 3, "--epsilon", 0.02, "--unsmooth", 2]
    key = cli("evaluate", "mls", *flags, "--json").json["key"]
    assert key == "test-final-sample1-max_len_b20-unsmooth2.0-epsilon0.02-mbr3"
    stored = Run(cli.workspace, "mls").evaluation(key)
    translated = cli("translate", "mls", *flags, stdin="\n".join(sources).encode()).out
    assert translated.splitlines() == stored.texts()[:5]
    assert "--set unsmooth=2.0 --set epsilon=0.02 --set mbr=3" in stored.remedy
    assert "unsmooth2.0-epsilon0.02-mbr3" in cli("compare", "ls", "mls", *flags).out
    assert "`mbr` samples" in cli.refuses("translate", "mls", "--beam", 2, "--mbr", 2)
    assert "cannot exceed 'mbr'" in cli.refuses("translate", "mls", "--nbest", 3, "--mbr", 2)


def test_unsmoothing_takes_out_the_runs_own_prior(trained, sources):
    """A large K leaves only the likeliest token, and those that MLS gave no smoothing."""
    ls, mls = (mlsctl.load(name, workspace=trained.workspace) for name in ("ls", "mls"))
    settings = {"temperature": 1, "unsmooth": 1e5}
    assert ls.translate(sources, **settings) == ls.translate(sources, beam=1)
    dataset = mls.run.dataset()
    symbols = dataset.dictionaries("shared")[1].symbols
    classes = dict(zip(symbols, dataset.token_classes(), strict=True))
    drawn = [s for [best] in mls.translate_nbest(sources, **settings) for s in best.subwords]
    found = {classes[subword] for subword in drawn}
    assert TokenClass.SOURCE in found
    assert not found & {TokenClass.TARGET, TokenClass.COMMON}


def test_what_cannot_be_unsmoothed_or_ensembled_is_refused(copy_of_trained):
    cli, flags = copy_of_trained, ["--smoothing", "none", "--vocab", "separate", "--epochs", 1]
    assert "no label smoothing" in cli.refuses("train", *flags, *QUICK, "--set", "unsmooth=1")
    cli("train", *flags, "--name", "plain", *QUICK, *GREEDY)
    for command in (
        ["evaluate", "plain"],
        ["translate", "ls", "plain"],
        ["compare", "ls", "plain"],
    ):
        assert "plain has no label smoothing" in cli.refuses(*command, "--unsmooth", 1)
    assert "different dictionaries" in cli.refuses("translate", "ls", "plain", stdin=b"a\n")


def test_an_ensemble_translates_and_scores(trained, sources):
    ensemble = mlsctl.load(["ls", "mls"], workspace=trained.workspace)
    printed = trained("translate", "ls", "mls", "--json", stdin="\n".join(sources).encode()).out
    found = [json.loads(row)["translations"][0] for row in printed.splitlines()]
    assert ensemble.translate(sources) == [each["text"] for each in found]

    references = [line.reference for line in ensemble.run.reported().lines()[:5]]
    alone = (mlsctl.load(run).score(sources, references) for run in ensemble.runs)
    for both, a, b in zip(ensemble.score(sources, references), *alone, strict=True):
        mean = np.logaddexp(a.log_probs, b.log_probs) - np.log(2)
        assert both.log_probs == pytest.approx(mean, abs=1e-5)
        assert both.total == pytest.approx(mean.sum(), abs=1e-4)
        assert len(both.subwords) == len(mean) - 1
    with pytest.raises(MlsctlError, match="an ensemble has several"):
        ensemble.evaluate()


def test_forced_scores_of_the_references_give_the_validation_nll(trained):
    model = mlsctl.load("ls", "last", workspace=trained.workspace)
    sides = (model.run.dataset().sentences("valid", side, "plain") for side in ("source", "target"))
    log_probs = [value for each in model.score(*sides) for value in each.log_probs]
    expected = model.run.history.validations()[-1].nll
    assert -np.mean(log_probs) == pytest.approx(expected, rel=1e-3)
    assert [len(each.log_probs) for each in model.score([""], [""])] == [1]
    with pytest.raises(MlsctlError, match="one translation for each source"):
        model.score(["a", "b"], ["c"])
    with pytest.raises(MlsctlError, match="Pair 1 has"):
        model.score(["a"], ["b " * 2000])


def test_measures_of_a_deleted_sample_are_not_kept_for_a_new_one(copy_of_trained):
    run = Run(copy_of_trained.workspace, "ls")
    evaluation, diagnostics = mlsctl.load(run).evaluate("valid", temperature=1), Diagnostics(run)
    name = f"{evaluation.key}.panel-0"
    diagnostics.get_or_compute(name, lambda: {"evaluation": evaluation.key})
    shutil.rmtree(evaluation.folder)
    mlsctl.load(run).evaluate("valid", temperature=1)
    assert diagnostics.stored(name) is None


@pytest.mark.slow
def test_a_model_of_fairseqs_regains_bleu_as_measured_elsewhere(cli, corpora, tmp_path):
    tiny = corpora / "fairseq-tiny"
    for lang in ("de", "en"):
        text = gzip.decompress((corpora / "multi30k" / f"val.{lang}.gz").read_bytes())
        (tmp_path / f"val.{lang}").write_bytes(text)
    cli(
        *("import", tiny / "checkpoint.pt", "--data-bin", tiny / "data-bin", "--name", "tiny"),
        *("--codes", tiny / "codes.de", "--codes", tiny / "codes.en", "--lowercase"),
        *("--valid", tmp_path / "val"),
    )
    model = mlsctl.load("tiny", workspace=cli.workspace)

    def bleu(**settings):
        seeds = [model.evaluate("valid", sampling_seed=seed, **settings) for seed in (1, 2, 3)]
        return np.mean([each.values["bleu"] for each in seeds])

    # The reference figures share one seed, whose luck moves them all. So their gains are compared.
    plain = bleu(temperature=1)
    assert bleu(temperature=1, unsmooth=1) - plain == pytest.approx(22.02 - 18.68, abs=0.7)
    assert bleu(temperature=1, unsmooth=10) - plain == pytest.approx(24.55 - 18.68, abs=0.7)
    assert bleu(epsilon=0.02) - plain == pytest.approx(28.28 - 18.68, abs=0.7)
