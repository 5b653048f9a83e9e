"""One file over HTTP, continued by range from wherever an earlier attempt stopped."""

import ipaddress
import logging
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from itertools import count
from pathlib import Path

import httpx

from mlsctl import __version__, progress
from mlsctl.data.readers.lines import MAX_BYTES
from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.files import read_json, write_json, writing_to

log = logging.getLogger(__name__)

ATTEMPTS = 5
"""How many attempts in a row may fail without getting any further."""
PAUSE_SECONDS = 1.0
"""After the first of those. It doubles with each, so a server has 15 s to come back."""
LONGEST_WAIT_SECONDS = 120
"""A server whose Retry-After asks for more gives way to the next mirror."""
TIMEOUT = httpx.Timeout(60, connect=15)

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_TRANSIENT_ERRORS = (
    httpx.ReadError,
    httpx.ReadTimeout,
    httpx.RemoteProtocolError,
    httpx.WriteError,
)
_CONTENT_RANGE = re.compile(r"bytes (\d{1,20})-\d+/(\d{1,20}|\*)")


class _Interrupted(MlsctlError):
    """A failure that another attempt may get past."""

    def __init__(self, cause: str, retry_after: int = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class _Unreachable(_Interrupted):
    """No connection was made. It is retried only if the server has been there a moment ago."""


def transfer(url: str, part: Path, description: str, size: int | None = None) -> None:
    """Complete `part` from `url`. After a failure, it keeps what a later call can continue."""
    furthest, failures = _size(part), 0
    with (
        _unlogged(),
        _client(url) as client,
        progress.task(description, size, "bytes", furthest) as task,
    ):
        for attempt in count():
            try:
                _attempt(client, url, part, size, task)
                return
            except _Interrupted as failure:
                failures = 0 if _size(part) > furthest else failures + 1
                furthest = max(furthest, _size(part))
                if failures == ATTEMPTS or (attempt == 0 and isinstance(failure, _Unreachable)):
                    raise
                if failure.retry_after:
                    log.info("The server asks for a pause of %d s. Waiting.", failure.retry_after)
                pause = PAUSE_SECONDS * 2 ** (failures - 1) if failures else 0
                time.sleep(max(pause, failure.retry_after))


def complete(part: Path, path: Path) -> None:
    """Give a finished transfer its name. That comes last, since nothing is tidied after it."""
    _version_file(part).unlink(missing_ok=True)
    part.replace(path)


def discard(part: Path) -> None:
    """Forget a transfer, so that the next starts from the first byte."""
    part.unlink(missing_ok=True)
    _version_file(part).unlink(missing_ok=True)


@contextmanager
def _unlogged() -> Iterator[None]:
    """httpx logs each address whole, with its password and token."""
    logger, dropping = logging.getLogger("httpx"), logging.Filter(__name__)
    logger.addFilter(dropping)
    try:
        yield
    finally:
        logger.removeFilter(dropping)


def _client(url: str) -> httpx.Client:
    try:
        return httpx.Client(
            # Ranges and checksums count the file's own bytes, so none may be re-encoded.
            headers={"Accept-Encoding": "identity", "User-Agent": f"mlsctl/{__version__}"},
            follow_redirects=True,
            timeout=TIMEOUT,
            trust_env=not _is_loopback(httpx.URL(url).host),  # A proxy has another loopback.
        )
    except (ImportError, OSError) as error:
        raise MlsctlError(f"the proxy or certificate settings cannot be used ({error})") from None
    except (ValueError, httpx.InvalidURL):  # Their messages may quote a password.
        raise MlsctlError("the address, or that of the proxy, is malformed") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _attempt(
    client: httpx.Client, url: str, part: Path, size: int | None, task: progress.Task
) -> None:
    try:
        with client.stream("GET", url, headers=_range_headers(part)) as response:
            start, total = _extent(response, part)
            if start == 0:
                discard(part)
                write_json(_version_file(part), {"version": _version(response)})
            task.total = total or size
            _receive(response, part, size or MAX_BYTES, task)
    except _TRANSIENT_ERRORS as error:
        reason = "timed out" if isinstance(error, httpx.ReadTimeout) else "was cut"
        raise _Interrupted(f"the connection {reason} after {_size(part):,} bytes") from None
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        raise _Unreachable(f"cannot be reached ({str(error) or type(error).__name__})") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise MlsctlError(f"cannot be reached ({str(error) or type(error).__name__})") from None
    # With no length from the server, a cut looks like the end of the file.
    if _size(part) < (total or size or 0):
        raise _Interrupted(f"the connection was cut after {_size(part):,} bytes")


def _range_headers(part: Path) -> dict[str, str]:
    if not _size(part):
        return {}
    try:
        version = read_json(_version_file(part)).get("version")
    except DamagedFileError:
        return {}
    return {"Range": f"bytes={_size(part)}-"} | ({"If-Range": version} if version else {})


def _extent(response: httpx.Response, part: Path) -> tuple[int, int | None]:
    """Where the response's first byte belongs, and the size of the whole file if it is told."""
    status = response.status_code
    if status == httpx.codes.OK:
        length = response.headers.get("Content-Length", "")
        return 0, int(length) if length.isdecimal() else None
    # The server's own phrase may repeat the address.
    answer = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if status in (httpx.codes.PARTIAL_CONTENT, httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE):
        told = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if told and int(told[1]) in (0, _size(part)):
            return int(told[1]), None if told[2] == "*" else int(told[2])
        discard(part)
        raise _Interrupted(f"{answer}, without the range that was asked for")
    if status not in _TRANSIENT_STATUSES:
        raise MlsctlError(answer)
    if (seconds := _retry_after(response)) > LONGEST_WAIT_SECONDS:
        raise MlsctlError(f"{answer}, and it asks for a pause of {seconds:,} s")
    raise _Interrupted(answer, seconds)


def _retry_after(response: httpx.Response) -> int:
    """The seconds that the server asks for, as a number or as a date by its own clock."""
    asked = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,20}", asked):
        return int(asked)
    then, now = parsedate_tz(asked), parsedate_tz(response.headers.get("Date", ""))
    try:
        seconds = mktime_tz(then) - (mktime_tz(now) if now else time.time()) if then else 0
    except (ValueError, OverflowError):
        return 0
    return max(math.ceil(seconds), 0)


def _version(response: httpx.Response) -> str:
    """What tells the server, on a resume, which version of the file we have the start of."""
    tag = response.headers.get("ETag", "")
    version = tag if tag.startswith('"') else response.headers.get("Last-Modified", "")
    return version if version.isascii() else ""


def _receive(response: httpx.Response, part: Path, limit: int, task: progress.Task) -> None:
    with writing_to(part), part.open("ab") as file:
        for block in response.iter_raw():
            file.write(block)
            task.update(file.tell())
            if file.tell() > limit:
                break
    if _size(part) > limit:
        discard(part)
        raise MlsctlError(f"it sent more than the {limit:,} bytes expected")


def _size(part: Path) -> int:
    return part.stat().st_size if part.exists() else 0


def _version_file(part: Path) -> Path:
    return part.with_name(f"{part.name}.json")
