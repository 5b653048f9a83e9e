"""An HTTP server on loopback for tests, with ranges and faults, and archives for it to serve."""

import hashlib
import io
import re
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Served:
    """A file, and how the server misbehaves when asked for it."""

    body: bytes
    statuses: list[int] = field(default_factory=list)
    """Errors to answer with, one a request, before the file is served."""
    cuts: list[int] = field(default_factory=list)
    """How many bytes to send before closing the connection, one entry a request."""
    ranges: bool = True
    tells_length: bool = True
    redirect: str | None = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    path: str
    range: str | None
    authorization: str | None


class Server(ThreadingHTTPServer):
    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.files = {}
        self.requests = []

    def url(self, name):
        return f"http://127.0.0.1:{self.server_port}/{name}"

    def add(self, name, body, **faults):
        """Serve `body` at `name`, and return its address. `faults` are `Served`'s fields."""
        self.files[f"/{name}"] = Served(body, **faults)
        return self.url(name)


@contextmanager
def serving(port=0):
    with Server(port) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def tar_of(members, compression="gz"):
    """A tar archive of {name: bytes}. `compression` is gz, bz2, xz or empty."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, body in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(body)
            archive.addfile(entry, io.BytesIO(body))
    return packed.getvalue()


def zip_of(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, body in members.items():
            archive.writestr(name, body)
    return packed.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(
            Request(self.path, self.headers["Range"], self.headers["Authorization"])
        )
        served = self.server.files.get(self.path)
        if served is None:
            self.send_error(404)
        elif served.statuses:
            self._answer(served.statuses.pop(0), served.headers, b"")
        elif served.redirect:
            self._answer(302, {"Location": served.redirect}, b"")
        else:
            self._send_file(served)

    def _send_file(self, served):
        size, tag = len(served.body), f'"{hashlib.sha256(served.body).hexdigest()[:16]}"'
        status, start, headers = 200, 0, {"ETag": tag}
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")
        if asked and served.ranges and self.headers["If-Range"] in (None, tag):
            status, start = 206, int(asked[1])
            if start >= size:
                self._answer(416, {"Content-Range": f"bytes */{size}"}, b"")
                return
            headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
        if served.tells_length:
            headers["Content-Length"] = str(size - start)
        end = start + served.cuts.pop(0) if served.cuts else size
        self._answer(status, headers | served.headers, served.body[start:end])

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # The client may refuse a file before its end.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
