"""Sentences and sentence pairs, from files of any format that mlsctl reads."""

from collections.abc import Iterator, Sequence

from mlsctl.data.formats.segments import read_segments, read_talks
from mlsctl.data.formats.source import ReadOptions, Source
from mlsctl.data.reading import aligned

__all__ = ["ReadOptions", "Source", "read_pairs", "read_sentences"]


def read_sentences(source: Source, options: ReadOptions | None = None) -> Iterator[str]:
    options = options or ReadOptions()
    if source.name.endswith((".sgm", ".xml")):
        return (segment.text for segment in read_segments(source, options))
    if "train.tags" in source.name:
        return (segment.text for segment in read_talks(source, options))
    return source.lines(options.encoding)


def read_pairs(
    sources: Sequence[Source], src: str, tgt: str, options: ReadOptions | None = None
) -> Iterator[tuple[str, str]]:
    first, second = sources
    names = (first.name, second.name)
    return aligned(read_sentences(first, options), read_sentences(second, options), names)
