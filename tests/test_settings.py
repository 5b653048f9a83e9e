"""Settings take their meaning from their types, layer in order, and name their faults."""

from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field, ValidationError

from mlsctl.data.recipe import load_recipe
from mlsctl.errors import MlsctlError
from mlsctl.files import fingerprint
from mlsctl.settings import (
    MAX_BYTES,
    Settings,
    command_line_overrides,
    load_yaml,
    merge,
    parse_assignments,
    parse_yaml,
)
from mlsctl.studies.resources import Resources
from mlsctl.studies.study import load_study


class Cleaning(Settings):
    lowercase: bool = False
    max_tokens: int = 80


class Example(Settings):
    src: str
    lr: float = 0.1
    alpha: float = Field(0.1, ge=0, lt=1)
    clean: Cleaning | None = None


def from_yaml(text):
    return Example.parse(parse_yaml(text, "a.yaml"), "a.yaml")


def test_no_is_norwegian_or_false_as_the_setting_needs():
    settings = from_yaml("src: no\nclean: {lowercase: no}")
    assert (settings.src, settings.clean.lowercase) == ("no", False)


def test_spellings_of_a_number_are_one_setting():
    spellings = [from_yaml(f"src: de\nlr: {lr}") for lr in ("7e-4", "0.0007", "7.0E-04", ".0007")]
    assert spellings[0].lr == 0.0007
    assert len({fingerprint(settings.model_dump()) for settings in spellings}) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: 1", "'src' is missing"),
        ("scr: de", "Unknown setting 'scr'. Did you mean 'src'"),
        ("src: de\nclean: {max_token: 9}", "'clean.max_token'. Did you mean 'clean.max_tokens'"),
        ("src: de\nlowercase: yes", "'lowercase'. Did you mean 'clean.lowercase'"),
        ("src: de\nalpha: 1", "'alpha' cannot be '1': it should be less than 1"),
        ("src: de\nlr: nan", "'lr' cannot be 'nan'"),
        ("src: de\nlr: 0,5", "'lr' cannot be '0,5'"),
        ("src: de\nclean: {max_tokens: 1.5}", "'clean.max_tokens' cannot be '1.5'"),
    ],
)
def test_a_fault_names_the_file_and_the_setting(text, message):
    with pytest.raises(MlsctlError, match=f"a.yaml: .*{message}"):
        from_yaml(text)


def test_settings_are_frozen():
    with pytest.raises(ValidationError):
        from_yaml("src: de").src = "fr"


def test_groups_merge_by_key_and_lists_are_replaced():
    first = {"group": {"a": 1, "b": 1}, "list": [1, 2]}
    assert merge(first, {"group": {"b": 2}, "list": [3]}) == {
        "group": {"a": 1, "b": 2},
        "list": [3],
    }
    assert first == {"group": {"a": 1, "b": 1}, "list": [1, 2]}


def test_assignments():
    given = ["a.b = no", "a.c=[x, y]", "betas=1:1:0", "url=x?a=b #c", "d=null", "e="]
    assert parse_assignments(given) == {
        "a": {"b": "no", "c": ["x", "y"]},
        "betas": "1:1:0",
        "url": "x?a=b #c",
        "d": None,
        "e": None,
    }


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["lr"], "expected key=value"),
        (["=1"], "expected key=value"),
        (["a." * 2000 + "b=1"], "expected key=value"),
        (["lr=1", "lr=2"], "sets 'lr' twice"),
        (["a=[1"], "--set a, line 1: not valid YAML"),
    ],
)
def test_faulty_assignments(assignments, message):
    with pytest.raises(MlsctlError, match=message):
        parse_assignments(assignments)


def test_the_command_line_overrides_the_file(tmp_path):
    (tmp_path / "a.yaml").write_text("src: de\nlr: 1\nalpha: 0.2\n")
    layer = command_line_overrides(tmp_path / "a.yaml", ["lr=2"], alpha=0, src=None)
    assert layer == {"src": "de", "lr": "2", "alpha": 0}


def test_a_flag_and_an_assignment_may_not_compete():
    with pytest.raises(MlsctlError, match="'lr' is given both"):
        command_line_overrides(None, ["lr=1"], lr=2)


KEYS = st.sampled_from(["src", "lr", "clean", "clean.max_tokens", "lr.x", ".", "clean."])


@given(st.dictionaries(KEYS, st.text("a1.e-[]{}:, ", max_size=6)))
def test_any_assignments_give_settings_or_a_message(values):
    with suppress(MlsctlError):
        layer = parse_assignments(f"{key}={value}" for key, value in values.items())
        assert isinstance(Example.parse({"src": "de"} | layer).lr, float)


def test_an_empty_value_is_left_out_unless_it_means_none():
    assert from_yaml("src: de\nlr:\nclean: {max_tokens: }") == Example(src="de", clean=Cleaning())
    layers = [{"src": "de", "lr": 2, "clean": {}}, {"src": None, "lr": None, "clean": None}]
    assert Example.parse_layers(layers) == Example(src="de", lr=2)
    for text, message in {"src:": "'src' is missing", "src: de\nrl:": "Unknown setting"}.items():
        with pytest.raises(MlsctlError, match=message):
            from_yaml(text)


def test_recipes_studies_and_resources_take_empty_values(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("extends: demo\nname:\ndescription:\nmerges:\nmore_tests:\nread: {format: }\n")
    assert (load_recipe(str(path)).name, load_recipe(str(path)).merges) == ("mine", 500)
    path.write_text("src: de\ntgt: en\ntrain: a\ndrop_overlap:\n")
    assert load_recipe(str(path)).drop_overlap
    path.write_text("description:\nreport: {claims: }\ngrids:\n- variants: MLS\n  settings:\n")
    assert load_study(str(path)).description == ""
    path.write_text("sbatch:\nmax_requeues:\n")
    assert Resources.load(path) == Resources()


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
