"""Sentence pairs from JSON Lines and Parquet: records, flat or as {"translation": {...}}."""

import io
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from mlsctl.data.readers.labels import ColumnMatcher
from mlsctl.data.readers.lines import MAX_LINE_CHARACTERS, check_expansion, reporting_damage
from mlsctl.data.readers.source import ReadOptions, Source, one_line
from mlsctl.errors import MlsctlError, require_extra

_SURROGATE = re.compile("[\ud800-\udfff]")
_SHAPE = 'Write one object a line, such as {"de": "Hallo", "en": "Hello"}.'
_BATCH_ROWS = 128  # Few, as a cell can unpack to megabytes.

_Find = Callable[[tuple[str, ...]], tuple[int, int] | None]


def read_json_lines(
    source: Source, matcher: ColumnMatcher, options: ReadOptions
) -> Iterator[tuple[str, str]]:
    # A sentence that is a bare number keeps its spelling.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
    find = lru_cache(maxsize=16)(matcher.find)
    for number, line in enumerate(source.lines(options.encoding), 1):
        if not line.strip():
            continue
        try:
            pair = _pair(decoder.decode(line), matcher, find)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}."
            raise source.fault(number, cause, _SHAPE) from None
        except RecursionError:
            raise source.fault(number, "nested too deeply.", _SHAPE) from None
        except MlsctlError as error:
            raise source.fault(number, error.cause, error.remedy) from None
        yield pair


def parquet_keys(source: Source) -> list[str]:
    """The names among which `read_parquet` looks for the two languages."""
    require_extra("parquet", f"Reading {source.name}")
    from pyarrow import parquet

    with source.open() as stream, reporting_damage(source.name):
        fields = [leaf for field in parquet.read_schema(stream) for leaf in field.flatten()]
    nested = [field.name.partition("translation.")[2] for field in fields]
    return list(filter(None, nested)) or [field.name for field in fields]


def read_parquet(source: Source, matcher: ColumnMatcher) -> Iterator[tuple[str, str]]:
    require_extra("parquet", f"Reading {source.name}")
    from pyarrow import parquet, types

    find = lru_cache(maxsize=16)(matcher.find)
    with source.open() as stream, reporting_damage(source.name):
        packed, characters = stream.seek(0, io.SEEK_END), 0
        file = parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_expansion(source.name, packed, sum(group.total_byte_size for group in groups))
        schema = file.schema_arrow
        if "translation" in schema.names and types.is_struct(schema.field("translation").type):
            columns = ["translation"]
        elif found := matcher.find(schema.names):
            columns = [schema.names[position] for position in found]
        else:
            cause, remedy = matcher.not_found("columns", schema.names)
            raise MlsctlError(f"{source.name}: {cause}", remedy)
        batches = file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
        for number, record in enumerate((row for rows in batches for row in rows.to_pylist()), 1):
            try:
                pair = ("", "") if record == {"translation": None} else _pair(record, matcher, find)
                if max(map(len, pair)) > MAX_LINE_CHARACTERS:
                    raise MlsctlError(
                        f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters."
                    )
            except MlsctlError as error:
                raise MlsctlError(
                    f"{source.name}, row {number}: {error.cause}", error.remedy
                ) from None
            # The sizes that it declares count a repeated value once.
            characters += len(pair[0]) + len(pair[1]) + 2
            check_expansion(source.name, packed, characters)
            yield pair


def _without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(items)
    if len(record) < len(items):
        raise MlsctlError("an object has the same key twice.", "Keep one.")
    return record


def _pair(record: Any, matcher: ColumnMatcher, find: _Find) -> tuple[str, str]:
    if not isinstance(record, dict):
        raise MlsctlError("not a JSON object.", _SHAPE)
    if isinstance(record.get("translation"), dict):
        record = record["translation"]
    keys = tuple(record)
    if not (found := find(keys)):
        raise MlsctlError(*matcher.not_found("keys", keys))
    return _sentence(record, keys[found[0]]), _sentence(record, keys[found[1]])


def _sentence(record: dict[str, Any], key: str) -> str:
    value = record[key]
    if value is None:
        return ""
    if not isinstance(value, str):
        raise MlsctlError(f"{key!r} does not hold text.", "Give one sentence for each language.")
    if not value.isascii() and _SURROGATE.search(value):
        raise MlsctlError(f"{key!r} holds half of a \\uD800-\\uDFFF pair.", "Fix the escape.")
    return one_line(value)
