"""The access to one table that a catalog lends: a token, credentials, or signatures."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from nunatak.catalog.protocol import TableName
from nunatak.catalog.rest import answers, routes
from nunatak.catalog.rest.answers import Malformed, RestError
from nunatak.catalog.rest.auth import Auth
from nunatak.catalog.rest.client import RestClient
from nunatak.catalog.rest.oauth import TOKEN_TYPE, OAuth
from nunatak.catalog.rest.settings import Properties
from nunatak.catalog.rest.transport import origin_of
from nunatak.iceberg.types import Json
from nunatak.storage import Storage
from nunatak.storage.credentials import Credentials, Grant, SignedRequest, SignRequest
from nunatak.storage.properties import first
from nunatak.storage.secrets import is_secret
from nunatak_sql.errors import Error, QueryInterruptedError, StorageError

_OF_THE_CATALOG = re.compile(
    r"(header|auth|rest|ssl|table-default|table-override)\.|urn:|(token|credential)$"
)
_CHANGING = re.compile(r"expir|signer\.|refresh-credentials")
_REFRESH_ENDPOINTS = tuple(
    f"{store}.refresh-credentials-endpoint" for store in ("client", "gcs.oauth2", "adls")
)
_SIGNATURE_SECONDS = 30
_KEPT_SIGNATURES = 1000


class Lease:
    """What a load result says about access."""

    def __init__(self, result: Json) -> None:
        self.config = answers.text_map(result, "config")
        self.grants = grants_in(result)
        fallback = {k: v for k, v in for_storage(self.config).items() if _is_passing(k)}
        if any(map(is_secret, fallback)):
            self.grants.append(Grant("", fallback))
        signing = answers.member(result, "remote-signing-config", dict, {})
        self.signer_properties = answers.text_map(signing, "properties")
        self.signer_headers = {
            name: value if isinstance(value, str) else ", ".join(answers.texts(value, "a header"))
            for name, value in answers.member(signing, "headers", dict, {}).items()
        }
        # What stays the same from one load to the next, unless the table is set up anew.
        self.lasting = {k: v for k, v in self.config.items() if not _is_passing(k)}
        self.shape = self.lasting, bool(self.grants)

    @property
    def secrets(self) -> set[str]:
        configs = (self.config, *(grant.config for grant in self.grants))
        return {v for config in configs for k, v in config.items() if v and is_secret(k)}


class TableAccess:
    """`reload` gives a fresh load result for the same table."""

    def __init__(
        self,
        catalog: RestClient,
        storage: Storage,
        name: TableName,
        lease: Lease,
        reload: Callable[[], Json],
    ) -> None:
        self.client = catalog.branch()
        self.path = catalog.routes.table(name)
        self._catalog = catalog
        self._name = name
        self._reload = reload
        self._signatures: dict[object, tuple[float, SignedRequest]] = {}
        self._auth = _TableAuth(catalog, self._renew)
        self._take(lease)
        self._credentials = Credentials(lease.grants, self._refresh) if lease.grants else None
        self.is_signed = self.config.get("s3.remote-signing-enabled", "").lower() == "true"
        for layer in catalog.layers:  # one by one, so that keys stay with their endpoint
            storage = storage.configured(for_storage(layer))
        self.storage = storage.configured(
            for_storage(lease.lasting),
            credentials=self._credentials,
            signer=self._sign if self.is_signed else None,
        )

    def extend(self, lease: Lease) -> None:
        """Take the newer keys that came with another load."""
        self._take(lease)
        if self._credentials is not None:
            self._credentials.replace(lease.grants)

    def _take(self, lease: Lease) -> None:
        self.lease, self.config = lease, {**self._catalog.properties, **lease.config}
        for config in (lease.config, *(grant.config for grant in lease.grants)):
            self.client.secrets.learn(config)
        self._auth.take(lease.config)
        self.client.adopt(lease.config, self._auth)

    def _renew(self) -> Lease:
        with answers.reading(self.client.name, f"table {self._name}"):
            self._take(lease := Lease(self._reload()))
        return lease

    def _refresh(self) -> list[Grant]:
        with self._for_storage("renew the storage credentials"):
            return self._ask_for_grants() or self._renew().grants

    def _ask_for_grants(self) -> list[Grant]:
        """None if there is no route for it that we may use, or it does not know the table."""
        client, lease = self.client, self.lease
        configs = (*(grant.config for grant in lease.grants), self.config)
        named = (first(config, *_REFRESH_ENDPOINTS) for config in configs)
        urls = [client.absolute(endpoint) for endpoint in named if endpoint]
        if client.routes.has("GET", f"{routes.TABLE}/credentials"):
            urls.append(client.absolute(f"{client.routes.base}{self.path}/credentials"))
        if (url := next(filter(client.trusts, urls), None)) is None:
            return []
        try:
            grants = grants_in(answers.document(client.call("GET", url, None, {})))
        except RestError as error:
            if error.status in (400, 404, 405, 406, 501):
                return []
            raise
        for grant in grants:
            client.secrets.learn(grant.config)
        return grants

    def _sign(self, request: SignRequest) -> SignedRequest:
        headers = {name: list(values) for name, values in request.headers.items()}
        key = request.method, request.region, request.uri, repr(headers), request.body
        until, signed = self._signatures.get(key, (0.0, None))
        if signed is not None and time.monotonic() < until:
            return signed
        body = {"region": request.region, "uri": request.uri, "method": request.method}
        optional = {"properties": self.lease.signer_properties or None, "body": request.body}
        sent = {**body, "headers": headers, **{k: v for k, v in optional.items() if v is not None}}
        with self._for_storage("get a signature"):
            reply = self.client.call("POST", self._signer_url(), sent, self.lease.signer_headers)
            signed = _signed_in(answers.document(reply))
        caching = reply.headers.get("cache-control", "").lower()
        if "private" in caching and "no-" not in caching:
            if len(self._signatures) >= _KEPT_SIGNATURES:
                self._signatures.clear()
            self._signatures[key] = time.monotonic() + _SIGNATURE_SECONDS, signed
        return signed

    def _signer_url(self) -> str:
        client = self.client
        base = first(self.config, "signer.uri", "s3.signer.uri")
        endpoint = first(self.config, "signer.endpoint", "s3.signer.endpoint")
        is_current = client.routes.has("POST", f"{routes.TABLE}/sign") or (
            self.lease.signer_properties or self.lease.signer_headers
        )
        usual = f"{client.routes.base}{self.path}/sign" if is_current else "v1/aws/s3/sign"
        return client.absolute(endpoint or usual, base)

    @contextmanager
    def _for_storage(self, aim: str) -> Iterator[None]:
        """To those who wait for a file, any failure of the catalog is one of storage."""
        try:
            with answers.reading(self.client.name, f"table {self._name}"):
                yield
        except QueryInterruptedError:
            raise
        except Error as error:
            raise StorageError(f"Cannot {aim} for {self._name}. {error}") from None


class _TableAuth(Auth):
    """The token that came with the table, or else the catalog's own."""

    def __init__(self, catalog: RestClient, reload: Callable[[], object]) -> None:
        self._catalog = catalog
        self._reload = reload
        self._lock = threading.RLock()
        self._given: Properties = {}
        self._exchanged: OAuth | None = None
        self.advice = catalog.auth.advice

    def take(self, config: Properties) -> None:
        given = {k: v for k, v in config.items() if v and (k == "token" or TOKEN_TYPE in k)}
        if given != self._given:
            catalog, own = self._catalog, self._catalog.properties
            scope = {k: own[k] for k in ("scope", "audience", "resource") if k in own}
            is_exchanged = given and "token" not in given
            self._exchanged = (
                OAuth(scope | given, catalog.request_token, catalog.auth) if is_exchanged else None
            )
            self._given = given

    def header(self) -> str | None:
        if token := self._given.get("token"):
            return f"Bearer {token}"
        return (self._exchanged or self._catalog.auth).header()

    def renew(self, refused: str | None) -> bool:
        if not self._given:
            return self._catalog.auth.renew(refused)
        with self._lock:
            if self.header() == refused:
                with suppress(RestError):  # the first refusal says more
                    self._reload()
            if self._exchanged is not None:
                return self._exchanged.renew(refused)
            return self.header() != refused


def grants_in(answer: Json) -> list[Grant]:
    return [
        Grant(answers.member(entry, "prefix", str), answers.text_map(entry, "config"))
        for entry in answers.member(answer, "storage-credentials", list, [])
    ]


def for_storage(properties: Properties) -> dict[str, str]:
    """Without what signs us in to the catalog, which no store may see."""
    return {k: v for k, v in properties.items() if not _OF_THE_CATALOG.match(k)}


def _is_passing(name: str) -> bool:
    return is_secret(name) or name.startswith(TOKEN_TYPE) or bool(_CHANGING.search(name))


def _signed_in(answer: Json) -> SignedRequest:
    if origin_of(uri := answers.member(answer, "uri", str)) is None:
        raise Malformed("the signed uri is not an HTTP address")
    headers = answers.member(answer, "headers", dict)
    return SignedRequest(uri, {k: answers.texts(v, "a header") for k, v in headers.items()})


def client_with(catalog: RestClient, config: Properties) -> RestClient:
    """A client for something that was loaded a moment ago, with its token if it has one."""
    client, auth = catalog.branch(), _TableAuth(catalog, lambda: None)
    client.secrets.learn(config)
    auth.take(config)
    client.adopt(config, auth)
    return client
