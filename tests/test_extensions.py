"""Finding a user's function, giving it its options, and showing its mistakes."""

import hashlib
import runpy
from functools import partial

import pytest

from mlsctl.errors import MlsctlError
from mlsctl.extensions import Function, Identity, UserCodeError, reference_to, with_options

TYPED = "def f(x, rate=1.0, n=1, flag=False, text='a', free=None, *, exact: float = None): return n"


@pytest.fixture
def find(tmp_path):
    def written(source, name="f"):
        (tmp_path / "my.py").write_bytes(source.encode() if isinstance(source, str) else source)
        return Function.find(f"{tmp_path}/my.py:{name}")

    return written


def bound(function, **options):
    return with_options({"loss": function}, options)["loss"]


def test_a_function_is_known_by_its_content_and_found_without_running_it(find):
    source = "raise SystemExit\ndef f(x): pass"
    digest = hashlib.sha256(source.encode()).hexdigest()
    assert str(bound(find(source)).identity) == f"f@{digest[:12]}"


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [
        *[("rate", "3", 3.0), ("rate", 3, 3.0), ("rate", "7e-4", 7e-4), ("exact", "2", 2.0)],
        *[("n", "3", 3), ("n", "0.5", 0.5), ("flag", "True", True), ("text", "007", "007")],
        *[("free", "no", "no"), ("free", ["1", "b'"], [1, "b'"]), ("rate", None, None)],
    ],
)
def test_options_are_typed_and_read_back_from_the_identity(find, key, given, value):
    function = bound(find(TYPED), **{key: given})
    assert repr(function.options) == repr({key: value})
    assert Function.from_copy(Identity.parse(str(function.identity)), function.path) == function


def test_an_option_at_its_default_changes_no_identity(find):
    assert bound(find(TYPED), rate="1", flag="false").identity == find(TYPED).identity


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (TYPED, {"rat": 2}, "'rat' is not an option of my.py:f. Did you mean 'rate'"),
        (TYPED, {"x": 2}, "'x' is not an option"),
        (TYPED, {"rate": "high"}, "'rate' cannot be 'high': it should be a number"),
        (TYPED, {"rate": "nan"}, "finite"),
        ("def f(x, size): pass", {}, "needs the option 'size'"),
        ("def f(): pass", {}, "must take 1 argument"),
        ("def ff(x): pass", {}, "defines no function 'f'. Did you mean 'ff'"),
        ("import my\ndef f(x): pass", {}, "line 1, imports your 'my'"),
        ("def f(x):\n from . import y", {}, "line 2, imports your '.'"),
    ],
)
def test_mistakes_are_named(find, source, options, message):
    with pytest.raises(MlsctlError, match=message):
        bound(find(source), **options)


def test_a_file_from_a_windows_editor_loads(find):
    function = find("\ufeffdef f(x, **more):\r\n    return 'é', more\r\n".encode())
    assert bound(function, any="2").load()(0) == ("é", {"any": 2})


def test_a_module_is_its_file(find, tmp_path, monkeypatch):
    function = find(TYPED)
    (tmp_path / "my_package").mkdir()
    function.path.rename(tmp_path / "my_package" / "losses.py")
    monkeypatch.syspath_prepend(tmp_path)
    assert Function.find("my_package.losses:f").identity == function.identity
    with pytest.raises(MlsctlError, match="no module"):
        Function.find("my_package.other:f")


@pytest.mark.parametrize("line", ["1 / 0", "def (", "import no_such_module", "raise SystemExit(3)"])
def test_a_traceback_has_only_the_users_frames(find, line):
    with pytest.raises(UserCodeError) as raised:
        find(f"def f(x): pass\n{line}\n").load()
    frames = [row for row in str(raised.value).splitlines() if row.startswith("  File")]
    assert len(frames) == 1
    assert 'my.py", line 2' in frames[0]
    assert line in str(raised.value)


def test_a_function_object_needs_a_file_of_its_own(find):
    path = find(TYPED).path
    function, in_a_cell = runpy.run_path(str(path))["f"], {}
    assert reference_to(function) == f"{path}:f"
    exec(TYPED, in_a_cell)
    with pytest.raises(MlsctlError, match="has no source file"):
        reference_to(in_a_cell["f"])
    for other in (lambda x: x, partial(function, n=2), find):
        with pytest.raises(MlsctlError, match="not a function at the top level"):
            reference_to(other)
