"""`train --init`: starting from another run's weights, on its text or on new text."""

import shlex
import shutil

import pytest
import torch

import mlsctl
from mlsctl.analysis.observations import RunObservation
from mlsctl.data.dataset import open_dataset
from mlsctl.data.dictionary import TokenClass
from mlsctl.models.weights import load_weights
from mlsctl.reports.commands import train_command
from mlsctl.reports.corpora import ReportedDataset
from mlsctl.runs.store import Run
from mlsctl.training.history import describe_loss
from tests.cli.test_reproduce_again import reproduce
from tests.cli.test_reproduce_arms import failing  # noqa: F401 (studies train in this process)
from tests.cli.test_resume import stop_at
from tests.conftest import GREEDY, QUICK, Cli, sets
from tests.reliability.test_damaged_weights import flip_bit
from tests.training.fairseq.conftest import fairseq  # noqa: F401

SHORT = [*GREEDY, *sets("max_len_b=10")]
TUNE = ["train", "--init", "ls", "--data", "new", "--epochs", 2, *SHORT]


def prepare_new(cli, name, *options, src="sy", start=0):
    """Raw text like the parent run's, whose targets now end with a word of the source."""
    demo = open_dataset(cli.workspace, "demo")
    sources, targets = (
        list(map(demo.processor(side).detokenize, demo.sentences("train", side, "tokenized")))
        for side in ("source", "target")
    )
    pairs = [(s, f"{t} {s.split()[1]}") for s, t in zip(sources, targets, strict=True)]
    for lang, lines in zip((src, "en"), zip(*pairs[start : start + 120], strict=True), strict=True):
        (cli.home / f"{name}.{lang}").write_text("".join(f"{line}\n" for line in lines))
    cli("prepare", name, "--src", src, "--tgt", "en", "--train", cli.home / name, *options)


@pytest.fixture(scope="module")
def _tuned_once(trained, tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("tuned"))
    shutil.copytree(trained.workspace.root, cli.workspace.root)
    prepare_new(cli, "new", "--merges", 30)
    assert "training subwords are unknown" in cli(*TUNE, "--name", "tuned").err
    return cli


@pytest.fixture
def tuned(_tuned_once, cli):
    shutil.copytree(_tuned_once.workspace.root, cli.workspace.root)
    return cli


def check_starts_from(cli, first, *options):
    """One update at a rate too low to move a weight shows those that training started with."""
    still = sets("lr=1e-30", "max_updates=1")
    result = cli("train", "--init", first.name, "--name", "still", *still, *SHORT, *options)
    before, after = (load_weights(r.model_file) for r in (first, Run(cli.workspace, "still")))
    torch.testing.assert_close(after, before, rtol=0, atol=1e-20)
    last = first.history.validations()[-1]
    assert f"Before fine-tuning: validation {describe_loss(last.loss, last.nll)}" in result.err


def parent_run(cli, *options):
    cli("train", "--name", "first", "--epochs", 1, *sets("average=1"), *options)
    return Run(cli.workspace, "first")


FCONV = ["--preset", "fconv-tiny", *SHORT, *sets("width=16", "output_width=16")]
FCONV += sets("encoder_convolutions=16:3", "decoder_convolutions=16:3")


@pytest.mark.parametrize("model", [[*QUICK, *GREEDY, "--vocab", "separate"], FCONV])
def test_update_0_has_the_parent_runs_weights_and_validation_loss(prepared, model):
    check_starts_from(prepared, parent_run(prepared, *model))


@pytest.mark.slow
def test_two_devices_train_as_one_does(tuned):
    for devices in (1, 2):
        options = sets("dropout=0", "accumulate=2", "batch_tokens=256")
        tuned(*TUNE, *options, "--devices", devices, "--name", f"on{devices}")
    one, two = (Run(tuned.workspace, f"on{n}").history.validations()[-1].loss for n in (1, 2))
    assert two == pytest.approx(one, abs=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("fairseq")
def test_fairseq_fine_tunes_as_the_native_engine_does(tuned):
    for engine in ("native", "fairseq"):
        tuned(*TUNE, *sets("dropout=0", "batch_tokens=256"), "--engine", engine, "--name", engine)
    ours, theirs = (
        [row.loss for row in Run(tuned.workspace, name).history.validations()]
        for name in ("native", "fairseq")
    )
    assert theirs == pytest.approx(ours, abs=1e-4)
    assert ours[1] < ours[0] - 1e-3


def test_defaults_are_the_parent_runs_with_a_lower_rate_and_no_warm_up(tuned):
    first = Run(tuned.workspace, "mls")
    plan = tuned("train", "--init", "mls", "--dry-run", "--json").json
    changed = {k: v for k, v in plan["settings"].items() if v != getattr(first.settings, k)}
    assert changed == {
        "init": first.outcome.weights_sha256,
        "lr": pytest.approx(first.settings.lr / 10),
        "schedule": "fixed",
        "epochs": 10,
        "select": "best",
        "average": 1,
    }
    assert plan["data_version"] == first.record.data.version
    again = tuned("train", "--init", "tuned", "--dry-run", "--json").json
    assert again["settings"]["lr"] == Run(tuned.workspace, "tuned").settings.lr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (sets("width=64"), "'width' is 32 in the parent run, ls"),
        (sets("tie=none"), "'tie' is decoder"),
        (sets("arch=fconv"), "'arch' is transformer"),
        (["--vocab", "separate"], "'vocab' is shared"),
        (["--preset", "base"], "the preset base asks for"),
        (sets("optimizer=nag"), "give `lr` too"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused_by_name(_tuned_once, options, cause):
    assert cause in " ".join(_tuned_once.refuses("train", "--init", "ls", *options).split())


def test_text_that_the_model_cannot_read_is_refused(tuned):
    prepare_new(tuned, "other", "--merges", 30, src="xx")
    assert "other is xx to en" in tuned.refuses("train", "--init", "ls", "--data", "other")
    prepare_new(tuned, "lower", "--merges", 30, *sets("lowercase=true"))
    assert "lower-cased" in tuned.refuses("train", "--init", "ls", "--data", "lower")


@pytest.mark.parametrize(("old", "new"), [("bpe", "bpe"), ("sentencepiece", "bpe")])
def test_new_text_gets_the_ids_that_translate_would_give_it(prepared, old, new):
    prepare_new(prepared, "old", "--merges", 50, *sets(f"subwords={old}", "lowercase=true"))
    prepare_new(prepared, "new", "--merges", 30, *sets(f"subwords={new}"), start=120)
    first = parent_run(prepared, "--data", "old", *QUICK, *GREEDY)
    check_ids(mlsctl.train("new", init=first, max_updates=1, beam=1, max_len_b=5), first)


def check_ids(run, first):
    ours, theirs, given = run.dataset(), first.dataset(), open_dataset(run.workspace, "new")
    assert given.version != ours.version
    assert given.adapted is None
    assert ours.pairs == given.pairs
    for side, dictionary in zip(("source", "target"), theirs.dictionaries("shared"), strict=True):
        model = theirs.subword_model(side)
        lines = given.sentences("test", side, "plain")
        expected = [dictionary.encode(model.split(model.tokenize(line))) for line in lines]
        assert ours.ids("test", side, "shared") == expected


def test_no_token_of_either_target_text_is_source_only(_tuned_once):
    run, first = (Run(_tuned_once.workspace, name) for name in ("tuned", "ls"))
    check_ids(run, first)
    before, after = (r.dataset().token_classes() == TokenClass.SOURCE for r in (first, run))
    used = sorted({at for ids in run.dataset().ids("train", "target", "shared") for at in ids})
    assert before[used].any()
    before[used] = False
    assert after.tolist() == before.tolist()


def test_a_dry_run_leaves_the_workspace_as_it_is(tuned):
    prepare_new(tuned, "more", "--merges", 30, start=120)
    before = sorted(tuned.workspace.root.rglob("*"))
    tuned("train", "--init", "ls", "--data", "more", "--dry-run")
    assert sorted(tuned.workspace.root.rglob("*")) == before


def test_the_weights_are_the_identity_and_not_the_name(tuned):
    runs = tuned.workspace.runs
    (runs / "ls").rename(runs / "renamed")
    command = [*TUNE[3:], "--dry-run", "--json"]
    assert tuned("train", "--init", "renamed", *command).json["name"] == "tuned"
    (runs / "mls").rename(runs / "ls")
    assert tuned("train", "--init", "ls", "--smoothing", "ls", *command).json["status"] == "new"


def test_a_reports_command_means_the_same_run(_tuned_once):
    run = Run(_tuned_once.workspace, "tuned")
    corpus = ReportedDataset(run.record.data, run.record.data.ref, run.dataset())
    words = shlex.split(train_command(corpus, "tiny", run.settings, None))
    assert _tuned_once(*words[1:], "--dry-run", "--json").json["name"] == "tuned"


def test_other_parent_runs_are_neither_pooled_nor_paired(tuned):
    tuned("train", "--init", "mls", *TUNE[3:], "--smoothing", "ls", "--seed", 2, "--name", "tuned2")
    assert "init is" in tuned.refuses("compare", "a=tuned*", "b=ls", "--split", "new")
    runs = (Run(tuned.workspace, name) for name in ("tuned", "tuned2"))
    assert len({RunObservation(run.reported()).pairing for run in runs}) == 2
    assert "fine-tuned" in tuned("report", "--table", 3).out


def test_the_parent_run_is_compared_on_the_new_test_set(tuned):
    assert "Fine-tuned from  ls" in tuned("show", "tuned").out
    tuned("compare", "ls", "tuned", "--split", "new")
    run, first = (Run(tuned.workspace, name) for name in ("tuned", "ls"))
    [ours], [theirs] = run.added_evaluations("new"), first.added_evaluations("new")
    assert ours.values == run.reported().values
    assert [line.reference for line in theirs.lines()] == [line.reference for line in ours.lines()]

    prepare_new(tuned, "new", "--merges", 30, start=120)
    tuned(*TUNE, "--name", "later")
    assert "not the test set" in tuned.refuses("compare", "ls", "later", "--split", "new")


def test_nothing_is_lost_with_the_parent_run(tuned, tmp_path):
    weights = Run(tuned.workspace, "tuned").outcome.weights_sha256
    assert "saved after update 1" in stop_at(tuned, 0, command=TUNE).err
    tuned("remove", "ls", "mls", "demo", "--yes")
    assert tuned(*TUNE, "--name", "broken", "--json").json["weights_sha256"] == weights
    tuned("export", "tuned", "--to", "bundle", "-o", tmp_path / "tuned.bundle")

    other = Cli(tmp_path / "other")
    other("import", tmp_path / "tuned.bundle")
    other("verify", "tuned")
    assert other("rerun", "tuned", "--json").json["identical"]
    flip_bit(Run(other.workspace, "tuned").init_file)
    assert "init.safetensors" in other.run("verify", "tuned").out


def test_a_study_fine_tunes_in_its_arms(tuned):
    prepare_new(tuned, "more", "--merges", 30, start=120)
    current = open_dataset(tuned.workspace, "more")
    study = """
    data: more
    seeds: 1
    settings: {init: ls, beam: 1}
    arms: {base: {}, other: {init: mls}}
    """
    [experiment] = reproduce(tuned, study).json["experiments"]
    assert [arm["name"] for arm in experiment["arms"]] == ["base", "other"]
    runs = [Run(tuned.workspace, path.name) for path in tuned.workspace.runs.glob("more-*")]
    assert sorted(run.record.init.name for run in runs) == ["ls", "mls"]
    assert open_dataset(tuned.workspace, "more") == current

    plain = "seeds: 1\narms: {base: {init: ls}}"
    assert "demo" in reproduce(tuned, plain, "--dry-run").out
