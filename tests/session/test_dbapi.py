"""PEP 249."""

import datetime as dt
import time
import uuid
from decimal import Decimal

import pandas as pd
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import nunatak
from nunatak import dbapi


@pytest.fixture
def db(tmp_path):
    with dbapi.connect(tmp_path) as connection:
        connection.cursor().execute("CREATE TABLE t (id INTEGER NOT NULL, name VARCHAR)")
        connection.commit()
        yield connection


def committed(folder):
    with nunatak.connect(folder) as con:
        return con.sql("SELECT id FROM t ORDER BY id")["id"].to_pylist()


def test_module_attributes(db):
    assert (dbapi.apilevel, dbapi.threadsafety, dbapi.paramstyle) == ("2.0", 2, "qmark")
    for name in (name for name in dbapi.__all__ if name.endswith(("Error", "Warning"))):
        assert getattr(dbapi, name) is getattr(db, name) is getattr(nunatak, name)
    ticks = time.mktime((2026, 3, 4, 5, 6, 7, 0, 0, -1))
    assert dbapi.DateFromTicks(ticks) == dbapi.Date(2026, 3, 4)
    assert dbapi.TimeFromTicks(ticks) == dbapi.Time(5, 6, 7)
    assert dbapi.TimestampFromTicks(ticks) == dbapi.Timestamp(2026, 3, 4, 5, 6, 7)


def test_description_and_rowcount(db):
    cursor = db.cursor()
    assert (cursor.description, cursor.rowcount) == (None, -1)
    cursor.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    assert (cursor.description, cursor.rowcount) == (None, 2)
    cursor.execute("SELECT 1.50 AS n, name, now(), 'x'::BLOB, [1.5] FROM t")
    assert cursor.description[0] == ("n", "DECIMAL(3,2)", None, None, 3, 2, None)
    groups = [dbapi.NUMBER, dbapi.STRING, dbapi.DATETIME, dbapi.BINARY, dbapi.ROWID]
    matches = [[group for group in groups if column[1] == group] for column in cursor.description]
    assert matches == [[group] for group in groups[:4]] + [[]]


def test_fetching_crosses_batches(db):
    cursor = db.cursor().execute("SELECT * FROM range(150000) ORDER BY 1")
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchmany(0)) == ((0,), [(1,)], [])
    cursor.arraysize = 100_000
    assert cursor.fetchmany()[-1] == (100_001,)
    assert next(cursor) == (100_002,)
    assert len(cursor.fetchall()) == 49_997
    assert (cursor.fetchone(), cursor.fetchall()) == (None, [])


def test_values_make_the_round_trip(db):
    values = (None, True, 2**62, 0.1, Decimal("-1.50"), "ø'", dbapi.Binary(b"\0"), uuid.UUID(int=5))
    values += (dt.date(1, 1, 1), dt.time(1, 2), dt.datetime(2026, 1, 1, tzinfo=dt.UTC), [1, None])
    assert (
        db.cursor().execute(f"SELECT {', '.join('?' * len(values))}", values).fetchone() == values
    )
    assert type(db.cursor().execute("SELECT sum(range) FROM range(3)").fetchone()[0]) is int


def test_a_value_that_python_cannot_hold(db):
    cursor = db.cursor().execute("SELECT DATE '9999-12-31' + 1 AS far")
    for _ in range(2):
        with pytest.raises(dbapi.DataError, match="far"):
            cursor.fetchall()


def test_commit_and_rollback(db, tmp_path):
    cursor = db.cursor()
    cursor.execute("INSERT INTO t VALUES (1, 'a'); CREATE TABLE u AS FROM t")
    assert db.cursor().execute("SELECT id FROM u").fetchall() == [(1,)]
    db.rollback()
    assert cursor.execute("SHOW TABLES").fetchall() == [("t",)]
    cursor.execute("INSERT INTO t VALUES (2, 'b')")
    assert committed(tmp_path) == []
    db.commit()
    db.commit()
    cursor.execute("INSERT INTO t VALUES (3, 'c')")
    db.close()
    assert committed(tmp_path) == [2]


def test_a_with_block_commits_unless_it_raises(db, tmp_path):
    with dbapi.connect(tmp_path) as connection:
        connection.cursor().execute("INSERT INTO t VALUES (1, 'a')")
    with pytest.raises(KeyError), dbapi.connect(tmp_path) as connection:
        connection.cursor().execute("INSERT INTO t VALUES (2, 'b')")
        raise KeyError
    assert committed(tmp_path) == [1]


def test_executemany_is_one_append(db, tmp_path):
    cursor = db.cursor()
    cursor.executemany("INSERT INTO t VALUES (?, ?)", ((n, n % 2 or None) for n in range(500)))
    assert cursor.rowcount == 500
    with pytest.raises(dbapi.IntegrityError):
        cursor.executemany("INSERT INTO t (id) VALUES (?)", [(1,), (None,)])
    assert cursor.executemany("INSERT INTO t (id) VALUES (?)", []).rowcount == 0
    db.commit()
    table = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db").load_table("default.t")
    assert [snapshot.summary["added-data-files"] for snapshot in table.snapshots()] == ["1"]
    cursor.executemany("INSERT INTO t (id) SELECT $n", [{"n": 500}, {"n": 501}])
    db.commit()
    assert committed(tmp_path) == list(range(502))


def test_a_table_is_replaced_in_one_commit(db, tmp_path):
    db.cursor().execute("DROP TABLE t; CREATE TABLE t AS SELECT 9 AS id")
    assert committed(tmp_path) == []
    db.commit()
    assert committed(tmp_path) == [9]


def test_misuse(db):
    cursor = db.cursor()
    with pytest.raises(dbapi.ProgrammingError, match="nothing to fetch"):
        cursor.fetchone()
    with pytest.raises(dbapi.ProgrammingError, match="nothing to fetch"):
        cursor.execute("INSERT INTO t VALUES (1, 'a')").fetchall()
    with pytest.raises(dbapi.ProgrammingError, match="-1"):
        cursor.execute("FROM t").fetchmany(-1)
    with pytest.raises(dbapi.NotSupportedError, match="INSERT"):
        cursor.executemany("SELECT ?", [(1,)])
    cursor.close()
    with pytest.raises(dbapi.InterfaceError, match="cursor is closed"):
        cursor.execute("SELECT 1")
    other = db.cursor().execute("SELECT 1")
    db.close()
    for use in (other.fetchone, db.commit, db.rollback, db.cursor):
        with pytest.raises(dbapi.InterfaceError, match="connection is closed"):
            use()


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas_reads_through_it(db):
    frame = pd.read_sql("SELECT range AS n FROM range(?) ORDER BY 1", db, params=[3])
    assert frame["n"].tolist() == [0, 1, 2]
