"""Which format a file has: by its name if that tells, and else by how it starts."""

import re
from pathlib import PurePath

from mlsctl.data.compression import SUFFIXES
from mlsctl.data.formats.source import Format, ReadOptions, Source
from mlsctl.data.reading import decode_text

PAIR_FORMATS = ("tsv", "csv", "jsonl", "tmx")
"""The formats that hold both languages in one file."""

_BY_SUFFIX: dict[str, Format] = {
    ".sgm": "sgm",
    ".sgml": "sgm",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".tmx": "tmx",
}
_PROLOGUE = r"(?:<\?xml[^>]*>|<![^>]*>|\s)*"
_BY_START: dict[str, Format] = {
    _PROLOGUE + r"<tmx[\s>]": "tmx",
    _PROLOGUE + r"<(?:srcset|refset|tstset)[\s>]": "sgm",
    _PROLOGUE + r"<(?:mteval|dataset)[\s>]": "iwslt-xml",
    r"\s*(?:<doc\s[^>]*>\s*)?(?:<p>\s*)?<seg\s": "sgm",
    r"\s*(?:<doc\s[^>]*>\s*)?<url>": "iwslt-tags",
}
# Plain text can start like these too, so they count only where both languages must be there.
_PAIRS_BY_START: dict[str, Format] = {r"\s*\{": "jsonl", r"(?s:.*)\t": "tsv"}
_START_CHARACTERS = 2000


def detect_format(source: Source, options: ReadOptions, *, both_languages: bool = False) -> Format:
    """The format to read `source` as. `both_languages` says that it is a corpus's only file."""
    if options.format != "auto":
        return options.format
    path = PurePath(source.name.lower())
    if path.suffix in SUFFIXES:
        path = path.with_suffix("")
    if path.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[path.suffix]
    if path.name.startswith("train.tags."):
        return "iwslt-tags"
    start = _start(source, options) if source.reopens else ""
    patterns = _BY_START | _PAIRS_BY_START if both_languages else _BY_START
    for pattern, found in patterns.items():
        if re.match(pattern, start, re.IGNORECASE):
            return found
    return "iwslt-xml" if path.suffix == ".xml" else "text"


def _start(source: Source, options: ReadOptions) -> str:
    with source.open() as stream:
        return next(decode_text(stream, source.name, options.encoding))[:_START_CHARACTERS]
