"""The AWS Glue Data Catalog. A commit names the version of the entry that it replaces."""

from collections.abc import Mapping
from typing import Any

from nunatak.catalog import settings
from nunatak.catalog.glue_client import Absent, GlueClient
from nunatak.catalog.glue_rename import KEPT, Rename
from nunatak.catalog.hive_types import column_comment, column_type
from nunatak.catalog.metastore import Entry, Metadata, Metastore
from nunatak.catalog.pointers import Kind
from nunatak.catalog.protocol import TableName, dotted
from nunatak.iceberg.types import Field
from nunatak.iceberg.views import ViewMetadata
from nunatak.storage import Storage
from nunatak_sql.errors import CommitConflictError, NamespaceNotFoundError, NotSupportedError


class GlueCatalog(Metastore):
    _service = "Glue"

    def __init__(self, name: str, properties: Mapping[str, str], storage: Storage) -> None:
        super().__init__(properties, storage)
        self._skips_archive = settings.flag(properties, "glue.skip-archive", default=True)
        self._client = GlueClient(properties)

    def close(self) -> None:
        self._client.close()

    def _databases(self) -> list[str]:
        return [each["Name"] for each in self._client.pages("get_databases", "DatabaseList")]

    def _database_location(self, database: str) -> str | None:
        try:
            found = self._client.ask("get_database", Name=database)
        except Absent:
            return None
        return str(found["Database"].get("LocationUri") or "")

    def _create_database(self, database: str, properties: Mapping[str, str]) -> None:
        rest = dict(properties)
        special = {"comment": "Description", "location": "LocationUri"}
        fields = {field: rest.pop(key) for key, field in special.items() if key in rest}
        new = {"Name": database, "Parameters": rest, **fields}
        self._client.change("create_database", DatabaseInput=new)

    def _drop_database(self, database: str) -> None:
        try:
            self._client.change("delete_database", Name=database)
        except Absent:
            raise NamespaceNotFoundError(f"Schema {dotted([database])} does not exist.") from None

    def _entries(self, database: str, wanted: Kind | None) -> list[Entry]:
        try:
            tables = self._client.pages("get_tables", "TableList", DatabaseName=database)
            return [_entry(database, table) for table in tables]
        except Absent:
            return []

    def _entry(self, name: TableName) -> Entry | None:
        try:
            found = self._client.ask("get_table", DatabaseName=name.namespace[0], Name=name.name)
        except Absent:
            return None
        return _entry(name.namespace[0], found["Table"])

    def _store(
        self, name: TableName, old: Entry | None, parameters: dict[str, str], metadata: Metadata
    ) -> None:
        table = _table_input(name, old.raw if old else {}, parameters, metadata)
        try:
            if old is None:
                self._client.change(
                    "create_table", DatabaseName=name.namespace[0], TableInput=table
                )
            else:
                self._update(old, table)
        except Absent:
            raise CommitConflictError(
                f"Cannot commit to {name}: another writer has dropped it or its schema."
            ) from None

    def _update(self, old: Entry, table: Mapping[str, Any]) -> None:
        if not (version := old.raw.get("VersionId")):
            raise NotSupportedError(f"Cannot commit to {old.name} safely: Glue gave no VersionId.")
        self._client.change(
            "update_table",
            DatabaseName=old.name.namespace[0],
            TableInput=table,
            VersionId=version,
            SkipArchive=self._skips_archive,
        )

    def _delete(self, entry: Entry) -> None:
        name = entry.name
        try:
            self._client.change("delete_table", DatabaseName=name.namespace[0], Name=name.name)
        except Absent:
            raise (entry.kind or Kind.TABLE).missing(name) from None

    def _rename(self, entry: Entry, new_name: TableName) -> None:
        Rename(self._client, self._entry, self._update, entry, new_name).run()


def _entry(database: str, table: Mapping[str, Any]) -> Entry:
    # A resource link answers with its target's database, so only the case is taken from there.
    stated = table.get("DatabaseName", database)
    namespace = (stated if stated.lower() == database.lower() else database,)
    return Entry(TableName(namespace, table["Name"]), table.get("Parameters") or {}, table)


def _table_input(
    name: TableName, old: Mapping[str, Any], parameters: dict[str, str], metadata: Metadata
) -> dict[str, Any]:
    descriptor = old.get("StorageDescriptor") or {}
    comments = {each["Name"]: each.get("Comment") for each in descriptor.get("Columns") or ()}
    columns = [_column(field, comments.get(field.name.lower())) for field in metadata.schema.fields]
    table = {key: old[key] for key in KEPT if old.get(key)}
    table |= {"Name": name.name, "TableType": "EXTERNAL_TABLE", "Parameters": parameters}
    table["StorageDescriptor"] = {**descriptor, "Location": metadata.location, "Columns": columns}
    if comment := metadata.properties.get("comment"):
        table["Description"] = comment[:2048]
    if isinstance(metadata, ViewMetadata):
        text = next(iter(metadata.sql.values()), "")
        table |= {"TableType": "VIRTUAL_VIEW", "ViewOriginalText": text, "ViewExpandedText": text}
    return table


def _column(field: Field, comment_in_glue: str | None) -> dict[str, Any]:
    column: dict[str, Any] = {"Name": field.name.lower(), "Type": column_type(field)}
    column["Parameters"] = {
        "iceberg.field.id": str(field.id),
        "iceberg.field.optional": str(not field.required).lower(),
        "iceberg.field.current": "true",
    }
    if comment := column_comment(field) or comment_in_glue:
        column["Comment"] = comment
    return column
