"""Making sense of what a server says, and repeating none of it that is secret."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nunatak.catalog.rest.settings import Properties
from nunatak.catalog.rest.transport import Reply
from nunatak.iceberg.types import Json
from nunatak.storage.secrets import is_secret, without_secrets
from nunatak_sql.errors import AccessDeniedError, OperationalError

_LONGEST_QUOTE = 400
_LONGEST_SEARCHED = 1 << 15
_REMEMBERED_SECRETS = 256
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


class RestError(OperationalError):
    """The server said no. `kind` is its name for the error, and `detail` its words."""

    def __init__(self, message: str, status: int = 0, kind: str = "", detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind
        self.detail = detail


class Forbidden(RestError, AccessDeniedError):
    """A 403."""


class Malformed(Exception):
    """An answer lacks the form that the protocol gives it. The text quotes none of it."""


class Secrets:
    """The user's secrets, and the latest that servers have handed out."""

    def __init__(self, properties: Properties) -> None:
        self._own = properties
        self._learnt: dict[str, None] = {}
        self._lock = threading.Lock()

    def learn(self, properties: Properties) -> None:
        with self._lock:
            for name, value in properties.items():
                if is_secret(name):
                    self._learnt.pop(value, None)
                    self._learnt[value] = None
            while len(self._learnt) > _REMEMBERED_SECRETS:
                del self._learnt[next(iter(self._learnt))]

    def quotable(self, text: str) -> str:
        """Another's words as one short line, with no secret and nothing that steers a terminal."""
        with self._lock:
            learnt = {f"secret-{place}": value for place, value in enumerate(self._learnt)}
        text = without_secrets(text[:_LONGEST_SEARCHED], {**self._own, **learnt})
        line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
        return line.rstrip(".") if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + "…"


@contextmanager
def reading(catalog: str, subject: str) -> Iterator[None]:
    try:
        yield
    except Malformed as fault:
        raise OperationalError(
            f"Catalog {catalog} gave an answer for {subject} that is not Iceberg's REST protocol: "
            f"{fault}. Check that uri is the catalog's address."
        ) from None


def document(reply: Reply) -> Json:
    if (parsed := _parsed(reply.body)) is None:
        raise Malformed("it is not a JSON object")
    return parsed


def member(json: object, key: str, kind: type, default: Any = ...) -> Any:
    """`json[key]`, which must be of that kind. With a default, it may be absent or null."""
    if not isinstance(json, dict):
        raise Malformed(f"what should hold '{key}' is not an object")
    if (value := json.get(key)) is None and default is not ...:
        return default
    if not isinstance(value, kind):
        raise Malformed(f"'{key}' is not {_KINDS[kind]}")
    return value


def texts(value: object, what: str) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise Malformed(f"{what} is not a list of texts")
    return tuple(value)


def text_map(parent: object, key: str) -> dict[str, str]:
    """Properties, where some servers put numbers, booleans and nulls."""
    found = {k: v for k, v in member(parent, key, dict, {}).items() if v is not None}
    if any(isinstance(value, dict | list) for value in found.values()):
        raise Malformed(f"a value in '{key}' is not text")
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in found.items()}


def complaint(reply: Reply) -> tuple[str, str]:
    """The kind and the words of an error, from a catalog, an OAuth2 server, AWS or a proxy."""
    if (parsed := _parsed(reply.body)) is None:
        return "", reply.body[:_LONGEST_SEARCHED].decode(errors="replace")
    if isinstance(error := parsed.get("error"), dict):
        return str(error.get("type") or ""), str(error.get("message") or "")
    words = parsed.get("error_description") or parsed.get("message") or parsed.get("Message")
    return str(error or parsed.get("error_code") or ""), str(words or "")


def _parsed(body: bytes) -> Json | None:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
