import hashlib
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from mlsctl.reports.page.html import write_html
from mlsctl.reports.selection import select
from mlsctl.training.history import TrainRow
from tests.reports.fabrication import LS_VS, MLS, VS, cells, only_column, table

NAME = "<b>news & more"
SENTENCE = "<script>alert(1)</script> [red] &amp;"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def page_file(cli, lab, tmp_path):
    lab.dataset(NAME)
    lab.run(LS_VS, 0.4, data=NAME, name="first", source=SENTENCE)
    lab.run(MLS, 0.2, data=NAME, name="second", source=SENTENCE)
    damaged = lab.run(VS, 0.3, data=NAME, name="damaged", source=SENTENCE)
    for name in ("statistics.safetensors", "hypotheses.jsonl"):
        (damaged.reported().folder / name).write_text("{")
    for name in ("environment.json", "metrics.jsonl"):
        (damaged.folder / name).write_text("{")
    cli("report", "--html", tmp_path / "report.html", "--data", NAME, "--claims", "--table", 3)
    return tmp_path / "report.html"


def test_the_page_is_whole_self_contained_and_keeps_text_as_text(cli, page_file):
    page, cell = Page(page_file), cells(only_column(table(cli, 3)))["MLS"]

    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections == [
        "results",
        "learning-curves",
        "sentences",
        "tables",
        "claims",
        "figures",
        "provenance",
    ]
    addresses = [each[key] for _, each in page.tags for key in ("src", "href") if key in each]
    assert all(address.startswith(("#", "data:")) for address in addresses)
    assert sum(tag == "img" for tag, _ in page.tags) == 7
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    for text in (NAME, SENTENCE, f"{cell['bleu_compound']:.2f}"):
        assert text in page.text
    assert str(cli.home) not in page.text


def test_a_page_from_python_holds_only_the_runs_that_it_is_given(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("MLSCTL_CACHE", str(tmp_path))
    chosen, other = lab.run(LS_VS), lab.run(MLS)

    page = Page(write_html(select(lab.workspace, [chosen]), tmp_path / "page.html", "My study"))

    assert "My study" in page.text
    assert chosen.name in page.text
    assert other.name not in page.text
    assert "In the paper" not in page.text


def test_compare_writes_the_same_page_with_effects_curves_and_sentences(cli, lab, tmp_path):
    lab.seeds(LS_VS, 0.4, count=2)
    for run in lab.seeds(LS_VS, 0.2, count=2, dropout=0.25):
        run.history.append(TrainRow(2, 41, 9.0, 1.2, 1e-3, 500, 1.0, {"<kl>": 0.5}))
    file = tmp_path / "page.html"
    arguments = ("compare", "--by", "dropout", "--margin", 0.3)
    cli(*arguments, "--output", file)
    page, found = Page(file), cli(*arguments, "--json").json["comparisons"][0]

    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections == ["results", "learning-curves", "sentences"]
    panels = [attributes["alt"] for tag, attributes in page.tags if tag == "img"]
    assert panels == ["Validation perplexity", "Training perplexity", "Training <kl>"]
    assert "mark" in {tag for tag, _ in page.tags}
    left = {
        each["class"]: float(re.match(r"left: ([\d.]+)%", each["style"])[1])
        for _, each in page.tags
        if each.get("class") in ("band", "zero", "interval", "point")
    }
    scale = found["difference"] / (left["point"] - left["zero"])
    ends = [scale * (left[name] - left["zero"]) for name in ("band", "interval")]
    assert ends == pytest.approx([-0.3, found["interval"][0]], abs=0.02)


def test_a_log_that_was_changed_is_not_drawn(cli, lab, tmp_path):
    lab.run(LS_VS, name="first")
    run = lab.run(MLS, name="second")
    run.update_outcome(history_sha256=hashlib.sha256(run.history.path.read_bytes()).hexdigest())
    run.history.append(TrainRow(2, 41, 9.0, 1.2, 1e-3, 500, 1.0, {"forged": 0.5}))
    result = cli("compare", "first", "second", "--output", tmp_path / "page.html")
    assert "is not the log that training wrote" in result.err
    assert "forged" not in Page(tmp_path / "page.html").text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [360, 1280])
def test_in_a_browser_the_figures_load_and_nothing_overflows(page_file, tmp_path, width):
    # A frame, since a headless window cannot be as narrow as a phone.
    probe = tmp_path / "probe.html"
    probe.write_text(
        f'<iframe src="{page_file.name}" width="{width}" onload="const page = this.contentDocument;'
        "const root = page.documentElement, loaded = [...page.images].filter(i => i.naturalWidth);"
        'document.title = `${loaded.length} ${root.scrollWidth - root.clientWidth}`"></iframe>'
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", probe.as_uri()]

    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)

    assert re.findall("<title>(.*)</title>", done.stdout) == ["7 0"]
