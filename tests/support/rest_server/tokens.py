"""Who may call the catalog: fixed tokens, OAuth2 and the tokens of single tables."""

import base64
import math
import secrets
import time
from urllib.parse import parse_qsl

from support.rest_server.features import Features
from support.rest_server.wire import Answer, Name, Refusal, Request, demand

_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
_ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"


class Tokens:
    def __init__(self, features: Features) -> None:
        self.features = features
        self.issued: dict[str, float] = {}  # each with the time when it expires
        self.of_tables: dict[Name, str] = {}

    def expire(self) -> None:
        """Every OAuth2 token so far, whatever its holder was told."""
        self.issued = dict.fromkeys(self.issued, 0)

    def of_table(self, name: Name) -> str:
        return self.of_tables.setdefault(name, f"table-token-{secrets.token_hex(8)}")

    def check(self, request: Request) -> None:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.features.table_tokens and "table" in request.parts:
            if token == self.of_tables.get(request.name):
                return
            is_first_contact = request.method != "POST" and request.endpoint.endswith("{table}")
            if not is_first_contact and request.name in self.of_tables:
                raise Refusal(403, "ForbiddenException", "This needs the table's own token")
        if not (self.features.token or self.features.credential):
            return
        expiry = math.inf if token == self.features.token else self.issued.get(token)
        if expiry is None:
            raise Refusal(401, "NotAuthorizedException", "Not authorized")
        if expiry < time.time():
            raise Refusal(self.features.expired_status, "NotAuthorizedException", "Token expired")

    def grant(self, request: Request) -> Answer:
        kind = request.headers.get("content-type", "")
        demand(kind.startswith("application/x-www-form-urlencoded"), f"{kind!r} is not a form")
        form = dict(parse_qsl(request.body.decode()))
        if form.get("grant_type") == "client_credentials":
            if _credential(request, form) != self.features.credential:
                return Answer(401, {"error": "invalid_client", "error_description": "Bad secret"})
        elif form.get("grant_type") == _EXCHANGE:
            demand("subject_token_type" in form, "An exchange needs subject_token_type")
            if self.issued.get(form.get("subject_token", ""), 0) < time.time():
                return Answer(400, {"error": "invalid_grant"})
        else:
            return Answer(400, {"error": "unsupported_grant_type"})
        token, lifetime = f"token-{secrets.token_hex(8)}", self.features.token_lifetime
        self.issued[token] = time.time() + lifetime
        kinds = {"token_type": "bearer", "issued_token_type": _ACCESS_TOKEN}
        return Answer(200, {"access_token": token, "expires_in": math.ceil(lifetime), **kinds})


def _credential(request: Request, form: dict[str, str]) -> str:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme == "Basic":
        return base64.b64decode(value).decode()
    return ":".join(form[key] for key in ("client_id", "client_secret") if key in form)
