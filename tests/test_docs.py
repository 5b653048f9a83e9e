"""The manual's examples run, its links lead somewhere, and what is generated is current."""

import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

from mlsctl.cli.main import app
from mlsctl.metrics.significance import compare
from mlsctl.reports.arms import LEADING_METRICS, ArmsTable
from mlsctl.runs.store import list_runs
from mlsctl.studies.study import load_study
from mlsctl.studies.trials import find_corpora, find_trials
from tests.conftest import Cli

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text() == written, "run `make reference`"


def test_the_reference_gives_every_option_and_setting_a_meaning():
    lines = (ROOT / "docs" / "reference.md").read_text().splitlines()
    assert [line for line in lines if line.endswith("`: ")] == []


def test_the_reference_has_every_option_under_its_command():
    text = (ROOT / "docs" / "reference.md").read_text()
    sections = dict(section.split("\n", 1) for section in text.split("\n### ")[1:])
    for name, command in get_command(app).commands.items():
        own = sections[f"mlsctl {name}"]
        described = own + sections["Shared options"]
        for option in (each for each in command.params if each.param_type_name == "option"):
            assert re.search(f"`{option.opts[0]}[` ,]", own)
            assert f"`: {option.help}\n" in described


@pytest.fixture(scope="module")
def results():
    return runpy.run_path(str(ROOT / "scripts" / "write_results.py"))


@pytest.fixture(scope="module")
def recorded(results, tmp_path_factory):
    """For each published study, a workspace of its records."""
    clis = {study: Cli(tmp_path_factory.mktemp(study)) for study in results["RECORDED_METRICS"]}
    for study, cli in clis.items():
        results["unpack_records"](study, cli.workspace.root)
    return clis


def test_the_results_are_those_of_the_records(results, recorded):
    written = results["page"]({study: cli.workspace for study, cli in recorded.items()})
    assert results["PAGE"].read_text() == written, "run `make results`"


def test_a_recorded_claim_pairs_the_seeds_and_joins_the_test_sets(recorded):
    cli = recorded["multi30k-deen"]
    runs = sorted(list_runs(cli.workspace), key=lambda run: run.settings.seed)

    def joined(run):
        sets = load_study("multi30k-deen").design.test_sets
        parts = [run.find_evaluation(each, run.decoding()).score("bleu_compound") for each in sets]
        return replace(parts[0], statistics=np.concatenate([each.statistics for each in parts]))

    sides = ([joined(run) for run in runs if run.record.label == it] for it in ("LS+VS", "MLS"))
    expected = compare(*sides, paired=True)
    assert (expected.seeds, expected.sentences) == ((4, 4), 3532)

    claims = {each["name"]: each for each in cli("report", "--claims", "--json").json["claims"]}
    [finding] = claims["mls-helps"]["findings"]
    assert finding["interval"] == pytest.approx(expected.interval)
    assert finding["comparison"]["p_value"] == pytest.approx(expected.p_value)


def test_the_readmes_experiment_is_the_recorded_one(cli, results, recorded):
    readme = (ROOT / "README.md").read_text()
    (cli.home / "idea.yaml").write_text(re.search(r"```yaml\n(.*?)```", readme, re.DOTALL)[1])
    ours, shipped = load_study(str(cli.home / "idea.yaml")), load_study("multi30k-mls")

    def plan(study):
        trials = find_trials(cli.workspace, study, find_corpora(cli.workspace, study))
        runs = [
            (t.arms[0].name, t.arms[0].decoding, t.corpus, t.configuration.settings) for t in trials
        ]
        return runs, study.design.model_dump(exclude={"baseline"})

    assert plan(ours) == plan(shipped)
    workspace = recorded["multi30k-mls"].workspace
    experiment = results["experiment_of"]("multi30k-mls", workspace, LEADING_METRICS)
    assert re.search(r"```text\n(.*?)```", readme, re.DOTALL)[1] in str(ArmsTable(experiment))


def test_the_training_loop_of_the_python_page_learns(capsys):
    """scripts/check_wheel.sh runs the page's first example."""
    _, loop = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    exec(loop, {})
    assert float(capsys.readouterr().out.removeprefix("perplexity")) < 3
