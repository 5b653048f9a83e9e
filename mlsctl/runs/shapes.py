"""Whether stored JSON has the types that its record declares.

Nothing is converted, unlike with pydantic, and `runs` has no schemas to build as it starts.
"""

import math
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from mlsctl.errors import DamagedFileError
from mlsctl.files import read_json

Test = Callable[[Any], bool]


def read_record(path: Path, shape: Any) -> dict[str, Any]:
    """The fields of a dataclass, which admits no others, or of a TypedDict, which does."""
    record = read_json(path)
    if not has_shape(record, shape):
        raise DamagedFileError(f"{path} is damaged.")
    return record


def has_shape(value: Any, shape: Any) -> bool:
    return _test_for(shape)(value)


@cache
def _test_for(shape: Any) -> Test:
    if shape is Any:
        return lambda value: True
    if shape is float:
        return lambda value: type(value) is int or (type(value) is float and math.isfinite(value))
    if is_dataclass(shape) or is_typeddict(shape):
        return _object_test(shape)
    if get_origin(shape):
        return _generic_test(get_origin(shape), get_args(shape))
    return lambda value: type(value) is shape


def _generic_test(origin: Any, arguments: tuple[Any, ...]) -> Test:
    if origin is Literal:
        return lambda value: value in arguments
    if origin is NotRequired:
        return _test_for(arguments[0])
    if origin is Annotated:  # The note is a closer description than the type.
        return _test_for(arguments[1])
    tests = [_test_for(argument) for argument in arguments]
    if origin is UnionType:
        return lambda value: any(test(value) for test in tests)
    if origin is tuple:
        return lambda value: (
            type(value) is list
            and len(value) == len(tests)
            and all(test(item) for test, item in zip(tests, value, strict=True))
        )
    if origin is dict:
        return lambda value: type(value) is dict and all(map(tests[1], value.values()))
    return lambda value: type(value) is list and all(map(tests[0], value))


def _object_test(shape: Any) -> Test:
    hints = get_type_hints(shape, include_extras=True)
    tests = {name: _test_for(hint) for name, hint in hints.items()}
    if is_open := is_typeddict(shape):
        required = shape.__required_keys__
    else:
        required = {f.name for f in fields(shape) if f.default is f.default_factory is MISSING}
    return lambda value: (
        type(value) is dict
        and required <= value.keys()
        and (is_open or value.keys() <= tests.keys())
        and all(test(value[name]) for name, test in tests.items() if name in value)
    )
