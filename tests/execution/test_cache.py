"""The column cache: the same answers, never stale, bounded, and free for a one-off query."""
# ruff: noqa: E501

import subprocess
import sys

import pytest

import nunatak
from nunatak.scan.cached.store import ColumnStore

ROWS = """
SELECT range AS id, (range % 300 - 7)::INT AS small,
       CASE WHEN range % 11 <> 0 THEN (range * 7919 % 5000000 / 100 - 9)::DECIMAL(9, 2) END AS price,
       CASE WHEN range % 13 <> 0 THEN 'é' || range % 17 END AS word, 'text number ' || range AS long,
       DATE '1969-12-01' + (range % 90)::INT AS day, range / 3 AS ratio,
       CASE range % 3 WHEN 0 THEN 9223372036854775807 WHEN 1 THEN -range END AS extreme
FROM range(150000)
"""
CONDITIONS = [
    "true",
    "small < 0",
    "small NOT IN (1, 5, 290) AND id < 900",
    "price IS NULL OR price BETWEEN -9 AND 3.5",
    "price IN (70.19, 149.38, 49000)",
    "word = 'é3' OR (word IS NULL AND day < DATE '1970-01-01')",
    "word <> 'é3' AND long LIKE 'text number 12%'",
    "extreme > -50",
    "extreme IS NULL AND ratio < 40",
    "id IN (SELECT range * 1000 FROM range(100) WHERE range % 3 = 0)",
    "small > 1000",
]


def is_cached(con, sql):
    return "read: cached" in str(con.explain(sql, analyze=True))


@pytest.fixture(scope="module")
def lake():
    with nunatak.connect() as con:
        con.sql(f"CREATE TABLE t AS {ROWS}")
        for _ in range(2):
            con.sql("FROM t")
        assert is_cached(con, "FROM t")
        yield con


@pytest.mark.parametrize("condition", CONDITIONS)
def test_cached_rows_are_duckdbs(lake, duck, condition):
    duck.execute(f"CREATE VIEW t AS {ROWS}")
    sql = f"FROM t WHERE {condition} ORDER BY id"
    expected = duck.sql(sql).to_arrow_table()
    assert lake.sql(sql).equals(expected)


def test_only_a_second_query_fills_the_cache(con):
    con.sql(f"CREATE TABLE t AS {ROWS}")
    sql = "SELECT sum(a.small) FROM t a JOIN t b USING (id)"
    assert [is_cached(con, sql) for _ in range(2)] == [False, True]
    con.sql("SET cache_size = 0")
    assert [is_cached(con, sql) for _ in range(2)] == [False, False]


def test_a_change_is_seen_at_once_also_from_another_process(tmp_path):
    def elsewhere(sql):
        program = "import nunatak, sys; nunatak.connect(sys.argv[1]).sql(sys.argv[2])"
        subprocess.run([sys.executable, "-c", program, tmp_path, sql], check=True)

    def total():
        return {con.sql("SELECT sum(x) FROM t")[0][0].as_py() for _ in range(3)}

    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE t AS SELECT 1 AS x FROM range(200000)")
        assert total() == {200000}
        assert is_cached(con, "SELECT sum(x) FROM t")
        con.sql("INSERT INTO t VALUES (5)")
        assert total() == {200005}
        elsewhere("DROP TABLE t PURGE; CREATE TABLE t AS SELECT 2 AS x FROM range(200000)")
        assert total() == {400000}


class Part:
    nbytes = 10_000


def read(store, key):
    admitted = store.admit({key: Part.nbytes}, 10**6, store.new_query())
    if admitted:
        store.part(key, 0, Part)
    return admitted


def test_columns_that_take_turns_do_not_push_each_other_out():
    store = ColumnStore(25_000)
    rounds = [[read(store, key) for key in "abc"] for _ in range(4)]
    assert rounds[1:] == [[True, True, False]] * 3
    assert store.nbytes <= store.capacity


def test_columns_no_longer_used_give_way():
    store = ColumnStore(25_000)
    assert [read(store, key) for key in "aabbcc"] == [False, True] * 3
    assert store.nbytes <= store.capacity
    assert not read(store, "a")
