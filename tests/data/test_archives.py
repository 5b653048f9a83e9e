"""Only the members that are named are read, as streams, from whatever packed them."""

import gzip
import io
import pickle
import stat
import tarfile
import zipfile
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mlsctl.data import archives
from mlsctl.data.archives import member
from mlsctl.data.readers.parallel import read_pairs
from mlsctl.data.readers.source import ReadOptions
from mlsctl.errors import MlsctlError
from tests.loopback import tar_of, zip_of

MEMBERS = {
    "corpus/README": b"Not text: \xff",
    "corpus/train.de": b"eins\r\nzwei\r\n",
    "./corpus/train.en.gz": gzip.compress(b"one\ntwo\n", mtime=0),
    "corpus/test.de.sgm": b'<seg id="1">drei</seg>\n',
}
PACKED = {kind or "tar": tar_of(MEMBERS, kind) for kind in ("", "gz", "bz2", "xz")}
PACKED["zip"] = zip_of(MEMBERS)


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "archive").write_bytes(data)
        return tmp_path / "archive"

    return save


@pytest.mark.parametrize("kind", PACKED)
def test_two_members_are_read_side_by_side(saved, kind):
    archive = saved(PACKED[kind])
    sides = [member(archive, "corpus/train.de"), member(archive, "corpus/train.en.gz")]
    assert list(read_pairs(sides, "de", "en", ReadOptions())) == [("eins", "one"), ("zwei", "two")]
    marked_up = member(archive, "corpus/test.de.sgm")
    assert list(read_pairs([marked_up, marked_up], "de", "en", ReadOptions())) == [("drei", "drei")]


def test_a_member_can_be_sent_to_another_process(saved):
    sent = pickle.loads(pickle.dumps(member(saved(PACKED["gz"]), "corpus/train.de")))
    assert list(sent.lines()) == ["eins", "zwei"]


@pytest.mark.parametrize("kind", ["gz", "zip"])
def test_a_missing_member_brings_up_the_nearest(saved, kind):
    with pytest.raises(MlsctlError, match=r"no member 'train.de'.*are: 'corpus/train.de'"):
        list(member(saved(PACKED[kind]), "train.de").lines())


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_members_that_point_outside_are_never_written_or_read(saved, tmp_path, pack):
    outside = tmp_path / "outside"
    archive = saved(pack({"../outside": b"x", str(outside): b"x", "train.de": b"eins\n"}))
    assert list(member(archive, "train.de").lines()) == ["eins"]
    assert list(tmp_path.iterdir()) == [archive]
    for name in ("../outside", str(outside)):
        with pytest.raises(MlsctlError, match="points outside"):
            member(archive, name)


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE])
def test_links_in_a_tar_are_not_followed(saved, kind):
    packed, entry = io.BytesIO(), tarfile.TarInfo("train.de")
    entry.type, entry.linkname = kind, "other"
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("other"))
        archive.addfile(entry)
    with pytest.raises(MlsctlError, match="a link or a folder"):
        list(member(saved(packed.getvalue()), "train.de").lines())


def test_links_in_a_zip_are_not_followed(saved):
    entry = zipfile.ZipInfo("train.de")
    entry.external_attr = stat.S_IFLNK << 16
    with pytest.raises(MlsctlError, match="a link or a folder"):
        list(member(saved(zip_of({entry: b"other"})), "train.de").lines())


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_a_bomb_is_refused_before_its_first_line(saved, pack):
    archive = saved(pack({"train.de": b"\n" * 11_000_000}))
    with pytest.raises(MlsctlError, match="200 times its size"):
        next(member(archive, "train.de").lines())


@pytest.mark.parametrize("kind", ["gz", "zip"])
def test_the_limit_on_members(saved, monkeypatch, kind):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    with pytest.raises(MlsctlError, match="limit of 2 members"):
        list(member(saved(PACKED[kind]), "corpus/test.de.sgm").lines())


@pytest.mark.parametrize("pack", [tar_of, zip_of, lambda members: tar_of(members, "")])
def test_a_member_that_is_cut_short_is_not_read_as_shorter(saved, pack):
    data = pack({"train.de": "".join(f"Satz {n}\n" for n in range(20_000)).encode()})
    with pytest.raises(MlsctlError, match="damaged"):
        list(member(saved(data[: len(data) // 2]), "train.de").lines())


@pytest.mark.parametrize(("offset", "value"), [(6, 99), (8, 1), (10, 99), (10, zipfile.ZIP_BZIP2)])
def test_a_zip_of_a_later_version_encrypted_or_oddly_packed(saved, offset, value):
    data = bytearray(zip_of({"train.de": b"eins"}))
    data[data.index(b"PK\x01\x02") + offset] = value
    with pytest.raises(MlsctlError, match="encrypted or packed by a method"):
        archives.check_whole(saved(data), "archive")
        list(member(saved(data), "train.de").lines())


def test_a_file_that_is_no_archive(saved):
    with pytest.raises(MlsctlError, match="not a tar or zip archive"):
        list(member(saved(b"<html>Not found</html>"), "train.de").lines())


@pytest.mark.parametrize("kind", ["tar", "gz", "zip"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(position=st.integers(0, 2000), noise=st.binary(min_size=1, max_size=4))
def test_a_damaged_archive_gives_lines_or_a_message(saved, kind, position, noise):
    data = bytearray(PACKED[kind])
    position %= len(data)
    data[position : position + len(noise)] = noise
    with suppress(MlsctlError):
        assert "\n" not in "".join(member(saved(data), "corpus/train.de").lines())
