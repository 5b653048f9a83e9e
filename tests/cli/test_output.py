import io
from collections import Counter
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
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


def printed(show, width, *arguments, **options):
    file = io.StringIO()
    console = Console(file=file, width=width, force_terminal=True, color_system=None)
    with mock.patch.object(output, "stdout", console):
        show(*arguments, **options)
    return file.getvalue()


WORD = st.sampled_from(["a", "中文", "[red]", ":dog:", "x-y-" * 8, "b\tc"])
WORDS = st.lists(WORD, max_size=4).map(" ".join)
NUMBERS = st.sampled_from(["1.00", "[-0.12, +0.34]", "12,345", ""])


@given(
    st.lists(st.tuples(WORDS, WORDS, NUMBERS, NUMBERS, NUMBERS), max_size=4), st.integers(10, 100)
)
def test_no_width_cuts_a_word_or_a_number(rows, width):
    shown = printed(output.print_table, width, ["Run", "Of", "a", "b", "c"], rows, left=2)
    words = Counter(word for row in rows for cell in row for word in cell.split())
    assert words <= Counter(shown.split())
    assert all(number in shown for row in rows for number in row[2:])
    if width >= 70:
        assert max(map(cell_len, shown.splitlines())) <= width


def test_a_table_is_aligned_and_goes_on_below_where_it_is_too_wide():
    table = ["Run", "bleu", "chrf"], [["ls", "1.00", "12.00"]]
    assert printed(output.print_table, 16, *table).splitlines() == [
        *("Run  bleu   chrf", "─" * 16, "ls   1.00  12.00")
    ]
    assert printed(output.print_table, 15, *table).splitlines() == [
        *("Run  bleu", "─" * 9, "ls   1.00", ""),
        *("Run   chrf", "─" * 10, "ls   12.00"),
    ]


def test_a_field_wraps_between_words_only():
    shown = printed(output.print_fields, 20, [("Run", LONG_NAME), ("Note", "one two three four")])
    assert shown.splitlines() == [f"Run   {LONG_NAME}", "Note  one two three", "      four"]
