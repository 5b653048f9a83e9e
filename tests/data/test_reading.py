"""However a text file was saved, the same lines come out, or a message that names the cause."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import unicodedata
from contextlib import suppress
from itertools import repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import zstd

from mlsctl.data.readers.lines import (
    MAX_LINE_CHARACTERS,
    aligned,
    arriving_lines,
    decode_lines,
    read_lines,
)
from mlsctl.errors import MlsctlError
from tests.loopback import zip_of

LINES = ["Café für zwei", "", "„Ja“, sagte sie 😀", "last"]
TEXT = "\n".join(LINES) + "\n"
CLEAN = TEXT.encode()

SAVED = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "CRLF converted twice": CLEAN.replace(b"\n", b"\r\r\n"),
    "mark": codecs.BOM_UTF8 + CLEAN,
    "marks after cat": "".join(f"\ufeff{line}\n" for line in LINES).encode(),
    "no final newline": CLEAN.rstrip(),
    "decomposed": unicodedata.normalize("NFD", TEXT).encode(),
    "UTF-16 LE": ("\ufeff" + TEXT.replace("\n", "\r\n")).encode("utf-16-le"),
    "UTF-16 BE": ("\ufeff" + TEXT).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN),
    "gzip after cat": gzip.compress(CLEAN[:4]) + gzip.compress(CLEAN[4:]),
    "gzip of UTF-16": gzip.compress(TEXT.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN, preset=0),
    "zstd": zstd.compress(CLEAN),
    "zstd after cat": zstd.compress(CLEAN[:4]) + zstd.compress(CLEAN[4:]),
}


class Pipe:
    """Gives one piece a read, as a pipe does."""

    def __init__(self, pieces):
        self.pieces, self.rest = iter(pieces), b""

    def read(self, size):
        piece = self.rest or next(self.pieces, b"")
        self.rest = piece[size:]
        return piece[:size]


def decoded(data, encoding=None):
    return list(decode_lines(io.BytesIO(data), "corpus.de", encoding))


@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_like_the_clean_one(tmp_path, how):
    (tmp_path / "corpus.de").write_bytes(SAVED[how])
    assert list(read_lines(tmp_path / "corpus.de")) == LINES


@pytest.mark.parametrize("how", SAVED)
def test_a_pipe_that_gives_a_byte_at_a_time_reads_the_same(how):
    header = 6 if re.search("zip|xz|zstd", how) else 1  # A compressor writes its own at once.
    pieces = [SAVED[how][:header], *(bytes([byte]) for byte in SAVED[how][header:])]
    assert list(decode_lines(Pipe(pieces), "stdin")) == LINES


@pytest.mark.parametrize("inside", ["\r", "\u2028", "\u2029", "\x85", "\x0b", "\x0c", "\x1c"])
def test_only_a_line_feed_ends_a_line(inside):
    assert decoded(f"a{inside}b\nc{inside}d".encode()) == [f"a{inside}b", f"c{inside}d"]


@pytest.mark.parametrize(
    ("data", "lines"),
    [(b"", []), (codecs.BOM_UTF8, []), (b"\n", [""]), (b"a\n\n", ["a", ""]), (b"a\rb", ["a\rb"])],
)
def test_the_smallest_files(data, lines):
    assert decoded(data) == lines


def test_joiners_and_spaces_are_kept():
    assert decoded(" a\u200cb\xa0c\t\n".encode()) == [" a\u200cb\xa0c\t"]


def test_a_typed_line_comes_out_before_the_next_is_read():
    typed = Pipe([b"Hi\n", b"there\n"])
    assert next(decode_lines(typed, "stdin")) == "Hi"
    assert list(typed.pieces) == [b"there\n"]


@pytest.mark.parametrize("first", [b"a\n", b"a\nb", "a\n".encode("utf-16")])
def test_a_short_first_line_is_not_held_back(first):
    piped = Pipe([first, b"later"])
    assert next(decode_lines(piped, "stdin")) == "a"
    assert list(piped.pieces) == [b"later"]


def test_a_file_arrives_in_full_chunks():
    chunks = arriving_lines(io.BytesIO(b"a line\n" * 20_001), "stdin", None, 10_000)
    assert list(map(len, chunks)) == [10_000, 10_000, 1]


def test_a_pipe_gives_what_has_arrived_and_then_its_error():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as stream, os.fdopen(writer, "wb", buffering=0) as pipe:
        chunks = arriving_lines(stream, "stdin", None, 10)
        pipe.write(b"a\nhalf")
        assert next(chunks) == ["a"]
        pipe.write(b" and half\n")
        assert next(chunks) == ["half and half"]
        pipe.write(b"\xff\n")
        with pytest.raises(MlsctlError, match="stdin, line 3"):
            next(chunks)


@pytest.mark.parametrize("good_lines", [0, 2, 30_000])
def test_another_encoding_is_refused_with_the_line_and_the_option(good_lines):
    data = b"fine\n" * good_lines + "Café\nmore\n".encode("cp1252")
    with pytest.raises(MlsctlError, match=rf"corpus.de, line {good_lines + 1}: .*0xe9.*--encoding"):
        decoded(data)
    assert decoded(data, "cp1252")[good_lines] == "Café"


def test_a_mark_overrules_the_option():
    assert decoded(SAVED["UTF-16 LE"], "cp1252") == decoded(SAVED["mark"], "cp1252") == LINES


def test_utf8_read_as_another_encoding_gives_a_warning(caplog):
    decoded("Café\n".encode(), "cp1252")
    assert "corpus.de looks like UTF-8" in caplog.text


def test_utf16_without_a_mark_needs_the_option():
    data = "plain\nwords\n".encode("utf-16-le")
    with pytest.raises(MlsctlError, match=r"line 1: .*--encoding utf-16-le"):
        decoded(data)
    assert decoded(data, "utf-16-le") == ["plain", "words"]


@pytest.mark.parametrize("encoding", ["klingon", "base64", "rot13", "", "utf\0", "idna"])
def test_an_unusable_encoding_is_refused(encoding):
    with pytest.raises(MlsctlError, match="--encoding"):
        decoded(b"\xff text", encoding)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"one\rtwo\rthree\r", "CR alone"),
        (b"fine\nCaf\xc3", "line 2: not UTF-8"),
        (SAVED["gzip"][:-9], "damaged or cut short"),
        (SAVED["gzip"][:-8] + bytes(8), "damaged or cut short"),
        (SAVED["bzip2"][:-9], "damaged or cut short"),
        (SAVED["xz"][:-9], "damaged or cut short"),
        (zip_of({"sheet.xml": b""}), "zip archive or a spreadsheet"),
        (SAVED["zstd"][:-3], "damaged or cut short"),
        (TEXT.encode("utf-32"), "Save UTF-32 as UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_whole_text_is_refused(data, message):
    with pytest.raises(MlsctlError, match=f"corpus.de.*{message}"):
        decoded(data)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(MlsctlError, match="absent: no such file"):
        list(read_lines(tmp_path / "absent"))
    with pytest.raises(MlsctlError, match="is a folder"):
        list(read_lines(tmp_path))


def test_the_limit_on_a_line_is_exact():
    longest = b"a" * MAX_LINE_CHARACTERS
    assert decoded(b"one\n" + longest + b"\n")[1] == longest.decode()
    with pytest.raises(MlsctlError, match=r"line 2: .*1,000,000 characters"):
        decoded(b"one\n" + longest + b"a\n")


def test_an_endless_line_is_refused():
    with pytest.raises(MlsctlError, match="line 1: longer than"):
        next(decode_lines(Pipe(repeat(b"a" * 60_000)), "stdin"))


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_an_endless_compression_bomb_is_refused(compress):
    bomb = Pipe(repeat(compress((b"a" * 999 + b"\n") * 1000)))
    with pytest.raises(MlsctlError, match="200 times its size"):
        sum(1 for _ in decode_lines(bomb, "stdin"))


def test_the_limit_on_the_unpacked_size(monkeypatch):
    monkeypatch.setattr("mlsctl.data.readers.lines.MAX_BYTES", len(CLEAN) - 1)
    with pytest.raises(MlsctlError, match="unpacks to more than the limit"):
        decoded(SAVED["gzip"])


@pytest.mark.parametrize(("first", "second"), [(10, 9), (9, 10), (0, 3), (1200, 0)])
def test_unequal_files_are_named_with_their_counts(first, second):
    with pytest.raises(MlsctlError, match=f"a.de has {first:,} lines but a.en has {second:,}"):
        list(aligned(["x"] * first, ["y"] * second, ("a.de", "a.en")))


def test_pairs_with_an_empty_side_keep_their_place():
    assert list(aligned(["a", "", "c"], ["", "B", "C"], ("1", "2"))) == [
        ("a", ""),
        ("", "B"),
        ("c", "C"),
    ]


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n\0\ufeff"))),
    st.sampled_from(["utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_lines_come_back(lines, encoding, end):
    data = "".join(line + end for line in lines).encode(encoding)
    assert decoded(data) == [unicodedata.normalize("NFC", line) for line in lines]


@given(st.sampled_from(list(SAVED.values())), st.integers(0, 60), st.binary(max_size=8))
def test_damaged_bytes_give_lines_or_a_message(data, position, noise):
    with suppress(MlsctlError):
        lines = decoded(data[:position] + noise + data[position + len(noise) :])
        assert "\n" not in "".join(lines)


def test_real_files_split_as_their_bytes_do(corpora):
    path = corpora / "multi30k" / "train.de.gz"
    lines = list(read_lines(path))
    assert len(lines) == 29_000
    assert "\n".join(lines) + "\n" == gzip.decompress(path.read_bytes()).decode()
