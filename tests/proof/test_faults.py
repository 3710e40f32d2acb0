"""A fault at each call that a commit makes to storage or to the catalog, one after the other."""

import errno
import io
import itertools
import os
import shutil
import sqlite3
import threading
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pytest

import nunatak
from nunatak.storage import Storage, local
from support.changes import COPY, MERGE, properties, rows
from support.warehouse import age_files

BROKEN, FULL, CTRL_C = "one failure", "full disk", "ctrl-c"
MOST_CALLS = 300
STATE = "SELECT 't', id, note FROM t UNION ALL SELECT 'u', id, note FROM u ORDER BY ALL"
MERGE_INTO = """MERGE INTO t USING (VALUES (1, 'x'), (9, 'y')) s(id, note) ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
COMMITS = {
    "copy-on-write": (2, COPY, MERGE_INTO),
    "position deletes": (2, MERGE, "DELETE FROM t WHERE id = 1"),
    "deletion vectors": (3, MERGE, "UPDATE t SET note = 'x' WHERE id = 1"),
    "two tables": (2, COPY, "BEGIN; INSERT INTO u VALUES (1, 'x'); TRUNCATE TABLE t; COMMIT"),
    "definition": (2, COPY, "ALTER TABLE t ADD COLUMN extra INT"),
    "version 4": (4, MERGE, "UPDATE t SET note = 'x' WHERE id = 1"),
    "upkeep": (3, MERGE, "OPTIMIZE t"),
}


class Saboteur:
    """Fails the call with a given number. A full disk fails only writes, and stays full."""

    def __init__(self, fault: str, patch: pytest.MonkeyPatch) -> None:
        self.fault = fault
        self.has_struck = False
        self._countdown: int | None = None
        self._lock = threading.Lock()
        self._wire_storage(patch)
        self._wire_catalog(patch)

    def arm(self, calls: int | None) -> None:
        self._countdown, self.has_struck = calls, False

    def _call(self, error: Exception, writes: bool = False) -> None:
        if self._countdown is None or (self.fault == FULL and not writes):
            return
        if self.fault == CTRL_C and threading.current_thread() is not threading.main_thread():
            return
        with self._lock:
            self._countdown -= 1
            if self._countdown == -1 or (self._countdown < 0 and self.fault == FULL):
                self.has_struck = True
                raise KeyboardInterrupt if self.fault == CTRL_C else error

    def _wire_storage(self, patch: pytest.MonkeyPatch) -> None:
        code = errno.ENOSPC if self.fault == FULL else errno.EIO
        file_system = Storage._file_system

        def call(writes: bool = False) -> None:
            self._call(OSError(code, os.strerror(code)), writes)

        class File(io.FileIO):
            def write(self, data):
                half = super().write(data[: len(data) // 2])
                call(writes=True)
                return half + super().write(data[half:])

        def create(path: str) -> io.BufferedWriter:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            return io.BufferedWriter(File(path, "xb"))

        patch.setattr(Storage, "_file_system", lambda *given: call() or file_system(*given))
        patch.setattr(local, "sync", lambda path: call(writes=os.path.isfile(path)))
        patch.setattr(local, "create", create)

    def _wire_catalog(self, patch: pytest.MonkeyPatch) -> None:
        def call(writes: bool) -> None:
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode = sqlite3.SQLITE_FULL
            self._call(error, writes)

        class Connection(sqlite3.Connection):
            def execute(self, sql, parameters=()):
                call(writes=sql.startswith(("INSERT", "UPDATE", "COMMIT")))
                cursor = super().execute(sql, parameters)
                if sql == "COMMIT":  # which has happened, though its caller cannot know
                    call(writes=True)
                return cursor

        patch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Connection))


def prepare(folder: Path, version: int, mode: str) -> None:
    with nunatak.connect(folder, allow_draft_v4=True) as con:
        con.sql(f"""
            CREATE TABLE u (id INT, note TEXT);
            CREATE TABLE t (id INT, note TEXT) {properties(version, mode)};
            ALTER TABLE t SET TBLPROPERTIES ('history.expire.max-snapshot-age-ms' = '0');
            INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
            DELETE FROM t WHERE id = 2""")
    age_files(folder)


def pointers(folder: Path) -> list[tuple[str]]:
    with closing(sqlite3.connect(folder / "catalog.db")) as catalog:
        return catalog.execute("SELECT metadata_location FROM iceberg_tables").fetchall()


def table_files(folder: Path) -> set[Path]:
    return {path for path in folder.glob("*/**/*") if path.is_file()}


def state(folder: Path) -> list[tuple]:
    with nunatak.connect(folder, threads=1) as uncached:
        return rows(uncached, STATE)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        *itertools.product(COMMITS, [BROKEN, FULL]),
        *itertools.product(["deletion vectors", "two tables", "upkeep"], [CTRL_C]),
    ],
)
def test_a_commit_is_whole_or_absent(tmp_path: Path, monkeypatch, kind: str, fault: str):
    folder, backup = tmp_path / "lake", tmp_path / "backup"
    version, mode, script = COMMITS[kind]
    prepare(folder, version, mode)
    shutil.copytree(folder, backup)
    old_pointers, old_files, before = pointers(folder), table_files(folder), state(folder)
    with nunatak.connect(folder) as con:
        con.sql(script)
    after = state(folder)
    saboteur = Saboteur(fault, monkeypatch)

    for number in range(MOST_CALLS):
        if pointers(folder) != old_pointers or table_files(folder) != old_files:
            shutil.rmtree(folder)
            shutil.copytree(backup, folder)
        error = None
        with nunatak.connect(folder, threads=1) as con:
            saboteur.arm(number)
            try:
                con.sql(script)
            except (nunatak.Error, KeyboardInterrupt) as caught:
                error = caught
            has_struck = saboteur.has_struck
            saboteur.arm(None)
            with suppress(nunatak.ProgrammingError):  # unless no transaction is open
                con.sql("ROLLBACK")
            has_landed = pointers(folder) != old_pointers
            if not has_landed and number % 8 == 0:
                assert rows(con, STATE) == before, "the connection is still of use"

        where = f"call {number}: {error!r}"
        assert not isinstance(error, nunatak.InternalError), where
        assert isinstance(error, KeyboardInterrupt) == (has_struck and fault == CTRL_C), where
        is_open = isinstance(error, KeyboardInterrupt | nunatak.CommitStateUnknownError)
        if has_landed:
            assert error is None or is_open or "were expired, but" in str(error), where
            assert state(folder) == after, where
        else:
            assert error is not None, where
            assert table_files(folder) >= old_files, where
            assert is_open or table_files(folder) == old_files, where
            assert fault != FULL or "space" in str(error) or "full" in str(error), where
        if not has_struck:
            break
    assert 4 <= number < MOST_CALLS - 1
