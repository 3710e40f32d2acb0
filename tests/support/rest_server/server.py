"""The server: HTTP, the config call, routing and idempotency keys."""

import json
import re
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import quote, unquote

from support.rest_server.delegation import Delegation
from support.rest_server.features import Features
from support.rest_server.routes import ROUTES, Route
from support.rest_server.store import Store
from support.rest_server.tokens import Tokens
from support.rest_server.wire import (
    Answer,
    Json,
    Name,
    Namespace,
    Refusal,
    Request,
    Violation,
    demand,
    dotted,
    match,
)

_UUID7 = re.compile(r"[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}", re.I)


class RestServer:
    """`warehouse` is a folder or an S3 location; `features` are the fields of `Features`.

    On leaving, it fails the test if a client broke the protocol, even if the client hid the
    refusal. A test that does so on purpose clears `violations`.
    """

    def __init__(
        self, warehouse: object, *, storage: Mapping[str, str] | None = None, **features: Any
    ) -> None:
        self.features = Features(**features)
        self.store = Store(str(warehouse), storage or {})
        self.tokens = Tokens(self.features)
        self.delegation = Delegation(self.features, storage or {})
        self.routes: dict[str, Route] = dict(ROUTES)
        self.requests: list[Request] = []
        self.violations: list[str] = []
        self._answered: dict[str, tuple[object, Answer]] = {}  # by idempotency key
        self._lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.catalog = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        self._http.shutdown()
        self._http.server_close()
        assert not self.violations, "\n".join(self.violations)

    @property
    def properties(self) -> dict[str, str]:
        """All that a client needs."""
        features = self.features
        own = {
            "uri": self.url,
            "warehouse": features.warehouse_name,
            "token": features.token,
            "credential": features.credential,
        }
        return self.delegation.client_properties | {k: v for k, v in own.items() if v}

    def table_path(self, name: Name) -> str:
        namespace = self.features.separator.join(quote(level, safe="") for level in name[0])
        parts = (self.features.prefix, "namespaces", namespace, "tables", quote(name[1], safe=""))
        return "/v1/" + "/".join(filter(None, parts))

    def levels(self, namespace: str) -> Namespace:
        """The usual separator holds beside the one that is offered."""
        text = namespace.replace(unquote(self.features.separator), "\x1f")
        return tuple(text.split("\x1f")) if text else ()

    def labels(self, name: Name) -> Json:
        labels = self.features.labels.get(dotted(name))
        return {"labels": labels} if labels else {}

    def answer(self, request: Request) -> tuple[Answer, bytes]:
        with self._lock:
            self.requests.append(request)
            try:
                answer = self._once(request)
            except Refusal as refusal:
                answer = self._refused(request, refusal)
            except Exception:
                answer = self._refused(request, Violation(traceback.format_exc(), 500))
            request.status = answer.status
            return answer, b"" if answer.body is None else json.dumps(answer.body).encode()

    def _refused(self, request: Request, refusal: Refusal) -> Answer:
        if isinstance(refusal, Violation):
            self.violations.append(f"{request.method} {request.path}: {refusal}")
        error = {"message": str(refusal), "type": refusal.kind, "code": refusal.status}
        return Answer(refusal.status, {"error": error})

    def _once(self, request: Request) -> Answer:
        route = self._route(request)
        if not request.endpoint.endswith("/oauth/tokens"):
            self.tokens.check(request)
        unknown = request.query.keys() - set(route.query)
        demand(not unknown, f"Unknown query parameters: {sorted(unknown)}")
        key = request.headers.get("idempotency-key")
        if key is None:
            return route.handler(self, request)
        demand(self.features.idempotency, "Idempotency keys were not offered")
        demand(_UUID7.fullmatch(key), f"The idempotency key is not a UUIDv7: {key}")
        content = request.method, request.path, request.body
        if key not in self._answered:
            try:
                self._answered[key] = content, route.handler(self, request)
            except Refusal as refusal:
                self._answered[key] = content, self._refused(request, refusal)
        first, answer = self._answered[key]
        demand(first == content, "The idempotency key was used for another request")
        return answer

    def _offered(self) -> dict[str, Route]:
        return {
            endpoint: route
            for endpoint, route in self.routes.items()
            if all(getattr(self.features, need) for need in route.needs)
            and endpoint not in self.features.without
        }

    def _route(self, request: Request) -> Route:
        path = request.path.partition("?")[0]
        routes = {
            "GET /v1/config": Route(RestServer._config, query=["warehouse"]),
            "POST /v1/oauth/tokens": Route(lambda _, request: self.tokens.grant(request)),
            **self._offered(),
        }
        for endpoint, route in routes.items():
            parts = match(endpoint, self.features.prefix, f"{request.method} {path}")
            if parts is not None:
                request.endpoint, request.parts = endpoint, parts
                request.namespace = self.levels(unquote(parts.get("namespace", "")))
                return route
        if self.features.endpoints:
            raise Violation("No such endpoint was offered", 404)
        raise Refusal(404, "NotFoundException", "No such route")

    def _config(self, request: Request) -> Answer:
        features, asked = self.features, request.query.get("warehouse")
        if features.warehouse_name not in (None, asked):
            if asked is None:
                raise Refusal(400, "BadRequestException", "Please specify a warehouse")
            raise Refusal(404, "NoSuchWarehouseException", f"Unable to find warehouse {asked}")
        overrides = dict(features.overrides)
        if features.prefix:
            overrides["prefix"] = features.prefix
        if features.separator != "%1F":
            overrides["namespace-separator"] = features.separator
        config: Json = {"defaults": dict(features.defaults), "overrides": overrides}
        if features.endpoints:
            config["endpoints"] = list(self._offered())
        if features.idempotency:
            config["idempotency-key-lifetime"] = "PT30M"
        return Answer(200, config)


class _Http(ThreadingHTTPServer):
    request_queue_size = 512
    catalog: RestServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Http

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments: object) -> None:
        pass

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        sent = self.rfile.read(int(headers.get("content-length", 0)))
        answer, body = self.server.catalog.answer(Request(self.command, self.path, headers, sent))
        self.send_response_only(answer.status)
        described = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        for name, value in {**(described if body else {}), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve
