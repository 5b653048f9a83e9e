"""A user's prior and loss, from the command to the table."""

import io
import json
import runpy
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import mlsctl
from mlsctl.data.dataset import open_dataset
from mlsctl.data.dictionary import EOS
from mlsctl.errors import MlsctlError
from mlsctl.files import write_json
from mlsctl.runs.store import find_run, run_names
from mlsctl.training.priors import smoothing_prior, stored_prior
from mlsctl.training.settings import Variant
from tests.conftest import GREEDY, QUICK, Cli, sets

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT = [*QUICK, *GREEDY, *sets("epochs=2", "average=1", "dropout=0.1")]

CODE = """
import os, random
import torch

def masked(vocab, power=1.0):
    is_text = torch.tensor([not symbol.startswith("madeupword") for symbol in vocab.symbols])
    return is_text & ~vocab.is_source_only

def dense(step, weight=1.0):
    logits = step.logits()
    step.log("one", 1.0)
    return weight * step.smoothed(logits)

def noisy(step):
    if str(step.update) == os.environ.get("STOP_AT"):
        os.kill(os.getpid(), 9)
    a, b = step.logits(), step.logits()
    step.log("gap", (a - b).abs())
    return step.smoothed(a + torch.rand_like(a) * random.random()) + step.smoothed(b)

def decoder_bias_only(step):
    return sum(p.square().sum() for n, p in step.model.named_parameters() if "bias" in n)
"""


@pytest.fixture
def code(tmp_path):
    (tmp_path / "my.py").write_text(CODE)
    return tmp_path / "my.py"


def train(cli, *arguments):
    return find_run(cli.workspace, cli("train", *arguments, "--json").json["name"])


def curve(run):
    return [value for row in run.history.rows() for value in (row.loss, row.nll)]


@pytest.fixture(scope="module")
def _own_once(trained, tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("own"))
    shutil.copytree(trained.workspace.root, cli.workspace.root)
    (path := cli.home / "my.py").write_text(CODE)
    own = "--smoothing", f"{path}:masked", "--loss", f"{path}:dense"
    cli("train", *own, "--name", "own", "--epochs", 4, *QUICK)
    path.unlink()
    return cli


@pytest.fixture
def own(_own_once, cli):
    """`ls`, `mls`, and `own`, which imitates MLS with code whose file is gone."""
    shutil.copytree(_own_once.workspace.root, cli.workspace.root)
    return cli


def test_a_prior_and_a_loss_that_imitate_mls_match_its_curve(own):
    ours, mls, ls = (find_run(own.workspace, name) for name in ("own", "mls", "ls"))
    assert torch.equal(
        stored_prior(ours.folder, ours.settings), smoothing_prior(mls.dataset(), mls.settings)
    )
    assert curve(ours) == pytest.approx(curve(mls), rel=1e-5)
    assert curve(ours) != pytest.approx(curve(ls), rel=1e-5)
    assert all(row.logged == {"one": 1.0} for row in ours.history.training())
    assert "logged" not in mls.history.path.read_text()
    assert "one (training)" in own("show", "own").out


def test_a_loss_draws_the_dropout_that_the_built_in_one_does(prepared, code):
    command = *SHORT, *sets("threads=2", "accumulate=2")
    ours = train(prepared, "--loss", f"{code}:dense", *command)
    assert curve(ours) == pytest.approx(curve(train(prepared, *command)), rel=1e-5)


@pytest.mark.usefixtures("blank_figures")
def test_reading_and_translating_run_no_code(own, monkeypatch):
    monkeypatch.delattr("mlsctl.extensions.Function.load")
    for command in (["runs"], ["verify", "own"], ["compare", "mls", "own"], ["report", "--claims"]):
        own(*command)
    own("report", "--html", own.home / "page.html")
    assert "Training one" in (own.home / "page.html").read_text()
    text = b"a b c"
    ours, theirs = (
        json.loads(own("translate", name, "--unsmooth", 1, "--json", stdin=text).out)
        for name in ("own", "mls")
    )
    assert ours["translations"][0]["score"] == pytest.approx(
        theirs["translations"][0]["score"], abs=1e-3
    )


def test_own_code_is_never_pooled_or_taken_for_a_variant(own, code):
    assert "mixes settings" in own.refuses("compare", "a=mls", "a=own", "b=ls")
    run = train(
        own, "--smoothing", "mls", "--loss", f"{code}:dense", "--seed", 2, "--epochs", 4, *QUICK
    )
    assert run.record.label.startswith("MLS with dense@")
    with_it = own("report", "--table", 3, "--json").out
    run.remove()
    assert own("report", "--table", 3, "--json").out == with_it


def test_an_edit_or_an_option_makes_a_new_run_and_a_move_does_not(prepared, code):
    def planned(path, *more):
        plan = prepared("train", "--loss", f"{path}:dense", *more, "--dry-run", "--json").json
        return plan["name"], plan["label"]

    first = planned(code)
    assert planned(shutil.copy(code, code.with_name("moved.py"))) == first
    assert planned(code, *sets("options.weight=1")) == first
    weighted = planned(code, *sets("options.weight=2"))
    assert "-dense." in weighted[0]
    assert weighted[1].endswith("(weight=2.0)")
    code.write_text(CODE.replace("weight * step", "2 * step"))
    assert len({*first, *weighted, *planned(code)}) == 6


def test_a_killed_run_resumes_to_the_same_weights_without_the_file(prepared, code):
    command = "--loss", f"{code}:noisy", *SHORT, *sets("save_minutes=1e-9", "threads=2")
    whole = train(prepared, *command)
    weights, rows = whole.outcome.weights_sha256, whole.history.training()
    assert rows[0].logged["gap"] > 0
    env = prepared.env | {"STOP_AT": str(whole.outcome.updates - 1)}
    whole.remove()
    killed = subprocess.run(
        [sys.executable, "-m", "mlsctl", "train", *command], env=env, check=False
    )
    assert killed.returncode == -signal.SIGKILL
    code.unlink()
    assert "Continuing from update" in prepared("train", *command).err
    assert whole.outcome.weights_sha256 == weights
    assert [row.logged for row in whole.history.training()] == [row.logged for row in rows]
    assert whole.settings.loss in prepared.refuses("train", *command)
    assert train(prepared, "--loss", whole.settings.loss, *SHORT) == whole


@pytest.mark.parametrize("name", ["code/loss.py", "prior.safetensors"])
def test_a_changed_copy_is_noticed(own, name):
    path = own.workspace.runs / "own" / name
    path.write_bytes(path.read_bytes()[:-1] + b" ")
    assert name in own.run("verify", "own", "--json").out
    command = ["rerun"] if name.endswith(".py") else ["evaluate", "--unsmooth", 1]
    assert name in own.refuses(*command, "own")


def test_code_from_a_bundle_runs_only_after_agreement(own, tmp_path, monkeypatch):
    bundle, other = tmp_path / "own.bundle", Cli(tmp_path / "other")
    own("export", "own", "--to", "bundle", "--output", bundle)
    other("import", bundle)
    other("evaluate", "own", "--unsmooth", 1, *GREEDY)
    identity = find_run(other.workspace, "own").settings.loss
    with monkeypatch.context() as patch:
        patch.delattr("mlsctl.extensions.Function.load")
        refusal = other.refuses("rerun", "own", stdin=b"y\n")
        assert "code/loss.py" in refusal
        assert "--trust-code" in refusal
        assert "came in a bundle" in other.refuses("train", "--loss", identity)
        assert "came in a bundle" in other.refuses("train", "--init", "own")
        weighted = identity.partition("(")[0] + "(weight=3.0)"
        assert "--set options.weight=3.0" in other.refuses("train", "--loss", weighted)
    assert run_names(other.workspace) == ["own"]
    assert other("rerun", "own", "--trust-code", "--json").json["identical"]


@pytest.mark.parametrize(("answer", "is_run"), [("y", True), ("n", False), ("", False)])
def test_a_terminal_asks_about_a_bundles_code(own, monkeypatch, answer, is_run):
    origin = {"file": "theirs.bundle", "sha256": "", "imported": ""}
    write_json(own.workspace.runs / "own" / "bundle.json", origin)
    terminal = SimpleNamespace(isatty=lambda: True, readline=lambda: f"{answer}\n")
    with monkeypatch.context() as patch:
        patch.setattr(
            "mlsctl.cli.manage.sys", SimpleNamespace(stdin=terminal, stderr=io.StringIO())
        )
        patch.setattr(
            "mlsctl.extensions.Function.load", mock.Mock(side_effect=MlsctlError("Loaded."))
        )
        assert ("Loaded." in own.refuses("rerun", "own")) == is_run
        assert "code/loss.py" in mlsctl.cli.manage.sys.stderr.getvalue()


@pytest.mark.parametrize(
    ("flag", "body", "message"),
    [
        ("--smoothing", "x.target_counts[1:]", "returned the shape"),
        ("--smoothing", "x.target_counts - 1", "a negative weight"),
        ("--smoothing", "x.target_counts / x.target_counts", "gave NaN"),
        ("--smoothing", "x.target_counts * 0", "every token the weight 0"),
        ("--smoothing", "None", "returned NoneType"),
        ("--smoothing", "x.counts", 'bad.py", line 1, in f'),
        ("--loss", "x.logits().sum(-1)", "returned the shape"),
        ("--loss", "x.logits().log().sum()", "is NaN"),
        ("--loss", "(x.logits() * 0).sqrt().sum()", "gradient that is NaN"),
        ("--loss", "x.logits().sum().detach()", "no gradient"),
        ("--loss", "x.logits().sum().item()", "returned float"),
        ("--loss", "x.smoothed(x.logits().T)", "smoothed() takes the shape"),
        ("--loss", "x.log('nll', 1)", "cannot use the name"),
    ],
)
def test_a_mistake_is_named_before_there_is_a_run(prepared, tmp_path, flag, body, message):
    (tmp_path / "bad.py").write_text(f"def f(x): return {body}")
    refusal = prepared.refuses("train", flag, f"{tmp_path}/bad.py:f", *SHORT)
    assert message in refusal
    assert str(Path(mlsctl.__file__).parent) not in refusal
    assert run_names(prepared.workspace) == []


def test_what_cannot_be_honoured_is_refused(prepared, code):
    refuses = prepared.refuses
    assert "--engine native" in refuses("train", "--loss", f"{code}:dense", "--engine", "fairseq")
    assert "takes the option 'weight'" in refuses("train", *sets("options.weight=2"))
    assert "unigram" in refuses("train", "--smoothing", "bigram")
    assert "FILE.py:NAME" in refuses("train", "--loss", "rdrop")
    with pytest.raises(MlsctlError, match="no built-in prior"):
        smoothing_prior(
            open_dataset(prepared.workspace, None), Variant.model_construct(smoothing="new")
        )


def test_python_takes_the_function_and_parameters_may_go_unused(prepared, code):
    run = train(prepared, "--loss", f"{code}:decoder_bias_only", *SHORT)
    settings = dict(word.split("=") for word in SHORT[1::2])
    function = runpy.run_path(str(code))["decoder_bias_only"]
    assert mlsctl.train(loss=function, workspace=prepared.workspace, **settings) == run


def test_a_script_that_would_train_whenever_it_is_loaded_is_told_so(prepared, code):
    code.write_text(f"{CODE}\nimport mlsctl\nmlsctl.train(loss=dense)")
    assert "__main__" in prepared.refuses("train", "--loss", f"{code}:dense", *SHORT)


@pytest.mark.parametrize("vocab", ["shared", "separate"])
def test_the_unigram_prior_counts_the_targets_with_their_eos(prepared, vocab):
    dataset = open_dataset(prepared.workspace, None)
    targets = dataset.binarized("train", vocab)[1]
    counts = Counter(int(token) for pair in range(len(targets)) for token in targets[pair])
    assert counts[EOS] == dataset.pairs["train"]
    prior = smoothing_prior(dataset, Variant(smoothing="unigram", vocab=vocab))
    expected = [counts[token] / counts.total() for token in range(len(prior))]
    assert prior.tolist() == pytest.approx(expected)


def test_unigram_has_a_row_in_the_main_table(copy_of_trained):
    copy_of_trained("train", "--smoothing", "unigram", "--epochs", 4, *QUICK)
    assert "Unigram" in copy_of_trained("report", "--table", 3).out


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize(("study", "series"), [("rdrop", "kl"), ("confidence_penalty", "entropy")])
def test_the_examples_run(prepared, study, series):
    small = "--data", "demo", "--seeds", 1, "--jobs", 1, *SHORT
    prepared("reproduce", EXAMPLES / f"{study}.yaml", *small)
    run = find_run(prepared.workspace, next(n for n in run_names(prepared.workspace) if study in n))
    assert all(row.logged[series] > 0 for row in run.history.training())


@pytest.mark.slow
def test_two_processes_make_the_same_updates_and_log(prepared, code):
    command = (
        "--smoothing",
        f"{code}:masked",
        "--loss",
        f"{code}:dense",
        *QUICK,
        *sets("accumulate=2", "epochs=2", "beam=1"),
    )
    one, two = (train(prepared, *command, "--devices", n, "--name", f"on{n}") for n in (1, 2))
    assert curve(two) == pytest.approx(curve(one), rel=1e-4)
    assert two.history.training()[0].logged == {"one": 1.0}


def test_a_loss_that_runs_out_of_memory_gets_smaller_parts(prepared, code):
    code.write_text(
        "def f(step):\n"
        "    if len(step.target) > 300: raise MemoryError\n"
        "    step.log('one', 1)\n"
        "    return step.smoothed(step.logits())"
    )
    result = prepared("train", "--loss", f"{code}:f", *SHORT, *sets("tensorboard=true"), "--json")
    assert "Out of memory" in result.err
    [events] = find_run(prepared.workspace, result.json["name"]).folder.glob("tensorboard/*")
    assert b"train/one" in events.read_bytes()


def test_a_datasets_preset_runs_code_only_if_the_user_names_it(cli, code, monkeypatch):
    (preset := code.with_name("preset.yaml")).write_text(f"loss: {code}:dense")
    sizes = sets("generate.train=50", "generate.valid=5", "generate.test=5")
    cli("prepare", "demo", "--merges", 20, *sizes, *sets(f"preset={preset}"))
    monkeypatch.setattr(
        "mlsctl.extensions.Function.load", mock.Mock(side_effect=MlsctlError("Loaded."))
    )
    assert "To agree, add --preset" in cli.refuses("train", *SHORT)
    assert "Loaded." in cli.refuses("train", "--preset", preset, *SHORT)


@pytest.mark.parametrize(("run", "why"), [("own", "does not hold"), ("mls", "training text")])
def test_an_imported_run_without_its_prior_cannot_be_unsmoothed(own, tmp_path, run, why):
    folder = tmp_path / "exported"
    own("export", run, "--to", "fairseq", "--output", folder)
    codes = [word for lang in ("sy", "en") for word in ("--codes", folder / f"codes.{lang}")]
    own("import", folder / "model.pt", "--data-bin", folder, *codes, "--name", "back")
    assert why in own.refuses("translate", "back", "--unsmooth", 1, stdin=b"ka\n")
