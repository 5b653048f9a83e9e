"""Sentence pairs, from files of any format that mlsctl reads."""

from collections.abc import Iterator, Sequence

from mlsctl.data.archives import corpus_in_zip
from mlsctl.data.readers.labels import ColumnMatcher
from mlsctl.data.readers.lines import aligned
from mlsctl.data.readers.records import read_json_lines, read_parquet
from mlsctl.data.readers.sgml import Segment, check_same_place, read_segments, read_talks
from mlsctl.data.readers.source import (
    PAIR_FORMATS,
    Format,
    ReadOptions,
    Source,
    detect_format,
    option,
    unswapped,
)
from mlsctl.data.readers.tabular import read_table
from mlsctl.data.readers.tmx import read_tmx
from mlsctl.data.readers.wmt_xml import read_wmt_sides
from mlsctl.errors import MlsctlError

_SEGMENT_READERS = {"sgm": read_segments, "iwslt-xml": read_segments, "iwslt-tags": read_talks}


def read_pairs(
    sources: Sequence[Source], src: str, tgt: str, options: ReadOptions
) -> Iterator[tuple[str, str]]:
    """Pairs from one file that holds both languages, or from the source's and the target's.

    A fault can come to light at any point, so the pairs count only once all have been read.
    """
    matcher = ColumnMatcher(src, tgt, options.columns)
    sources = _unzipped(sources, src, tgt)
    if len(sources) == 1:
        return _from_one_file(sources[0], matcher, options)
    if len(sources) == 2:
        pairs = _from_two_files(sources[0], sources[1], options)
        names = sources[0].name, sources[1].name
        return unswapped(pairs, (src, tgt), options, names, "Exchange the two files' names.")
    raise MlsctlError(f"A corpus is one file or two, not {len(sources)}.")


def more_references(
    sources: Sequence[Source], src: str, tgt: str, options: ReadOptions
) -> list[list[str]]:
    """The translations beside those of `read_pairs`. Only WMT's XML has any."""
    sources = _unzipped(sources, src, tgt)
    if len(sources) > 1 or detect_format(sources[0], options) != "wmt-xml":
        return []
    return read_wmt_sides(sources[0], src, tgt, options)[2:]


def _unzipped(sources: Sequence[Source], src: str, tgt: str) -> Sequence[Source]:
    is_zip = len(sources) == 1 and sources[0].name.lower().endswith(".zip")
    return corpus_in_zip(sources[0], ColumnMatcher(src, tgt)) if is_zip else sources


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
    source: Source, matcher: ColumnMatcher, options: ReadOptions
) -> Iterator[tuple[str, str]]:
    kind = detect_format(source, options, both_languages=True)
    if kind in ("tsv", "csv"):
        return read_table(source, matcher, options, "\t" if kind == "tsv" else ",")
    if kind in ("jsonl", "parquet"):
        return unswapped(
            read_parquet(source, matcher)
            if kind == "parquet"
            else read_json_lines(source, matcher, options),
            (matcher.src, matcher.tgt),
            options,
            (f"the source in {source.name}", "the target"),
            f"Name their keys with {option('columns', 'SOURCE,TARGET')}.",
        )
    if kind == "wmt-xml":
        sources, first, *_ = read_wmt_sides(source, matcher.src, matcher.tgt, options)
        return zip(sources, first, strict=True)
    if kind == "tmx":
        return read_tmx(source, matcher, options)
    raise MlsctlError(
        f"{source.name} seems to hold one language, not both {matcher.src} and {matcher.tgt}.",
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
