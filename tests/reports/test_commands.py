"""The commands under a table, read back by the real `train`."""

import shlex

import pytest

from tests.reports.fabrication import LS_VS, MLS, cells, only_column, table

VARIANT = ("smoothing", "alpha", "betas", "vocab", "seed")


@pytest.fixture
def planned(cli, monkeypatch):
    """The plan that a command makes, without the cost of estimating its time."""

    def plan_of(command):
        plans = []
        monkeypatch.setattr(
            "mlsctl.cli.views.training.show_plan", lambda plan, _: plans.append(plan)
        )
        cli(*shlex.split(command)[1:], "--dry-run")
        return plans[0]

    return plan_of


def rest(settings):
    return settings.model_dump(exclude=set(VARIANT))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "tiny", "epochs": 3, "lr": "7e-5", "patience": 2, "select": "best"},
        {"preset": "fconv-tiny", "engine": "fairseq", "encoder_convolutions": "64:3x2,32:1x1"},
    ],
)
def test_a_lone_run_gets_the_commands_for_the_other_rows(cli, lab, planned, settings):
    lone = lab.run(MLS, alpha=0.3, seed=7, beam=2, **settings)

    plans = [planned(command) for command in table(cli, 3)["commands"]]

    assert [plan.settings.label for plan in plans] == ["Transformer", "VS", "LS", "LS+VS"]
    assert [plan.settings.alpha for plan in plans] == [0, 0, 0.3, 0.3]
    for plan in plans:
        assert rest(plan.settings) == rest(lone.settings)
        assert (plan.settings.seed, plan.decoding.beam) == (7, 2)


def test_commands_do_not_depend_on_a_users_preset_file(cli, lab, planned, tmp_path):
    preset = tmp_path / "mine.yaml"
    preset.write_text("width: 32\nheads: 2\n")
    lone = lab.run(MLS, preset=str(preset))
    preset.unlink()

    assert rest(planned(table(cli, 6)["commands"][0]).settings) == rest(lone.settings)


def test_commands_name_the_version_that_the_runs_used(cli, lab, planned):
    lone = lab.run(MLS)
    cli("prepare", "demo", "--merges", 50, "--set", "generate={train: 99, valid: 5, test: 5}")

    assert planned(table(cli, 6)["commands"][0]).dataset.sha256 == lone.record.data.sha256


def test_an_empty_row_gets_every_seed_and_an_awkward_name_is_quoted(cli, lab, planned):
    lab.dataset("Tom's $data & co")
    lab.seeds(LS_VS, 0.3, count=2, data="Tom's $data & co")

    plans = [planned(command) for command in table(cli, 5)["commands"]]

    assert len({plan.id for plan in plans}) == 10
    assert {plan.dataset.name for plan in plans} == {"Tom's $data & co"}


def test_rows_that_the_settings_rule_out_get_no_command(cli, lab):
    lab.run(LS_VS, tie="all")

    found = table(cli, 3)

    assert cells(only_column(found))["LS"]["status"] == "n/a"
    assert len(found["commands"]) == 2


def test_a_run_that_where_hides_is_not_asked_for_again(cli, lab):
    lab.run(LS_VS), lab.run(MLS)
    assert table(cli, 6, "--where", "smoothing=mls")["commands"] == []


def test_a_dataset_without_runs_gets_the_commands_for_every_row(prepared):
    assert len(table(prepared, 3)["commands"]) == 5
