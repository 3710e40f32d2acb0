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
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, Unpack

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
    import pyarrow as pa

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

    @property
    def autocommit(self) -> bool:
        """Whether each statement commits by itself. It can change only between transactions.

        >>> con = connect()
        >>> con.autocommit = True
        >>> _ = con.cursor().execute("CREATE TABLE t (id INTEGER)")
        >>> con.rollback()
        >>> con.cursor().execute("SHOW TABLES").fetchall()
        [('t',)]
        """
        return self._session.autocommit

    @autocommit.setter
    def autocommit(self, value: bool) -> None:
        if not isinstance(value, bool):
            raise ProgrammingError(f"autocommit must be True or False, not {value!r}.")
        self._session.autocommit = value

    def cursor(self) -> Cursor:
        """A new cursor. All of a connection's cursors share its transaction.

        >>> connect().cursor().execute("SELECT 1").fetchall()
        [(1,)]
        """
        from nunatak.session.data_frames import offer_arrow_to_polars

        self._session.check_usable()
        offer_arrow_to_polars()
        return Cursor(self)

    def commit(self) -> None:
        """Make the transaction's changes lasting and visible to others, all at once.

        >>> con = connect()
        >>> _ = con.cursor().execute("CREATE TABLE t (id INTEGER)")
        >>> con.commit()
        """
        self._session.end_transaction(commit=True)

    def rollback(self) -> None:
        """Discard the transaction's changes.

        >>> con = connect()
        >>> _ = con.cursor().execute("CREATE TABLE t (id INTEGER)")
        >>> con.rollback()
        """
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
        self._written: int | None = None  # SQLAlchemy asks for it after `close`
        self._rows: Iterator[Row] | None = None
        self._fetched_as: Literal["rows", "Arrow"] | None = None

    @property
    def description(self) -> tuple[ColumnDescription, ...] | None:
        """The result's columns; None after a statement that gives no rows, such as INSERT.

        >>> connect().cursor().execute("SELECT 1.5 AS x").description[0][:2]
        ('x', 'DECIMAL(2,1)')
        """
        if self._outcome is None or not self._outcome.has_rows:
            return None
        return tuple(map(_describe, self._outcome.schema.names, self._outcome.types))

    @property
    def rowcount(self) -> int:
        """The rows that the last statement wrote; -1 for a statement that writes none.

        >>> connect().cursor().execute("CREATE TABLE t AS FROM range(3)").rowcount
        3
        """
        return -1 if self._written is None else self._written

    def execute(self, operation: str, parameters: Parameters = None) -> Self:
        """Run a statement or a script, and return the cursor.

        >>> connect().cursor().execute("SELECT $x + 1", {"x": 1}).fetchall()
        [(2,)]
        """
        self._reset()
        with self.connection._session.progress():
            outcome = self.connection._run(operation, parameters)
            self._rows = outcome.rows() if outcome.has_rows else None
        self._outcome, self._written = outcome, outcome.written
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> Self:
        """Run one INSERT for each set of parameters, as a single write: all of it, or none.

        >>> cursor = connect().cursor().execute("CREATE TABLE t (id INTEGER)")
        >>> cursor.executemany("INSERT INTO t VALUES (?)", [[1], [2]]).rowcount
        2
        """
        self._reset()
        with self.connection._session.progress():
            self._outcome = self.connection._session.run_many(operation, seq_of_parameters)
        self._written = self._outcome.written
        self.connection._thread.metrics = self._outcome.metrics
        return self

    def fetchone(self) -> Row | None:
        """The next row, or None after the last.

        >>> cursor = connect().cursor().execute("FROM range(3) ORDER BY 1")
        >>> cursor.fetchone()
        (0,)
        """
        return next(self._result(), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """Up to `size` more rows; by default, `arraysize`.

        >>> cursor = connect().cursor().execute("FROM range(3) ORDER BY 1")
        >>> cursor.fetchmany(2)
        [(0,), (1,)]
        """
        size = self.arraysize if size is None else size
        if not isinstance(size, int) or size < 0:
            raise ProgrammingError(f"The number of rows to fetch cannot be {size!r}.")
        return list(islice(self._result(), size))

    def fetchall(self) -> list[Row]:
        """All the remaining rows.

        >>> cursor = connect().cursor().execute("FROM range(3) ORDER BY 1")
        >>> cursor.fetchall()
        [(0,), (1,), (2,)]
        """
        return list(self._result())

    def fetch_arrow_table(self) -> pa.Table:
        """The whole result as an Arrow table, as in ADBC.

        >>> cursor = connect().cursor().execute("FROM range(3) ORDER BY 1")
        >>> cursor.fetch_arrow_table().to_pydict()
        {'range': [0, 1, 2]}
        """
        outcome = self._whole_result()
        with self.connection._session.progress():
            return outcome.table()

    def fetch_record_batch(self) -> pa.RecordBatchReader:
        """The whole result as a stream of Arrow batches, which outlives the cursor.

        >>> cursor = connect().cursor().execute("FROM range(3) ORDER BY 1")
        >>> sum(batch.num_rows for batch in cursor.fetch_record_batch())
        3
        """
        return self._whole_result().reader()

    def fetch_df(self) -> Any:
        """The whole result as a pandas DataFrame. Integers stay integers beside NULLs.

        >>> connect().cursor().execute("SELECT unnest([1, NULL]) AS x").fetch_df()["x"].dtype
        Int32Dtype()
        """
        from nunatak.session.data_frames import to_pandas

        return to_pandas(self.fetch_arrow_table())

    def fetch_polars(self) -> Any:
        """The whole result as a Polars DataFrame.

        >>> connect().cursor().execute("SELECT INTERVAL 1 DAY AS x").fetch_polars().item()
        datetime.timedelta(days=1)
        """
        from nunatak.session.data_frames import to_polars

        return to_polars(self.fetch_arrow_table())

    def _fetch_polars_frames(self, size: int | None = None) -> Iterator[Any]:
        """For `polars.read_database`: one frame, or frames of `size` rows."""
        from nunatak.session.data_frames import in_tables, to_polars

        tables = [self.fetch_arrow_table()] if not size else in_tables(self._whole_result(), size)
        return map(to_polars, tables)

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 allows.

        >>> connect().cursor().setinputsizes([10])
        """

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows.

        >>> connect().cursor().setoutputsize(10)
        """

    def close(self) -> None:
        """Stop the running query. The cursor cannot be used again.

        >>> connect().cursor().close()
        """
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
        self._written = None

    def _discard(self) -> None:
        # Closing a result under its reader would make part of it look like the whole.
        if self._outcome is not None and self._fetched_as != "Arrow":
            self._outcome.close()
        self._outcome = self._rows = self._fetched_as = None

    def _result(self) -> Iterator[Row]:
        self._check_open()
        if self._rows is None:
            raise ProgrammingError("There is nothing to fetch: execute a query first.")
        if self._fetched_as == "Arrow":
            raise ProgrammingError("The result has been fetched as Arrow. Execute the query again.")
        self._fetched_as = "rows"
        return self._rows

    def _whole_result(self) -> Outcome:
        if self._fetched_as == "rows":
            raise ProgrammingError("Rows of the result have been fetched. Execute the query again.")
        self._result()
        self._fetched_as = "Arrow"
        assert self._outcome is not None
        return self._outcome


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
    """The local time of day at a number of seconds since 1970.

    >>> TimeFromTicks(1.5).microsecond
    500000
    """
    return TimestampFromTicks(ticks).time()
