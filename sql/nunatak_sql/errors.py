"""Every error that reaches a user: PEP 249's classes, and subclasses that name a cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class Warning(Exception):
    """PEP 249's class for important warnings."""


class Error(Exception):
    """The base of every Nunatak error."""


class InterfaceError(Error):
    """The Python interface was misused, for example after `close`."""


class DatabaseError(Error):
    """The base of errors about statements, tables and data."""


class DataError(DatabaseError):
    """A value is at fault: it overflows, does not convert or is out of a function's range."""


class OperationalError(DatabaseError):
    """Something outside the statement failed: storage, a catalog or memory."""


class IntegrityError(DatabaseError):
    """A write would break a constraint, such as NOT NULL."""


class InternalError(DatabaseError):
    """A bug in Nunatak."""


class ProgrammingError(DatabaseError):
    """The statement is at fault."""


class NotSupportedError(DatabaseError):
    """The statement or table is valid, but uses something that Nunatak does not do."""


class ParseError(ProgrammingError):
    """The text is not SQL. `line` and `column` count from 1."""

    def __init__(self, message: str, line: int = 1, column: int = 1) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


class BindError(ProgrammingError):
    """A name or a type in the statement does not fit."""


class ColumnNotFoundError(BindError):
    """No column in scope has the name."""


class TableNotFoundError(BindError):
    """No table has the name."""


class NamespaceNotFoundError(BindError):
    """No schema (an Iceberg namespace) has the name."""


class SnapshotNotFoundError(BindError):
    """The table has no such snapshot, branch or tag, or none at that time."""


class AlreadyExistsError(ProgrammingError):
    """The name to create is taken."""


class LimitExceededError(ProgrammingError):
    """The statement is larger or more deeply nested than a stated limit."""


class AccessDeniedError(OperationalError):
    """A catalog knows who is asking, and forbids the request."""


class StorageError(OperationalError):
    """A file is missing or cannot be read or written."""


class CorruptFileError(StorageError):
    """A file is cut off, or does not hold what the table's metadata says."""


class CommitConflictError(OperationalError):
    """Another writer changed the table in a way that rules this commit out."""


class CommitStateUnknownError(OperationalError):
    """A commit was sent but not answered: it may have been applied, or may still be."""


class OutOfMemoryError(OperationalError):
    """The query does not fit in `memory_limit`."""


class QueryInterruptedError(OperationalError):
    """`Connection.interrupt` stopped the query."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about a mistyped name; empty if nothing is close.

    >>> suggestion("nmae", ["id", "Name"])
    ' Did you mean "Name"?'
    """
    by_folded = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name.lower(), by_folded, n=1)
    return f' Did you mean "{by_folded[close[0]]}"?' if close else ""
