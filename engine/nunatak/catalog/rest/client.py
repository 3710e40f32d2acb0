"""Requests to a REST catalog, with its configuration, authentication, retries and errors."""

import copy
import json
import math
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any, Self
from urllib.parse import quote, quote_plus, urlencode

from nunatak.catalog.rest import answers, settings
from nunatak.catalog.rest.answers import Forbidden, Malformed, RestError, Secrets
from nunatak.catalog.rest.auth import Auth, Basic, Google, auth_type, wants_sigv4
from nunatak.catalog.rest.oauth import OAuth
from nunatak.catalog.rest.retries import Retries, key_lifetime, may_have_applied, new_key
from nunatak.catalog.rest.routes import Routes
from nunatak.catalog.rest.settings import Properties
from nunatak.catalog.rest.sigv4 import SigV4
from nunatak.catalog.rest.transport import Reply, Silence, Transport, origin_of
from nunatak.iceberg.types import Json
from nunatak.storage.properties import first
from nunatak_sql.errors import (
    CommitStateUnknownError,
    Error,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)
from nunatak_sql.stopping import current_check, pause

_DELEGATION = "x-iceberg-access-delegation"
_CANNOT_DELEGATE = re.compile(r"(?i)credential|delegat|vend|signing")
_TRUSTED = "rest.trusted-uris"
_SECRET_FIELDS = ("_secret", "_token")
_MAX_PAGES = 100_000


class DoubtfulConflict(CommitStateUnknownError):
    """A 409 for a request that was sent again, and so may have lost to its own first copy."""


@dataclass(slots=True)
class _Call:
    method: str
    url: str = field(repr=False)
    body: bytes = field(default=b"", repr=False)
    headers: Properties = field(default_factory=dict, repr=False)
    repeatable_for: float = math.inf
    patient: bool = True  # whether to retry
    in_doubt: bool = False  # whether some attempt may have been applied


class RestClient:
    """Paths follow `/v1/{prefix}/`, encoded. A refusal is a RestError. Threads may share it."""

    def __init__(self, name: str, properties: Properties) -> None:
        """Signs in, and fetches the catalog's configuration."""
        own = {
            k.replace("_", "-") if k.startswith("auth.") else k: v for k, v in properties.items()
        }
        self.name = name
        self.properties = own
        self.secrets = Secrets(own)
        self._uri = _checked_uri(own.get("uri", ""))
        listed = own.get(_TRUSTED, "").replace(",", " ").split()
        self._trusted = {origin_of(uri) for uri in (self._uri, *listed)} - {None}
        self._token_url = first(own, "oauth2-server-uri", "auth.oauth2.token-url")
        self._transport = Transport(own)
        self._answered: set[str | None] = set()
        self._undelegated: set[str] = set()
        self._key_lifetime = 0.0
        self._headers = _headers_in(own)
        self._sigv4 = SigV4(own, self.secrets) if wants_sigv4(own) else None
        self.auth = self._auth_for(own)
        try:
            with answers.reading(name, "its configuration"):
                self._configure(own)
        except BaseException:
            self.close()
            raise

    def get(self, path: str, params: Properties | None = None, **options: Any) -> Json:
        return self._document(self.request("GET", path, params, **options), path)

    def post(self, path: str, body: Json, **options: Any) -> Json:
        return self._document(self.request("POST", path, body=body, **options), path)

    def delete(self, path: str, params: Properties | None = None, **options: Any) -> None:
        self.request("DELETE", path, params, **options)

    def request(
        self,
        method: str,
        path: str,
        params: Properties | None = None,
        *,
        body: Json | None = None,
        headers: Properties | None = None,
        changes: bool = False,
        keyed: bool = True,
        delegated: bool = False,
        patient: bool = True,
    ) -> Reply:
        """A reply of 2xx, or of 304 to a conditional request.

        One that `changes` something is sent again only where that is safe, and otherwise ends in
        CommitStateUnknownError. All but a GET are `keyed` for idempotency, if the server has that.
        A `delegated` one asks for access to storage. One that is not `patient` has no retries.
        """
        url = f"{self._uri}/{self.routes.base}{path}"
        if params:
            url += ("&" if "?" in url else "?") + urlencode(params, quote_via=quote)
        key_life = self._key_lifetime if keyed and method != "GET" else 0

        def attempt(delegation: str) -> Reply:
            sent = {**(headers or {}), _DELEGATION: delegation}
            sent["idempotency-key"] = new_key() if key_life else ""
            repeatable_for = key_life if changes else math.inf
            call = _Call(method, url, _encoded(body), sent, repeatable_for, patient)
            return self._change(call) if changes else self._send(call, self.auth)

        stated = self._headers.get(_DELEGATION)
        if not delegated or stated == "" or path in self._undelegated:
            return attempt("")
        try:
            return attempt(stated or "vended-credentials,remote-signing")
        except RestError as error:
            if error.status != 400 or not _CANNOT_DELEGATE.search(error.detail):
                raise
            if stated not in (None, "none"):
                raise OperationalError(
                    f"{error} To use your own keys, remove header.X-Iceberg-Access-Delegation."
                ) from None
        reply = attempt("")
        self._undelegated.add(path)
        return reply

    def call(self, method: str, url: str, body: Json | None, headers: Properties) -> Reply:
        """A request that changes nothing, to an address that the server has named."""
        if origin_of(url) is None:
            raise OperationalError(f"Catalog {self.name} named an endpoint that is not a URL.")
        sent = settings.checked_headers(headers)
        return self._send(_Call(method, url, _encoded(body), sent), self.auth)

    def pages(self, path: str, key: str) -> Iterator[object]:
        """The items under `key` of every page."""
        size = settings.number(self.properties, "rest-page-size", 0)
        token, seen = "", set[str]()
        while True:
            page = self.get(path, {"pageToken": token} | ({"pageSize": str(size)} if size else {}))
            yield from answers.member(page, key, list, [])
            if not (token := answers.member(page, "next-page-token", str, "")):
                return
            if token in seen or len(seen) >= _MAX_PAGES:
                raise Malformed("its pages never end")
            seen.add(token)

    def absolute(self, endpoint: str, base: str | None = None) -> str:
        is_absolute = endpoint.lower().startswith(("http://", "https://"))
        return (
            endpoint if is_absolute else f"{(base or self._uri).rstrip('/')}/{endpoint.lstrip('/')}"
        )

    def trusts(self, url: str) -> bool:
        """Whether the host may see our tokens and headers. Only the user can say so."""
        return origin_of(url) in self._trusted

    def require(self, method: str, route: str, ability: str) -> None:
        if not self.routes.has(method, route):
            raise self.lacks(ability)

    def lacks(self, ability: str) -> NotSupportedError:
        return NotSupportedError(f"Catalog {self.name} cannot {ability}.")

    def branch(self) -> Self:
        """A client on the same connections, which may `adopt` a table's settings."""
        return copy.copy(self)

    def adopt(self, config: Properties, auth: Auth) -> None:
        self._headers, self.auth = self._headers | _headers_in(config), auth

    def request_token(self, form: Properties, bearer: str | None, patient: bool) -> Json:
        url = self.absolute(self._token_url or "v1/oauth/tokens")
        if origin_of(url) is None:
            raise ProgrammingError("The catalog property oauth2-server-uri is not a URL.")
        self.secrets.learn(
            {k: quote_plus(v) for k, v in form.items() if k.endswith(_SECRET_FIELDS)}
        )
        headers = {"content-type": "application/x-www-form-urlencoded"}
        headers |= settings.checked_headers({"authorization": bearer or ""})
        try:
            reply = self._send(
                _Call("POST", url, urlencode(form).encode(), headers, patient=patient)
            )
            answer = answers.document(reply)
            self.secrets.learn({"token": answers.member(answer, "access_token", str)})
            return answer
        except RestError as error:
            status, cause = error.status, ": ".join(filter(None, (error.kind, error.detail)))
            cause = f"{status} {cause}".strip() if status else error.detail
        except Malformed as fault:
            status, cause = 200, f"its answer is no token ({fault})"
        names = "credential and scope" if status in (400, 401, 403) else "oauth2-server-uri"
        names += "" if status or self._token_url else " and uri"
        raise RestError(
            f"Cannot get a token for catalog {self.name} from {self._shown(url)}: {cause}. "
            f"Check {names}."
        )

    def close(self) -> None:
        self._transport.close()

    def _auth_for(self, properties: Properties) -> Auth:
        match auth_type(properties):
            case "basic":
                return Basic(properties)
            case "oauth2":
                return OAuth(properties, self.request_token)
            case "google":
                return Google(properties, self.secrets.quotable)
        return Auth()

    def _configure(self, own: Properties) -> None:
        config = self._fetch_config(own.get("warehouse"))
        defaults, overrides = (answers.text_map(config, key) for key in ("defaults", "overrides"))
        self.properties = merged = {**defaults, **own, **overrides}
        self.layers = defaults, own, overrides
        self.secrets.learn(defaults | overrides)
        self._move_to(merged["uri"].rstrip("/"))
        endpoints = answers.texts(config.get("endpoints") or [], "'endpoints'")
        self.routes = Routes(merged, endpoints)
        self._key_lifetime = key_lifetime(config.get("idempotency-key-lifetime"))
        self._headers = _headers_in(defaults) | self._headers | _headers_in(overrides)
        # Where secrets go for a token is never the server's to say, so only a ready one counts.
        if merged.get("token") != own.get("token"):
            self.auth = OAuth({**own, "token": merged["token"]}, self.request_token)

    def _fetch_config(self, warehouse: str | None) -> Json:
        query = f"?warehouse={quote(warehouse, safe='')}" if warehouse else ""
        try:
            config = answers.document(
                self._send(_Call("GET", f"{self._uri}/v1/config{query}"), self.auth)
            )
        except RestError as error:
            if error.status not in (400, 404):
                raise
            advice = f"Check warehouse ('{warehouse}')" if warehouse else "Set warehouse"
            raise OperationalError(
                f"{error} {advice}, and see that uri ends just before /v1."
            ) from None
        if not config.keys() & {"defaults", "overrides"} and config:
            raise Malformed("it has neither 'defaults' nor 'overrides'")
        return config

    def _move_to(self, uri: str) -> None:
        if origin_of(uri) is None or re.search(r"[?#]|://[^/]*@", uri):
            raise Malformed("the uri in it is not a plain HTTP address")
        is_signed_in = self._sigv4 or type(self.auth) is not Auth
        has_secrets = is_signed_in or self._headers.keys() - {_DELEGATION, "user-agent"}
        is_downgrade = self._uri.lower().startswith("https") and uri.lower().startswith("http:")
        if not self.trusts(uri) and (has_secrets or is_downgrade):
            raise OperationalError(
                f"Catalog {self.name} asks for its requests to go to {self._shown(uri)}. "
                f"If you trust that host with your credentials, add it to {_TRUSTED}."
            )
        self._uri = uri
        self._trusted.add(origin_of(uri))

    def _change(self, call: _Call) -> Reply:
        try:
            reply = self._send(call, self.auth)
            if reply.body.strip():  # a portal's web page is no confirmation
                self._document(reply, "a change")
            return reply
        except Error as error:
            if not call.in_doubt:
                raise
            is_conflict = isinstance(error, RestError) and error.status == 409
            raise (DoubtfulConflict if is_conflict else CommitStateUnknownError)(
                str(error)
            ) from None

    def _send(self, call: _Call, auth: Auth | None = None) -> Reply:
        retries, may_renew = Retries(self.properties, call.repeatable_for), True
        origin, auth = origin_of(call.url), auth if self.trusts(call.url) else None
        while True:
            current_check()()
            authorization = auth.header() if auth else None
            headers = self._headers_for(call, authorization)
            was_in_doubt, call.in_doubt = call.in_doubt, True
            outcome = self._transport.send(call.method, call.url, headers, call.body)
            call.in_doubt = was_in_doubt or may_have_applied(outcome)
            if isinstance(outcome, Reply):
                self._answered.add(origin)
                is_current = outcome.status == 304 and "if-none-match" in headers
                if 200 <= outcome.status < 300 or is_current:
                    return outcome
                if (
                    outcome.status in (401, 419)
                    and auth
                    and may_renew
                    and auth.renew(authorization)
                ):
                    may_renew = False
                    continue
            elif not outcome.was_sent and origin not in self._answered:
                raise self._failure(call, outcome)  # likelier a wrong address than an outage
            if not call.patient or (wait := retries.wait_after(outcome)) is None:
                raise self._failure(call, outcome)
            pause(wait)

    def _headers_for(self, call: _Call, authorization: str | None) -> dict[str, str]:
        is_trusted = self.trusts(call.url)
        headers = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": _agent()}
        headers["content-type"] = "application/json" if call.body else ""
        if is_trusted:
            headers |= {**self._headers, _DELEGATION: ""}
        if authorization:
            self.secrets.learn({"authorization": authorization})
            headers |= settings.checked_headers({"authorization": authorization})
        headers = {name: value for name, value in (headers | dict(call.headers)).items() if value}
        if self._sigv4 and is_trusted:
            return self._sigv4.signed(call.method, call.url, headers, call.body)
        return headers

    def _failure(self, call: _Call, outcome: Reply | Silence) -> RestError:
        if isinstance(outcome, Silence):
            reason = self.secrets.quotable(outcome.reason)
            advice = "" if outcome.was_sent else " Check uri, and that the server is running."
            verb = "Got no answer from" if outcome.was_sent else "Cannot reach"
            message = f"{verb} catalog {self.name} at {origin_of(call.url)}: {reason}.{advice}"
            return RestError(message, detail=reason)
        kind, detail = map(self.secrets.quotable, answers.complaint(outcome))
        said = " ".join(filter(None, (str(outcome.status), kind))) + (detail and f": {detail}")
        request = f"{call.method} {self._shown(call.url)}"
        message = (
            f"Catalog {self.name} answered {request} with {said}. {self._advice(call, outcome)}"
        )
        refusal = Forbidden if outcome.status == 403 else RestError
        return refusal(message.strip(), outcome.status, kind, detail)

    def _advice(self, call: _Call, reply: Reply) -> str:
        if 300 <= reply.status < 400 and (target := reply.headers.get("location")):
            return f"Redirects are not followed: if {self._shown(target)} is right, change uri."
        if reply.status not in (401, 403, 419):
            return ""
        if not self.trusts(call.url):
            return f"It was sent no token: if you trust that host, add it to {_TRUSTED}."
        advice = (self._sigv4 or self.auth).advice
        return f"{advice} Or ask for the privilege." if reply.status == 403 else advice

    def _shown(self, url: str) -> str:
        return self.secrets.quotable(url.partition("?")[0])

    def _document(self, reply: Reply, subject: str) -> Json:
        with answers.reading(self.name, subject.partition("?")[0]):
            return answers.document(reply)


def _checked_uri(uri: str) -> str:
    if origin_of(uri) is None or re.search(r"[?#\s]", uri):
        raise ProgrammingError(
            "A REST catalog needs the property uri: an address such as https://host/api/catalog."
        )
    if re.search(r"://[^/]*@", uri):
        raise ProgrammingError(
            "A REST catalog's uri cannot hold a user or a password. Set rest.auth.type to basic, "
            "with rest.auth.basic.username and rest.auth.basic.password."
        )
    return uri.rstrip("/")


def _headers_in(properties: Properties) -> dict[str, str]:
    return settings.checked_headers(settings.under(properties, "header."))


def _encoded(body: Json | None) -> bytes:
    return b"" if body is None else json.dumps(body, separators=(",", ":")).encode()


@cache
def _agent() -> str:
    """Nunatak is both the engine and the Iceberg library."""
    return f"nunatak/{metadata.version('nunatak')} (python/{platform.python_version()})"
