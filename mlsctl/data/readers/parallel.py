"""Sentence pairs, from files of any format that mlsctl reads."""

from collections.abc import Iterator, Sequence

from mlsctl.data.readers.json_lines import read_json_lines
from mlsctl.data.readers.labels import ColumnMatcher
from mlsctl.data.readers.lines import aligned
from mlsctl.data.readers.sgml import Segment, check_same_place, read_segments, read_talks
from mlsctl.data.readers.source import (
    PAIR_FORMATS,
    Format,
    ReadOptions,
    Source,
    detect_format,
    option,
)
from mlsctl.data.readers.tables import read_table
from mlsctl.data.readers.tmx import read_tmx
from mlsctl.errors import MlsctlError

_SEGMENT_READERS = {"sgm": read_segments, "iwslt-xml": read_segments, "iwslt-tags": read_talks}


def read_pairs(
    sources: Sequence[Source], src: str, tgt: str, options: ReadOptions | None = None
) -> Iterator[tuple[str, str]]:
    """Pairs from one file that holds both languages, or from the source's and the target's.

    A fault can come to light at any point, so the pairs count only once all have been read.
    """
    options = options or ReadOptions()
    if len(sources) == 1:
        return _from_one_file(sources[0], ColumnMatcher(src, tgt, options.columns), options)
    if len(sources) == 2:
        return _from_two_files(sources[0], sources[1], options)
    raise MlsctlError(f"A corpus is one file or two, not {len(sources)}.")


def _sentences(source: Source, kind: Format, options: ReadOptions) -> Iterator[str]:
    if kind in PAIR_FORMATS:
        raise MlsctlError(
            f"{source.name} is taken for {kind.upper()}, which holds two languages, not one.",
            f"If it has one sentence a line, rename it or give {option('format', 'text')}.",
        )
    if kind == "text":
        return source.lines(options.encoding)
    return (segment.text for segment in _SEGMENT_READERS[kind](source, options))


def _from_one_file(
    source: Source, wanted: ColumnMatcher, options: ReadOptions
) -> Iterator[tuple[str, str]]:
    kind = detect_format(source, options, both_languages=True)
    if kind in ("tsv", "csv"):
        return read_table(source, wanted, options, "\t" if kind == "tsv" else ",")
    if kind == "jsonl":
        return read_json_lines(source, wanted, options)
    if kind == "tmx":
        return read_tmx(source, wanted, options)
    raise MlsctlError(
        f"{source.name} seems to hold one language, not both {wanted.src} and {wanted.tgt}.",
        f"Give a file for each, or name its format, as in {option('format', 'csv')}.",
    )


def _from_two_files(
    first: Source, second: Source, options: ReadOptions
) -> Iterator[tuple[str, str]]:
    kinds = detect_format(first, options), detect_format(second, options)
    names = first.name, second.name
    reader = _SEGMENT_READERS.get(kinds[0])
    if options.check_ids and reader and reader is _SEGMENT_READERS.get(kinds[1]):
        return _with_same_ids(
            aligned(reader(first, options), reader(second, options), names), names
        )
    return aligned(
        _sentences(first, kinds[0], options), _sentences(second, kinds[1], options), names
    )


def _with_same_ids(
    pairs: Iterator[tuple[Segment, Segment]], names: tuple[str, str]
) -> Iterator[tuple[str, str]]:
    for first, second in pairs:
        check_same_place(first, second, names, f"give {option('check_ids', 'false')}")
        yield first.text, second.text
