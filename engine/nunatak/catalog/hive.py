"""The Hive Metastore, with tables and views as Iceberg's Java library stores them."""

import copy
import re
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

from nunatak.catalog import settings
from nunatak.catalog.hive_client import HiveClient, Refusal, ttypes
from nunatak.catalog.hive_locks import Locks
from nunatak.catalog.hive_types import column_comment, column_type
from nunatak.catalog.metastore import POINTER, Entry, Guard, Metadata, Metastore
from nunatak.catalog.pointers import Kind
from nunatak.catalog.protocol import TableName, dotted
from nunatak.iceberg.metadata import TableMetadata, read_metadata
from nunatak.iceberg.views import ViewMetadata
from nunatak.storage import Storage
from nunatak_sql.errors import (
    AlreadyExistsError,
    CommitConflictError,
    CommitStateUnknownError,
    Error,
    NamespaceNotFoundError,
    NotSupportedError,
    ProgrammingError,
    StorageError,
)

_BATCH = 100
# Hive 2 puts the names of a lock into its own SQL as they are. Its settings may allow fewer.
_HARMLESS = re.compile(r"[\w/ $.-]+")
_PLAIN_NAMES = "Use letters, digits and underscores."
_ABSENT = ("NoSuchObjectException", "UnknownDBException")
_ERRORS: dict[str, type[Error]] = {
    "AlreadyExistsException": AlreadyExistsError,
    "InvalidObjectException": ProgrammingError,
    "InvalidOperationException": ProgrammingError,
    "NoSuchObjectException": NamespaceNotFoundError,
}
_TOTALS = {
    "numFiles": "total-data-files",
    "numRows": "total-records",
    "totalSize": "total-files-size",
}
# What other writers derive from the metadata, and a commit would leave out of date.
_DERIVED = (
    *_TOTALS,
    "current-schema",
    "current-snapshot-id",
    "current-snapshot-summary",
    "current-snapshot-timestamp-ms",
    "default-partition-spec",
    "default-sort-order",
    "metadata_hash",
)


class HiveCatalog(Metastore):
    _service = "The Hive Metastore"

    def __init__(self, name: str, properties: Mapping[str, str], storage: Storage) -> None:
        super().__init__(properties, storage)
        self._client = HiveClient(properties)
        self._locks = Locks(self._client, properties)
        self._uses_locks = settings.flag(
            properties, "iceberg.engine.hive.lock-enabled", "engine.hive.lock-enabled", default=True
        )

    def close(self) -> None:
        """No connection outlives a call."""

    def _spelt(self, name: str) -> str:
        if not _HARMLESS.fullmatch(name):
            raise ProgrammingError(f"Hive cannot take the name {dotted([name])}. {_PLAIN_NAMES}")
        return super()._spelt(name)

    def _databases(self) -> list[str]:
        return list(self._client.ask("get_all_databases"))

    def _database_location(self, database: str) -> str | None:
        found = self._find("get_database", database)
        return None if found is None else found.locationUri or ""

    def _create_database(self, database: str, properties: Mapping[str, str]) -> None:
        rest = dict(properties)
        comment, location = rest.pop("comment", None), rest.pop("location", None)
        new = ttypes.Database(database, comment, location, rest, ownerName=self._client.user)
        new.ownerType = ttypes.PrincipalType.USER
        self._change("create_database", new)

    def _drop_database(self, database: str) -> None:
        self._change("drop_database", database, False, False)  # neither its files nor its tables

    def _entries(self, database: str, wanted: Kind | None) -> list[Entry]:
        if wanted is Kind.VIEW:
            names = self._find("get_tables_by_type", database, "*", "VIRTUAL_VIEW") or []
        else:
            names = self._find("get_all_tables", database) or []
        batches = (names[start : start + _BATCH] for start in range(0, len(names), _BATCH))
        found = (self._find("get_table_objects_by_name", database, batch) for batch in batches)
        return [_entry(table) for tables in found for table in tables or ()]

    def _entry(self, name: TableName) -> Entry | None:
        found = self._find("get_table_req", ttypes.GetTableRequest(name.namespace[0], name.name))
        return None if found is None else _entry(found.table)

    def _locked(self, name: TableName) -> AbstractContextManager[Guard]:
        entry = self._entry(name)
        properties = entry.parameters if entry else {}
        if entry and entry.kind is Kind.TABLE:
            with suppress(StorageError, NotSupportedError):  # an unreadable table can be dropped
                properties = read_metadata(self._storage, entry.location).properties
        if settings.flag(properties, "engine.hive.lock-enabled", default=self._uses_locks):
            return self._locks.holding(name)
        return super()._locked(name)

    def _store(
        self, name: TableName, old: Entry | None, parameters: dict[str, str], metadata: Metadata
    ) -> None:
        table = copy.deepcopy(old.raw) if old else self._blank(name, metadata)
        table.parameters = {k: v for k, v in parameters.items() if k not in _DERIVED}
        table.parameters |= _summary(metadata)
        table.sd.location = metadata.location
        table.sd.cols = [
            ttypes.FieldSchema(field.name, column_type(field), column_comment(field))
            for field in metadata.schema.fields
        ]
        if isinstance(metadata, ViewMetadata):
            text = metadata.sql.get("hive") or next(iter(metadata.sql.values()), "")
            table.viewOriginalText = table.viewExpandedText = text
        if old is None:
            self._change("create_table", table, is_commit=True)
            return
        try:
            self._alter(old, table)
        except ProgrammingError as error:
            if "types incompatible" not in str(error):
                raise
            # Hive compares columns by position, so by default it forbids most drops and moves.
            table.sd.cols = old.raw.sd.cols
            self._alter(old, table)

    def _delete(self, entry: Entry) -> None:
        try:
            self._change("drop_table", entry.raw.dbName, entry.raw.tableName, False)
        except NamespaceNotFoundError:
            raise (entry.kind or Kind.TABLE).missing(entry.name) from None

    def _rename(self, entry: Entry, new_name: TableName) -> None:
        if entry.raw.tableType == "MANAGED_TABLE":
            raise NotSupportedError(
                f"Cannot rename {entry.name}: Hive manages it, and would move its files."
            )
        table = copy.deepcopy(entry.raw)
        table.dbName, table.tableName = new_name.namespace[0], new_name.name
        self._alter(entry, table)

    def _alter(self, old: Entry, table: Any) -> None:
        """The condition goes with a lock too: it costs nothing, and a lock can expire."""
        context = ttypes.EnvironmentContext(
            {
                "DO_NOT_UPDATE_STATS": "true",
                "expected_parameter_key": POINTER,
                "expected_parameter_value": old.location,
            }
        )
        arguments = old.raw.dbName, old.raw.tableName, table, context
        self._change("alter_table_with_environment_context", *arguments, is_commit=True)

    def _blank(self, name: TableName, metadata: Metadata) -> Any:
        return ttypes.Table(
            tableName=name.name,
            dbName=name.namespace[0],
            owner=metadata.properties.get("hive.metastore.table.owner", self._client.user),
            createTime=int(time.time()),
            lastAccessTime=0,
            retention=0,
            sd=ttypes.StorageDescriptor(
                inputFormat="org.apache.hadoop.mapred.FileInputFormat",
                outputFormat="org.apache.hadoop.mapred.FileOutputFormat",
                serdeInfo=ttypes.SerDeInfo(
                    serializationLib="org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
                    parameters={},
                ),
            ),
            partitionKeys=[],
            tableType="VIRTUAL_VIEW" if isinstance(metadata, ViewMetadata) else "EXTERNAL_TABLE",
        )

    def _find(self, method: str, *arguments: object) -> Any:
        try:
            return self._client.ask(method, *arguments)
        except Refusal as refusal:
            if refusal.kind in _ABSENT:
                return None
            raise

    def _change(self, method: str, *arguments: object, is_commit: bool = False) -> None:
        try:
            self._client.change(method, *arguments)
        except Refusal as refusal:
            if "has been modified" in refusal.reason:
                raise CommitConflictError("Another writer has changed the table.") from None
            if "not a valid" in refusal.reason and "name" in refusal.reason:
                raise ProgrammingError(f"{refusal} {_PLAIN_NAMES}") from None
            if refusal.kind in _ERRORS:
                raise _ERRORS[refusal.kind](str(refusal)) from None
            if is_commit:  # the metastore can fail after its own database has committed
                raise CommitStateUnknownError(str(refusal)) from None
            raise


def _entry(table: Any) -> Entry:
    return Entry(TableName((table.dbName,), table.tableName), table.parameters or {}, table)


def _summary(metadata: Metadata) -> dict[str, str]:
    """Without EXTERNAL, Hive would take the table's files for its own to move and delete."""
    if not isinstance(metadata, TableMetadata):
        return {"EXTERNAL": "TRUE", "uuid": str(metadata.json.get("view-uuid", ""))}
    found = {"EXTERNAL": "TRUE", "snapshot-count": str(len(metadata.snapshots))}
    if metadata.uuid:
        found["uuid"] = str(metadata.uuid)
    if (snapshot := metadata.current_snapshot) is not None:
        found["current-snapshot-id"] = str(snapshot.id)
        found["current-snapshot-timestamp-ms"] = str(snapshot.timestamp_ms)
        totals = snapshot.summary
        found |= {key: str(totals[total]) for key, total in _TOTALS.items() if total in totals}
    return found
