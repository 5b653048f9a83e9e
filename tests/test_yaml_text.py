"""YAML keeps its scalars as text, and faulty or oversized YAML gives a message."""

from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlsctl.errors import MlsctlError
from mlsctl.settings import MAX_BYTES, load_yaml, parse_yaml


@pytest.mark.parametrize("value", ["no", "on", "7e-4", "1:1:0", "010", "2016-01-01", ".inf"])
def test_scalars_stay_text(value):
    assert parse_yaml(f"key: {value}", "a.yaml") == {"key": value}


def test_only_an_unquoted_null_is_none():
    parsed = parse_yaml("a:\nb: ~\nc: null\nd: 'null'\ne: ''", "a.yaml")
    assert parsed == {"a": None, "b": None, "c": None, "d": "null", "e": ""}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("name: Café\r\nlist:\r\n  - a\r\n".encode(encoding))
    assert load_yaml(tmp_path / "a.yaml") == {"name": "Café", "list": ["a"]}


def test_a_file_of_comments_sets_nothing(tmp_path):
    (tmp_path / "a.yaml").write_text("# nothing yet\n")
    assert load_yaml(tmp_path / "a.yaml") == {}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"lr: 1\nseed: 2\nlr: 3", "line 3: 'lr' is set twice"),
        (b"a:\n\tb: 1", "line 2: not valid YAML"),
        (b"a: &x [1]\nb: *x", "line 2: YAML aliases"),
        (b"[a]: 1", "line 1: a key must be plain text"),
        (b"a: " + b"[" * 5000, "nested more than 20"),
        (b"a: 1\n---\na: 2", "several YAML documents"),
        (b"- a list", "does not hold settings"),
        (b"name: Caf\xe9", "Save it as UTF-8"),
        (b"#" * (MAX_BYTES + 1), "over the 1,000,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_named(tmp_path, content, message):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(MlsctlError, match=f"a.yaml.*{message}"):
        load_yaml(tmp_path / "a.yaml")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(MlsctlError, match=r"a\.yaml: no such file"):
        load_yaml(tmp_path / "a.yaml")


def test_tags_make_no_objects():
    assert parse_yaml("a: !!python/name:os.getcwd ''", "a.yaml") == {"a": ""}


TEXT = st.text("ab1 :-#'\"é", max_size=5)
VALUES = st.recursive(
    TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=6
)


@given(VALUES)
def test_what_pyyaml_writes_comes_back(value):
    assert parse_yaml(yaml.safe_dump(value), "a.yaml") == value


@given(st.text("a1 :-[]{},&*!|>'\"\\%?\n\tUx", max_size=20) | st.binary(max_size=20))
def test_any_input_gives_plain_values_or_a_message(text):
    with suppress(MlsctlError):
        assert isinstance(parse_yaml(text, "a.yaml"), dict | list | str | None)
