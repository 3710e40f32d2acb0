"""The rows of Iceberg's JDBC catalog, where a namespace is its levels joined by dots."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nunatak.catalog.pointers import Kind
from nunatak.catalog.protocol import DEFAULT_NAMESPACE, Namespace, TableName, dotted
from nunatak.iceberg.v4.document import table_folder
from nunatak_sql.errors import ProgrammingError

Execute = Callable[[str, Sequence[str]], Sequence[Any]]

CREATE_TABLES = (
    """CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL,
        table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000),
        iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name))""",
    """CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key))""",
)
_OWN_FOLDER = "catalog:"  # a scheme, so that no other reader takes the rest for a plain path
_ONE_TABLE = "catalog_name = ? AND table_namespace = ? AND table_name = ?"
_ADD_PROPERTY = """
    INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
    VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"""
_NAMESPACES = """
    SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = ?
    UNION SELECT table_namespace FROM iceberg_tables WHERE catalog_name = ?"""


class CatalogRows:
    def __init__(
        self, execute: Execute, catalog: str, folder: str | None, row_lock: str = ""
    ) -> None:
        """With a `row_lock`, a pointer that was read stays current until the transaction ends."""
        self._execute = execute
        self._catalog = catalog
        self._folder = folder
        self._row_lock = row_lock

    def namespaces(self) -> set[Namespace]:
        """Every namespace. One exists if it has a property, a table or a namespace inside it."""
        found = {DEFAULT_NAMESPACE}
        for row in self._execute(_NAMESPACES, (self._catalog, self._catalog)):
            found.update(_with_ancestors(tuple(row["namespace"].split("."))))
        return found

    def keep_namespace(
        self, namespace: Namespace, properties: Mapping[str, str] | None = None
    ) -> None:
        """Record the namespace and those above it, so that they exist even when empty."""
        if not _is_storable(namespace):
            raise ProgrammingError(
                f"Cannot name a schema {dotted(namespace)}: in this catalog, no part of the name "
                "may be empty or hold a dot."
            )
        for key, value in (properties or {}).items():
            self._execute(_ADD_PROPERTY, (self._catalog, ".".join(namespace), key, value))
        for kept in _with_ancestors(namespace):
            self._execute(_ADD_PROPERTY, (self._catalog, ".".join(kept), "exists", "true"))

    def namespace_property(self, namespace: Namespace, key: str) -> str | None:
        rows = self._execute(
            "SELECT property_value FROM iceberg_namespace_properties "
            "WHERE catalog_name = ? AND namespace = ? AND property_key = ?",
            (self._catalog, ".".join(namespace), key),
        )
        return rows[0]["property_value"] if rows else None

    def delete_namespace(self, namespace: Namespace) -> None:
        self._execute(
            "DELETE FROM iceberg_namespace_properties WHERE catalog_name = ? AND namespace = ?",
            (self._catalog, ".".join(namespace)),
        )

    def names(self, namespace: Namespace, kind: Kind | None) -> list[str]:
        """The tables or the views, or with None both."""
        rows = self._execute(
            "SELECT * FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ?",
            (self._catalog, ".".join(namespace)),
        )
        listed = (row["table_name"] for row in rows if kind is None or _is(row, kind))
        return sorted(listed) if _is_storable(namespace) else []

    def pointer(self, name: TableName, kind: Kind) -> str | None:
        """The location of a table's or a view's current metadata; None if there is none."""
        select = f"SELECT * FROM iceberg_tables WHERE {_ONE_TABLE} {self._row_lock}"
        rows = self._execute(select, self._key(name))
        found = rows and _is(rows[0], kind) and _is_storable(name.namespace)
        location: str | None = rows[0]["metadata_location"] if found else None
        if self._folder and location and location.startswith(_OWN_FOLDER):
            return self._folder + location.removeprefix(_OWN_FOLDER)
        return location

    def movable(self, location: str) -> str:
        """The pointer to store for a table that goes wherever the catalog's folder goes."""
        if self._folder and (place := table_folder(location)).startswith(self._folder + "/"):
            return _OWN_FOLDER + place.removeprefix(self._folder)
        return location

    def insert_table(self, name: TableName, location: str) -> None:
        # iceberg_type stays NULL, which means a table, since older catalogs lack the column.
        self._execute(
            "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, "
            "metadata_location) VALUES (?, ?, ?, ?)",
            (*self._key(name), location),
        )

    def insert_view(self, name: TableName, location: str) -> None:
        self.insert_table(name, location)
        (row,) = self._execute(f"SELECT * FROM iceberg_tables WHERE {_ONE_TABLE}", self._key(name))
        if "iceberg_type" not in dict(row):  # the JDBC catalog upgrades itself in the same way
            self._execute("ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)", ())
        self._execute(
            f"UPDATE iceberg_tables SET iceberg_type = ? WHERE {_ONE_TABLE}",
            (Kind.VIEW.value, *self._key(name)),
        )

    def rename(self, name: TableName, new_name: TableName) -> None:
        self._execute(
            f"UPDATE iceberg_tables SET table_namespace = ?, table_name = ? WHERE {_ONE_TABLE}",
            (*self._key(new_name)[1:], *self._key(name)),
        )

    def move_pointer(self, name: TableName, location: str) -> None:
        self._execute(
            "UPDATE iceberg_tables SET previous_metadata_location = metadata_location, "
            f"metadata_location = ? WHERE {_ONE_TABLE}",
            (location, *self._key(name)),
        )

    def delete_table(self, name: TableName) -> None:
        self._execute(f"DELETE FROM iceberg_tables WHERE {_ONE_TABLE}", self._key(name))

    def _key(self, name: TableName) -> tuple[str, str, str]:
        return self._catalog, ".".join(name.namespace), name.name


def _is(row: Any, kind: Kind) -> bool:
    return (dict(row).get("iceberg_type") or Kind.TABLE.value) == kind.value


def _is_storable(namespace: Namespace) -> bool:
    return bool(namespace) and all(level and "." not in level for level in namespace)


def _with_ancestors(namespace: Namespace) -> list[Namespace]:
    return [namespace[:depth] for depth in range(1, len(namespace) + 1)]
