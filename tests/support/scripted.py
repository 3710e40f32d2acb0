"""A server on loopback that gives whatever answers a test scripts, right or wrong."""

import json
import ssl
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from support.proxy import Request

# A status, a body (bytes, or else JSON) and perhaps headers. None cuts the connection.
Answer = tuple[int, object] | tuple[int, object, Mapping[str, str]] | None


class Scripted:
    """`script` gives answers by how the path ends; the last of a list is repeated."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.requests: list[Request] = []
        self.script: dict[str, list[Answer] | Callable[[Request], Answer]] = {}
        self.configure()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.scripted = self
        if tls is not None:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def configure(self, **config: object) -> None:
        self.script["/v1/config"] = [(200, {"defaults": {}, "overrides": {}, **config})]

    def to(self, ending: str) -> list[Request]:
        return [each for each in self.requests if each.path.partition("?")[0].endswith(ending)]

    def answer(self, request: Request) -> Answer:
        self.requests.append(request)
        for ending, answers in self.script.items():
            if request.path.partition("?")[0].endswith(ending):
                if callable(answers):
                    return answers(request)
                return answers.pop(0) if len(answers) > 1 else answers[0]
        return 404, b"404 page not found"


def refusal(status: int, message: str = "no", kind: str = "SomeException") -> Answer:
    return status, {"error": {"message": message, "type": kind, "code": status}}


def told(error: BaseException | None) -> str:
    """All that an error carries, with the causes that a traceback would leave out."""
    text = ""
    while error is not None:
        text += "".join(traceback.format_exception_only(error)) + repr(vars(error))
        error = error.__cause__ or error.__context__
    return text


class _Server(ThreadingHTTPServer):
    scripted: Scripted


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def log_message(self, *arguments: object) -> None:
        pass

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        sent = self.rfile.read(int(headers.get("content-length", 0)))
        answer = self.server.scripted.answer(Request(self.command, self.path, headers, sent))
        if answer is None:
            self.close_connection = True
            return
        status, body, extra = (*answer, {})[:3]
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        for name, value in {"content-length": str(len(data)), **extra}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = _serve
