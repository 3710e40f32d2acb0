"""Results, streams and transactions that outlive or overtake one another, and forks."""

import datetime as dt
import gc
import subprocess
import sys

import pyarrow as pa
import pytest

import nunatak
from nunatak import dbapi
from nunatak.scan import replay


def value(con, sql):
    return con.sql(sql).column(0)[0].as_py()


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("memory", [0, 2**26])
def test_one_connections_stream_fills_anothers_table(con, monkeypatch, memory):
    monkeypatch.setattr(replay, "_MEMORY_BYTES", memory)
    with nunatak.connect() as source:
        source.register("first", source.stream("FROM range(100000)"))
        con.register("s", source.stream("FROM first"))
        con.explain("FROM s")
        con.sql("CREATE TABLE t AS " + " UNION ALL ".join(["FROM s"] * 12))
    assert value(con, "SELECT sum(range) FROM t") == 12 * sum(range(100000))
    with pytest.raises(nunatak.ProgrammingError, match="only once"):
        con.sql("FROM s")


def test_a_table_is_fed_its_own_stream_in_a_transaction(con):
    con.sql("BEGIN; CREATE TABLE t AS FROM range(5)")
    con.register("s", con.stream("FROM t"))
    assert value(con, "INSERT INTO t FROM s") == 5
    con.register("s", con.stream("FROM t"))
    assert "10 rows" in str(con.explain("FROM s", analyze=True))


def test_a_feeding_query_that_fails_writes_nothing(con):
    late = "SELECT (CASE WHEN range < 199999 THEN '1' ELSE 'x' END)::INTEGER FROM range(200000)"
    con.register("s", con.stream(late))
    for _ in range(2):
        with pytest.raises(nunatak.DataError, match="'x'"):
            con.sql("CREATE TABLE t AS FROM s")
    with pytest.raises(nunatak.TableNotFoundError):
        con.sql("FROM t")


def test_a_generator_cannot_read_our_stream_from_inside_a_query(con):
    inner = con.stream("FROM range(3)")
    con.register("s", pa.RecordBatchReader.from_batches(inner.schema, (b for b in inner)))
    with pytest.raises(nunatak.ProgrammingError, match="cannot run a query"):
        con.sql("FROM s")


def test_a_reader_that_was_read_is_not_empty_under_another_name(con):
    reader = pa.table({"x": [1, 2]}).to_reader()
    con.register("a", reader)
    con.register("b", reader)
    assert con.sql("FROM a").num_rows == 2
    con.register("a", reader)
    for name in "ab":
        with pytest.raises(nunatak.ProgrammingError, match="only once"):
            con.sql(f"FROM {name}")


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_a_result_outlives_its_transaction(tmp_path, end):
    with dbapi.connect(tmp_path) as db:
        db.sql("CREATE TABLE t AS FROM range(300000)")
        cursor, stream = db.cursor().execute("FROM t"), db.stream("FROM t")
        abandoned = db.stream("FROM t")
        getattr(db, end)()
        assert len(cursor.fetchall()) == stream.read_all().num_rows == 300000
        del abandoned
        gc.collect()
        # The catalog, a metadata file, a manifest list, a manifest and a data file.
        assert len(files_in(tmp_path)) == (5 if end == "commit" else 0)


@pytest.mark.parametrize(
    "drop",
    [
        "DROP TABLE s.t",
        "DROP TABLE s.t PURGE",
        "DROP SCHEMA s CASCADE",
        "DROP TABLE s.t; CREATE TABLE s.t (y INTEGER)",
    ],
)
def test_a_drop_spares_the_table_that_took_the_name(tmp_path, drop):
    with nunatak.connect(tmp_path) as first, nunatak.connect(tmp_path) as second:
        first.sql(f"CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS x; BEGIN; {drop}")
        second.sql("DROP TABLE s.t; CREATE TABLE s.t AS SELECT 2 AS x")
        with pytest.raises(nunatak.CommitConflictError, match="replaced"):
            first.sql("COMMIT")
        assert value(first, "SELECT x FROM s.t") == 2


FORKING = """
import os, signal, sys, nunatak
con = nunatak.connect()
con.sql(sys.argv[1])
if os.fork() == 0:
    signal.alarm(60)
    try:
        con.sql("INSERT INTO t FROM range(2)")
    except nunatak.NotSupportedError as error:
        print("refused" if "forked" in str(error) else error, flush=True)
    con.close()
    os._exit(0)
os.wait()
print(con.sql("FROM t").num_rows)
"""


@pytest.mark.parametrize(
    ("before", "output"),
    [
        ("CREATE TABLE t (x BIGINT)", ["2"]),
        ("BEGIN; CREATE TABLE t AS FROM range(3)", ["refused", "3"]),
    ],
)
def test_a_fork_neither_hangs_nor_removes_its_parents_files(before, output):
    command = [sys.executable, "-W", "ignore", "-c", FORKING, before]
    assert subprocess.check_output(command, text=True).split() == output


def test_a_function_that_exits_is_named(con):
    con.create_function("leave", lambda _: sys.exit(3), ["BIGINT"], "BIGINT")
    with pytest.raises(nunatak.DataError, match=r'^Function "leave" raised SystemExit'):
        con.sql("SELECT leave(range) FROM range(2)")


@pytest.mark.parametrize("name", ["orders", "shop.orders", "nowhere.ORDERS"])
def test_a_table_in_another_schema_is_suggested(con, name):
    con.sql("CREATE SCHEMA shop.old; CREATE TABLE shop.old.orders (x INTEGER)")
    with pytest.raises(nunatak.TableNotFoundError, match=r'Did you mean "shop\.old\.orders"'):
        con.sql(f"FROM {name}")


def test_a_cursor_gives_pythons_own_durations_and_integers(duck):
    sql = """SELECT ?, INTERVAL '1 month -3 microseconds', [INTERVAL 2 HOUR, NULL],
                    {'n': 7::HUGEINT, 's': 'a'}, NULL::INTERVAL"""
    arguments = [dt.timedelta(days=-1, seconds=5)]
    with dbapi.connect() as db:
        row = db.cursor().execute(sql, arguments).fetchone()
        (entries,) = db.cursor().execute("SELECT MAP([1], [INTERVAL 1 DAY])").fetchone()
    assert repr(row) == repr(duck.execute(sql, arguments).fetchone())
    assert entries == [(1, dt.timedelta(1))]
