"""Setting up s3fs from Iceberg's properties."""

import asyncio
import base64
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import s3fs
from aiobotocore import credentials as aws
from aiobotocore.config import AioConfig
from aiobotocore.httpsession import AIOHTTPSession
from aiobotocore.session import AioSession
from botocore.loaders import create_loader

from nunatak.storage.credentials import Signer, SignRequest
from nunatak.storage.properties import Properties, first, limits_of, number, switch, url
from nunatak.storage.stores.base import MOST_REQUESTS
from nunatak_sql.errors import ProgrammingError

_shared_loader = cache(create_loader)  # S3's description takes 100 ms to read, and holds no secret


class RedirectError(Exception):
    """Its argument is the status."""


class _Unredirected(AIOHTTPSession):  # type: ignore[misc]
    """aiohttp would carry the session token along to whatever host a redirect names."""

    async def _get_session(self, proxy_url: str | None) -> Any:
        session = await super()._get_session(proxy_url)
        return SimpleNamespace(request=partial(session.request, allow_redirects=False))

    async def send(self, request: Any) -> Any:
        answer = await super().send(request)
        # botocore moves on to a region that is named. Otherwise it would ask for one without end.
        if 300 <= answer.status_code < 400 and "x-amz-bucket-region" not in answer.headers:
            await answer.content
            raise RedirectError(answer.status_code)
        return answer


def region(properties: Properties) -> str | None:
    return first(properties, "s3.region", "client.region", "client.assume-role.region")


def addressing(properties: Properties) -> str:
    if switch(properties, "s3.force-virtual-addressing"):
        return "virtual"
    styles = {True: "path", False: "virtual", None: "auto"}
    return styles[switch(properties, "s3.path-style-access")]


def file_system(properties: Properties, signer: Signer | None) -> Any:
    keys = _keys(properties)
    if switch(properties, "s3.remote-signing-enabled") and signer is None and not keys:
        raise ProgrammingError("s3.remote-signing-enabled needs a REST catalog to do the signing.")
    limits = limits_of(properties, "s3")
    config = {
        "connect_timeout": limits.connect,
        "read_timeout": limits.silence,
        "retries": {"total_max_attempts": 1},
        "max_pool_connections": MOST_REQUESTS,
        "http_session_cls": _Unredirected,
        "s3": {"addressing_style": addressing(properties)},
        # Many stores that speak S3 reject the newer checksums.
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
    }
    if proxy := url(properties, "s3.proxy-uri"):
        config["proxies"] = {"http": proxy, "https": proxy}
    authorities = first(os.environ, "AWS_CA_BUNDLE", "SSL_CERT_FILE")
    client = {"region_name": region(properties), "verify": authorities}
    session = _session(properties, keys, client)
    session.register("before-call.s3", _spare_a_round_trip)
    session.register("before-sign.s3.DeleteObjects", _add_md5)
    if signer is not None:
        session.register("before-sign.s3", partial(_sign, signer, ThreadPoolExecutor(16)))
    return s3fs.S3FileSystem(
        anon=signer is not None or bool(switch(properties, "s3.anonymous")),
        endpoint_url=url(properties, "s3.endpoint"),
        requester_pays=bool(switch(properties, "s3.requester-pays")),
        session=session,
        client_kwargs=client,
        config_kwargs=config,
        use_listings_cache=False,
        skip_instance_cache=True,
    )


def _keys(properties: Properties) -> tuple[str, str, str | None] | None:
    for family in ("s3", "client"):
        key, secret, token = (
            first(properties, f"{family}.{name}")
            for name in ("access-key-id", "secret-access-key", "session-token")
        )
        if key and secret:
            return key, secret, token
        if key or secret:
            raise ProgrammingError(
                f"Set both {family}.access-key-id and {family}.secret-access-key, or neither."
            )
    return None


def _session(
    properties: Properties, keys: tuple[str, str, str | None] | None, client: dict[str, Any]
) -> Any:
    def new() -> Any:
        session = AioSession(profile=first(properties, "s3.profile-name", "client.profile-name"))
        session.register_component("data_loader", _shared_loader())
        return session

    source = new()
    if keys:
        source.set_credentials(*keys)
    role = first(properties, "s3.role-arn", "client.role-arn", "client.assume-role.arn")
    if role is None:
        return source
    session = new()
    provider = _AssumedRole(source, role, properties, client)
    session.register_component("credential_provider", aws.AioCredentialResolver([provider]))
    return session


class _AssumedRole:
    """A provider of credentials that botocore renews by itself."""

    METHOD = "assume-role"

    def __init__(self, source: Any, role: str, properties: Properties, client: dict[str, Any]):
        self._source, self._role = source, role
        names = ("s3.role-session-name", "client.role-session-name")
        self._arguments: dict[str, object] = {
            "RoleSessionName": first(properties, *names, "client.assume-role.session-name")
            or "nunatak",
            "DurationSeconds": int(number(properties, "client.assume-role.timeout-sec", 3600)),
        }
        if external_id := first(properties, "client.assume-role.external-id"):
            self._arguments["ExternalId"] = external_id
        # Keys for another vendor's store are not for Amazon to see.
        store = url(properties, "s3.endpoint")
        own = None if store is None or ".amazonaws.com" in store else store
        limits = limits_of(properties, "s3")
        config = AioConfig(
            connect_timeout=limits.connect,
            read_timeout=limits.silence,
            retries={"total_max_attempts": 1},
            http_session_cls=_Unredirected,
        )
        endpoint = url(properties, "client.sts-endpoint") or own
        self._create = partial(source.create_client, endpoint_url=endpoint, config=config, **client)

    async def load(self) -> Any:
        if (keys := await self._source.get_credentials()) is None:
            return None
        fetcher = aws.AioAssumeRoleCredentialFetcher(
            self._create, keys, self._role, self._arguments
        )
        return aws.AioDeferredRefreshableCredentials(fetcher.fetch_credentials, self.METHOD)


def _spare_a_round_trip(params: dict[str, Any], **_: object) -> None:
    params["headers"].pop("Expect", None)


def _add_md5(request: Any, **_: object) -> None:
    """Older stores want this for a bulk delete, and botocore no longer sends it."""
    digest = hashlib.md5(request.body, usedforsecurity=False).digest()
    del request.headers["Content-MD5"]
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


async def _sign(
    signer: Signer,
    threads: ThreadPoolExecutor,
    request: Any,
    region_name: str,
    operation_name: str,
    **_: object,
) -> None:
    headers = {
        name: [value.decode() if isinstance(value, bytes) else value]
        for name, value in request.headers.items()
    }
    body = request.body.decode() if operation_name == "DeleteObjects" else None
    asked = SignRequest(request.method, request.url, region_name, headers, body)
    loop = asyncio.get_running_loop()
    signed = await loop.run_in_executor(threads, copy_context().run, signer, asked)
    request.url = signed.uri
    for name, values in signed.headers.items():
        del request.headers[name]
        request.headers[name] = ",".join(values)
