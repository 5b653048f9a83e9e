"""A user's own code: a plain function, known by its name, its file's hash and its options.

Finding a function only parses its file. Nothing in it runs before `Function.load`.
"""

import ast
import hashlib
import inspect
import io
import json
import linecache
import math
import re
import sys
import tokenize
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

from mlsctl.errors import MlsctlError, suggest

MAX_BYTES = 1_000_000

_REFERENCE = re.compile(r"(?P<place>.+\.py|\w+(\.\w+)*):(?P<name>\w+)")
_IDENTITY = re.compile(r"(?P<name>\w+)@(?P<hash>[0-9a-f]{12})(?P<options>\(.+\))?")
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float, "str": str}
_REQUIRED, _COMPUTED = object(), object()
_OWN_FOLDER = Path(__file__).parent

_loading: list[str] = []
"""The files whose top level is running."""


class UserCodeError(MlsctlError):
    """The user's code raised an exception. The remedy is their traceback."""

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}"


class MissingCodeError(MlsctlError):
    """The file or module of a function is not there."""


class Identity(NamedTuple):
    """How settings hold a function, such as `rdrop@3fa29c1b2d4e(weight=3.0)`."""

    name: str
    hash: str
    options: str
    """Those that differ from their defaults, in brackets, or nothing."""

    @classmethod
    def of(cls, name: str, sha256: str, options: Mapping[str, Any]) -> Self:
        written = ",".join(f"{key}={value!r}" for key, value in sorted(options.items()))
        return cls(name, sha256[:12], written and f"({written})")

    @classmethod
    def parse(cls, text: object) -> Self | None:
        found = _IDENTITY.fullmatch(text) if isinstance(text, str) and text.isprintable() else None
        return cls(found["name"], found["hash"], found["options"] or "") if found else None

    def __str__(self) -> str:
        return f"{self.name}@{self.hash}{self.options}"

    @property
    def label(self) -> str:
        return f"{self.name}@{self.hash[:6]}{self.options}"


class _Keyword(NamedTuple):
    default: Any
    type: type | None


@dataclass(frozen=True)
class Function:
    """It holds its file's content, so another process runs the same code whatever is edited."""

    name: str
    path: Path
    source: bytes = field(repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.path.name}:{self.name}"

    @classmethod
    def find(cls, reference: str) -> Self:
        """From `file.py:name` or `package.module:name`."""
        if _loading:
            raise MlsctlError(
                f"{_loading[-1]} starts mlsctl as it is imported, which would never end.",
                'Put those lines under `if __name__ == "__main__":`, or in another file.',
            )
        if not (found := _REFERENCE.fullmatch(reference)):
            raise MlsctlError(f"'{reference}' names no function.", "Write it as FILE.py:NAME.")
        place = found["place"]
        is_file = place.endswith(".py")
        path = Path(place).expanduser() if is_file else _module_file(place)
        if not path.is_file():
            raise MissingCodeError(f"{path}: no such file.")
        if path.stat().st_size > MAX_BYTES:
            raise MlsctlError(f"{path} is over the {MAX_BYTES:,} bytes allowed for a Python file.")
        function = cls(found["name"], path, path.read_bytes())
        function._check_stands_alone(None if is_file else place.partition(".")[0])
        return function

    @classmethod
    def from_copy(cls, identity: Identity, path: Path) -> Self | None:
        """None unless `path` is the file that the identity was made of."""
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return None
        function = cls(identity.name, path, path.read_bytes())
        if function.identity.hash != identity.hash:
            return None
        try:
            call: Any = ast.parse(f"f{identity.options or '()'}", mode="eval").body
            options = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        except (SyntaxError, ValueError, TypeError, AttributeError):
            raise MlsctlError(f"The options of {identity} cannot be read.") from None
        return replace(function, options=options)

    @property
    def identity(self) -> Identity:
        return Identity.of(self.name, hashlib.sha256(self.source).hexdigest(), self.options)

    @property
    def option_arguments(self) -> list[str]:
        """Its options, as a command gives them."""
        words = []
        for key, value in self.options.items():
            text = value if isinstance(value, str) else json.dumps(value)
            words += ["--set", f"options.{key}={text}"]
        return words

    def load(self) -> Callable[..., Any]:
        """Run the file, and give the function with its options."""
        module = ModuleType(f"mlsctl_extension_{self.identity.hash}")
        module.__file__ = path = str(self.path)
        sys.modules[module.__name__] = module  # Dataclasses look their module up.
        _loading.append(path)
        try:
            with self.reporting_errors():
                exec(compile(self.source, path, "exec", dont_inherit=True), vars(module))
                return partial(getattr(module, self.name), **self.options)
        finally:
            _loading.pop()

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Raise what goes wrong as a `UserCodeError`, without mlsctl's own frames."""
        try:
            yield
        except UserCodeError:
            raise
        except (Exception, SystemExit) as error:
            with suppress(SyntaxError, UnicodeError):  # Show the lines that ran, not later edits.
                encoding, _ = tokenize.detect_encoding(io.BytesIO(self.source).readline)
                lines = io.StringIO(self.source.decode(encoding), newline=None).readlines()
                linecache.cache[str(self.path)] = len(self.source), None, lines, str(self.path)
            report = traceback.TracebackException.from_exception(error)
            _drop_own_frames(report)
            shown = "".join(report.format()).replace("mlsctl.errors.MlsctlError: ", "").rstrip()
            how = "failed" if isinstance(error, MlsctlError) else f"raised {type(error).__name__}"
            raise UserCodeError(f"{self} {how}.", shown) from None

    def _tree(self) -> ast.Module:
        with self.reporting_errors():
            return ast.parse(self.source, str(self.path))

    def _arguments(self) -> ast.arguments:
        defined = {each.name: each for each in self._tree().body if type(each) is ast.FunctionDef}
        if self.name not in defined:
            remedy = suggest(self.name, defined) or "Define it there with `def`, not indented."
            raise MlsctlError(f"{self.path} defines no function '{self.name}'.", remedy)
        return defined[self.name].args

    def _keywords(self, positional: int) -> dict[str, _Keyword]:
        """Its parameters after those that mlsctl fills."""
        arguments = self._arguments()
        ordered = [*arguments.posonlyargs, *arguments.args]
        if len(ordered) < positional and not arguments.vararg:
            raise MlsctlError(f"{self} must take {positional} argument(s) before its options.")
        defaults = [*[None] * (len(ordered) - len(arguments.defaults)), *arguments.defaults]
        pairs = list(zip(ordered, defaults, strict=True))[positional:]
        keywords = {}
        for parameter, written in [
            *pairs,
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]:
            default = _COMPUTED if written else _REQUIRED
            with suppress(ValueError, TypeError):
                default = ast.literal_eval(written) if written else default
            name = ast.unparse(parameter.annotation) if parameter.annotation else None
            keywords[parameter.arg] = _Keyword(default, _TYPES.get(name or type(default).__name__))
        return keywords

    def _check_stands_alone(self, package: str | None) -> None:
        """An edit to a neighbouring file would change the results and not the hash."""
        for node in ast.walk(self._tree()):
            if isinstance(node, ast.Import):
                modules = [each.name for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                modules = ["." * node.level + (node.module or "")]
            else:
                continue
            for module in modules:
                top = module.partition(".")[0]
                beside = (self.path.parent / name for name in (f"{top}.py", f"{top}/__init__.py"))
                is_library = top in ("mlsctl", *sys.stdlib_module_names)
                if not is_library and (top in ("", package) or any(map(Path.is_file, beside))):
                    raise MlsctlError(
                        f"{self.path}, line {node.lineno}, imports your '{module}', "
                        "but only one file is hashed and kept.",
                        f"Move what {self.name} needs into one file.",
                    )


def is_reference(value: object) -> bool:
    return isinstance(value, str) and _REFERENCE.fullmatch(value) is not None


def reference_to(function: Callable[..., Any]) -> str:
    """`file.py:name`. It is the file that runs, so the function may hold nothing else."""
    name = getattr(function, "__qualname__", "")
    if not inspect.isfunction(inspect.unwrap(function)) or not name.isidentifier():
        raise MlsctlError(
            f"{name or repr(function)} is not a function at the top level of a file.",
            "Define it there with `def`, and give its arguments as options={...}.",
        )
    path = inspect.getfile(inspect.unwrap(function))
    if not path.endswith(".py") or not Path(path).is_file():
        raise MlsctlError(
            f"The function {name} has no source file, and a run keeps a copy of its code.",
            f"Save it in a file (in a notebook, with %%writefile my.py), and give 'my.py:{name}'.",
        )
    return f"{path}:{name}"


def with_options(
    functions: Mapping[str, Function], options: Any, positional: int = 1
) -> dict[str, Function]:
    """Give each function the options that it takes, after its `positional` arguments.

    One at its default is left out, so that spelling it out makes no other run.
    """
    if not isinstance(options, Mapping):
        raise MlsctlError(f"'options' cannot be {options!r}.", "Write --set options.KEY=VALUE.")
    bound, known = {}, set[str]()
    for role, function in functions.items():
        keywords, given = function._keywords(positional), {**function.options, **options}
        if function._arguments().kwarg:
            others = (key for key in given if str(key).isidentifier())
            keywords = dict.fromkeys(others, _Keyword(_COMPUTED, None)) | keywords
        known |= keywords.keys()
        chosen = {}
        for key, keyword in keywords.items():
            if key not in given and keyword.default is _REQUIRED:
                cause = f"{function} needs the option '{key}'."
                raise MlsctlError(cause, f"Add --set options.{key}=VALUE.")
            if key in given and (value := _typed(key, given[key], keyword)) != keyword.default:
                chosen[key] = value
        if stray := sorted(function.options.keys() - keywords.keys(), key=str):
            raise MlsctlError(f"{function} takes no option '{stray[0]}'.")
        bound[role] = replace(function, options=chosen)
    for key in sorted(map(str, options.keys() - known)):
        if not functions:
            remedy = "Options are keyword arguments of a function given as FILE.py:NAME."
            raise MlsctlError(f"No function takes the option '{key}'.", remedy)
        named = " or ".join(map(str, functions.values()))
        raise MlsctlError(f"'{key}' is not an option of {named}.", suggest(key, known))
    return bound


def _typed(key: str, given: Any, keyword: _Keyword) -> Any:
    """The type of its annotation or default. A default of 1 also admits 0.5."""
    if keyword.type is str and isinstance(given, str):
        return given
    value = _plain(key, given)
    if value is None or keyword.type in (None, type(value)):
        return value
    if keyword.type is float and type(value) is int:
        return float(value)
    if keyword.type is int and type(value) is float:
        return int(value) if value.is_integer() else value
    wanted = {bool: "true or false", str: "text"}.get(keyword.type or float, "a number")
    raise MlsctlError(f"The option '{key}' cannot be {given!r}: it should be {wanted}.")


def _plain(key: str, value: Any) -> Any:
    """Text as what it spells. Anything else must be something that a record can hold."""
    if isinstance(value, list | tuple):
        return [_plain(key, each) for each in value]
    if isinstance(value, Mapping):
        return {str(name): _plain(key, value[name]) for name in sorted(value, key=str)}
    if getattr(value, "shape", None) == ():  # A NumPy or torch scalar.
        value = value.item()
    if isinstance(value, str):
        value = _spelled(value)
    if type(value) not in (type(None), *_TYPES.values()) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        raise MlsctlError(
            f"The option '{key}' cannot be {value!r}.",
            "Give a finite number, text, true, false, null, or a list of those.",
        )
    return value


def _spelled(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)


def _module_file(module: str) -> Path:
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if not spec or not spec.origin or not spec.origin.endswith(".py"):
        raise MissingCodeError(
            f"There is no module '{module}' with a source file.", "Name a file as FILE.py:NAME."
        )
    return Path(spec.origin)


def _drop_own_frames(report: traceback.TracebackException | None) -> None:
    if report is not None:
        report.stack[:] = [
            frame
            for frame in report.stack
            if not Path(frame.filename).is_relative_to(_OWN_FOLDER)
            and frame.filename not in (ast.__file__, inspect.getfile(contextmanager))
        ]
        _drop_own_frames(report.__cause__)
        _drop_own_frames(report.__context__)
