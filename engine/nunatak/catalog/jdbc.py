"""Iceberg's JDBC catalog: a row for each table and view, in a database with transactions."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeGuard

from nunatak.catalog.pointers import Attempt, Kind, PointerCatalog
from nunatak.catalog.protocol import (
    Change,
    CreateNamespace,
    DropNamespace,
    DropTable,
    DropView,
    Namespace,
    RegisterTable,
    RenameTable,
    RenameView,
    TableCommit,
    TableName,
    ViewCommit,
    dotted,
)
from nunatak.catalog.rows import CatalogRows, Execute
from nunatak.iceberg.metadata import read_metadata
from nunatak.storage import Storage
from nunatak_sql.errors import AlreadyExistsError, NamespaceNotFoundError, ProgrammingError


class Database(Protocol):
    """Statements have `?` for their parameters, and rows are indexed by column name."""

    row_lock: str  # the clause with which a SELECT keeps other writers from its rows
    folder: str | None  # that it lies in, if it is a file

    def query(self, sql: str, parameters: Sequence[str]) -> Sequence[Any]:
        """Rows of the last commit. A catalog that was never written to has none."""

    def transaction(self, changes_names: bool) -> AbstractContextManager[Execute]:
        """Commit unless the block fails. Those that change names run one at a time."""

    def close(self) -> None: ...


class JdbcCatalog(PointerCatalog):
    def __init__(self, name: str, database: Database, storage: Storage) -> None:
        super().__init__(storage)
        self._name = name
        self._database = database
        self._rows = CatalogRows(database.query, name, database.folder)

    def list_namespaces(self, parent: Namespace = ()) -> list[Namespace]:
        return sorted(found for found in self._rows.namespaces() if found[:-1] == parent)

    def list_tables(self, namespace: Namespace) -> list[TableName]:
        return [TableName(namespace, name) for name in self._rows.names(namespace, Kind.TABLE)]

    def list_views(self, namespace: Namespace) -> list[TableName]:
        return [TableName(namespace, name) for name in self._rows.names(namespace, Kind.VIEW)]

    def commit(self, changes: Sequence[Change]) -> None:
        updated = [change.name for change in changes if _is_update(change)]
        changes_names = len(updated) < len(changes)
        with self._attempting() as attempt, self._database.transaction(changes_names) as execute:
            rows = CatalogRows(execute, self._name, self._database.folder, self._database.row_lock)
            self._begin(rows)
            if self._database.row_lock and len(changes) > 1:
                for name in sorted(updated, key=str):  # in one order, so that none deadlock
                    rows.pointer(name, Kind.TABLE)
            for change in changes:
                self._apply(change, rows, attempt)
            attempt.is_sent = True

    def close(self) -> None:
        self._database.close()

    def _begin(self, rows: CatalogRows) -> None:
        """What every commit does first."""

    def _pointer(self, name: TableName, kind: Kind) -> str | None:
        return self._rows.pointer(name, kind)

    def _apply(self, change: Change, rows: CatalogRows, attempt: Attempt) -> None:
        match change:
            case TableCommit(name):
                location = rows.pointer(name, Kind.TABLE)
                _, table = attempt.next_table(change, location)
                if location is None:
                    _require_free(rows, name)
                new = attempt.write(name, table, location)
                new = rows.movable(new) if table.is_movable else new
                (rows.move_pointer if location else rows.insert_table)(name, new)
            case ViewCommit(name):
                location = rows.pointer(name, Kind.VIEW)
                _, view = self._next_view(change, location)
                if location is None:
                    _require_free(rows, name)
                new = attempt.write(name, view, location)
                (rows.move_pointer if location else rows.insert_view)(name, new)
            case RegisterTable(name, location):
                _require_free(rows, name)
                is_movable = read_metadata(self._storage, location).is_movable
                rows.insert_table(name, rows.movable(location) if is_movable else location)
            case DropTable(name, table_uuid):
                self._check_uuid(name, _vacate(rows, name, Kind.TABLE), table_uuid)
                rows.delete_table(name)
            case RenameTable(name, new_name, table_uuid):
                self._check_uuid(name, _vacate(rows, name, Kind.TABLE), table_uuid)
                _require_free(rows, new_name)
                rows.rename(name, new_name)
            case DropView(name):
                _vacate(rows, name, Kind.VIEW)
                rows.delete_table(name)
            case RenameView(name, new_name):
                _vacate(rows, name, Kind.VIEW)
                _require_free(rows, new_name)
                rows.rename(name, new_name)
            case CreateNamespace(namespace, properties):
                if namespace in rows.namespaces():
                    raise AlreadyExistsError(f"Schema {dotted(namespace)} already exists.")
                rows.keep_namespace(namespace, properties)
            case DropNamespace(namespace):
                _drop_namespace(rows, namespace)


def _is_update(change: Change) -> TypeGuard[TableCommit]:
    """Whether it is a commit to a table that exists."""
    return isinstance(change, TableCommit) and all(
        requirement["type"] != "assert-create" for requirement in change.requirements
    )


def _require_free(rows: CatalogRows, name: TableName) -> None:
    _require_namespace(rows, name.namespace)
    if name.name in rows.names(name.namespace, None):
        raise (Kind.VIEW if rows.pointer(name, Kind.VIEW) else Kind.TABLE).taken(name)


def _vacate(rows: CatalogRows, name: TableName, kind: Kind) -> str:
    """The pointer of what is to leave a name. Its namespace will outlast it."""
    if (location := rows.pointer(name, kind)) is None:
        raise kind.missing(name)
    rows.keep_namespace(name.namespace)
    return location


def _drop_namespace(rows: CatalogRows, namespace: Namespace) -> None:
    _require_namespace(rows, namespace)
    has_children = any(other[:-1] == namespace for other in rows.namespaces())
    if has_children or rows.names(namespace, None):
        raise ProgrammingError(f"Cannot drop schema {dotted(namespace)}: it is not empty.")
    rows.keep_namespace(namespace)  # for the sake of those above it
    rows.delete_namespace(namespace)


def _require_namespace(rows: CatalogRows, namespace: Namespace) -> None:
    if namespace not in rows.namespaces():
        raise NamespaceNotFoundError(f"Schema {dotted(namespace)} does not exist.")
