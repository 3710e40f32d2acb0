"""The connection: targets, options, parameters, registered data, threads and errors."""

import gc
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import nunatak
from nunatak.session import progress
from nunatak.session.settings import default_memory_limit

ENDLESS = "FROM range(1000000000000000)"


def value(con, sql, parameters=None):
    return con.sql(sql, parameters).column(0)[0].as_py()


def test_importing_loads_no_large_library():
    code = "import sys, nunatak; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyarrow", "datafusion", "sqlglot", "numpy", "rich", "click"} & set(loaded)


def test_a_folder_is_created_on_the_first_write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with nunatak.connect("lake") as con:
        assert con.sql("SHOW TABLES").num_rows == 0
        assert not (tmp_path / "lake").exists()
        monkeypatch.chdir("/")
        con.sql("CREATE TABLE t AS SELECT 1 AS x")
    with nunatak.connect(f"file://{tmp_path}/lake") as con:
        assert value(con, "FROM t") == 1


def test_a_temporary_folder_lasts_as_long_as_it_is_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with nunatak.connect() as con:
        con.sql("CREATE TABLE t AS SELECT 1 AS x")
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())
    stream = nunatak.connect().stream("CREATE TABLE t AS SELECT 1 AS x; FROM t")
    gc.collect()
    assert stream.read_all().to_pylist() == [{"x": 1}]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"target": "mysql://me:secret@host/db"}, nunatak.NotSupportedError, "mysql://"),
        ({"properties": {"type": "dynamodb"}}, nunatak.NotSupportedError, "dynamodb"),
        ({"properties": {"type": "rest"}}, nunatak.ProgrammingError, "'uri'"),
        ({"catalog": "nowhere"}, nunatak.ProgrammingError, "PYICEBERG_CATALOG__NOWHERE__URI"),
        ({"target": "lake", "catalog": "prod"}, nunatak.ProgrammingError, "not both"),
        ({"cluster": "auto"}, nunatak.ProgrammingError, "ray://host"),
        ({"properties": {"warehouse": "secret"}}, nunatak.NotSupportedError, "warehouse"),
        ({"target": __file__}, nunatak.StorageError, "is a file"),
        ({"target": 3}, nunatak.ProgrammingError, "path"),
        ({"target": ""}, nunatak.ProgrammingError, "path"),
        ({"treads": 2}, nunatak.ProgrammingError, 'mean "threads"'),
        ({"threads": 0}, nunatak.ProgrammingError, "from 1 to"),
        ({"threads": True}, nunatak.ProgrammingError, "whole number"),
        ({"memory_limit": "4 gigs"}, nunatak.ProgrammingError, "4GB"),
        ({"memory_limit": -1}, nunatak.ProgrammingError, "bytes"),
        ({"memory_limit": "1GB", "cache_size": "2GB"}, nunatak.ProgrammingError, "part of"),
        ({"dialect": "sparc"}, nunatak.ProgrammingError, 'mean "spark"'),
        ({"read_only": "maybe"}, nunatak.ProgrammingError, "true or false"),
        ({"time_zone": "Europe/Olso"}, nunatak.ProgrammingError, "Europe/Oslo"),
        ({"temp_directory": __file__}, nunatak.ProgrammingError, "folder"),
        ({"temp_directory": f"{__file__}/below"}, nunatak.StorageError, "temp_directory"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message) as caught:
        nunatak.connect(**arguments)
    assert "secret" not in str(caught.value)


def test_set_and_reset():
    with nunatak.connect(memory_limit="1GB") as con:
        limit = "SELECT current_setting('memory_limit')"
        assert value(con, f"SET Memory_Limit = ?; {limit}", ["0.5 GiB"]) == 2**29
        with pytest.raises(nunatak.ProgrammingError, match="NULL"):
            con.sql("SET memory_limit = NULL")
        assert value(con, f"RESET memory_limit; {limit}") == 10**9
        assert value(con, "SET threads TO 1 + 2; SELECT current_setting('threads')") == 3
        result = con.sql("SET TIME ZONE 'asia/tokyo'; SELECT TIMESTAMPTZ '2026-01-01 09:00'")
        assert result.schema.types == [pa.timestamp("us", "Asia/Tokyo")]
        assert result.column(0)[0].as_py().isoformat() == "2026-01-01T09:00:00+09:00"
        con.sql("SET dialect = spark")
        assert con.sql("SELECT 1 AS `a b`").column_names == ["a b"]


@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("0::/a/b", "a/memory.max"),
        ("0::/", "memory.max"),
        ("4:memory:/", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_default_memory_limit_heeds_a_container(tmp_path, groups, file):
    files = {"proc/self/cgroup": groups, "sys/fs/cgroup/a/b/memory.max": "max"}
    for name, text in {**files, f"sys/fs/cgroup/{file}": "100000000"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert default_memory_limit(tmp_path) == 60_000_000


def test_read_only(tmp_path):
    with pytest.raises(nunatak.StorageError, match="no such folder"):
        nunatak.connect(tmp_path / "typo", read_only=True)
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE t AS SELECT 1 AS x")
    before = sorted(tmp_path.rglob("*"))
    with nunatak.connect(tmp_path, read_only=True) as con:
        writes = ["INSERT INTO t VALUES (2)", "DROP TABLE t", "CREATE TABLE u (a INT)"]
        for sql in [*writes, "CREATE SCHEMA s", "DROP SCHEMA default", "SET read_only = false"]:
            with pytest.raises(nunatak.ProgrammingError, match="read-only"):
                con.sql(sql)
        assert value(con, "RESET read_only; SELECT sum(x) FROM t") == 1
    assert sorted(tmp_path.rglob("*")) == before


def test_parameters_are_values(con):
    text = "'); DROP TABLE t; -- ? $1"
    script = "CREATE TABLE t AS SELECT ? AS s; INSERT INTO t VALUES (?); SELECT max(s) FROM t"
    assert value(con, script, [text, "!"]) == text
    assert value(con, "SELECT $2 - $1 + $2", (1, 10)) == 19
    assert value(con, "SELECT $Limit + $offset", {"limit": 1, "offset": 2}) == 3


@pytest.mark.parametrize(
    ("sql", "parameters", "message"),
    [
        ("SELECT ?, ?", [1], "No value was given for parameter 2"),
        ("SELECT ?", [1, 2], "parameter 2, which the SQL lacks"),
        ("SELECT $a", [1], r"parameter \$a"),
        ("SELECT $a", {"a": 1, "b": 2}, r"\$b"),
        ("SELECT ?", "x", "not str"),
        ("SELECT ?", [object()], "no SQL type"),
        ("SELECT '\ud800'", None, "Unicode"),
        ("SELEC 1", None, "line 1, column 25"),
    ],
)
def test_a_bad_script_runs_none_of_its_statements(con, sql, parameters, message):
    with pytest.raises(nunatak.ProgrammingError, match=message):
        con.sql(f"CREATE TABLE t (a INT); {sql}", parameters)
    assert con.sql("SHOW TABLES").num_rows == 0


def test_scripts(con):
    assert con.sql(" ; -- nothing").num_rows == 0
    with pytest.raises(nunatak.DataError):
        con.sql("SELECT CAST('x' || range AS INT) FROM range(2); CREATE TABLE t (a INT)")
    assert con.sql("SHOW TABLES").num_rows == 0
    with pytest.raises(nunatak.ProgrammingError, match="one statement"):
        con.explain("SELECT 1; SELECT 2")
    with pytest.raises(nunatak.ProgrammingError, match="not bytes"):
        con.sql(b"SELECT 1")


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame])
def test_registered_data_hides_a_table_until_it_is_dropped(con, make):
    con.sql("CREATE TABLE frame AS SELECT 100 AS x")
    con.register("Frame", make({"x": [1, 2]}))
    assert value(con, "SELECT sum(x) FROM FRAME") == 3
    assert value(con, "FROM default.frame") == 100
    with pytest.raises(nunatak.ProgrammingError, match="read-only"):
        con.sql("INSERT INTO frame VALUES (1)")
    assert value(con, "DROP TABLE frame; FROM frame") == 100


def test_registering_mistakes(con, tmp_path):
    con.register("people", pa.table({"x": [1]}).to_reader())
    with pytest.raises(nunatak.TableNotFoundError, match='mean "people"'):
        con.sql("FROM peple")
    assert value(con, "FROM people") == 1
    with pytest.raises(nunatak.ProgrammingError, match="only once"):
        con.sql("FROM people")
    with pytest.raises(nunatak.ProgrammingError):
        con.register("x", 42)
    with pytest.raises(nunatak.StorageError, match=tmp_path.name):
        con.register_iceberg("x", tmp_path)


def test_register_iceberg_finds_a_moved_table(con, tmp_path):
    con.sql(f"CREATE TABLE t LOCATION '{tmp_path}/old' AS SELECT 5 AS x")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    con.register_iceberg("moved", moved, moved_to=moved)
    assert value(con, "FROM moved") == 5


def test_functions(con):
    con.create_function("Plus", pc.add, ["BIGINT", "BIGINT"], "BIGINT")
    assert value(con, "SELECT sum(plus(range, 1)) FROM range(4)") == 10
    con.create_function("broken", lambda x: 1 / 0, ["BIGINT"], "BIGINT")
    with pytest.raises(nunatak.DataError, match='"broken" raised ZeroDivisionError') as caught:
        con.sql("SELECT broken(range) FROM range(4)")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    con.create_function("nested", lambda x: con.sql("SELECT 1"), ["BIGINT"], "BIGINT")
    with pytest.raises(nunatak.ProgrammingError, match="cannot run a query"):
        con.sql("SELECT nested(range) FROM range(4)")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("abs", abs, ["INT"], "INT"), "built-in"),
        (("f", 1, ["INT"], "INT"), "callable"),
        (("f", abs, "INT", "INT"), "a list"),
        (("f", abs, [int], "INT"), "SQL name"),
        (("f", abs, ["INT"], "DUBBLE"), "DUBBLE"),
        (("", abs, ["INT"], "INT"), "name"),
    ],
)
def test_bad_functions(con, arguments, message):
    with pytest.raises(nunatak.ProgrammingError, match=message):
        con.create_function(*arguments)


def test_a_stream_that_failed_never_looks_finished(con):
    stream = con.stream("SELECT CAST(range * 10000 AS INT) FROM range(300000)")
    for _ in range(2):
        with pytest.raises(nunatak.DataError):
            stream.read_all()


def test_a_stream_reads_the_snapshot_that_it_began_with(con):
    stream = con.stream("CREATE TABLE t AS SELECT 1 AS x; FROM t")
    con.sql("INSERT INTO t VALUES (2)")
    assert stream.read_all().to_pydict() == {"x": [1]}


def test_metrics_belong_to_a_thread(con):
    assert con.last_metrics is None
    con.sql("CREATE TABLE t PARTITIONED BY (x) AS SELECT range AS x FROM range(4)")
    con.sql("FROM t WHERE x = 1")
    with ThreadPoolExecutor(1) as pool:
        assert (
            pool.submit(lambda: (con.sql("FROM t"), con.last_metrics)).result()[1].files_read == 4
        )
    assert (con.last_metrics.files_read, con.last_metrics.files_total) == (1, 4)
    assert con.last_metrics.planning_seconds > 0


@pytest.mark.parametrize("transaction", [False, True])
def test_threads_share_a_connection(con, transaction):
    con.sql("CREATE TABLE t (x BIGINT)" + "; BEGIN" * transaction)

    def work(n):
        con.sql("INSERT INTO t VALUES (?), (?)", [n, -n])
        if transaction and n == 6:
            con.sql("COMMIT")
        return value(con, "SELECT sum(x) FROM t")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(1, 13))) == {0}
    assert value(con, "SELECT count(DISTINCT x) FROM t") == 24


@pytest.mark.parametrize("sql", ["SELECT max(seen(range))", "CREATE TABLE t AS SELECT seen(range)"])
@pytest.mark.parametrize("stop", ["interrupt", "close"])
def test_another_thread_stops_a_statement(tmp_path, sql, stop):
    running = threading.Event()
    with nunatak.connect(tmp_path, memory_limit="500MB") as con, ThreadPoolExecutor(1) as pool:
        con.create_function("seen", lambda x: running.set() or x, ["BIGINT"], "BIGINT")
        future = pool.submit(con.sql, f"{sql} {ENDLESS}")
        started = running.wait(60)
        getattr(con, stop)()
        assert started
        assert isinstance(future.exception(60), nunatak.QueryInterruptedError)
        if stop == "interrupt":
            assert con.sql("SHOW TABLES").num_rows == 0
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.parametrize("stop", ["interrupt", "close"])
@pytest.mark.parametrize("batches", [0, 1])
def test_open_streams_are_stopped(con, stop, batches):
    stream = con.stream(ENDLESS)
    for _ in range(batches):
        stream.read_next_batch()
    getattr(con, stop)()
    with pytest.raises(nunatak.QueryInterruptedError):
        stream.read_next_batch()


def test_a_closed_connection_says_so(con):
    con.close()
    con.close()
    with pytest.raises(nunatak.InterfaceError, match="closed"):
        con.sql("SELECT 1")
    with pytest.raises(nunatak.InterfaceError, match="closed"):
        con.register("t", pa.table({"x": [1]}))


def test_a_damaged_catalog_is_our_error(tmp_path):
    (tmp_path / "catalog.db").write_bytes(b"not a database" * 100)
    with pytest.raises(nunatak.OperationalError, match=r"catalog\.db"):
        nunatak.connect(tmp_path).sql("SHOW TABLES")


def test_progress_goes_to_standard_error(con, capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    con.sql("SELECT 1; SET progress = true")
    assert capsys.readouterr() == ("", "")
    con.sql("FROM range(10)")
    out, err = capsys.readouterr()
    assert (out, " s" in err) == ("", True)
