"""The SQLite file behind a catalog: connections, transactions and their errors."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from nunatak.catalog.rows import CREATE_TABLES, Execute
from nunatak.iceberg.v4.paths import with_scheme
from nunatak_sql.errors import CommitStateUnknownError, DataError, Error, OperationalError

_BUSY_SECONDS = 60


class CatalogFile:
    """Reads share one connection. Each write opens its own, so waiting for the lock stops none."""

    row_lock = ""  # a writer holds the whole file

    def __init__(self, path: Path) -> None:
        self.folder: str | None = with_scheme(str(path.parent))
        self._path = path
        self._lock = threading.Lock()
        self._reader: sqlite3.Connection | None = None
        self._reader_identity: tuple[int, int] | None = None

    def query(self, sql: str, parameters: Sequence[str]) -> list[sqlite3.Row]:
        """Rows of the last commit. A catalog that was never written to has none."""
        with self._lock:
            try:
                return self._current_reader().execute(sql, parameters).fetchall()
            except FileNotFoundError:
                return []
            except (sqlite3.Error, OSError, UnicodeEncodeError) as error:
                if str(error).startswith("no such table"):
                    return []
                raise self._failure("read", error) from error

    def _current_reader(self) -> sqlite3.Connection:
        # A connection must outlive neither a fork nor the replacement of its file.
        identity = (os.getpid(), self._path.stat().st_ino)
        if self._reader is None or identity != self._reader_identity:
            self._reader, self._reader_identity = self._connect("rw"), identity
        return self._reader

    @contextmanager
    def transaction(self, changes_names: bool) -> Iterator[Execute]:
        """Hold the write lock, and commit unless the block fails."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(self._connect("rwc")) as connection:
                # EXTRA also syncs the folder once the journal is gone, which is the commit.
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE")
                for statement in CREATE_TABLES:
                    connection.execute(statement)
                yield lambda sql, parameters: connection.execute(sql, parameters).fetchall()
                self._commit(connection)
        except (sqlite3.Error, OSError, UnicodeEncodeError) as error:
            raise self._failure("write", error) from error

    def _commit(self, connection: sqlite3.Connection) -> None:
        try:
            connection.execute("COMMIT")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise
            raise CommitStateUnknownError(
                f"The catalog {self._path} failed during a commit: {error}."
            ) from error

    def _connect(self, mode: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            uri=True,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.row_factory = sqlite3.Row
        return connection

    def _failure(self, action: str, error: Exception) -> Error:
        if isinstance(error, UnicodeEncodeError):
            return DataError(f"The text {error.object!r} is not valid Unicode.")
        return OperationalError(f"Cannot {action} the catalog {self._path}: {error}.")

    def close(self) -> None:
        with self._lock:
            if self._reader is not None:
                self._reader.close()
                self._reader = None
