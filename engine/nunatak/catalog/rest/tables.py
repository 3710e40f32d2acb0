"""Loading and staging a REST catalog's tables."""

import re
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from nunatak.catalog import changes
from nunatak.catalog.apply import apply_updates
from nunatak.catalog.protocol import CatalogTable, NewTable, TableName
from nunatak.catalog.rest import answers, routes, settings
from nunatak.catalog.rest.access import Lease, TableAccess
from nunatak.catalog.rest.answers import RestError
from nunatak.catalog.rest.client import RestClient
from nunatak.catalog.rest.labels import labels_of
from nunatak.catalog.rest.namespaces import Namespaces, is_missing, no_namespace
from nunatak.catalog.rest.planning import planner_for
from nunatak.catalog.rest.transport import Reply
from nunatak.catalog.rest.versions import check_version
from nunatak.iceberg.metadata import FORMAT_VERSIONS, TableMetadata
from nunatak.iceberg.types import Json
from nunatak.iceberg.v4.draft import check_not_reserved
from nunatak.storage import Storage
from nunatak.storage.secrets import is_secret
from nunatak_sql.errors import (
    AlreadyExistsError,
    NotSupportedError,
    OperationalError,
    TableNotFoundError,
)

_VERSION = "format-version"
_KEPT_TABLES = 1000
_SHORTEST_KEY = 16  # a setting such as "false" may equal a header's value by chance
_PLAIN_NAME = re.compile(r"[a-z0-9_]+")
_NO_STAGING = re.compile(r"(?i)\bstag(e|ed|ing)")


@dataclass(frozen=True, slots=True)
class _Loaded:
    table: CatalogTable
    access: TableAccess
    etag: str


@dataclass(frozen=True, slots=True)
class Unstaged:
    """A table that `request` creates in one step, if its commit has no more than `updates`."""

    request: Json
    updates: int


class Tables:
    def __init__(self, client: RestClient, namespaces: Namespaces, storage: Storage) -> None:
        self._client = client
        self._namespaces = namespaces
        self._storage = storage
        self._lock = threading.Lock()
        self._loaded: dict[TableName, _Loaded] = {}
        self._staged: dict[str | None, TableAccess | Unstaged] = {}  # by uuid

    def load(self, name: TableName) -> CatalogTable:
        known = self._loaded.get(name)
        try:
            reply = self._fetch(name, known.etag if known else "")
        except TableNotFoundError:
            self.forget(name)
            raise
        if known is not None and reply.status == 304:
            return known.table
        with answers.reading(self._client.name, f"table {name}"), self._lock:
            table, access = self._read(name, answers.document(reply), self._loaded.get(name))
            etag = reply.headers.get("etag", "")
            self._loaded.pop(name, None)
            self._loaded[name] = _Loaded(table, access, etag if etag.isascii() else "")
            if len(self._loaded) > _KEPT_TABLES:
                del self._loaded[next(iter(self._loaded))]
        return table

    def forget(self, name: TableName) -> None:
        with self._lock:
            self._loaded.pop(name, None)

    def access(self, name: TableName) -> TableAccess | None:
        known = self._loaded.get(name)
        return known.access if known else None

    def staged(self, table_uuid: str) -> TableAccess | Unstaged | None:
        return self._staged.get(table_uuid)

    def stage(self, name: TableName, table: NewTable) -> CatalogTable:
        self._client.require("POST", routes.TABLES, "create tables")
        self._client.routes.table(name)  # which refuses a name that no route can hold
        table = self._with_catalog_properties(table)
        check_version(self._client.name, name, table.format_version)
        request = _creation(name, table)
        self._namespaces.prepare(name.namespace)
        try:
            result = self._stage(name, request)
        except RestError as error:
            if error.status in (400, 406, 422, 501) and _NO_STAGING.search(error.detail):
                return self._unstaged(name, table, request)
            raise
        with answers.reading(self._client.name, f"table {name}"):
            lease = Lease(result)
            metadata = self._metadata(name, result, lease, None)
        self._check_staged(name, table, metadata, is_suspect=bool(result.get("metadata-location")))
        # The table cannot be loaded yet, so new keys come from staging it again in its place.
        again = partial(self._stage, name, {**request, "location": metadata.location})
        access = TableAccess(self._client, self._storage, name, lease, again)
        self._remember(metadata.uuid, access)
        return CatalogTable(name, metadata, None, access.storage)

    def _fetch(self, name: TableName, etag: str = "") -> Reply:
        client = self._client
        get = partial(
            client.request,
            "GET",
            client.routes.table(name),
            headers={"if-none-match": etag},
            delegated=True,
        )
        try:
            if all(map(_PLAIN_NAME.fullmatch, (*name.namespace, name.name))):
                return get()
            return self._fetch_unusual(name, get)
        except RestError as error:
            if not is_missing(error):
                raise
        raise TableNotFoundError(f"Table {name} does not exist.")

    def _fetch_unusual(self, name: TableName, get: Callable[..., Reply]) -> Reply:
        """Some servers fail on a name that they would not allow, such as one with capitals."""
        try:
            return get(patient=False)
        except RestError as error:
            if error.status in (400, 500) and not self._namespaces.lists_table(name):
                raise TableNotFoundError(f"Table {name} does not exist.") from None
            if error.status in (400, 401, 403, 404):
                raise
        return get()

    def _read(
        self, name: TableName, result: Json, known: _Loaded | None
    ) -> tuple[CatalogTable, TableAccess]:
        """What is unchanged stays the same object."""
        lease, labels = Lease(result), labels_of(result)
        metadata = self._metadata(name, result, lease, known.table.metadata if known else None)
        # Only an uncommitted table has no location, so there must be one.
        location = answers.member(result, "metadata-location", str)
        if known and (known.table.metadata.uuid, known.access.lease.shape) == (
            metadata.uuid,
            lease.shape,
        ):
            known.access.extend(lease)
            table = replace(
                known.table, metadata=metadata, metadata_location=location, labels=labels
            )
            return known.table if table == known.table else table, known.access
        reload = partial(self._reload, name, metadata.uuid)
        access = TableAccess(self._client, self._storage, name, lease, reload)
        planner = planner_for(access.client, access.path, access.config, access.storage)
        return CatalogTable(name, metadata, location, access.storage, labels, planner), access

    def _metadata(
        self, name: TableName, result: Json, lease: Lease, earlier: TableMetadata | None
    ) -> TableMetadata:
        document = answers.member(result, "metadata", dict)
        check_version(self._client.name, name, document.get(_VERSION))
        # Keys that a server repeats among the properties would be shown, and could be stored.
        stated, secrets = answers.text_map(document, "properties"), lease.secrets
        properties = {
            name: value
            for name, value in stated.items()
            if value not in secrets or (len(value) < _SHORTEST_KEY and not is_secret(name))
        }
        document = {**document, "properties": properties}
        if earlier is not None and earlier.json == document:
            return earlier
        return TableMetadata(document, f"of {name} in catalog {self._client.name}", earlier)

    def _reload(self, name: TableName, table_uuid: str | None) -> Json:
        result = answers.document(self._fetch(name))
        if answers.member(result, "metadata", dict).get("table-uuid") != table_uuid:
            raise OperationalError(f"Another writer has replaced {name}.")
        return result

    def _with_catalog_properties(self, table: NewTable) -> NewTable:
        given = {**table.properties, _VERSION: str(table.format_version)}
        properties = {
            **given,
            **settings.under(self._client.properties, "table-default."),
            **{k: v for k, v in given.items() if k not in table.implied},
            **settings.under(self._client.properties, "table-override."),
        }
        check_not_reserved(properties)
        version = properties.pop(_VERSION)
        if version not in map(str, FORMAT_VERSIONS):
            raise NotSupportedError(
                f"Catalog {self._client.name} asks for {_VERSION} {version[:9]!r}, "
                "but only 1 to 3 are supported."
            )
        return replace(table, format_version=int(version), properties=properties)

    def _stage(self, name: TableName, request: Json) -> Json:
        path = f"{self._client.routes.namespace(name.namespace)}/tables"
        try:
            return self._client.post(path, {**request, "stage-create": True}, delegated=True)
        except RestError as error:
            if error.status == 409:
                raise AlreadyExistsError(
                    f"A table or a view named {name} already exists."
                ) from None
            if is_missing(error):
                raise no_namespace(self._client, name.namespace) from None
            raise

    def _check_staged(
        self, name: TableName, asked: NewTable, staged: TableMetadata, *, is_suspect: bool
    ) -> None:
        catalog = self._client.name
        if is_suspect and self._namespaces.lists_table(name):
            raise AlreadyExistsError(
                f"Table {name} exists: catalog {catalog} had it already, or has created it "
                "empty when asked only to prepare it."
            )
        # Rows are written by position, under the ids that the server chose.
        if staged.uuid is None or [f.name for f in staged.schema.fields] != [
            field["name"] for field in asked.schema["fields"]
        ]:
            raise OperationalError(f"Catalog {catalog} prepared another table than {name}.")
        if staged.format_version < asked.format_version:
            raise self._client.lacks(f"create tables of format version {asked.format_version}")

    def _unstaged(self, name: TableName, table: NewTable, request: Json) -> CatalogTable:
        """An empty table can be made in one request, when it is committed."""
        updates = changes.build_table(
            uuid=str(uuid.uuid4()),
            format_version=table.format_version,
            location=table.location or f"unstaged://{uuid.uuid4()}",
            schema=table.schema,
            spec=table.spec,
            sort_order=table.sort_order,
            properties=table.properties,
        )
        metadata = TableMetadata(apply_updates(None, None, updates, int(time.time() * 1000)))
        self._remember(metadata.uuid, Unstaged(request, len(updates)))
        return CatalogTable(name, metadata, None, _NoFiles(cannot_stage(self._client)))

    def _remember(self, table_uuid: str | None, staged: TableAccess | Unstaged) -> None:
        with self._lock:
            self._staged[table_uuid] = staged
            if len(self._staged) > _KEPT_TABLES:
                del self._staged[next(iter(self._staged))]


class _NoFiles(Storage):
    """For a table that has no place yet."""

    def __init__(self, refusal: NotSupportedError) -> None:
        super().__init__()
        self._refusal = refusal

    def resolve(self, location: str) -> str:
        raise self._refusal

    def delete(self, location: str) -> None:
        """Nothing was written."""

    def delete_many(self, locations: Iterable[str]) -> None:
        """Nothing was written."""


def cannot_stage(client: RestClient) -> NotSupportedError:
    return client.lacks(
        "create a table and fill or change it in one commit, since it has no staged creation. "
        "Run CREATE TABLE on its own, and then INSERT"
    )


def _creation(name: TableName, table: NewTable) -> Json:
    request = {
        "name": name.name,
        "schema": table.schema,
        "partition-spec": table.spec,
        "write-order": table.sort_order,
        "properties": {**table.properties, _VERSION: str(table.format_version)},
    }
    return request | ({"location": table.location.rstrip("/")} if table.location else {})
