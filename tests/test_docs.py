"""The manual's examples run, its links lead somewhere, and what is generated is current."""

import re
import runpy
from pathlib import Path

import pytest
from typer.main import get_command

from mlsctl.cli.main import app
from mlsctl.reports.arms import ArmsTable
from mlsctl.reports.selection import select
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
    """A workspace with the records of the five variants."""
    cli = Cli(tmp_path_factory.mktemp("recorded"))
    results["unpack_records"]("multi30k-deen", cli.workspace.root)
    return cli


@pytest.fixture(scope="module")
def experiment(results, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mls")
    return results["mls_experiment"](results["unpack_records"]("multi30k-mls", folder))


def test_the_results_are_those_of_the_records(results, experiment, recorded, tmp_path):
    tatoeba = results["unpack_records"]("tatoeba-deen", tmp_path)
    written = results["page"](experiment, select(recorded.workspace), select(tatoeba))
    assert results["PAGE"].read_text() == written, "run `make results`"


@pytest.mark.parametrize(
    ("claim", "interval", "p_value"),
    [("mls-helps", [-0.787, 1.318], 0.3937), ("ls-helps", [0.186, 2.312], 0.0369)],
)
def test_the_recorded_claims_have_the_paired_test(recorded, claim, interval, p_value):
    claims = {
        each["name"]: each for each in recorded("report", "--claims", "--json").json["claims"]
    }
    [finding] = claims[claim]["findings"]
    assert finding["interval"] == pytest.approx(interval, abs=1e-3)
    assert finding["comparison"]["p_value"] == pytest.approx(p_value, abs=1e-4)


def test_the_readmes_experiment_is_the_recorded_one(cli, experiment):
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
    assert re.search(r"```text\n(.*?)```", readme, re.DOTALL)[1] in str(ArmsTable(experiment))


def test_the_training_loop_of_the_python_page_learns(capsys):
    """scripts/check_wheel.sh runs the page's first example."""
    _, loop = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    exec(loop, {})
    assert float(capsys.readouterr().out.removeprefix("perplexity")) < 3
