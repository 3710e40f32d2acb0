"""What every kind of store offers, and the ways in which it fails."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from enum import Enum, auto
from typing import Any, NamedTuple

from nunatak.storage.native import NativeStore

MOST_REQUESTS = 64  # in flight for one connection


class Trouble(Enum):
    MISSING = auto()  # the file, that is; a missing bucket is FINAL
    PAST_THE_END = auto()
    REFUSED = auto()  # other credentials may help
    PASSING = auto()  # the same request may work later
    FINAL = auto()


class StoreError(Exception):
    def __init__(self, trouble: Trouble, cause: str) -> None:
        super().__init__(cause)
        self.trouble = trouble


class Listed(NamedTuple):
    """`name` is relative to the folder that was listed, and a folder's ends with a slash."""

    name: str
    size: int = 0
    modified_ms: int | None = None
    is_link: bool = False
    etag: str | None = None


class Part(NamedTuple):
    number: int  # from 1
    offset: int
    data: bytes
    is_last: bool


Page = tuple[list[Listed], str | None]


class Store(ABC):
    """An upload's handle is not tied to a client, since credentials may change on the way."""

    listed_at_once = 1000
    deletes_at_once = 1
    parts_at_once = 1
    about_credentials = "the credentials"
    about_endpoint = "the address"

    @abstractmethod
    def read(self, location: str, offset: int, length: int | None) -> bytes:
        """Fewer bytes than `length` only if the file ends first."""

    @abstractmethod
    def stat(self, location: str) -> Listed: ...

    @abstractmethod
    def page(self, folder: str, deep: bool, token: str | None) -> Page:
        """Some of the folder's contents, and the token for the rest."""

    @abstractmethod
    def put(self, location: str, data: bytes) -> None: ...

    @abstractmethod
    def begin(self, location: str) -> Any: ...

    @abstractmethod
    def send(self, location: str, upload: Any, part: Part) -> Any: ...

    @abstractmethod
    def complete(self, location: str, upload: Any, receipts: Sequence[Any]) -> None: ...

    @abstractmethod
    def abort(self, location: str, upload: Any) -> None: ...

    @abstractmethod
    def delete(self, locations: Sequence[str]) -> None: ...

    @abstractmethod
    def explain(self, error: Exception) -> StoreError:
        """What an exception of the store's client means."""

    def current_keys(self) -> dict[str, str]:
        """The credentials in use, as properties; none if the store's own properties say all."""
        return {}

    def native(self, location: str) -> NativeStore | None:
        return None

    def answered(self, status: int, detail: str = "") -> StoreError:
        said = f"{status}, {' '.join(detail.split())[:300].rstrip('.')}" if detail else str(status)
        if status == 404:
            return StoreError(Trouble.MISSING, "the file is missing")
        if status == 416:
            return StoreError(Trouble.PAST_THE_END, "the file is too short")
        if status in (401, 403):
            cause = f"access was refused ({said}). Check {self.about_credentials}"
            return StoreError(Trouble.REFUSED, cause)
        if status in (408, 429) or (status >= 500 and status != 501):
            return StoreError(Trouble.PASSING, f"the store is failing or busy ({said}). Try later")
        if 300 <= status < 400:
            cause = f"the store redirects ({said}), and credentials do not follow"
            return StoreError(Trouble.FINAL, f"{cause}. Check {self.about_endpoint}")
        return StoreError(Trouble.FINAL, f"the store answered {said}")

    def unanswered(self, error: Exception) -> StoreError:
        detail = str(error).rstrip(".") or type(error).__name__
        if "CERTIFICATE_VERIFY" in detail:
            cause = f"the server's certificate is not trusted ({detail})"
            return StoreError(Trouble.FINAL, f"{cause}. Name its authority in SSL_CERT_FILE")
        cause = f"the store does not answer ({detail}). Check {self.about_endpoint} and the network"
        return StoreError(Trouble.PASSING, cause)


def no_bucket(word: str = "bucket") -> StoreError:
    return StoreError(Trouble.FINAL, f"the {word} does not exist. Create it, or correct its name")


def byte_range(offset: int, length: int | None) -> str | None:
    """The value of a Range header; None for the whole file."""
    if length is None:
        return f"bytes={offset}-" if offset else None
    return f"bytes={offset}-{offset + length - 1}"


def cut(whole: bytes, offset: int, length: int | None) -> bytes:
    """For a server that ignores Range."""
    return whole[offset : None if length is None else offset + length]


def prefix_of(key: str) -> str:
    return key.rstrip("/") + "/" if key.strip("/") else ""


def milliseconds(moment: datetime | None) -> int | None:
    return None if moment is None else int(moment.timestamp() * 1000)
