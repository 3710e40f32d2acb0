"""Google Cloud Storage."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, cast
from urllib.parse import quote, urlsplit

import aiohttp
import google.auth.exceptions
from gcsfs.core import GCSFileSystem
from google.oauth2.credentials import Credentials as Token

from nunatak.storage import paths
from nunatak.storage.properties import Properties, first, limits_of, switch, url
from nunatak.storage.stores import base
from nunatak.storage.stores.base import Listed, Page, Part, Store, StoreError, Trouble
from nunatak.storage.stores.loop import run
from nunatak_sql.errors import NotSupportedError, ProgrammingError

_INCOMPLETE, _CANCELLED = 308, 499
_BINARY = {"Content-Type": "application/octet-stream"}


class _Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class GcsStore(Store):
    """gcsfs's credentials and session, without its minute of retries and its redirects."""

    about_credentials = "gcs.oauth2.token or GOOGLE_APPLICATION_CREDENTIALS, and what they may do"
    about_endpoint = "gcs.service.host"

    def __init__(self, properties: Properties) -> None:
        if name := next((n for n in properties if n.endswith("cryption-key")), None):
            raise NotSupportedError(f"Customer-supplied keys ({name}) are not supported on GCS.")
        limits = limits_of(properties, "gcs")
        self._timeout = aiohttp.ClientTimeout(sock_connect=limits.connect, sock_read=limits.silence)
        self._system = GCSFileSystem(
            project="",  # or gcsfs refuses credentials that belong to another project
            token=_token(properties),
            endpoint_url=url(properties, "gcs.service.host"),
            skip_instance_cache=True,
        )
        self._root = self._system.base.removesuffix("/storage/v1/")
        payer = first(properties, "gcs.user-project")
        if not payer and switch(properties, "gcs.requester-pays"):
            payer = first(properties, "gcs.project-id") or self._system.project
        self._always = {"userProject": payer} if payer else {}

    def _request(
        self,
        method: str,
        address: str,
        headers: Mapping[str, str] | None = None,
        data: bytes | None = None,
        **query: str,
    ) -> _Answer:
        signed = dict(headers or {})
        self._system.credentials.apply(signed)  # which may fetch a token, so not on the loop

        async def send() -> _Answer:
            session = await self._system._set_session()
            async with session.request(
                method,
                address,
                params={**query, **self._always},
                headers=signed,
                data=data and io.BytesIO(data),
                timeout=self._timeout,
                allow_redirects=False,
            ) as got:
                return _Answer(got.status, got.headers, await got.read())

        answer = run(send())
        expected = {"PUT": _INCOMPLETE, "DELETE": _CANCELLED}.get(method)
        if answer.status < 300 or answer.status == expected:
            return answer
        said = _message(answer.body)
        if answer.status == 404 and ("bucket does not" in said or address.endswith("/o")):
            raise base.no_bucket()
        raise self.answered(answer.status, said)

    def _objects(self, location: str, service: str = "") -> str:
        return f"{self._root}{service}/storage/v1/b/{quote(paths.split(location)[0], safe='')}/o"

    def _object(self, location: str, service: str = "") -> str:
        if not (key := paths.split(location)[1]):
            raise StoreError(Trouble.MISSING, "it is a bucket, not a file")
        return f"{self._objects(location, service)}/{quote(key, safe='')}"

    def read(self, location: str, offset: int, length: int | None) -> bytes:
        headers = {"Range": span} if (span := base.byte_range(offset, length)) else {}
        answer = self._request("GET", self._object(location, "/download"), headers, alt="media")
        return answer.body if answer.status == 206 else base.cut(answer.body, offset, length)

    def stat(self, location: str) -> Listed:
        return _listed("", json.loads(self._request("GET", self._object(location)).body))

    def page(self, folder: str, deep: bool, token: str | None) -> Page:
        prefix = base.prefix_of(paths.split(folder)[1])
        options = {"prefix": prefix, "delimiter": None if deep else "/", "pageToken": token}
        query = {name: value for name, value in options.items() if value}
        query["maxResults"] = str(self.listed_at_once)
        page = json.loads(self._request("GET", self._objects(folder), None, None, **query).body)
        found = [Listed(name[len(prefix) :]) for name in page.get("prefixes", ())]
        found += (_listed(item["name"][len(prefix) :], item) for item in page.get("items", ()))
        return found, page.get("nextPageToken")

    def put(self, location: str, data: bytes) -> None:
        address, key = self._objects(location, "/upload"), paths.split(location)[1]
        self._request("POST", address, _BINARY, data, uploadType="media", name=key)

    def begin(self, location: str) -> Any:
        address = self._objects(location, "/upload")
        about = json.dumps({"name": paths.split(location)[1]}).encode()
        headers = {"Content-Type": "application/json"}
        answer = self._request("POST", address, headers, about, uploadType="resumable")
        # The query names the session. No other host gets our token, whatever the answer says.
        return f"{address}?{urlsplit(answer.headers['Location']).query}"

    def send(self, location: str, upload: Any, part: Part) -> Any:
        start, end = part.offset, part.offset + len(part.data)
        while start < end:
            span = f"bytes {start}-{end - 1}/{end if part.is_last else '*'}"
            headers = {**_BINARY, "Content-Range": span}
            answer = self._request("PUT", upload, headers, part.data[start - part.offset :])
            if answer.status != _INCOMPLETE:
                return
            kept = re.fullmatch(r"bytes=0-(\d+)", answer.headers.get("Range", ""))
            if not kept or int(kept[1]) < start or (part.is_last and int(kept[1]) + 1 >= end):
                raise StoreError(Trouble.PASSING, "the store did not take a part of the upload")
            start = int(kept[1]) + 1

    def complete(self, location: str, upload: Any, receipts: Sequence[Any]) -> None:
        """The last part has done that."""

    def abort(self, location: str, upload: Any) -> None:
        self._request("DELETE", upload)

    def delete(self, locations: Sequence[str]) -> None:
        self._request("DELETE", self._object(locations[0]))

    def explain(self, error: Exception) -> StoreError:
        if isinstance(error, aiohttp.ClientError | OSError | google.auth.exceptions.TransportError):
            return self.unanswered(error)
        if getattr(error, "code", None) == 401:  # from fetching a token
            return self.answered(401, str(error))
        return StoreError(Trouble.FINAL, str(error))


def _token(properties: Properties) -> Any:
    """What gcsfs takes as `token`. Given a bare string, it would show it to Google to check it."""
    if switch(properties, "gcs.no-auth"):
        return "anon"
    if token := first(properties, "gcs.oauth2.token"):
        return cast(Any, Token)(token)
    if path := first(properties, "gcs.credentials-path"):
        with open(path, "rb") as file:
            return _key(file.read(), "gcs.credentials-path")
    key = first(properties, "gcs.credentials-key")
    return key and _key(key, "gcs.credentials-key")


def _key(text: str | bytes, name: str) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(key := json.loads(text), dict):
            return key
    raise ProgrammingError(f"The property {name} must give a service account's key, in JSON.")


def _message(body: bytes) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(body)["error"]["message"])
    return body.decode(errors="replace")


def _listed(name: str, item: Mapping[str, Any]) -> Listed:
    moment = datetime.fromisoformat(item["updated"]) if item.get("updated") else None
    modified = base.milliseconds(moment if moment and moment.tzinfo else None)
    return Listed(name, int(item["size"]), modified, etag=item.get("etag"))
