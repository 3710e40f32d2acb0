"""PostgreSQL behind a SQL catalog: connections, transactions and their errors."""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote

from nunatak.catalog import settings
from nunatak.catalog.rows import CREATE_TABLES, Execute
from nunatak.extras import require
from nunatak.storage.secrets import without_secrets
from nunatak_sql.errors import (
    AccessDeniedError,
    CommitConflictError,
    CommitStateUnknownError,
    DataError,
    Error,
    OperationalError,
    ProgrammingError,
)

if TYPE_CHECKING:
    import psycopg
else:
    psycopg = require("psycopg", extra="postgres")

_DEFAULTS = {
    "connect_timeout": "10",
    "application_name": "nunatak",
    "client_encoding": "utf8",
    # A host that vanishes is noticed within a minute.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
# At any stricter level, a row that was waited for could not be read.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '60s'"
_LOCK_NAMES = "SELECT pg_advisory_xact_lock(hashtext('nunatak: names'))"
_HAS_TABLES = """SELECT 1 WHERE to_regclass('iceberg_tables') IS NOT NULL
    AND to_regclass('iceberg_namespace_properties') IS NOT NULL"""
_RACES = ("23505", "40001", "40P01")  # a duplicate key, a serialization failure, a deadlock
_ADVICE = {
    "password|pg_hba|role .* does not exist": "Check the user and the password.",
    "database .* does not exist": "Create it, or change the database in the uri.",
    "lock timeout": "Another writer has held a table's row for a minute.",
    "connection|resolve|translate": "Check the host and the port in the uri.",
}


class Postgres:
    """Reads share one connection. Each write opens its own, so waiting for a row stops none."""

    row_lock = "FOR UPDATE"
    folder: str | None = None

    def __init__(self, address: str, properties: Mapping[str, str]) -> None:
        """`address` is what follows the scheme in the uri."""
        self._options = _DEFAULTS | _options(address, properties)
        self._secrets = {**properties, "password": self._options.get("password", "")}
        self._may_create = settings.flag(
            properties, "init_catalog_tables", "jdbc.init-catalog-tables", default=True
        )
        self._lock = threading.Lock()
        self._readers: dict[int, psycopg.Connection[Any]] = {}  # by process, which may fork

    def query(self, sql: str, parameters: Sequence[str]) -> Sequence[Any]:
        with self._lock, self._translating("read"):
            try:
                if (reader := self._readers.get(os.getpid())) is not None:
                    with suppress(psycopg.OperationalError):  # an idle one may have been cut
                        return _execute(reader, sql, parameters)
                    reader.close()
                reader = self._readers[os.getpid()] = self._connect()
                return _execute(reader, sql, parameters)
            except psycopg.errors.UndefinedTable:
                return []

    @contextmanager
    def transaction(self, changes_names: bool) -> Iterator[Execute]:
        with self._translating("write"), closing(self._connect()) as connection:
            connection.execute(_BEGIN)
            if changes_names:
                connection.execute(_LOCK_NAMES)
                # Even IF NOT EXISTS needs the right to create.
                if self._may_create and not connection.execute(_HAS_TABLES).fetchall():
                    connection.execute(";".join(CREATE_TABLES))
            yield lambda sql, parameters: _execute(connection, sql, parameters)
            try:
                connection.execute("COMMIT")
            except psycopg.OperationalError as error:
                if error.sqlstate in _RACES:
                    raise
                message = f"PostgreSQL did not answer a commit: {self._reason(error)}."
                raise CommitStateUnknownError(message) from None

    def close(self) -> None:
        with self._lock:
            if (reader := self._readers.pop(os.getpid(), None)) is not None:
                reader.close()

    def _connect(self) -> "psycopg.Connection[Any]":
        # Prepared statements would not survive a pooler, nor a column that a peer adds.
        return psycopg.connect(
            psycopg.conninfo.make_conninfo("", **self._options),
            autocommit=True,
            prepare_threshold=None,
            row_factory=psycopg.rows.dict_row,
        )

    @contextmanager
    def _translating(self, action: str) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise DataError("A name or a setting of the catalog is not valid Unicode.") from None
        except psycopg.Error as error:
            raise self._failure(action, error) from None

    def _failure(self, action: str, error: "psycopg.Error") -> Error:
        reason = self._reason(error)
        message = f"Cannot {action} the catalog in PostgreSQL: {reason}."
        if error.sqlstate in _RACES:
            return CommitConflictError(message)
        if isinstance(error, psycopg.DataError):
            return DataError(message)
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return AccessDeniedError(f"{message} Grant the user that right.")
        advice = next((text for sign, text in _ADVICE.items() if re.search(sign, reason)), "")
        return OperationalError(f"{message} {advice}".rstrip())

    def _reason(self, error: Exception) -> str:
        return without_secrets(str(error), self._secrets).partition("\n")[0].rstrip(".")


def _execute(connection: "psycopg.Connection[Any]", sql: str, values: Sequence[str]) -> list[Any]:
    cursor = connection.execute(sql.replace("?", "%s"), values)
    return cursor.fetchall() if cursor.description else []


def _options(address: str, properties: Mapping[str, str]) -> dict[str, str]:
    """libpq's options. It never parses the password, since its errors quote what they refuse."""
    address, *query = re.split(r"\?(?=\w+=)", address.removeprefix("//"), maxsplit=1)
    identity, _, place = address.rpartition("@")
    user, _, password = identity.partition(":")
    try:
        parsed = psycopg.conninfo.conninfo_to_dict(f"postgresql://{place}")
    except (psycopg.Error, UnicodeError):
        parsed = None
    if parsed is None or not re.fullmatch(r"[0-9,]*", str(parsed.get("port", ""))):
        raise ProgrammingError(
            "The catalog's uri must have the form postgresql://user:password@host:port/database."
        )
    options = {key: str(value) for key, value in parsed.items()}
    options |= {"user": unquote(user), "password": unquote(password)}
    options |= parse_qsl("".join(query))
    for key in ("user", "password"):
        options[key] = properties.get(f"jdbc.{key}") or options[key]
    return {key: value for key, value in options.items() if value}
