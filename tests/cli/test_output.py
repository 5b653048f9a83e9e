import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from mlsctl.cli import output

LONG_NAME = "multi30k-deen-tiny-wls0.3-0.33_0.33_0.33-s1-8a67e1"


@pytest.mark.parametrize(("is_terminal", "lines"), [(True, 5), (False, 4)])
def test_a_long_name_is_never_cut(monkeypatch, is_terminal, lines):
    file = io.StringIO()
    console = Console(file=file, width=50, force_terminal=is_terminal, color_system=None)
    monkeypatch.setattr(output, "stdout", console)
    output.print_table(
        ["Run", "bleu", "chrf"], [[LONG_NAME, "1.00", "2.00"], ["b", "3.00", "4.00"]]
    )
    printed = file.getvalue().splitlines()
    assert len(printed) == lines
    assert " ".join(printed[2:]).split() == [LONG_NAME, "1.00", "2.00", "b", "3.00", "4.00"]


@pytest.mark.parametrize("command", [[], ["prepare"], ["score"]])
def test_help_shows_no_type_beside_a_flag(cli, command):
    shown = cli(*command, "--help").out
    assert "--help" in shown
    assert "bool" not in shown


@given(st.lists(st.lists(st.text("a1é中 ", max_size=5), min_size=3, max_size=3)))
def test_a_table_that_fits_is_laid_out_as_rich_does_it(rows):
    table = ["Run", "Of", "n"], rows, 2
    ours, theirs = output._unwrapped(*table), output._rendered(output._wrapping(*table))
    assert [line.plain for line in ours] == [line.plain for line in theirs]
