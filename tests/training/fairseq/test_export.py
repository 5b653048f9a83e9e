"""`mlsctl export` and `mlsctl plugin`."""

import ctranslate2
import pytest

from mlsctl.data.dataset import open_dataset
from mlsctl.runs.store import Run
from tests.conftest import sets
from tests.training.fairseq.cases import FCONV, PRE_NORM, TIED_FCONV

SHORT = ["--epochs", 2, *sets("max_len_b=12")]


@pytest.mark.parametrize(
    "flags",
    [
        [*PRE_NORM, "--vocab", "separate"],
        [*FCONV, "--smoothing", "wls", "--betas", "3,2,1"],
        [*TIED_FCONV, "--smoothing", "none"],
    ],
)
def test_an_export_to_fairseq_comes_back_the_same(prepared, tmp_path, flags):
    run = prepared("train", *flags, *SHORT, "--name", "ours", "--json").json
    folder = tmp_path / "out"
    exported = prepared("export", "ours", "--to", "fairseq", "-o", folder, "--json").json
    back = prepared("import", folder / "model.pt", "--data-bin", folder, "--json").json

    assert run["weights_sha256"] == exported["weights_sha256"] == back["weights_sha256"]
    described = {"engine": "fairseq", "average": 1, "select": "last"}
    assert back["settings"] == run["settings"] | described
    text = Run(prepared.workspace, "ours").reported().lines()[0].source.encode()
    ours, theirs = (
        prepared("translate", name, "--json", *sets("max_len_b=12"), stdin=text).out
        for name in ("ours", back["name"])
    )
    assert ours == theirs


@pytest.mark.parametrize("flags", [PRE_NORM, [*PRE_NORM[:-6], *sets("tie=all")]])
def test_ctranslate2_gives_our_log_probabilities(prepared, tmp_path, flags):
    prepared("train", *flags, *SHORT, "--name", "ours")
    prepared("export", "ours", "--to", "ctranslate2", "-o", tmp_path / "out")
    dataset = open_dataset(prepared.workspace, None)
    sources = map(
        dataset.subword_model("source").split, dataset.sentences("test", "source", "tokenized")
    )
    ours = [line.translations[0] for line in Run(prepared.workspace, "ours").reported().lines()]

    translator = ctranslate2.Translator(str(tmp_path / "out"))
    theirs = translator.score_batch(list(sources), [each.subwords for each in ours])

    assert translator.compute_type == "float32"
    for our, their in zip(ours, theirs, strict=True):
        assert their.log_probs == pytest.approx(our.log_probs, abs=1e-4)


def test_an_export_overwrites_nothing(trained, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for place in (tmp_path, tmp_path / "notes.txt"):
        assert "is in use" in trained.refuses("export", "ls", "--to", "fairseq", "-o", place)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_ctranslate2_has_no_fconv(prepared, tmp_path):
    prepared("train", *FCONV, *SHORT, "--name", "ours")
    refusal = prepared.refuses("export", "ours", "--to", "ctranslate2", "-o", tmp_path / "out")
    assert "--to fairseq" in refusal
    assert not (tmp_path / "out").exists()


def test_the_prior_of_a_data_bin_is_that_of_its_dataset(trained, tmp_path):
    written = trained("plugin", tmp_path / "ours", "--json").json
    trained("plugin", tmp_path / "theirs", "--data-bin", written["data_bin"])

    text = (tmp_path / "ours/prior.txt").read_text()
    assert text == (tmp_path / "theirs/prior.txt").read_text()
    prior = [float(line.split()[1]) for line in text.splitlines()]
    counts = open_dataset(trained.workspace, None).vocabulary
    assert sum(map(bool, prior)) == counts["target"] + counts["common"] + 4
    assert sum(prior) == pytest.approx(1)
    assert (tmp_path / "ours/mlsctl_plugin/criterion.py").exists()
