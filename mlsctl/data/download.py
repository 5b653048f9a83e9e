"""Files that a recipe names: from the first mirror that works, checked, and kept in the cache."""

import hashlib
import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import Field, PositiveInt, field_validator, model_validator

from mlsctl import progress
from mlsctl.data.archives import check_whole
from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.files import clear_dead_locks, fingerprint, locked, read_json, shipped, write_json
from mlsctl.settings import Settings
from mlsctl.workspace import cache_folder

log = logging.getLogger(__name__)

_HASH_BLOCK_BYTES = 1 << 20
_START_BYTES = 1024
_HIDDEN = "***"
_WEB_PAGE = re.compile(rb"<(!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)
_SIGNATURES = {
    ".gz": b"\x1f\x8b",
    ".tgz": b"\x1f\x8b",
    ".bz2": b"BZh",
    ".xz": b"\xfd7z",
    ".zip": b"PK",
}


@cache
def _shipped_addresses() -> set[str]:
    recipes = (path.read_text("utf-8") for path in shipped("data").rglob("*.yaml"))
    return set(re.findall(r"url: (\S+)", "\n".join(recipes)))


class _Unchecked(str):
    """Text that a message about a mistaken recipe may quote. It may be a malformed address."""

    def __repr__(self) -> str:
        return f"'{_HIDDEN}'" if re.search("[@?#;]|//", self) else super().__repr__()


def unquotable(value: Any) -> Any:
    """`value`, such that a refusal of it shows no text that could hold a password or token."""
    if isinstance(value, dict):
        return {key: unquotable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [unquotable(item) for item in value]
    return _Unchecked(value) if isinstance(value, str) else value


class Mirror(Settings):
    """One address of a file. Mirrors may be repacked, so each has its own checksums."""

    url: str = Field(repr=False)
    """An http or https address."""
    sha256: str | None = Field(None, pattern="^[0-9a-fA-F]{64}$")
    """The file's SHA-256."""
    md5: str | None = Field(None, pattern="^[0-9a-fA-F]{32}$")
    """The file's MD5."""
    git_blob: str | None = Field(None, pattern="^[0-9a-fA-F]{40}$")
    """What `git hash-object` prints for the file."""
    size: PositiveInt | None = None
    """The file's size in bytes."""

    @model_validator(mode="before")
    @classmethod
    def _from_address(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    @field_validator("url")
    @classmethod
    def _is_web_address(cls, url: str) -> str:
        with suppress(ValueError):  # Its message would quote a part of the address.
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return url
        raise ValueError(
            "it should be an http:// or https:// address, with any / ? # in a password as "
            "%2F %3F %23"
        )

    @property
    def shown_url(self) -> str:
        """The address for any output: a shipped one whole, and of others the host and file."""
        if self.url in _shipped_addresses():
            return self.url
        parts = urlsplit(self.url)
        _, at, host = parts.netloc.rpartition("@")
        folder, _, name = re.sub(";[^/]*", f";{_HIDDEN}", parts.path).rpartition("/")
        path = f"/{_HIDDEN}/{name}" if folder else f"/{name}"
        query = f"?{_HIDDEN}" if parts.query else ""
        return f"{parts.scheme}://{_HIDDEN if at else ''}{at}{host}{path}{query}"

    @property
    def file_name(self) -> str:
        """The last part of the address, made safe as one file's name."""
        name = PurePosixPath(unquote(re.sub(";[^/]*", "", urlsplit(self.url).path))).name
        return re.sub(r"[^\w.+ -]", "_", name)[-60:].lstrip(".") or "download"

    @property
    def checksums(self) -> dict[str, str]:
        stated = {"sha256": self.sha256, "md5": self.md5, "git_blob": self.git_blob}
        return {kind: value.lower() for kind, value in stated.items() if value}


class Download(Settings):
    """A file that a recipe needs."""

    mirrors: tuple[Mirror, ...] = Field(min_length=1)
    """Its addresses, in the order to try them."""

    @model_validator(mode="before")
    @classmethod
    def _without_quoting(cls, value: Any) -> Any:
        return unquotable(value)


@dataclass(frozen=True)
class Fetched:
    path: Path
    sha256: str
    verified: bool
    """Whether it matched a checksum of the recipe."""
    mirror: Mirror
    """The mirror that it came from, or whose file name it has."""


def fetch(download: Download) -> Fetched:
    """The cached copy from any mirror, or else a new one from the first mirror that works."""
    for mirror in download.mirrors:
        if fetched := _cached(mirror):
            clear_dead_locks(_folder(mirror).parent)  # This file's would never be taken again.
            return fetched
    failures: list[str] = []
    for mirror in download.mirrors:
        if failures:
            log.warning("%s. Trying the next mirror.", failures[-1])
        with locked(_folder(mirror).with_suffix(".lock"), mirror.file_name, wait=True):
            try:
                return _cached(mirror) or _download(mirror)
            except MlsctlError as failure:
                failures.append(f"{mirror.shown_url}: {failure.cause.rstrip('.')}")
    name = download.mirrors[0].file_name
    raise MlsctlError(
        "\n  ".join([f"Could not download {name}. Tried:", *failures]),
        f"Try again later, or put {name} in a folder yourself and give it with --from DIR.",
    )


def find_local(download: Download, folder: Path) -> Fetched | None:
    """A copy in `folder` under any mirror's file name. One that matches a checksum comes first."""
    found = []
    for mirror in download.mirrors:
        if (path := folder / mirror.file_name).is_file():
            seen = _checksums(path, mirror)
            mismatch = _mismatch(path, mirror, seen)
            fetched = Fetched(path, seen["sha256"], bool(mirror.checksums) and not mismatch, mirror)
            if fetched.verified:
                return fetched
            found.append((fetched, mismatch))
    if not found:
        return None
    fetched, mismatch = min(found, key=lambda candidate: bool(candidate[1]))
    check_whole(fetched.path, str(fetched.path))
    if mismatch:
        log.warning("%s is not the recipe's file: %s.", fetched.path, mismatch)
    return fetched


def _folder(mirror: Mirror) -> Path:
    return cache_folder() / "downloads" / fingerprint(mirror.url)[:16]


def _record(mirror: Mirror) -> Path:
    return _folder(mirror).with_suffix(".json")


def _cached(mirror: Mirror) -> Fetched | None:
    path = _folder(mirror) / mirror.file_name
    if not path.is_file():
        return None
    try:
        recorded = read_json(_record(mirror)).get("sha256")
    except DamagedFileError:
        return None
    seen = _checksums(path, mirror)
    if seen["sha256"] != recorded or _mismatch(path, mirror, seen):
        return None
    return Fetched(path, seen["sha256"], bool(mirror.checksums), mirror)


def _download(mirror: Mirror) -> Fetched:
    # httpx is slow to import.
    from mlsctl.data.transfer import complete, discard, transfer

    part, path = _folder(mirror).with_suffix(".part"), _folder(mirror) / mirror.file_name
    continued = part.exists()
    transfer(mirror.url, part, f"Downloading {mirror.file_name}", mirror.size)
    try:
        sha256 = _accept(part, mirror)
    except MlsctlError:
        discard(part)
        if continued:  # The fault may lie in what an earlier command left.
            return _download(mirror)
        raise
    write_json(_record(mirror), {"sha256": sha256})
    path.parent.mkdir(exist_ok=True)
    complete(part, path)
    if not mirror.checksums:
        log.info("The recipe has no checksum for %s. Its SHA-256 is %s.", path.name, sha256)
    return Fetched(path, sha256, bool(mirror.checksums), mirror)


def _accept(part: Path, mirror: Mirror) -> str:
    """The SHA-256 of a finished transfer, if it is the file that was wanted."""
    seen = _checksums(part, mirror)
    mismatch = _mismatch(part, mirror, seen)
    if mirror.checksums and not mismatch:
        return seen["sha256"]
    with part.open("rb") as file:
        start = file.read(_START_BYTES)
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and _WEB_PAGE.search(start):
        raise MlsctlError("it sent a web page, not the file")
    if mismatch or not start:
        raise MlsctlError(mismatch or "it sent an empty file")
    suffix = PurePosixPath(mirror.file_name).suffix.lower()
    if not start.startswith(_SIGNATURES.get(suffix, b"")):
        raise MlsctlError(f"what it sent is not a {suffix} file")
    check_whole(part, "what it sent")
    return seen["sha256"]


def _checksums(path: Path, mirror: Mirror) -> dict[str, str]:
    """The file's SHA-256, and each other checksum that the mirror states, in one pass."""
    size = path.stat().st_size
    digests = {
        "sha256": hashlib.sha256(),
        "md5": hashlib.md5(usedforsecurity=False),
        "git_blob": hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False),
    }
    wanted = {kind: digests[kind] for kind in {"sha256", *mirror.checksums}}
    with (
        path.open("rb") as file,
        progress.task(f"Checking {mirror.file_name}", size, "bytes") as task,
    ):
        while block := file.read(_HASH_BLOCK_BYTES):
            for digest in wanted.values():
                digest.update(block)
            task.advance(len(block))
    return {kind: digest.hexdigest() for kind, digest in wanted.items()}


def _mismatch(path: Path, mirror: Mirror, seen: dict[str, str]) -> str:
    for kind, expected in mirror.checksums.items():
        if seen[kind] != expected:
            return f"its {kind} checksum is {seen[kind]}, but the recipe has {expected}"
    if mirror.size not in (None, size := path.stat().st_size):
        return f"it has {size:,} bytes, but the recipe has {mirror.size:,}"
    return ""
