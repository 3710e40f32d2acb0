"""PEP 249: the Python database API, with `qmark` parameters and real transactions.

>>> con = connect()
>>> cursor = con.cursor()
>>> _ = cursor.execute("CREATE TABLE t (id INTEGER, name VARCHAR)")
>>> _ = cursor.executemany("INSERT INTO t VALUES (?, ?)", [(1, "a"), (2, "b")])
>>> con.commit()
>>> cursor.execute("SELECT name FROM t WHERE id = ?", [2]).fetchall()
[('b',)]
"""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack

from nunatak import connection
from nunatak.connection import Location, Options, Parameters
from nunatak_sql import errors
from nunatak_sql.errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    Warning,
)

if TYPE_CHECKING:
    from nunatak.session.outcome import Outcome
    from nunatak_sql.types import SqlType

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]

apilevel = "2.0"
threadsafety = 2  # threads may share the module and connections, but not cursors
paramstyle = "qmark"

Row = tuple[Any, ...]


def connect(target: Location | None = None, **options: Unpack[Options]) -> Connection:
    """Like `nunatak.connect`, but nothing that is written lasts until `commit`.

    >>> with connect() as con:
    ...     con.cursor().execute("SELECT ?", [1]).fetchone()
    (1,)
    """
    return Connection(target, **options)


class Connection(connection.Connection):
    """A connection whose first statement, and the first after each commit, begins a transaction.

    A `with` block commits unless it raises, and then closes the connection.

    >>> con = connect()
    >>> _ = con.cursor().execute("CREATE TABLE t (id INTEGER)")
    >>> con.rollback()
    >>> con.cursor().execute("SHOW TABLES").fetchall()
    []
    """

    _autocommit = False

    Warning = errors.Warning
    Error = errors.Error
    InterfaceError = errors.InterfaceError
    DatabaseError = errors.DatabaseError
    DataError = errors.DataError
    OperationalError = errors.OperationalError
    IntegrityError = errors.IntegrityError
    InternalError = errors.InternalError
    ProgrammingError = errors.ProgrammingError
    NotSupportedError = errors.NotSupportedError

    def cursor(self) -> Cursor:
        """A new cursor. All of a connection's cursors share its transaction."""
        self._session.check_usable()
        return Cursor(self)

    def commit(self) -> None:
        """Make the transaction's changes lasting and visible to others, all at once."""
        self._session.end_transaction(commit=True)

    def rollback(self) -> None:
        """Discard the transaction's changes."""
        self._session.end_transaction(commit=False)

    def __exit__(self, *exception: object) -> None:
        try:
            if exception[0] is None and not self._session.closed:
                self.commit()
        finally:
            self.close()


class ColumnDescription(NamedTuple):
    name: str
    type_code: str  # the SQL type, such as DECIMAL(9,2)
    display_size: None
    internal_size: None
    precision: int | None
    scale: int | None
    null_ok: None


class Cursor:
    """Runs statements, and fetches a result's rows as they are computed.

    >>> list(connect().cursor().execute("SELECT * FROM range(2) ORDER BY 1"))
    [(0,), (1,)]
    """

    lastrowid = None

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self._closed = False
        self._outcome: Outcome | None = None
        self._rows: Iterator[Row] | None = None

    @property
    def description(self) -> tuple[ColumnDescription, ...] | None:
        """The result's columns; None after a statement that gives no rows, such as INSERT."""
        if self._outcome is None or not self._outcome.has_rows:
            return None
        return tuple(map(_describe, self._outcome.schema.names, self._outcome.types))

    @property
    def rowcount(self) -> int:
        """The rows that the last statement wrote; -1 for a statement that writes none."""
        written = None if self._outcome is None else self._outcome.written
        return -1 if written is None else written

    def execute(self, operation: str, parameters: Parameters = None) -> Self:
        """Run a statement or a script, and return the cursor."""
        self._reset()
        with self.connection._session.progress():
            outcome = self.connection._run(operation, parameters)
            self._rows = outcome.rows() if outcome.has_rows else None
        self._outcome = outcome
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> Self:
        """Run one INSERT for each set of parameters, as a single write: all of it, or none."""
        self._reset()
        with self.connection._session.progress():
            self._outcome = self.connection._session.run_many(operation, seq_of_parameters)
        self.connection._thread.metrics = self._outcome.metrics
        return self

    def fetchone(self) -> Row | None:
        """The next row, or None after the last."""
        return next(self._result(), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """Up to `size` more rows; by default, `arraysize`."""
        size = self.arraysize if size is None else size
        if not isinstance(size, int) or size < 0:
            raise ProgrammingError(f"The number of rows to fetch cannot be {size!r}.")
        return list(islice(self._result(), size))

    def fetchall(self) -> list[Row]:
        """All the remaining rows."""
        return list(self._result())

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def close(self) -> None:
        """Stop the running query. The cursor cannot be used again."""
        self._discard()
        self._closed = True

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        return next(self._result())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise InterfaceError("The cursor is closed.")
        self.connection._session.check_usable()

    def _reset(self) -> None:
        self._check_open()
        self._discard()

    def _discard(self) -> None:
        if self._outcome is not None:
            self._outcome.close()
        self._outcome = self._rows = None

    def _result(self) -> Iterator[Row]:
        self._check_open()
        if self._rows is None:
            raise ProgrammingError("There is nothing to fetch: execute a query first.")
        return self._rows


def _describe(name: str, type: SqlType) -> ColumnDescription:
    precision, scale = (type.precision, type.scale) if type.precision else (None, None)
    return ColumnDescription(name, str(type), None, None, precision, scale, None)


class _TypeGroup:
    """Equal to the type code of each of its types."""

    def __init__(self, *names: str) -> None:
        self._names = frozenset(names)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str):
            return self is other
        return not other.endswith("]") and other.partition("(")[0] in self._names

    def __hash__(self) -> int:
        return hash(self._names)


_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
STRING = _TypeGroup("VARCHAR", "JSON", "VARIANT")
BINARY = _TypeGroup("BLOB", "GEOMETRY", "GEOGRAPHY")
NUMBER = _TypeGroup(
    *_INTEGERS, *(f"U{name}" for name in _INTEGERS), "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL"
)
DATETIME = _TypeGroup(
    "DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "TIMESTAMP_NS", "TIMESTAMPTZ_NS"
)
ROWID = _TypeGroup()

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    """The local time of day at a number of seconds since 1970."""
    return TimestampFromTicks(ticks).time()
