"""Downloads against a server on loopback that misbehaves as real ones do."""

import base64
import gzip
import hashlib
import json
import logging
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from mlsctl.data import transfer
from mlsctl.data.download import Download, fetch, find_local
from mlsctl.errors import MlsctlError
from tests.loopback import serving, tar_of, zip_of

BODY = gzip.compress(random.Random(1).randbytes(5000), mtime=0)
SHA256 = hashlib.sha256(BODY).hexdigest()
PAGE = b"\n<!DOCTYPE html>\n<html><body>Please sign in</body></html>"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MLSCTL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(transfer, "PAUSE_SECONDS", 0)
    return tmp_path / "cache"


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def closed_port():
    """An address of our own where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def download(*urls, **checks):
    return Download.parse({"mirrors": [{"url": url, **checks} for url in urls]})


def ranges(server):
    return [request.range for request in server.requests]


def kept(cache):
    return [path for path in cache.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_a_file_is_downloaded_once(server):
    wanted = download(server.url("gone.gz"), server.add("a/corpus.gz", BODY), sha256=SHA256)
    fetched = fetch(wanted)
    assert (fetched.path.name, fetched.path.read_bytes()) == ("corpus.gz", BODY)
    assert (fetched.sha256, fetched.verified, fetched.mirror) == (SHA256, True, wanted.mirrors[1])
    assert fetch(wanted) == fetched
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "checksum",
    [
        {"md5": "B1946AC92492D2347C6235B4D2611184"},
        {"git_blob": "ce013625030ba8dba906f756967f9e9ca394464a"},
    ],
)
def test_the_checksums_of_md5sum_and_git(server, checksum):
    assert fetch(download(server.add("hello", b"hello\n"), **checksum)).verified
    with pytest.raises(MlsctlError, match="checksum is"):
        fetch(download(server.add("other", b"other\n"), **checksum))


def test_with_no_checksum_the_one_seen_is_recorded(server, cache):
    fetched = fetch(download(server.add("corpus.gz", BODY)))
    assert (fetched.sha256, fetched.verified) == (SHA256, False)
    assert any(SHA256.encode() in path.read_bytes() for path in kept(cache))


def test_a_wrong_checksum_is_refused_with_both_values(server, cache):
    with pytest.raises(MlsctlError, match=f"{SHA256}.*{'0' * 64}"):
        fetch(download(server.add("corpus.gz", BODY), sha256="0" * 64))
    assert not kept(cache)


def test_when_all_mirrors_fail_each_is_listed_and_nothing_is_cached(server, cache, closed_port):
    reasons = {
        server.url("corpus.gz"): "HTTP 404",
        server.add("page.gz", PAGE): "it sent a web page",
        server.add("page.txt", PAGE): "it sent a web page",
        server.add("empty.txt", b""): "it sent an empty file",
        server.add("quota.tgz", b'{"error": "quota"}'): "what it sent is not a .tgz file",
        server.add("short.gz", BODY, cuts=[99], tells_length=False): "what it sent is damaged",
        server.add("short.zip", zip_of({"a": BODY})[:99]): "what it sent is damaged",
        server.add("down.gz", BODY, statuses=[503] * 9): "HTTP 503",
        server.add("loop.gz", BODY, redirect=server.url("loop.gz")): "cannot be reached",
        f"{closed_port}/corpus.gz": "cannot be reached",
    }
    with pytest.raises(MlsctlError, match="--from DIR") as failure:
        fetch(download(*reasons))
    for url, reason in reasons.items():
        assert f"{url}: {reason}" in failure.value.cause
    assert not kept(cache)


def test_a_web_page_gives_way_to_the_next_mirror(server):
    urls = server.add("a/corpus.gz", PAGE), server.add("b/corpus.gz", BODY)
    assert fetch(download(*urls, sha256=SHA256)).path.read_bytes() == BODY


@pytest.mark.parametrize(
    ("faults", "asked"),
    [
        ({"cuts": [2000]}, [None, "bytes=2000-"]),
        ({"cuts": [9] * 5}, [None, *(f"bytes={9 * n}-" for n in range(1, 6))]),
        ({"cuts": [2000], "ranges": False}, [None, "bytes=2000-"]),
        ({"cuts": [2000], "tells_length": False}, [None, "bytes=2000-"]),
        ({"statuses": [503, 429]}, [None, None, None]),
        ({"headers": {"Content-Encoding": "gzip"}}, [None]),
    ],
    ids=str,
)
def test_a_troubled_transfer_still_ends_whole(server, faults, asked):
    fetched = fetch(download(server.add("corpus.gz", BODY, **faults), size=len(BODY)))
    assert fetched.path.read_bytes() == BODY
    assert ranges(server) == asked


def test_a_resume_passes_through_a_redirect(server):
    url = server.add("corpus.gz", b"", redirect=server.add("blob", BODY, cuts=[2000]))
    assert fetch(download(url, sha256=SHA256)).verified
    assert ranges(server)[-1] == "bytes=2000-"


def test_a_server_that_never_gets_further_is_given_up(server):
    url = server.add("corpus.gz", BODY, cuts=[2000] * 50, ranges=False)
    with pytest.raises(MlsctlError, match="cut after 2,000 bytes"):
        fetch(download(url))
    assert len(server.requests) == 1 + transfer.ATTEMPTS


def interrupted(server, body, **checks):
    """A download of which an earlier command got the first 2,000 bytes."""
    wanted = download(server.add("corpus", body, cuts=[2000] + [0] * transfer.ATTEMPTS), **checks)
    with pytest.raises(MlsctlError, match="was cut"):
        fetch(wanted)
    server.requests.clear()
    return wanted


def test_the_next_command_continues(server):
    assert fetch(interrupted(server, BODY)).path.read_bytes() == BODY
    assert ranges(server) == ["bytes=2000-"]


def test_two_versions_of_a_file_are_not_spliced(server):
    wanted = interrupted(server, b"old\n" * 1000)
    server.add("corpus", b"new\n" * 1000)
    assert fetch(wanted).path.read_bytes() == b"new\n" * 1000


@pytest.mark.parametrize("left", [b"x" * 2000, BODY, BODY + b"x"], ids=["bad", "whole", "long"])
def test_whatever_an_earlier_command_left_is_got_past(server, cache, left):
    wanted = interrupted(server, BODY, sha256=SHA256)
    next(cache.rglob("*.part")).write_bytes(left)
    assert fetch(wanted).path.read_bytes() == BODY


@pytest.mark.parametrize("checks", [{}, {"sha256": SHA256}])
def test_a_damaged_cached_file_is_downloaded_again(server, checks):
    wanted = download(server.add("corpus.gz", BODY), **checks)
    fetch(wanted).path.write_bytes(BODY[:100])
    assert fetch(wanted).path.read_bytes() == BODY


@pytest.mark.parametrize(
    ("size", "message"), [(100, "more than the 100 bytes"), (9000, "the recipe has 9,000")]
)
def test_a_file_of_another_size_is_refused(server, cache, size, message):
    with pytest.raises(MlsctlError, match=message):
        fetch(download(server.add("corpus.gz", BODY), size=size))
    assert not kept(cache)


def test_two_commands_at_once_share_one_download(server):
    wanted = download(server.add("corpus.gz", BODY), sha256=SHA256)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(fetch, [wanted, wanted])
    assert first == second
    assert len(server.requests) == 1


@pytest.mark.parametrize("scheme", ["http", "socks5", "nonsense"])
def test_loopback_is_reached_whatever_the_proxy(server, monkeypatch, closed_port, scheme):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, closed_port.replace("http", scheme))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert fetch(download(server.add("corpus.gz", BODY))).sha256 == SHA256


def test_an_address_cannot_name_a_file_outside_the_cache(server, cache):
    fetched = fetch(download(server.add("a/..%2F..%2F..%5Cx?download=1", BODY)))
    assert fetched.path.resolve().parent.parent == (cache / "downloads").resolve()


@pytest.mark.parametrize(
    ("mirror", "setting"),
    [({"url": "corpus.gz"}, "url"), ({"url": "http://localhost/a", "md5": "abc"}, "md5")],
)
def test_a_faulty_mirror_is_named(mirror, setting):
    with pytest.raises(MlsctlError, match=f"mirrors.0.{setting}"):
        Download.parse({"mirrors": [mirror]})


def test_a_local_copy_is_found_by_any_mirrors_name(server, tmp_path, caplog):
    wanted = download(server.url("corpus.tgz"), server.url("v2/corpus.gz?raw=1"), sha256=SHA256)
    assert find_local(wanted, tmp_path) is None

    (tmp_path / "corpus.tgz").write_bytes(b"a sample")
    sample = find_local(wanted, tmp_path)
    assert (sample.path.name, sample.verified) == ("corpus.tgz", False)
    assert SHA256 in caplog.text and sample.sha256 in caplog.text

    (tmp_path / "corpus.gz").write_bytes(BODY)
    real = find_local(wanted, tmp_path)
    assert (real.path.name, real.verified) == ("corpus.gz", True)
    assert not server.requests


def test_a_local_copy_that_was_cut_short_is_refused(server, tmp_path):
    (tmp_path / "corpus.gz").write_bytes(BODY[:-1])
    with pytest.raises(MlsctlError, match=r"corpus\.gz is damaged or cut short"):
        find_local(download(server.url("corpus.gz")), tmp_path)


def on_pause(monkeypatch, action):
    """Call `action` with the seconds of each pause, in place of waiting."""
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=action, time=time.time))


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        (
            {
                "Retry-After": "Mon, 01 Jan 2001 00:00:30 GMT",
                "Date": "Mon, 01 Jan 2001 00:00:00 GMT",
            },
            30,
        ),
        ({"Retry-After": "Mon, 01 Jan 2001 00:00:30 GMT"}, 0),
        ({"Retry-After": "Mon, 01 Jan 99999 00:00:30 GMT"}, 0),
        ({"Retry-After": "soon"}, 0),
    ],
)
def test_a_server_gets_the_pause_that_it_asks_for(server, monkeypatch, headers, seconds):
    pauses = []
    on_pause(monkeypatch, pauses.append)
    assert fetch(download(server.add("a.gz", BODY, statuses=[429], headers=headers))).sha256
    assert pauses == [seconds]


def test_a_server_that_asks_for_a_long_pause_is_left_alone(server, monkeypatch, caplog):
    on_pause(monkeypatch, pytest.fail)
    busy = server.add("a.gz", BODY, statuses=[503], headers={"Retry-After": "3600"})
    assert fetch(download(busy, server.add("b.gz", BODY))).path.name == "b.gz"
    assert "asks for a pause of 3,600 s" in caplog.text


def test_a_server_that_restarts_in_mid_transfer_is_waited_for(monkeypatch):
    monkeypatch.setattr(transfer, "PAUSE_SECONDS", 1)
    pauses, restarted = [], []

    def restart(seconds):
        pauses.append(seconds)
        if len(pauses) == 1:
            servers.close()
        elif len(pauses) == 4:
            restarted.append(servers.enter_context(serving(first.server_port)))
            restarted[0].add("corpus.gz", BODY)

    on_pause(monkeypatch, restart)
    with ExitStack() as servers:
        first = servers.enter_context(serving())
        assert fetch(download(first.add("corpus.gz", BODY, cuts=[2000]))).sha256 == SHA256
    assert pauses == [0, 1, 2, 4]
    assert ranges(restarted[0]) == ["bytes=2000-"]


def test_a_host_that_never_answered_is_not_waited_for(closed_port, monkeypatch):
    on_pause(monkeypatch, pytest.fail)
    with pytest.raises(MlsctlError, match="cannot be reached"):
        fetch(download(f"{closed_port}/corpus.gz"))


def private_recipe(cli, download):
    train, other = (
        {"download": "corpus", "files": f"{name}.{{lang}}"} for name in ("train", "text")
    )
    recipe = {"src": "de", "tgt": "en", "merges": 0, "downloads": {"corpus": download}}
    path = cli.home / "private.yaml"
    path.write_text(json.dumps(recipe | {"train": train, "valid": other, "test": other}))
    return path


def test_passwords_and_tokens_are_sent_and_never_shown_or_stored(cli, server, caplog):
    caplog.set_level(logging.INFO)
    texts = {"train.de": b"ein Hund\n", "train.en": b"a dog\n"}
    archive = tar_of(texts | {"text.de": b"eine Katze\n", "text.en": b"a cat\n"})
    names = [f"SECRET/{name}.tgz;id=SECRET?token=SECRET" for name in ("gone", "corpus")]
    mirrors = [server.url(name).replace("//", "//SECRET:SECRET@") + "#SECRET" for name in names]
    recipe = private_recipe(cli, {"mirrors": mirrors})

    results = [cli.run("prepare", recipe)]
    server.add(names[1], b"", redirect=server.add("blob?signature=SECRET", archive))
    results += [
        cli(command, recipe, *flag)
        for command in ("prepare", "recipes")
        for flag in ([], ["--json"])
    ]

    assert (
        f"http://***@127.0.0.1:{server.server_port}/***/gone.tgz;***?***: HTTP 404"
        in results[0].err
    )
    assert (
        server.requests[0].authorization == f"Basic {base64.b64encode(b'SECRET:SECRET').decode()}"
    )
    assert "SECRET" not in "".join(each.out + each.err for each in results) + caplog.text
    for path in set(cli.home.rglob("*")) - {recipe}:
        assert "SECRET" not in path.name
        assert path.is_dir() or b"SECRET" not in path.read_bytes(), path


@pytest.mark.parametrize(
    "mistaken",
    [
        {"mirrors": ["ftp://me:SECRET@localhost/a"]},
        {"mirrors": ["ftp://localhost/SECRET/a"]},
        {"mirrors": ["http://me:SECRET/x@localhost/a"]},
        {"mirrors": [{"url": ["http://localhost/a?token=SECRET"]}]},
        {"mirrors": {"url": "http://me:SECRET@localhost/a"}},
        {"mirrors": "http://localhost/a?token=SECRET"},
        ["http://me:SECRET@localhost/a"],
        "http://me:SECRET@localhost/a",
    ],
)
def test_a_refused_address_is_not_quoted(cli, mistaken):
    message = cli.refuses("recipes", private_recipe(cli, mistaken))
    assert "downloads.corpus" in message
    assert "SECRET" not in message


def test_a_shipped_address_is_shown_whole(cli):
    assert "/fairseq/data/iwslt14/de-en.tgz" in cli("recipes", "iwslt14-deen", "--json").out
