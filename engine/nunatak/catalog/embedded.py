"""The embedded catalog: a folder of tables, and a SQLite file that PyIceberg can share."""

import os
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from nunatak.catalog import changes
from nunatak.catalog.apply import apply_updates, check_requirements
from nunatak.catalog.apply_view import apply_view_commit
from nunatak.catalog.folders import CATALOG_FILE, table_location
from nunatak.catalog.metadata_files import delete_quietly, superseded_files, write_metadata
from nunatak.catalog.protocol import (
    DEFAULT_NAMESPACE,
    CatalogTable,
    CatalogView,
    Change,
    CreateNamespace,
    DropNamespace,
    DropTable,
    DropView,
    Namespace,
    NewTable,
    RegisterTable,
    RenameTable,
    RenameView,
    TableCommit,
    TableName,
    ViewCommit,
    dotted,
)
from nunatak.catalog.rows import VIEW, CatalogRows
from nunatak.catalog.sqlite import CatalogFile
from nunatak.iceberg.metadata import TableMetadata, read_metadata
from nunatak.iceberg.views import read_view
from nunatak.storage import Storage, paths
from nunatak_sql.errors import (
    AlreadyExistsError,
    CommitStateUnknownError,
    Error,
    NamespaceNotFoundError,
    ProgrammingError,
    StorageError,
    TableNotFoundError,
)


class EmbeddedCatalog:
    """Nothing is created on disk before the first write."""

    def __init__(self, folder: str | os.PathLike[str], storage: Storage | None = None) -> None:
        self._folder = Path(os.path.abspath(folder))
        self._storage = storage or Storage()
        self._file = CatalogFile(self._folder / CATALOG_FILE)
        self._rows = CatalogRows(self._file.query)
        self._loaded: dict[TableName, CatalogTable] = {}

    def list_namespaces(self, parent: Namespace = ()) -> list[Namespace]:
        return sorted(found for found in self._rows.namespaces() if found[:-1] == parent)

    def list_tables(self, namespace: Namespace) -> list[TableName]:
        return [TableName(namespace, name) for name in self._rows.names(namespace)]

    def load_table(self, name: TableName) -> CatalogTable:
        while (location := self._rows.pointer(name)) is not None:
            try:
                metadata = read_metadata(self._storage, location)
            except StorageError:
                if self._rows.pointer(name) == location:
                    raise
                continue  # a later commit has deleted the file
            table = self._loaded.get(name)
            if table is None or table.metadata is not metadata:
                table = self._loaded[name] = CatalogTable(name, metadata, location, self._storage)
            return table
        self._loaded.pop(name, None)
        raise TableNotFoundError(f"Table {name} does not exist.")

    def list_views(self, namespace: Namespace) -> list[TableName]:
        return [TableName(namespace, name) for name in self._rows.names(namespace, VIEW)]

    def load_view(self, name: TableName) -> CatalogView:
        if (location := self._rows.pointer(name, VIEW)) is None:
            raise TableNotFoundError(f"View {name} does not exist.")
        return CatalogView(name, read_view(self._storage, location))

    def stage_table(self, name: TableName, table: NewTable) -> CatalogTable:
        table_uuid = str(uuid.uuid4())
        if table.location is None:
            location = table_location(self._folder, name, table_uuid)
        elif paths.local_path(table.location) == table.location:
            location = os.path.abspath(table.location)
        else:
            location = table.location.rstrip("/")
        updates = changes.build_table(
            uuid=table_uuid,
            format_version=table.format_version,
            location=location,
            schema=table.schema,
            spec=table.spec,
            sort_order=table.sort_order,
            properties=table.properties,
        )
        metadata = TableMetadata(apply_updates(None, None, updates, _now_ms()))
        return CatalogTable(name, metadata, None, self._storage)

    def commit(self, changes: Sequence[Change]) -> None:
        written: list[str] = []
        superseded: list[str] = []
        try:
            with self._file.transaction() as connection:
                rows = CatalogRows(lambda sql, values: connection.execute(sql, values).fetchall())
                editor = _Editor(rows, self._folder, self._storage, written, superseded)
                for change in changes:
                    editor.apply(change)
        except Error as error:
            if not isinstance(error, CommitStateUnknownError):
                for location in written:
                    delete_quietly(self._storage, location)
            raise
        for location in superseded:
            delete_quietly(self._storage, location)

    def close(self) -> None:
        self._file.close()


class _Editor:
    """Changes made under the write lock, so whatever it reads is current."""

    def __init__(
        self,
        rows: CatalogRows,
        folder: Path,
        storage: Storage,
        written: list[str],
        superseded: list[str],
    ) -> None:
        self._rows = rows
        self._folder = folder
        self._storage = storage
        self._written = written
        self._superseded = superseded
        rows.keep_namespace(DEFAULT_NAMESPACE)

    def apply(self, change: Change) -> None:
        match change:
            case TableCommit():
                self._commit_table(change)
            case RegisterTable(name, location):
                self._require_free(name)
                self._rows.insert_table(name, location)
            case DropTable(name, table_uuid):
                self._vacate_table(name, table_uuid)
                self._rows.delete_table(name)
            case RenameTable(name, new_name, table_uuid):
                self._vacate_table(name, table_uuid)
                self._rename(name, new_name)
            case ViewCommit():
                self._commit_view(change)
            case DropView(name):
                self._vacate_view(name)
                self._rows.delete_table(name)
            case RenameView(name, new_name):
                self._vacate_view(name)
                self._rename(name, new_name)
            case CreateNamespace(namespace, properties):
                if namespace in self._rows.namespaces():
                    raise AlreadyExistsError(f"Schema {dotted(namespace)} already exists.")
                self._rows.keep_namespace(namespace, properties)
            case DropNamespace(namespace):
                self._drop_namespace(namespace)

    def _commit_table(self, commit: TableCommit) -> None:
        name = commit.name
        location = self._rows.pointer(name)
        base = None if location is None else read_metadata(self._storage, location)
        document = None if base is None else base.json
        check_requirements(str(name), document, commit.requirements)
        if base is None:
            self._require_free(name)
        document = apply_updates(document, location, commit.updates, _now_ms())
        metadata = TableMetadata(document, earlier=base)
        self._written.append(new := write_metadata(self._storage, metadata, location))
        if base is None:
            self._rows.insert_table(name, new)
        else:
            self._rows.move_pointer(name, new)
            self._superseded += superseded_files(base, metadata)

    def _commit_view(self, commit: ViewCommit) -> None:
        name, view_uuid = commit.name, str(uuid.uuid4())
        location = self._rows.pointer(name, VIEW)
        base = None if location is None else read_view(self._storage, location)
        folder = "" if base else table_location(self._folder, name, view_uuid)
        metadata = apply_view_commit(base, commit, folder, view_uuid)
        if base is None:
            self._require_free(name)
        self._written.append(new := write_metadata(self._storage, metadata, location))
        (self._rows.move_pointer if base else self._rows.insert_view)(name, new)

    def _rename(self, name: TableName, new_name: TableName) -> None:
        self._require_free(new_name)
        self._rows.rename(name, new_name)

    def _require_free(self, name: TableName) -> None:
        self._require_namespace(name.namespace)
        if name.name in self._rows.names(name.namespace, None):
            kind = "view" if self._rows.pointer(name, VIEW) else "table"
            raise AlreadyExistsError(f"A {kind} named {name} already exists.")

    def _vacate_view(self, name: TableName) -> None:
        if self._rows.pointer(name, VIEW) is None:
            raise TableNotFoundError(f"View {name} does not exist.")
        self._rows.keep_namespace(name.namespace)

    def _vacate_table(self, name: TableName, table_uuid: str | None) -> None:
        """Check the table that is to leave a name, and let its namespace outlast it."""
        if (location := self._rows.pointer(name)) is None:
            raise TableNotFoundError(f"Table {name} does not exist.")
        if table_uuid is not None:
            document = read_metadata(self._storage, location).json
            check_requirements(str(name), document, [changes.assert_table_uuid(table_uuid)])
        self._rows.keep_namespace(name.namespace)

    def _drop_namespace(self, namespace: Namespace) -> None:
        self._require_namespace(namespace)
        has_children = any(other[:-1] == namespace for other in self._rows.namespaces())
        if has_children or self._rows.names(namespace, None):
            raise ProgrammingError(f"Cannot drop schema {dotted(namespace)}: it is not empty.")
        self._rows.keep_namespace(namespace)  # for the sake of those above it
        self._rows.delete_namespace(namespace)

    def _require_namespace(self, namespace: Namespace) -> None:
        if namespace not in self._rows.namespaces():
            raise NamespaceNotFoundError(f"Schema {dotted(namespace)} does not exist.")


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
