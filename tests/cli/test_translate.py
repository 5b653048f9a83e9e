import gzip
import json
import signal
import subprocess
import sys
import threading
from functools import partial
from subprocess import PIPE

import pytest

from mlsctl.errors import MlsctlError
from mlsctl.runs.store import Run
from mlsctl.runs.translator import Translator


@pytest.fixture(scope="module")
def lines(trained):
    return Run(trained.workspace, "mls").reported().lines()[:6]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.rstrip("\n").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_raw_text_gives_what_evaluation_gave(trained, lines, saved):
    text = "".join(f"{line.source}\n" for line in lines)
    translated = trained("translate", "mls", stdin=saved(text)).out
    assert translated.splitlines() == [line.translations[0].text for line in lines]


def test_a_string_is_not_translated_character_by_character(trained, lines):
    translator = Translator(Run(trained.workspace, "mls"))
    with pytest.raises(MlsctlError, match="`lines` must be a list"):
        translator.translate(lines[0].source)
    [[best]] = translator.translate([lines[0].source])
    assert best.text == lines[0].translations[0].text


def test_every_line_keeps_its_place(trained, lines):
    text = f"\n{lines[0].source}\n  \na\rb\u2028c\n{'word ' * 2000}\n"
    result = trained("translate", "mls", stdin=text.encode())
    assert result.out.split("\n")[:3] == ["", lines[0].translations[0].text, ""]
    assert result.out.count("\n") == 5
    assert "the first is line 5" in result.err


def test_nbest_as_rows_and_as_json(trained, lines):
    arguments = ["translate", "mls", "--temperature", 1, "--nbest", 2]
    stdin = f"{lines[0].source}\n{lines[1].source}\n".encode()
    rows = [row.split("\t") for row in trained(*arguments, stdin=stdin).out.splitlines()]
    records = map(json.loads, trained(*arguments, "--json", stdin=stdin).out.splitlines())
    assert [number for number, _, _ in rows] == ["1", "1", "2", "2"]
    assert [row[2] for row in rows] == [t["text"] for r in records for t in r["translations"]]


def test_a_pipe_is_answered_line_by_line_with_the_samples_of_a_file(trained, lines):
    arguments = ["translate", "mls", "--temperature", "1"]
    sent = [f"{text}\n".encode() for text in ("a", "", *(line.source for line in lines))]
    expected = trained(*arguments, stdin=b"".join(sent)).out.encode().splitlines(keepends=True)
    command = [sys.executable, "-m", "mlsctl", *arguments]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    pipes = {"stdin": PIPE, "stdout": PIPE, "bufsize": 0}
    with subprocess.Popen(command, env=trained.env, preexec_fn=heed, **pipes) as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        try:
            for line, answer in zip(sent, expected, strict=True):
                child.stdin.write(line)
                assert child.stdout.readline() == answer
            child.send_signal(signal.SIGINT)
            assert child.wait() == 130
        finally:
            watchdog.cancel()


def test_translations_that_reach_the_length_limit_are_counted(trained, lines):
    stdin = "".join(f"{line.source}\n" for line in lines).encode() + b"\n"
    result = trained("translate", "mls", "--set", "max_len_b=1", "--json", stdin=stdin)
    found = [json.loads(row)["translations"][0] for row in result.out.splitlines()]
    assert [each["reached_limit"] for each in found] == [True] * 6 + [False]
    assert "6 of 7 translation(s) reached the length limit" in result.err
    assert not trained("translate", "mls", stdin=b"\n").err


def test_tokenized_input_is_noticed(trained):
    stdin = b"it &apos;s done .\n"
    assert "--tokenized" in trained("translate", "mls", stdin=stdin).err
    assert "--tokenized" not in trained("translate", "mls", "--tokenized", stdin=stdin).err


def test_another_encoding_is_named(trained):
    assert "--encoding" in trained.refuses("translate", "mls", stdin="café\n".encode("cp1252"))
