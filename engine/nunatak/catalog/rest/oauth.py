"""OAuth2 bearer tokens, renewed before they expire."""

import base64
import json
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from nunatak.catalog.rest.answers import RestError
from nunatak.catalog.rest.auth import Auth
from nunatak.catalog.rest.settings import Properties, number
from nunatak.catalog.settings import flag
from nunatak.iceberg.types import Json
from nunatak.storage.properties import first
from nunatak_sql.errors import OperationalError, ProgrammingError, QueryInterruptedError

TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"

_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
_EARLIEST_SECONDS = 300
_PAUSE_SECONDS = 10

# Posts a form with an Authorization header, if any, and says whether to retry.
RequestToken = Callable[[Properties, str | None, bool], Json]


class OAuth(Auth):
    """With an `actor`, the token is what a table's configuration gave us to exchange."""

    def __init__(
        self, properties: Properties, request: RequestToken, actor: Auth | None = None
    ) -> None:
        self._request = request
        self._lock = threading.RLock()
        self._actor = actor
        self._subject = next(((k, v) for k, v in properties.items() if TOKEN_TYPE in k), None)
        self._client = _client_of(properties)
        self._scope = {"scope": first(properties, "scope", "auth.oauth2.scope") or "catalog"}
        self._scope |= {k: properties[k] for k in ("audience", "resource") if properties.get(k)}
        self._may_refresh = flag(properties, "token-refresh-enabled", default=True)
        self._may_exchange = flag(properties, "token-exchange-enabled", default=True)
        self._assumed_life = number(properties, "token-expires-in-ms", 3_600_000, 1) / 1000
        self._token: str | None = None
        self._due = -math.inf
        if token := properties.get("token", "").strip():
            self._accept(token, None)
        elif not self._client and not self._subject:
            raise ProgrammingError("OAuth2 needs the catalog property credential or token.")
        self.advice = "Check credential and scope." if self._client else "Set a valid token."

    def header(self) -> str:
        with self._lock:
            if self._token is None:
                self._fetch(patient=True)
            elif self._may_refresh and time.time() >= self._due:
                self._refresh_early()
            return f"Bearer {self._token}"

    def renew(self, refused: str | None) -> bool:
        with self._lock:
            if refused != f"Bearer {self._token}":
                return True  # another thread was quicker
            if self._client or self._subject:
                self._fetch(patient=True)
                return True
            if self._may_exchange:
                with suppress(RestError):  # the catalog's refusal says more than this one
                    self._fetch(patient=False)
                    return True
            return False

    def _refresh_early(self) -> None:
        """A failure is no error yet: it is for the catalog to say that the token has expired."""
        has_grant = bool(self._client or self._subject)
        self._due = time.time() + _PAUSE_SECONDS if has_grant else math.inf
        try:
            if has_grant or self._may_exchange:
                self._fetch(patient=False)
        except OperationalError as error:
            if isinstance(error, QueryInterruptedError):
                raise

    def _fetch(self, *, patient: bool) -> None:
        form, bearer = self._grant()
        answer = self._request({**form, **self._scope}, bearer, patient)
        self._accept(answer["access_token"], answer.get("expires_in"))

    def _grant(self) -> tuple[Properties, str | None]:
        if self._client:  # which asks less of an identity provider than an exchange does
            return {"grant_type": "client_credentials", **self._client}, None
        kind, subject = self._subject or (TOKEN_TYPE + "access_token", str(self._token))
        form = {"grant_type": _EXCHANGE, "subject_token": subject, "subject_token_type": kind}
        if self._actor is None:
            return form, f"Bearer {subject}"
        bearer = self._actor.header()
        if bearer and bearer.startswith("Bearer "):
            form["actor_token"] = bearer.removeprefix("Bearer ")
            form["actor_token_type"] = TOKEN_TYPE + "access_token"
        return form, bearer

    def _accept(self, token: str, expires_in: object) -> None:
        now = time.time()
        life = _seconds(expires_in) or _stated_expiry(token) - now
        life = life if 0 < life < math.inf else self._assumed_life
        self._token, self._due = token, now + life - min(life / 10, _EARLIEST_SECONDS)


def _client_of(properties: Properties) -> dict[str, str]:
    if credential := properties.get("credential"):
        client, _, secret = credential.partition(":") if ":" in credential else ("", "", credential)
    else:
        client = properties.get("auth.oauth2.client-id", "")
        secret = properties.get("auth.oauth2.client-secret", "")
    form = {"client_id": client.strip(), "client_secret": secret.strip()}
    return {name: value for name, value in form.items() if value}


def _seconds(value: object) -> float:
    try:
        return float(str(value))
    except ValueError:
        return 0


def _stated_expiry(token: str) -> float:
    """When a JSON web token says that it expires; 0 for any other token."""
    try:
        return _seconds(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return 0
