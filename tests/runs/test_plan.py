"""How long a run trains, and the sizes that are refused before it starts."""

import subprocess
import sys
from dataclasses import replace

import pytest

from mlsctl.data.dataset import open_dataset
from mlsctl.runs.plan import plan_run
from mlsctl.runs.train import create_run
from mlsctl.training.settings import LIMITS, Runtime, TrainingSettings
from tests.conftest import sets

SMALL = sets("encoder_layers=1", "decoder_layers=1", "width=16", "ffn_width=16", "max_len_b=3")


def planned(cli, overrides=None, **options):
    return plan_run(cli.workspace, open_dataset(cli.workspace, None), overrides, **options)


def test_with_no_length_given_training_lasts_twice_the_warm_up(prepared):
    command = ["train", *SMALL, *sets("warmup=20", "accumulate=3"), "--json"]
    plan, trained = prepared(*command, "--dry-run").json, prepared(*command)
    epochs, updates = plan["settings"]["epochs"], trained.json["updates"]
    assert updates == plan["updates"]
    assert updates - updates / epochs < 40 <= updates
    assert trained.err.count("twice the warm-up") == 1
    assert "already done" in prepared(*command, "--epochs", epochs).err


def test_a_length_that_is_given_is_kept_and_called_short(prepared, tmp_path, caplog):
    (tmp_path / "mine.yaml").write_text("epochs: 2\n")
    assert planned(prepared, preset=str(tmp_path / "mine.yaml")).settings.epochs == 2
    assert planned(prepared, {"epochs": 6}).settings.epochs == 6
    assert planned(prepared, {"max_updates": 5}).updates == 5
    assert caplog.text.count("undertrained") == 3
    assert "max_updates=160" in caplog.text


def test_a_shipped_recipes_epochs_are_not_the_users(prepared):
    def planned_with(epochs):
        recipe = {"recipe": "iwslt14-deen", "training": {"base": {"epochs": epochs}}}
        dataset = replace(open_dataset(prepared.workspace, None), **recipe)
        return plan_run(prepared.workspace, dataset, preset="base")

    assert planned_with("20").updates >= 2000
    assert planned_with("21").settings.epochs == 21


@pytest.mark.parametrize("preset", ["demo", "fconv-tiny"])
def test_max_updates_are_reached_unless_epochs_are_given_too(prepared, preset):
    assert planned(prepared, {"max_updates": 5000}, preset=preset).updates == 5000
    assert planned(prepared, {"max_updates": 5000, "epochs": 2}, preset=preset).settings.epochs == 2
    # Where the preset's epochs are enough, they stay, and so does the run's id.
    assert planned(prepared, {"max_updates": 2}, preset=preset).settings.epochs in (4, 6)


def test_a_fixed_rate_has_no_warm_up(prepared, caplog):
    assert planned(prepared, preset="fconv-tiny").settings.epochs == 4
    assert not caplog.records


def test_the_runs_of_a_study_get_one_warning(prepared, caplog):
    for seed in (1, 2, 3):
        planned(prepared, {"epochs": 1, "seed": seed}, existing=[])
    assert len(caplog.records) == 1


def test_a_named_run_keeps_the_length_that_it_was_made_with(prepared):
    command = ["train", *SMALL, *sets("accumulate=20"), "--name", "short"]
    prepared(*command, "--epochs", 6)
    again = prepared(*command).err
    assert "already done" in again
    assert "--epochs 160 and another --name" in " ".join(again.split())
    capped = {"max_updates": 5000}
    create_run(planned(prepared, capped | {"epochs": 6}, name="capped"))
    assert planned(prepared, capped, name="capped").settings.epochs == 6


def test_planning_imports_no_torch(prepared):
    script = (
        "import sys; from mlsctl.runs.plan import plan_run; from mlsctl.workspace import Workspace;"
        "from mlsctl.data.dataset import open_dataset; w = Workspace.default();"
        "assert plan_run(w, open_dataset(w, None)).updates >= 160 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], env=prepared.env, check=True)


def test_every_integer_setting_has_a_limit():
    for group in (TrainingSettings, Runtime):
        for key, schema in group.model_json_schema()["properties"].items():
            if any(kind.get("type") == "integer" for kind in schema.get("anyOf", [schema])):
                assert key in LIMITS or "exclusiveMaximum" in schema, key


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (sets("width=100000"), "limit is 16,384"),
        (sets("max_positions=1000000000"), "limit is 65,536"),
        ([*sets("encoder_layers=1000000"), "--dry-run"], "limit is 1,000"),
        (["--devices", 100_000], "limit is 1,024"),
        (["--preset", "fconv-tiny", *sets("encoder_convolutions=8:3x999,8:3x999")], "1,000 layers"),
        (["--preset", "fconv-tiny", *sets("decoder_convolutions=99999:3")], "16,384 channels"),
        (sets("width=16384", "ffn_width=131072", "encoder_layers=100"), "of memory"),
        ([*sets("width=8192"), "--devices", 1000, "--device", "cpu"], "in 1000 processes"),
    ],
)
def test_sizes_past_a_limit_are_refused(prepared, arguments, words):
    assert words in " ".join(prepared.refuses("train", *arguments).split())
    assert not prepared.workspace.runs.exists()
