"""mlsctl against real fairseq: data, losses and beam output."""

import subprocess
import sys

import ctranslate2
import pytest
import torch

import mlsctl
from mlsctl.data.dataset import open_dataset
from mlsctl.data.prepare import prepare
from mlsctl.models.weights import assign_weights, weights_of
from mlsctl.runs.environment import settle_runtime
from mlsctl.runs.plan import plan_run
from mlsctl.training.batching import load_split
from mlsctl.training.distributed import ProcessGroup
from mlsctl.training.fairseq import engine
from mlsctl.training.native import NativeEngine
from mlsctl.workspace import Workspace
from tests.conftest import sets
from tests.training.fairseq.cases import (
    FCONV,
    PRE_NORM,
    TIED_FCONV,
    TRANSFORMER,
    agreement,
    reported_subwords,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def multi30k(corpora, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("multi30k"))
    return prepare(workspace, "multi30k-deen", source_folder=corpora / "multi30k")


@pytest.mark.parametrize("vocab", ["shared", "separate"])
def test_multi30k_is_binarized_as_by_fairseq_preprocess(fairseq, multi30k, tmp_path, vocab):
    prefixes = []
    for split in ("train", "valid", "test"):
        prefixes += [f"--{split}pref", tmp_path / split]
        for side, lang in (("source", "de"), ("target", "en")):
            segment, lines = multi30k.subword_model(side).split, multi30k.sentences
            text = "".join(" ".join(segment(s)) + "\n" for s in lines(split, side, "tokenized"))
            (tmp_path / f"{split}.{lang}").write_text(text)
    joined = ["--joined-dictionary"] * (vocab == "shared")

    fairseq("preprocess", "-s", "de", "-t", "en", *prefixes, *joined, "--destdir", tmp_path / "bin")

    theirs = [path for path in (tmp_path / "bin").iterdir() if path.suffix != ".log"]
    assert len(theirs) == 14
    for path in theirs:
        assert (multi30k.bin_folder(vocab) / path.name).read_bytes() == path.read_bytes(), path.name


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param([*TRANSFORMER, "--smoothing", "ls"], id="transformer-ls"),
        pytest.param([*TRANSFORMER, "--smoothing", "mls", *sets("tie=all")], id="transformer-mls"),
        pytest.param(
            [*PRE_NORM, "--smoothing", "wls", "--betas", "2,1,1", *sets("accumulate=2")],
            id="pre-norm-wls",
        ),
        pytest.param([*TIED_FCONV, "--smoothing", "ls"], id="fconv-ls"),
        pytest.param([*FCONV, "--smoothing", "mls"], id="fconv-mls"),
    ],
)
def test_the_engines_losses_agree_over_20_updates(fairseq, prepared, flags):
    chosen = prepared("train", *flags, *sets("dropout=0"), "--device", "cpu", "--dry-run", "--json")
    dataset = open_dataset(prepared.workspace, None)
    plan = settle_runtime(
        plan_run(prepared.workspace, dataset, chosen.json["settings"], preset="base")
    )
    plan.run.folder.mkdir(parents=True)
    corpus, valid = (
        load_split(plan.dataset, "train", plan.settings),
        load_split(plan.dataset, "valid", plan.settings),
    )
    epochs = (corpus.updates(epoch, plan.settings.accumulate) for epoch in range(1, 21))
    updates = [batches for epoch in epochs for batches in epoch][:20]
    native = NativeEngine(plan, plan.dataset, ProcessGroup(torch.device("cpu")))

    def losses(contender):
        totals = [contender.update(corpus, batches, done) for done, batches in enumerate(updates)]
        totals.append(contender.validate(valid))
        return torch.tensor([[each.loss / each.tokens, each.nll / each.tokens] for each in totals])

    with engine.started(plan, plan.dataset, plan.run.folder) as real:
        assign_weights(native.model, weights_of(real.model))
        theirs = losses(real)
    ours = losses(native)

    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    assert ours[19, 0] < ours[0, 0] - 0.3


def test_an_import_and_its_exports_give_fairseqs_beam_output(fairseq, cli, tiny, corpora, tmp_path):
    cli(
        *("import", tiny / "checkpoint.pt", "--data-bin", tiny / "data-bin", "--name", "tiny"),
        *("--codes", tiny / "codes.de", "--codes", tiny / "codes.en", "--lowercase"),
        *("--test", corpora / "multi30k" / "test_2016_flickr.lc.norm.tok", "--tokenized"),
    )
    ours = reported_subwords(cli, "tiny")
    assert agreement(ours, (tiny / "test.beam5.bpe.en").read_text().splitlines()) >= 0.99
    assert cli("show", "tiny", "--json").json["bleu_tok"] == pytest.approx(37.32, abs=0.05)

    cli("export", "tiny", "--to", "fairseq", "-o", tmp_path / "fairseq")
    again = fairseq.generate(tiny / "data-bin", tmp_path / "fairseq/model.pt", "--batch-size", 64)
    assert agreement(ours, again) >= 0.99

    cli("export", "tiny", "--to", "ctranslate2", "-o", tmp_path / "ct2")
    translator = ctranslate2.Translator(str(tmp_path / "ct2"), compute_type="float32")
    sources = [line.split() for line in (tiny / "test.bpe.de").read_text().splitlines()]
    results = translator.translate_batch(sources, beam_size=5, max_batch_size=64)
    assert agreement(ours, [" ".join(result.hypotheses[0]) for result in results]) >= 0.99


@pytest.fixture
def larger(cli):
    """Enough of the generated corpus for a model to say different things, and for 99% to count."""
    sizes = sets("generate.train=1500", "generate.valid=20", "generate.test=200")
    cli("prepare", "demo", "--merges", 200, *sizes)
    return cli


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(
            [*PRE_NORM, "--vocab", "separate", *sets("batch_tokens=256")], id="pre-norm-separate"
        ),
        pytest.param([*FCONV, "--smoothing", "mls"], id="fconv-mls"),
    ],
)
def test_a_model_trained_by_hand_decodes_alike_in_and_out(fairseq, larger, tmp_path, flags):
    flags = [*flags, "--epochs", 4, "--device", "cpu"]
    plan = larger("train", *flags, "--engine", "fairseq", "--dry-run", "--json").json
    if plan["preparation"]:
        command = [sys.executable, "-m", *plan["preparation"]]
        subprocess.run(command, env=larger.env, cwd=tmp_path, check=True)
    fairseq.run(plan["command"], cwd=tmp_path)
    checkpoint = tmp_path / plan["command"][-1] / "checkpoint_last.pt"
    data_bin = open_dataset(larger.workspace, None).bin_folder(plan["settings"]["vocab"])

    smoothing = ["--smoothing", plan["settings"]["smoothing"]]
    run = larger("import", checkpoint, "--data", "demo", "--name", "in", *smoothing, "--json").json
    larger("export", "in", "--to", "fairseq", "-o", tmp_path / "out")

    assert run["settings"] == plan["settings"] | {"average": 1, "select": "last"}
    ours = reported_subwords(larger, "in")
    assert agreement(ours, fairseq.generate(data_bin, checkpoint)) >= 0.99
    assert agreement(ours, fairseq.generate(data_bin, tmp_path / "out/model.pt")) >= 0.99


def test_an_ensemble_gives_fairseqs_beam_output(fairseq, larger, tmp_path):
    runs = {"a": [*TRANSFORMER, *sets("batch_tokens=256")], "b": FCONV}
    for name, flags in runs.items():
        larger("train", *flags, "--name", name, "--epochs", 4, *sets("max_len_b=40"))
        larger("export", name, "--to", "fairseq", "-o", tmp_path / name)
    dataset = open_dataset(larger.workspace, None)
    sources = dataset.sentences("test", "source", "plain")
    found = mlsctl.load(list(runs), workspace=larger.workspace).translate_nbest(sources)
    ours = [" ".join(best.subwords) for best, *_ in found]

    paths = ":".join(str(tmp_path / name / "model.pt") for name in runs)
    theirs = fairseq.generate(dataset.bin_folder("shared"), paths, "--max-len-b", 40)
    assert agreement(ours, theirs) >= 0.99
    assert all(agreement(ours, reported_subwords(larger, name)) < 0.9 for name in runs)
