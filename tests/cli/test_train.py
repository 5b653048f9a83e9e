import json
import subprocess
import sys

import pytest
import sacrebleu
import torch

from mlsctl.data.dataset import open_dataset
from mlsctl.data.dictionary import TokenClass
from mlsctl.models.weights import load_weights
from mlsctl.runs.store import Run
from mlsctl.training.checkpoints import Checkpoints
from mlsctl.training.priors import smoothing_prior
from mlsctl.training.settings import Variant
from tests.conftest import GREEDY, QUICK, sets


def train(cli, *arguments, epochs=1):
    return cli("train", *QUICK, *GREEDY, "--epochs", epochs, *arguments, "--json").json


def planned(cli, *arguments):
    return cli("train", *arguments, "--dry-run", "--json").json


def test_the_model_learns_and_is_scored_as_sacrebleu_would(cli):
    cli("prepare", "demo", *sets("generate.train=2500", "generate.valid=20", "generate.test=60"))
    result = cli("train", "--smoothing", "mls", "--name", "run", "--epochs", 8, "--json").json
    hypotheses = Run(cli.workspace, "run").reported().text_file.read_text().splitlines()
    references = list(open_dataset(cli.workspace, None).sentences("test", "target", "plain"))
    assert result["bleu"] == pytest.approx(sacrebleu.corpus_bleu(hypotheses, [references]).score)
    assert 30 < result["bleu"] < 100


def test_all_six_variants_train_to_different_weights(prepared):
    variants = [(s, v) for s in ("none", "ls") for v in ("separate", "shared")]
    variants += [("wls", "shared"), ("mls", "shared")]
    runs = [train(prepared, "--smoothing", s, "--vocab", v) for s, v in variants]
    assert [run["label"] for run in runs] == ["Transformer", "VS", "LS", "LS+VS", "WLS", "MLS"]
    assert len({run["weights_sha256"] for run in runs}) == 6


def test_training_imports_no_slow_library_that_it_can_do_without(prepared):
    arguments = ["train", *QUICK, *GREEDY, *sets("max_updates=2", "clip_norm=1", "dropout=0.1")]
    command = [sys.executable, "-X", "importtime", "-m", "mlsctl", *arguments]
    ended = subprocess.run(command, env=prepared.env, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "torch" in imported
    assert not imported & {"torch._dynamo", "sympy", "scipy", "sklearn", "matplotlib", "pandas"}


def test_priors_follow_the_token_classes(trained):
    dataset = open_dataset(trained.workspace, None)
    classes = torch.tensor(dataset.token_classes())

    def masses(**variant):
        prior = smoothing_prior(dataset, Variant.parse(variant))
        return [prior[classes == kind].sum().item() for kind in TokenClass]

    source, common, target, padding = ((classes == kind).sum().item() for kind in TokenClass)
    assert masses(smoothing="wls", betas="5,3,2") == pytest.approx([0.2, 0.3, 0.5, 0])
    allowed = common + target
    assert masses(smoothing="mls") == pytest.approx([0, common / allowed, target / allowed, 0])
    everything = [source, common, target, padding]
    assert masses(smoothing="ls") == pytest.approx([n / sum(everything) for n in everything])


def test_the_final_model_is_the_mean_of_the_last_three_and_the_rest_are_pruned(trained):
    run = Run(trained.workspace, "ls")
    checkpoints = Checkpoints(run.folder)
    assert checkpoints.epochs() == run.outcome.averaged_epochs == [2, 3, 4]
    assert checkpoints.states() == [run.outcome.updates]
    epochs = [load_weights(checkpoints.epoch(number)) for number in (2, 3, 4)]
    for name, tensor in load_weights(run.model_file).items():
        torch.testing.assert_close(tensor, sum(weights[name] for weights in epochs) / 3)


def test_with_too_few_epochs_it_says_which_it_averaged(prepared):
    assert "Averaging epoch(s) 1, 2 only" in prepared("train", *QUICK, *GREEDY, "--epochs", 2).err


def test_choice_and_early_stopping_by_bleu(prepared):
    choice = sets("valid_metric=bleu", "select=best", "average=1", "patience=1", "lr=1e-9")
    run = train(prepared, *choice, *sets("warmup_init_lr=0"), epochs=9)
    assert all(row["bleu"] is not None for row in run["validation"])
    assert (run["epochs"], run["averaged_epochs"]) == (2, [1])


def test_snapshots_are_kept_in_the_first_epochs(prepared):
    run = train(prepared, "--name", "run", *sets("snapshots=2", "snapshot_epochs=2"), epochs=3)
    snapshots = Checkpoints(Run(prepared.workspace, "run").folder).snapshots()
    assert len(snapshots) == 4
    assert snapshots[1::2] == [row["update"] for row in run["validation"][:2]]


def test_the_same_settings_are_the_same_run_however_written(copy_of_trained, tmp_path):
    cli, config = copy_of_trained, tmp_path / "settings.yaml"
    config.write_text("lr: 5e-3\nsmoothing: mls\nepochs: 1\nthreads: 1\n")
    again = cli("train", *QUICK, "--config", config, "--epochs", 4, "--device", "cpu")
    assert "mls is already done" in again.err
    names = {planned(cli, *sets(f"lr={lr}"))["name"] for lr in ("7e-4", "0.0007")}
    assert len(names) == 1
    assert planned(cli, *sets("lr=0.0008"))["name"] not in names
    assert len(cli("runs", "--json").json) == 2


def test_a_taken_name_is_refused_with_the_difference(trained):
    message = trained.refuses("train", *QUICK, "--epochs", 4, "--name", "ls", "--alpha", 0.3)
    assert "alpha is 0.1 there and 0.3 here" in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--smoothing", "mls", "--vocab", "separate"], "separate target vocabulary has none"),
        (["--smoothing", "wls", "--betas", "0,0,0"], "'betas'"),
        (["--smoothing", "mls", "--betas", "1,1,0"], "weights of WLS"),
        (["--alpha", 1], "'alpha'"),
        (["--alpha", "nan"], "'alpha'"),
        (["--name", "../outside"], "cannot be the name"),
        (["--preset", "tini"], "Did you mean 'tiny'?"),
        (["--device", "abacus"], "not a device"),
        (sets("droput=0.1"), "Did you mean 'dropout'?"),
        (sets("lr=1", "lr=2"), "twice"),
        (sets("heads=3"), "multiple of 'heads'"),
        ([*sets("tie=all"), "--vocab", "separate"], "one vocabulary"),
    ],
)
def test_mistakes_get_a_message_and_make_no_run(prepared, arguments, words):
    assert words in prepared.refuses("train", *arguments)
    assert not prepared.workspace.runs.exists()


def test_weight_on_an_empty_class_is_refused(cli, tmp_path):
    for lang in ("xx", "yy"):
        (tmp_path / f"same.{lang}").write_text("".join(f"hello there {n}\n" for n in range(40)))
    splits = [word for s in ("train", "valid", "test") for word in (f"--{s}", tmp_path / "same")]
    cli("prepare", "same", "--src", "xx", "--tgt", "yy", *splits, *sets("drop_overlap=false"))
    assert "target-only tokens" in cli.refuses("train", "--smoothing", "wls")


def test_a_run_of_days_on_a_cpu_is_announced(prepared):
    result = prepared(
        "train", "--preset", "base", "--epochs", 10**6, "--device", "cpu", "--dry-run"
    )
    assert "days" in result.err
    assert "--preset tiny" in result.err


def test_base_is_appendix_b(prepared):
    settings = planned(prepared, "--preset", "base")["settings"]
    assert settings["batch_tokens"] * settings["accumulate"] == 16_384
    keys = "lr", "warmup", "warmup_init_lr", "dropout", "weight_decay", "adam_beta2", "average"
    assert [settings[key] for key in keys] == [7e-4, 1000, 1e-7, 0.3, 1e-4, 0.98, 3]


def test_overlong_pairs_are_left_out_and_counted(prepared):
    result = prepared("train", *QUICK, *GREEDY, "--epochs", 1, *sets("max_positions=14"))
    assert "train pair(s) of over 14 subwords" in result.err


def test_a_loss_that_is_not_a_number_fails_the_run_and_keeps_the_last_state(prepared, monkeypatch):
    from mlsctl.training import optim

    rate = optim.learning_rate
    monkeypatch.setattr(optim, "learning_rate", lambda s, n: 1e30 if n == 14 else rate(s, n))
    command = ["train", *QUICK, "--name", "run"]
    assert "stopped being a number" in prepared.refuses(*command)
    assert prepared("show", "run", "--json").json["status"] == "failed"
    checkpoints = Checkpoints(Run(prepared.workspace, "run").folder)
    state = load_weights(checkpoints.state(checkpoints.states()[-1]))
    assert all(tensor.isfinite().all() for tensor in state.values())


def test_bf16_trains_close_to_float32(prepared):
    full, half = (train(prepared, "--name", p, *sets(f"precision={p}")) for p in ("fp32", "bf16"))
    assert full["weights_sha256"] != half["weights_sha256"]
    assert half["validation"][0]["nll"] == pytest.approx(full["validation"][0]["nll"], rel=0.02)


def test_tensorboard_reads_the_same_curve(prepared):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train(prepared, "--name", "run", *sets("tensorboard=true"), epochs=2)
    events = EventAccumulator(str(Run(prepared.workspace, "run").folder / "tensorboard")).Reload()
    curve = [event.value for event in events.Scalars("valid/nll")]
    assert curve == pytest.approx([row["nll"] for row in run["validation"]])


def test_no_absolute_path_is_stored_and_a_moved_workspace_works(copy_of_trained, trained):
    for path in copy_of_trained.workspace.root.rglob("*.json"):
        assert str(trained.home) not in json.dumps(json.loads(path.read_text()))
    assert copy_of_trained("evaluate", "ls", "--beam", 2, "--json").json["bleu"] >= 0


def test_a_config_file_may_name_the_data_the_preset_and_the_run(prepared, tmp_path):
    (tmp_path / "run.yaml").write_text("data: demo\npreset: tiny\nname: mine\n")
    command = "train", "--config", tmp_path / "run.yaml", "--dry-run", "--json"
    plan = prepared(*command, "--name", "flagged").json
    assert (plan["data"], plan["preset"], plan["name"]) == ("demo", "tiny", "flagged")
    assert "one name" in prepared.refuses(*command, "--set", "preset=[a]")
