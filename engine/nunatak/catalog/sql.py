"""The SQL catalog that PyIceberg and Java's JDBC catalog share, on PostgreSQL or SQLite."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from nunatak.catalog.folders import folder_in, namespace_step
from nunatak.catalog.jdbc import Database, JdbcCatalog
from nunatak.catalog.protocol import TableName
from nunatak.catalog.sqlite import CatalogFile
from nunatak.storage import Storage
from nunatak_sql.errors import NotSupportedError, ProgrammingError

_SCHEME = re.compile(r"(?:jdbc:)?([a-z0-9]+)(?:\+\w+)?:", re.IGNORECASE)
_SQLITE = re.compile(r"(?:jdbc:sqlite:(?:file:)?|sqlite(?:\+\w+)?:///)([^?]+)", re.IGNORECASE)


class SqlCatalog(JdbcCatalog):
    """`name` is the `catalog_name` of its rows."""

    def __init__(self, name: str, properties: Mapping[str, str], storage: Storage) -> None:
        super().__init__(name, _database(properties), storage.configured(properties))
        self._warehouse = properties.get("warehouse")

    def _new_location(self, name: TableName, new_uuid: str) -> str:
        chosen = self._rows.namespace_property(name.namespace, "location")
        step = namespace_step(name.namespace)
        return folder_in(self._storage, chosen, self._warehouse, step, name, new_uuid)


def _database(properties: Mapping[str, str]) -> Database:
    uri = properties.get("uri", "")
    if not (scheme := _SCHEME.match(uri)):
        raise ProgrammingError(
            "A SQL catalog needs a uri such as postgresql://user@host/database or sqlite:///file."
        )
    if scheme[1].lower() in ("postgresql", "postgres"):
        from nunatak.catalog.postgres import Postgres

        return Postgres(uri[scheme.end() :], properties)
    if scheme[1].lower() != "sqlite":
        raise NotSupportedError(
            f"A SQL catalog on {scheme[1]} is not supported, only on PostgreSQL and SQLite."
        )
    if not (found := _SQLITE.fullmatch(uri)) or found[1] == ":memory:":
        raise ProgrammingError(
            "A SQLite catalog's uri must name a file and have no options, as in "
            "sqlite:///relative.db or sqlite:////absolute.db."
        )
    return CatalogFile(Path(os.path.abspath(found[1])))
