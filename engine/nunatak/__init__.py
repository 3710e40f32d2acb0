"""An embedded SQL engine for Apache Iceberg tables.

>>> import nunatak
>>> with nunatak.connect() as con:
...     con.sql("SELECT 6 * 7 AS answer").to_pylist()
[{'answer': 42}]
"""

from nunatak import dbapi
from nunatak.connection import Connection, connect
from nunatak.magics import load_ipython_extension as load_ipython_extension
from nunatak_sql.errors import (
    AccessDeniedError,
    AlreadyExistsError,
    BindError,
    ColumnNotFoundError,
    CommitConflictError,
    CommitStateUnknownError,
    CorruptFileError,
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    LimitExceededError,
    NamespaceNotFoundError,
    NotSupportedError,
    OperationalError,
    OutOfMemoryError,
    ParseError,
    ProgrammingError,
    QueryInterruptedError,
    SnapshotNotFoundError,
    StorageError,
    TableNotFoundError,
    Warning,
)

__all__ = [
    "AccessDeniedError",
    "AlreadyExistsError",
    "BindError",
    "ColumnNotFoundError",
    "CommitConflictError",
    "CommitStateUnknownError",
    "Connection",
    "CorruptFileError",
    "DataError",
    "DatabaseError",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "LimitExceededError",
    "NamespaceNotFoundError",
    "NotSupportedError",
    "OperationalError",
    "OutOfMemoryError",
    "ParseError",
    "ProgrammingError",
    "QueryInterruptedError",
    "SnapshotNotFoundError",
    "StorageError",
    "TableNotFoundError",
    "Warning",
    "connect",
    "dbapi",
]
