"""The Python examples of 0.2.0's manual still run, word for word."""

import ast
import re
from pathlib import Path

import pytest

from mlsctl.runs.store import list_runs
from mlsctl.studies import grid
from tests.conftest import QUICK
from tests.reports.fabrication import rewrite_record

PAGE = Path(__file__).with_name("examples-0.2.0.md").read_text()
EXAMPLES = dict(re.findall(r"## (\w+)\n\n```python\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture
def output_of(cli, monkeypatch, capsys):
    monkeypatch.chdir(cli.home)
    for name in ("MLSCTL_WORKSPACE", "MLSCTL_CACHE"):
        monkeypatch.setenv(name, cli.env[name])

    def run(name):
        exec(EXAMPLES[name], {})
        return capsys.readouterr().out

    return run


def test_loss(output_of):
    assert float(output_of("loss").removeprefix("perplexity")) < 3


def test_runs(output_of):
    lines = output_of("runs").splitlines()
    assert lines[0].startswith("bleu ")
    assert lines[-21].startswith("{'bleu': ")  # Then come the 20 translations.


def test_metrics(output_of):
    for name, last in (("test", "mat"), ("new", "mat"), ("baseline", "rug")):
        Path(f"{name}.en").write_text("".join(f"Cat {n} sat on the {last}.\n" for n in range(30)))
    bleu, p_value = map(float, output_of("metrics").split())
    assert bleu == pytest.approx(100)
    assert p_value < 0.01


def test_diversity(copy_of_trained, output_of):
    runs = copy_of_trained.workspace.runs
    (runs / "ls").rename(runs / "smoothed")
    assert len(ast.literal_eval(output_of("diversity"))) == 2


def test_reports(copy_of_trained, output_of):
    for run in list_runs(copy_of_trained.workspace):
        rewrite_record(run, lambda record: record.update(preset="tiny"))
    assert "'MLS'" in output_of("reports")
    assert "Multi30k, three seeds" in Path("report.html").read_text()


@pytest.mark.slow
def test_studies(prepared, output_of, monkeypatch):
    """With a smaller model, and one of the table's values of α."""
    toy = dict(each.split("=") for each in QUICK[1::2]) | {"alpha": 0.1, "max_updates": 2}
    original = grid.changes_from
    monkeypatch.setattr(grid, "changes_from", lambda given, **more: original(given | toy, **more))
    is_complete, page = output_of("studies").split(maxsplit=1)
    assert is_complete == "True"
    assert Path(page.strip()).exists()
