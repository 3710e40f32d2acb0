"""Who we are to a catalog: the value of the Authorization header, and how to get a new one."""

import base64
import threading
from collections.abc import Callable
from typing import Any

from nunatak import extras
from nunatak.catalog.rest.settings import Properties
from nunatak.catalog.settings import flag
from nunatak.storage.properties import first
from nunatak_sql.errors import NotSupportedError, OperationalError, ProgrammingError

_TYPES = {"noop": "none", "legacyoauth2": "oauth2"}
_KNOWN_TYPES = ("none", "basic", "oauth2", "sigv4", "google")
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class Auth:
    """No authentication, and the base of the other kinds."""

    advice = "Set credential or token, or rest.auth.type for another way to sign in."

    def header(self) -> str | None:
        return None

    def renew(self, refused: str | None) -> bool:
        """The server refused this header. Returns whether there is now another to try."""
        return False


class Basic(Auth):
    advice = "Check rest.auth.basic.username and rest.auth.basic.password."

    def __init__(self, properties: Properties) -> None:
        user = first(properties, "rest.auth.basic.username", "auth.basic.username")
        password = first(properties, "rest.auth.basic.password", "auth.basic.password")
        if user is None or password is None:
            raise ProgrammingError(
                "Basic authentication needs rest.auth.basic.username and rest.auth.basic.password."
            )
        self._header = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

    def header(self) -> str:
        return self._header


class Google(Auth):
    advice = "Check gcp.auth.credentials-path, or Google's application default credentials."

    def __init__(self, properties: Properties, quotable: Callable[[str], str]) -> None:
        self._google = extras.require("google.auth", extra="gcs")
        self._requests = extras.require("google.auth.transport.requests", extra="gcs")
        self._file = first(properties, "gcp.auth.credentials-path", "auth.google.credentials-path")
        scopes = first(properties, "gcp.auth.scopes", "auth.google.scopes") or _GOOGLE_SCOPE
        self._scopes = scopes.replace(",", " ").split()
        self._quotable = quotable
        self._lock = threading.RLock()
        self._credentials: Any = None

    def header(self) -> str:
        with self._lock:
            if self._credentials is None or not self._credentials.valid:
                self._refresh()
            return f"Bearer {self._credentials.token}"

    def renew(self, refused: str | None) -> bool:
        with self._lock:
            if self.header() == refused:
                self._refresh()
            return True

    def _refresh(self) -> None:
        try:
            if self._credentials is None and self._file:
                self._credentials, _ = self._google.load_credentials_from_file(
                    self._file, scopes=self._scopes
                )
            elif self._credentials is None:
                self._credentials, _ = self._google.default(scopes=self._scopes)
            self._credentials.refresh(self._requests.Request())
            return
        except Exception as error:  # not chained, as it may hold the key
            cause = self._quotable(str(error))
        raise OperationalError(f"Cannot get a token from Google: {cause}. {self.advice}")


def auth_type(properties: Properties) -> str:
    """What makes the Authorization header. SigV4 may come on top of it."""
    stated = (first(properties, "rest.auth.type", "auth.type") or "").lower()
    if stated == "sigv4":
        stated = properties.get("rest.auth.sigv4.delegate-auth-type", "").lower()
    if not stated:
        return "oauth2" if first(properties, "credential", "token") else "none"
    if (kind := _TYPES.get(stated, stated)) not in _KNOWN_TYPES:
        raise NotSupportedError(
            f"The authentication type {stated[:40]!r} is not supported, "
            f"only {', '.join(_KNOWN_TYPES)}."
        )
    return kind


def wants_sigv4(properties: Properties) -> bool:
    stated = first(properties, "rest.auth.type", "auth.type") or ""
    return stated.lower() == "sigv4" or flag(properties, "rest.sigv4-enabled", default=False)
