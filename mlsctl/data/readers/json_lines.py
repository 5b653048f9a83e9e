"""Sentence pairs from JSON Lines: an object a line, flat or as {"translation": {...}}."""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from mlsctl.data.readers.labels import ColumnMatcher
from mlsctl.data.readers.source import ReadOptions, Source, one_line
from mlsctl.errors import MlsctlError

_SURROGATE = re.compile("[\ud800-\udfff]")
_SHAPE = 'Write one object a line, such as {"de": "Hallo", "en": "Hello"}.'

_Find = Callable[[tuple[str, ...]], tuple[int, int] | None]


def read_json_lines(
    source: Source, wanted: ColumnMatcher, options: ReadOptions
) -> Iterator[tuple[str, str]]:
    # A sentence that is a bare number keeps its spelling.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
    find = lru_cache(maxsize=16)(wanted.find)
    for number, line in enumerate(source.lines(options.encoding), 1):
        if not line.strip():
            continue
        try:
            pair = _pair(decoder.decode(line), wanted, find)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}."
            raise source.fault(number, cause, _SHAPE) from None
        except RecursionError:
            raise source.fault(number, "nested too deeply.", _SHAPE) from None
        except MlsctlError as error:
            raise source.fault(number, error.cause, error.remedy) from None
        yield pair


def _without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(items)
    if len(record) < len(items):
        raise MlsctlError("an object has the same key twice.", "Keep one.")
    return record


def _pair(record: Any, wanted: ColumnMatcher, find: _Find) -> tuple[str, str]:
    if not isinstance(record, dict):
        raise MlsctlError("not a JSON object.", _SHAPE)
    if isinstance(record.get("translation"), dict):
        record = record["translation"]
    keys = tuple(record)
    if not (found := find(keys)):
        raise MlsctlError(*wanted.not_found("keys", keys))
    return _sentence(record, keys[found[0]]), _sentence(record, keys[found[1]])


def _sentence(record: dict[str, Any], key: str) -> str:
    value = record[key]
    if value is None:
        return ""
    if not isinstance(value, str):
        raise MlsctlError(f"{key!r} does not hold text.", _SHAPE)
    if not value.isascii() and _SURROGATE.search(value):
        raise MlsctlError(f"{key!r} holds half of a \\uD800-\\uDFFF pair.", "Mend the escape.")
    return one_line(value)
