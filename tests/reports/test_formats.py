import csv
import io
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mlsctl.reports.formats import escape_latex, escape_markdown
from tests.reports.fabrication import LS_VS, MLS, VS, WLS, cells, only_column, table

AWKWARD = "=a_b & 5% #{x} $y$ ~^`<b>[red] știri 新闻"


@pytest.fixture
def awkward(lab):
    lab.dataset(AWKWARD)
    lab.run(LS_VS, 0.4, data=AWKWARD, name="a"), lab.run(MLS, 0.2, data=AWKWARD, name="b")
    lab.run(VS, data=AWKWARD, name="[1] <i>_", status="failed")
    return lab


def plain_texts(source):
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(source)
    inline = [token.children for token in tokens if token.type == "inline"]
    return ["".join(child.content for child in each if child.type == "text") for each in inline]


def test_markdown_keeps_names_and_stars_as_text(cli, awkward):
    value = cells(only_column(table(cli, 3)))["MLS"]["bleu_compound"]

    texts = plain_texts(cli("report", "--table", 3, "--format", "markdown").out)

    assert f"{AWKWARD} (SY-EN)" in texts
    assert f"{value:.2f}†" in texts


@given(st.text("ab1 \\`*_[]()<>|&~$#!;", min_size=1))
def test_any_text_in_a_markdown_cell_reads_back(text):
    source = f"| x |\n| --- |\n| {escape_markdown(text)} |"
    assert plain_texts(source) == ["x", " ".join(text.split())]


def test_a_markdown_heading_of_two_lines_reads_as_one(cli, lab):
    lab.seeds(LS_VS, 0.4, count=2), lab.seeds(MLS, 0.2, count=2)
    text = cli("report", "--table", 3, "--format", "markdown").out
    assert "| Model | demo (SY-EN, synthetic) |" in text
    assert "| Against LS+VS | Difference |" in text


def test_the_terminal_keeps_names_as_text(cli, awkward):
    assert AWKWARD in cli("report", "--table", 3).out


def test_csv_has_unrounded_numbers_and_no_formulas(cli, awkward):
    cell = cells(only_column(table(cli, 3)))["MLS"]

    text = cli("report", "--table", 3, "--claims", "--format", "csv").out

    [row] = [row for row in csv.DictReader(io.StringIO(text)) if row["label"] == "MLS"]
    assert row["data"] == f"'{AWKWARD}"
    assert float(row["value"]) == cell["bleu_compound"]
    assert float(row["p_value"]) == cell["comparison"]["p_value"]
    assert float(row["interval_low"]) == cell["comparison"]["interval"][0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a_b & 5%", r"a\_b \& 5\%"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("--data", "-{}-data"),
        ("Việt ș", r"Vi\^{\d{e}}t \c{s}"),
        ("新", "{[}U+65B0]"),
    ],
)
def test_latex_escapes(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_latex_compiles_and_fits_the_page(cli, awkward, tmp_path):
    awkward.multilingual("dero-en", recipe="dero-en")
    for data in ("demo", "dero-en"):
        for variant, alpha in ((LS_VS, 0.1), (MLS, 0.1), (WLS, 0.1), (LS_VS, 0.3)):
            awkward.seeds(variant, 0.3, count=2, data=data, alpha=alpha)
    cli("report", "--published", "--output", tmp_path / "tables.tex")
    every_character = escape_latex("".join(map(chr, [*range(0x250), *range(0x1E00, 0x1F00)])))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage[margin=2cm]{geometry}\usepackage{booktabs}"
        rf"\begin{{document}}\input{{tables}}\setbox0\hbox{{{every_character}}}\end{{document}}"
    )

    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout
    assert "Float too large" not in done.stdout
