"""Files on the web, which may be pre-signed: such a URL allows GET and nothing else."""

import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import unescape
from http.cookiejar import DefaultCookiePolicy
from typing import Any, NoReturn
from urllib.parse import urljoin

import httpx

from nunatak.storage.properties import Properties, limits_of
from nunatak.storage.stores import base
from nunatak.storage.stores.base import Listed, Page, Part, Store, StoreError, Trouble

_LINK = re.compile(r"""<a\s[^>]*?href=["']([^"'?#]+)["']""", re.IGNORECASE)
_HINT = "version-hint.text"


class WebStore(Store):
    """httpx serves these, as fsspec's client needs an extra and asks for a size before it reads."""

    about_credentials = "the URL, which may have expired"

    def __init__(self, properties: Properties) -> None:
        limits = limits_of(properties, "http")
        self._client = httpx.Client(
            timeout=httpx.Timeout(limits.silence, connect=limits.connect, pool=None),
            limits=httpx.Limits(max_connections=base.MOST_REQUESTS),
            headers={"Accept-Encoding": "identity"},
            follow_redirects=True,  # httpx keeps a password from any other host
        )
        self._client.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        weakref.finalize(self, self._client.close)

    @contextmanager
    def _get(self, location: str, span: str | None = None) -> Iterator[httpx.Response]:
        with self._client.stream("GET", location, headers={"Range": span} if span else {}) as got:
            if got.status_code not in (200, 206):
                raise self.answered(got.status_code, got.reason_phrase)
            yield got

    def read(self, location: str, offset: int, length: int | None) -> bytes:
        with self._get(location, base.byte_range(offset, length)) as got:
            if got.status_code == 206:
                if not got.headers.get("content-range", "").startswith(f"bytes {offset}-"):
                    raise StoreError(Trouble.FINAL, "the server sent other bytes than were asked")
                return got.read()
            kept, seen = bytearray(), 0
            for chunk in got.iter_bytes():  # the server ignores Range
                kept += chunk[max(offset - seen, 0) :]
                seen += len(chunk)
                if length is not None and len(kept) >= length:
                    break
            return bytes(kept[:length])

    def stat(self, location: str) -> Listed:
        try:
            with self._get(location, "bytes=0-0") as got:
                if got.status_code == 206:
                    got.read()
                    size = int(got.headers["content-range"].rpartition("/")[2])
                else:
                    stated = got.headers.get("content-length")
                    size = int(stated) if stated else sum(map(len, got.iter_bytes()))
                return Listed("", size, etag=got.headers.get("etag"))
        except StoreError as error:
            if error.trouble is Trouble.PAST_THE_END:
                return Listed("", 0)
            raise

    def page(self, folder: str, deep: bool, token: str | None) -> Page:
        """The links on the folder's index page. Without one, only a version hint can be found."""
        if deep:
            raise StoreError(Trouble.FINAL, "a web server's files cannot all be listed")
        folder = folder.rstrip("/") + "/"
        try:
            with self._get(folder) as got:
                got.read()
        except StoreError as error:
            if error.trouble not in (Trouble.MISSING, Trouble.REFUSED):
                raise
            return [self.stat(folder + _HINT)._replace(name=_HINT)], None
        links = {urljoin(folder, unescape(link)) for link in _LINK.findall(got.text)}
        return [Listed(link[len(folder) :]) for link in links if link.startswith(folder)], None

    def _refuse(self) -> NoReturn:
        raise StoreError(Trouble.FINAL, "files on the web can only be read")

    def put(self, location: str, data: bytes) -> None:
        self._refuse()

    def begin(self, location: str) -> Any:
        self._refuse()

    def send(self, location: str, upload: Any, part: Part) -> Any:
        self._refuse()

    def complete(self, location: str, upload: Any, receipts: Sequence[Any]) -> None:
        self._refuse()

    def abort(self, location: str, upload: Any) -> None:
        self._refuse()

    def delete(self, locations: Sequence[str]) -> None:
        self._refuse()

    def explain(self, error: Exception) -> StoreError:
        if isinstance(error, httpx.TransportError):
            return self.unanswered(error)
        return StoreError(Trouble.FINAL, str(error))
