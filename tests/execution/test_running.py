"""Stages, EXPLAIN, stopping, and the end of the process."""

import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import nunatak
from support.stopping import interrupted_after


@pytest.fixture
def star(con):
    con.sql("""
        CREATE TABLE facts PARTITIONED BY (truncate(10, day)) AS
            SELECT range // 10000 AS day, range % 7 AS amount FROM range(300000);
        CREATE TABLE days AS SELECT range AS day, 'd' || range AS name FROM range(30);
    """)
    return con


JOIN = "SELECT sum(amount) FROM facts JOIN days USING (day) WHERE name = 'd12'"


def test_a_filtered_dimension_prunes_the_facts(star):
    assert star.sql(JOIN)[0][0].as_py() == sum(i % 7 for i in range(120000, 130000))
    assert (star.last_metrics.files_read, star.last_metrics.files_total) == (2, 4)


def test_a_scalar_subquery_prunes_the_facts(star):
    sql = "SELECT sum(1) FROM facts WHERE day = (SELECT day FROM days WHERE name = 'd3')"
    assert star.sql(sql)[0][0].as_py() == 10000
    assert star.last_metrics.files_read == 2


def test_analyze_gives_real_rows(star):
    lines = str(star.explain(JOIN, analyze=True)).splitlines()
    assert "actual 10,000" in next(line for line in lines if "Join" in line)
    assert "actual 1," in next(line for line in lines if "Aggregate" in line)
    assert "actual" not in str(star.explain(JOIN))


def test_analyze_counts_the_rows_of_scans_from_memory(con):
    con.register("few", pa.table({"i": [1, 2, 3]}))
    con.register("more", pa.table({"i": range(50)}))
    lines = str(con.explain("SELECT sum(i) FROM few JOIN more USING (i)", analyze=True))
    assert re.search(r"Scan few .*actual 3,", lines)
    assert re.search(r"Join .*actual 3,", lines)
    con.sql("CREATE TABLE t AS SELECT range AS i, range % 3 AS k FROM range(200000)")
    for _ in range(4):
        lines = str(con.explain("SELECT k, sum(i) FROM t GROUP BY k", analyze=True))
    assert "read: cached" in lines
    assert re.search(r"Scan default.t .*actual 200,000,", lines)
    assert "1 rows" not in str(con.explain("SELECT sum(i) FROM few", analyze=True))


def test_a_plan_shows_markup_as_text(star):
    drawn = star.explain("FROM days WHERE name = '<script>'")._repr_html_()
    assert "<script>" not in drawn
    assert "&lt;script&gt;" in drawn


def test_a_file_that_vanishes_between_queries_is_named(star):
    sql = "SELECT sum(amount) FROM facts"
    star.sql(sql)
    path = Path(star.sql("SELECT min(_file) FROM facts")[0][0].as_py().removeprefix("file://"))
    path.unlink()
    star.sql("SET cache_size = 0")
    with pytest.raises(nunatak.StorageError, match=path.name):
        star.sql(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(range % 7) FROM range(1000000000000)",
        "SELECT sum(a.range + b.range) FROM range(3000000) a, range(3000000) b",
        "SELECT sum(a.range + b.range) FROM range(3000000) a JOIN range(3000000) b"
        " ON a.range % 2 = b.range % 2",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) FROM r",
    ],
)
def test_interrupt_leaves_the_connection_usable(con, sql):
    with interrupted_after(con, 0.5), pytest.raises(nunatak.QueryInterruptedError):
        con.sql(sql)
    assert con.sql("SELECT count(*) FROM range(100000)")[0][0].as_py() == 100000


def test_a_join_too_large_for_memory_is_merged():
    sql = """
        SELECT count(*), sum(a.range - b.range)
        FROM range(6000000) a JOIN range(6000000) b ON a.range * 1000 = b.range * 1000
    """
    with nunatak.connect(memory_limit="100MB") as con:
        assert list(con.sql(sql).to_pylist()[0].values()) == [6000000, 0]


def test_the_process_ends_cleanly_with_a_stream_open():
    program = """
import nunatak
con = nunatak.connect()
con.create_function("same", lambda values: values, ["BIGINT"], "BIGINT")
stream = con.stream("SELECT same(range) FROM range(1000000000000)")
stream.read_next_batch()
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_an_answer_from_metadata_still_tells_of_its_table(star):
    sql = "SELECT count(*), max(day) FROM facts"
    assert list(star.sql(sql).to_pylist()[0].values()) == [300000, 29]
    assert (star.last_metrics.files_read, star.last_metrics.files_total) == (0, 3)
    assert "files: 0/3" in str(star.explain(sql))


def test_stored_bytes_reach_a_function_beside_a_nested_column(con):
    con.sql("CREATE TABLE t AS SELECT [1] AS list, 'b'::BLOB AS bytes")
    assert con.sql("SELECT bytes::VARCHAR, list FROM t")[0].to_pylist() == ["b"]


def test_a_stage_need_not_read_a_table(both):
    sql = """SELECT count(*) FROM range(300000) a(i)
        JOIN (SELECT j % 9 AS k FROM range(300000) b(j) GROUP BY k HAVING min(j) > 5) ON i = k"""
    assert "(values)" in str(both.con.explain(sql, analyze=True))
    both.check(sql)
