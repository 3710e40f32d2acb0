"""An HTTP proxy on loopback that records requests, and breaks the ones that a test chooses."""

import http.client
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import urlsplit

_HOP_HEADERS = {"connection", "keep-alive", "transfer-encoding", "expect"}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Mapping[str, str]  # by name in lower case
    body: bytes


@dataclass(frozen=True)
class Fault:
    """Answer with `status`, or with None cut the connection.

    With `applied`, the server gets the request first; a cut then comes halfway through the body.
    """

    status: int | None = None
    applied: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""


class Proxy:
    """The Host header passes unchanged, so signatures made for `url` hold at the server."""

    def __init__(self, upstream: str) -> None:
        self.requests: list[Request] = []
        self.choose: Callable[[Request], Fault | None] = lambda request: None
        self.upstream = urlsplit(upstream).netloc
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512
    proxy: Proxy


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments: object) -> None:
        pass

    def _relay(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self._body(headers))
        self.server.proxy.requests.append(request)
        fault = self.server.proxy.choose(request)
        if fault is None:
            self._answer(*self._forward(request))
            return
        answer = self._forward(request) if fault.applied else None
        if fault.status is not None:
            self._answer(fault.status, fault.headers, fault.body)
            return
        if answer and answer[2]:
            self._answer(*answer, sent=len(answer[2]) // 2)
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _relay

    def _body(self, headers: Mapping[str, str]) -> bytes:
        if headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0], 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def _forward(self, request: Request) -> tuple[int, Mapping[str, str], bytes]:
        headers = {k: v for k, v in request.headers.items() if k not in _HOP_HEADERS}
        with closing(http.client.HTTPConnection(self.server.proxy.upstream)) as connection:
            connection.request(request.method, request.path, request.body or None, headers)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()

    def _answer(
        self, status: int, headers: Mapping[str, str], body: bytes, sent: int | None = None
    ) -> None:
        self.send_response_only(status)
        kept = {k.lower(): v for k, v in headers.items() if k.lower() not in _HOP_HEADERS}
        for name, value in {"content-length": str(len(body)), **kept}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:sent])
